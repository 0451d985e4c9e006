//! Where a Parquet file is, for either reader.

use std::io::Read;

use anyhow::Result;
use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::input::watched::WatchedFile;

/// Parquet is read from its end, so what comes as a stream is first held whole.
#[derive(Clone)]
pub(in crate::input) enum Storage {
    File(WatchedFile),
    Memory(Bytes),
}

impl Length for Storage {
    fn len(&self) -> u64 {
        match self {
            Self::File(watched) => watched.file.len(),
            Self::Memory(bytes) => Length::len(bytes),
        }
    }
}

impl ChunkReader for Storage {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(match self {
            Self::File(watched) => Box::new(watched.file.get_read(start)?),
            Self::Memory(bytes) => Box::new(bytes.get_read(start)?),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            Self::File(watched) => watched.file.get_bytes(start, length),
            Self::Memory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

impl Storage {
    pub(super) fn check_unchanged(&self) -> Result<()> {
        match self {
            Self::File(watched) => Ok(watched.check()?),
            Self::Memory(_) => Ok(()),
        }
    }
}

impl sealstone_parquet::Storage for Storage {
    fn bytes(&self) -> u64 {
        self.len()
    }

    fn read(&self, start: u64, to: &mut [u8]) -> sealstone_parquet::Result<()> {
        let bytes = self.get_bytes(start, to.len());
        to.copy_from_slice(
            &bytes.map_err(|_| sealstone_parquet::Error::Damaged("bytes that cannot be read"))?,
        );
        Ok(())
    }
}
