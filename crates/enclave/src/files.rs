//! Files in host memory, as the Parquet reader sees them.

use alloc::vec::Vec;

use sealstone_crypto::Public;
use sealstone_crypto::digest::{self, BLOCK_BYTES};
use sealstone_engine::FileTable;
use sealstone_operators::{Buffer, Memory, Source};
use sealstone_parquet::{Error, Storage};
use sealstone_protocol::relay::Offer;
use sealstone_protocol::sql::{Keys, MAX_PATH_BYTES, Parts};
use sealstone_protocol::{Failure, Span};

use crate::job::{Job, untrusted};
use crate::untrusted::UntrustedSlice;

/// The files of a table, and their paths.
pub(crate) struct PartFiles<F> {
    files: Vec<F>,
    paths: Buffer<u8>,
}

impl<F: Storage> PartFiles<F> {
    /// Reads their footers.
    pub(crate) fn open<'a>(
        &'a self,
        name: &str,
        keys: &'a [Keys],
        job: &Job<'_>,
    ) -> sealstone_engine::Result<FileTable<'a>> {
        let paths = str::from_utf8(&self.paths).unwrap_or_default().split_terminator('\0');
        if paths.clone().count() != self.files.len() {
            return Err(sealstone_engine::Error::Invalid("each part must have a path"));
        }
        let parts = paths.zip(self.files.iter().map(|file| file as &dyn Storage));
        FileTable::new(name, &Vec::from_iter(parts), keys, job.context.memory())
    }
}

/// Copies in the paths of `parts`.
fn paths_of(parts: &Parts, job: &Job<'_>) -> Result<Buffer<u8>, Failure> {
    if parts.paths.bytes > MAX_PATH_BYTES as u64 {
        return Err(Failure::invalid("a table's paths are too long"));
    }
    job.copy_in(parts.paths)
}

/// Whatever the host has there at the moment.
pub(crate) struct HostFile(UntrustedSlice<u8>);

impl HostFile {
    pub(crate) fn all(parts: &Parts, job: &Job<'_>) -> Result<PartFiles<Self>, Failure> {
        let files = parts.files.iter().map(|&span| untrusted(span, job.platform).map(Self));
        Ok(PartFiles { files: files.collect::<Result<_, _>>()?, paths: paths_of(parts, job)? })
    }
}

impl Storage for HostFile {
    fn bytes(&self) -> u64 {
        self.0.rows() as u64
    }

    fn read(&self, start: u64, to: &mut [u8]) -> Result<(), Error> {
        self.0.read(start as usize, to);
        Ok(())
    }
}

/// A part of a table whose digest is known. Each block is checked each time that it is copied in.
pub(crate) struct CheckedFile {
    file: UntrustedSlice<u8>,
    blocks: Buffer<[u8; 32]>,
    memory: Memory,
}

impl CheckedFile {
    /// The parts of `offer`, unless their lengths, paths and hashes do not give `expected`.
    pub(crate) fn all(
        offer: &Offer,
        expected: Public,
        job: &Job<'_>,
    ) -> Result<Option<PartFiles<Self>>, Failure> {
        let (all, memory) = (job.copy_in::<[u8; 32]>(offer.blocks)?, job.context.memory());
        let lengths: Vec<_> = offer.parts.files.iter().map(|part| part.bytes).collect();
        let paths = paths_of(&offer.parts, job)?;
        if digest::of_table(&lengths, &paths, &all) != expected {
            return Ok(None);
        }
        let mut rest = &*all;
        let part = |&span: &Span| {
            let file = untrusted::<u8>(span, job.platform)?;
            let own = rest.split_off(..file.rows().div_ceil(BLOCK_BYTES));
            let own = own.ok_or_else(|| Failure::invalid("a block has no hash"))?;
            let mut blocks = memory.buffer(own.len())?;
            blocks.copy_from_slice(own);
            Ok(Self { file, blocks, memory: memory.clone() })
        };
        let files = offer.parts.files.iter().map(part).collect::<Result<_, Failure>>()?;
        Ok(Some(PartFiles { files, paths }))
    }

    fn read_block(&self, index: usize, to: &mut [u8]) -> Result<(), Error> {
        self.file.read(index * BLOCK_BYTES, to);
        (digest::hash(to).0 == self.blocks[index]).then_some(()).ok_or(Error::Altered)
    }
}

impl Storage for CheckedFile {
    fn bytes(&self) -> u64 {
        self.file.rows() as u64
    }

    fn read(&self, start: u64, mut to: &mut [u8]) -> Result<(), Error> {
        let (mut index, mut skipped) = (start as usize / BLOCK_BYTES, start as usize % BLOCK_BYTES);
        while !to.is_empty() {
            let len = BLOCK_BYTES.min(self.file.rows() - index * BLOCK_BYTES);
            let part = to.split_off_mut(..to.len().min(len - skipped)).expect("within the length");
            if part.len() == len {
                self.read_block(index, part)?;
            } else {
                let mut whole = self.memory.buffer(len)?;
                self.read_block(index, &mut whole)?;
                part.copy_from_slice(&whole[skipped..][..part.len()]);
            }
            (index, skipped) = (index + 1, 0);
        }
        Ok(())
    }
}
