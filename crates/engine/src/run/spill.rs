//! Chunks on the host's disk, sealed.
//!
//! Each statement has a key of its own, and each chunk a nonce of its own. Where a chunk is, its nonce
//! and its tag stay in the enclave. So the host can give back nothing but that very chunk.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_columnar::{Chunk, DecodeError, Growing};
use sealstone_crypto::Key;
use sealstone_crypto::sealed::{Header, Stream};
use sealstone_operators::Memory;

use crate::error::require;
use crate::{Disk, Error, Result};

pub(super) struct SpillFile {
    stream: Stream,
    end: AtomicU64,
}

/// All that is needed to get a chunk back. Its offset is its position in the stream.
pub(super) struct Spilled {
    offset: u64,
    header: Header,
}

impl SpillFile {
    pub(super) fn new(secret: &Key) -> Self {
        Self {
            stream: Stream::new(&secret.derive("sealstone spill", &[]), &[0; 32]),
            end: AtomicU64::new(0),
        }
    }

    pub(super) fn write(&self, chunk: &Chunk, disk: &dyn Disk, memory: &Memory) -> Result<Spilled> {
        let mut bytes = Growing::new(memory)?;
        bytes.reserve(chunk.bytes() + 64)?;
        chunk.encode(&mut bytes)?;
        require(u32::try_from(bytes.len()).is_ok(), "a batch of rows is too long to be spilled")?;
        // No encoding is empty, so no two have the same offset.
        let offset = self.end.fetch_add(bytes.len() as u64, Relaxed);
        let header = self.stream.seal(offset, false, &mut bytes);
        disk.write(offset, &bytes)?;
        Ok(Spilled { offset, header })
    }

    pub(super) fn read(
        &self,
        Spilled { offset, header }: &Spilled,
        disk: &dyn Disk,
        memory: &Memory,
    ) -> Result<Chunk> {
        let altered = || {
            Error::File(
                "rows that were spilled to the host's disk have been altered or lost".into(),
            )
        };
        let mut bytes = Growing::new(memory)?;
        disk.read(*offset, bytes.append(header.chunk_bytes())?)?;
        self.stream.open(*offset, header, &mut bytes).map_err(|_| altered())?;
        Chunk::decode(&bytes, memory).map_err(|error| match error {
            DecodeError::Damaged => altered(),
            DecodeError::Operator(error) => error.into(),
        })
    }
}
