//! The files of a table as they are, for the enclave to read.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_schema::{DataType, Field, TimeUnit};
use bytes::Bytes;
use memmap2::Mmap;
use rayon::prelude::*;
use sealstone_crypto::{Public, digest};
use sealstone_engine::Files;
use sealstone_operators::Memory;
use sealstone_parquet::Table;
use sealstone_protocol::Span;
use sealstone_protocol::sql::{Keys, TableInfo};
use sealstone_runtime::default_memory_bytes;
use sealstone_terminal::Progress;

use super::parquet::{Reader, Storage};
use super::table::cannot_read;
use super::{Names, Stamp, folders};

/// The parts of a Parquet table, mapped into memory.
pub struct Mapped {
    path: PathBuf,
    parts: Vec<Arc<Mmap>>,
    /// The file behind each, as it was when it was mapped.
    stamps: Vec<(PathBuf, Stamp)>,
}

impl Mapped {
    /// `path` is a Parquet file, or a folder of such parts.
    pub fn open(path: &Path) -> Result<Self> {
        Self::through(path, Ok)
    }

    /// The same, of copies that have no name, and that nobody can thus cut short.
    pub fn copy_of(path: &Path) -> Result<Self> {
        Self::through(path, |mut file| {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file, &mut copy).map(|_| copy)
        })
    }

    fn through(path: &Path, prepare: impl Fn(File) -> io::Result<File>) -> Result<Self> {
        let map = |path: &Path| {
            ensure!(
                path != Path::new("-") && path.metadata()?.is_file(),
                "it must be a file, not a stream"
            );
            let file = prepare(File::open(path)?)?;
            let stamp = Stamp::of(&file.metadata()?);
            // SAFETY: another process could change the file. The enclave copies first and checks the
            // copy, and the host only hashes it, or looks at its footer in safe code.
            let bytes = unsafe { Mmap::map(&file) }?;
            ensure!(
                bytes.starts_with(b"PAR1") || bytes.starts_with(b"PARE"),
                "it is not a Parquet file"
            );
            Ok((Arc::new(bytes), (path.to_owned(), stamp)))
        };
        let parts = folders::parts(path)?;
        let parts = parts.iter().map(|path| map(path).with_context(|| cannot_read(path)));
        let (parts, stamps) = parts.collect::<Result<_>>()?;
        Ok(Self { path: path.into(), parts, stamps })
    }

    /// Fails if a part has been written to since it was mapped.
    pub fn check_unchanged(&self) -> Result<()> {
        self.stamps.iter().try_for_each(|(path, stamp)| {
            // A file that has lost its name is still whole.
            let checked = path.metadata().map_or(Ok(()), |now| stamp.check(&now));
            checked.with_context(|| cannot_read(path))
        })
    }

    /// Where each part is. Valid for as long as `self` lives.
    pub fn spans(&self) -> Vec<Span> {
        self.parts.iter().map(|part| Span::of(part)).collect()
    }

    /// The hash of each block of each part.
    pub fn blocks(&self) -> Vec<[u8; 32]> {
        let blocks = self.parts.par_iter().flat_map(|part| part.par_chunks(digest::BLOCK_BYTES));
        blocks.map(|block| digest::hash(block).0).collect()
    }

    /// The digest of all parts, from which the table's id is made.
    pub fn digest(&self) -> Public {
        let _progress = Progress::of_time("computing the table's digest");
        digest::of_table(
            &Vec::from_iter(self.parts.iter().map(|part| part.len() as u64)),
            &self.blocks(),
        )
    }

    /// Whether the files are plain, and the enclave would give the wanted columns the same names
    /// and types as the host. It knows nothing of the types that only Arrow's annotations give.
    pub fn is_read_alike(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let file = Storage::Memory(Bytes::from_owner(Part(self.parts[0].clone())));
        Reader::open(file, None).is_ok_and(|reader| {
            let names: Vec<_> = reader.fields().iter().map(|field| field.name().clone()).collect();
            let mut wanted = reader.fields().iter().filter(|field| is_wanted(field.name()));
            Names::new(&names).all() == names && wanted.all(|field| has_parquet_type(field))
        })
    }

    /// The columns of the table, which statements call `name`. Fails unless `keys` open every footer.
    pub fn describe(&self, name: &str, keys: &Keys) -> Result<TableInfo<()>> {
        let parts: Vec<&[u8]> = self.parts.iter().map(|part| &part[..]).collect();
        let context = sealstone_operators::Context::default()
            .with_memory(Memory::with_limit(default_memory_bytes()));
        let mut files = Files::new(&context);
        let mut tables = Vec::new();
        files.add(name, parts.iter().map(|part| part as _), Some(keys))?;
        files.describe(None, &mut tables, drop)?;
        Ok(tables.remove(0))
    }

    /// Fails unless `keys` open every footer.
    pub fn with_table<T>(
        &self,
        keys: &Keys,
        work: impl FnOnce(&Table<'_>) -> Result<T>,
    ) -> Result<T> {
        let parts: Vec<&[u8]> = self.parts.iter().map(|part| &part[..]).collect();
        let memory = Memory::with_limit(default_memory_bytes());
        let table = Table::open(parts.iter().map(|part| part as _), Some(keys), &memory);
        let done = table.with_context(|| cannot_read(&self.path)).and_then(|table| work(&table));
        self.check_unchanged().and(done)
    }
}

fn has_parquet_type(field: &Field) -> bool {
    use DataType::{Date64, Duration, FixedSizeBinary, Time32, Timestamp};
    !matches!(
        field.data_type(),
        Date64 | Duration(_) | FixedSizeBinary(_) | Time32(_) | Timestamp(TimeUnit::Second, _)
    )
}

struct Part(Arc<Mmap>);

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
