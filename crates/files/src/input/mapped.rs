//! The files of a table as they are, for the enclave to read.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use rayon::prelude::*;
use sealstone_crypto::{Public, digest};
use sealstone_engine::{FileTable, Table as _};
use sealstone_operators::Memory;
use sealstone_parquet::{Kind, Storage, Table};
use sealstone_protocol::Span;
use sealstone_protocol::sql::{Keys, Parts, TableInfo};
use sealstone_runtime::default_memory_bytes;
use sealstone_runtime::truncation::Watched;
use sealstone_terminal::Progress;

use super::folders::{self, PartPath};
use super::part::cannot_read;
use super::{KeySource, Stamp};

/// The parts of a Parquet table, mapped into memory.
pub struct Mapped {
    parts: Vec<MappedPart>,
    /// As [`Parts::paths`].
    paths: Vec<u8>,
}

struct MappedPart {
    at: PartPath,
    /// It is dropped before the mapping.
    watched: Watched,
    bytes: Mmap,
    /// The file as it was when it was mapped.
    stamp: Stamp,
    settled_state: Option<String>,
}

impl Storage for MappedPart {
    fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, start: u64, to: &mut [u8]) -> sealstone_parquet::Result<()> {
        (&self.bytes[..]).read(start, to)
    }
}

impl Mapped {
    /// `path` is a Parquet file, or a folder of such parts.
    pub fn open(path: &Path) -> Result<Self> {
        Self::through(folders::parts(path)?, Ok)
    }

    /// The same, of copies that have no name, and that nobody can thus cut short.
    pub fn copy_of(path: &Path) -> Result<Self> {
        Self::through(folders::parts(path)?, |mut file| {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file, &mut copy).map(|_| copy)
        })
    }

    pub(super) fn through(
        parts: Vec<PartPath>,
        prepare: impl Fn(File) -> io::Result<File>,
    ) -> Result<Self> {
        let map = |at: &PartPath| {
            let path = &*at.path;
            ensure!(
                path != Path::new("-") && path.metadata()?.is_file(),
                "it must be a file, not a stream"
            );
            let file = prepare(File::open(path)?)?;
            let about = file.metadata()?;
            // SAFETY: another process could change the file. The enclave copies first and checks the
            // copy, and the host only hashes it, or looks at its footer in safe code.
            let bytes = unsafe { Mmap::map(&file) }?;
            ensure!(
                bytes.starts_with(b"PAR1") || bytes.starts_with(b"PARE"),
                "it is not a Parquet file"
            );
            Ok(MappedPart {
                at: at.clone(),
                // SAFETY: as above, and the mapping is dropped last.
                watched: unsafe { Watched::new(bytes.as_ptr(), bytes.len()) },
                bytes,
                stamp: Stamp::of(&about),
                settled_state: settled_state(&about),
            })
        };
        let paths = parts.iter().flat_map(|part| part.within.bytes().chain([0])).collect();
        let parts = parts.iter().map(|part| map(part).with_context(|| cannot_read(&part.path)));
        Ok(Self { parts: parts.collect::<Result<_>>()?, paths })
    }

    /// Fails if a part has been written to since it was mapped.
    pub fn check_unchanged(&self) -> Result<()> {
        self.parts.iter().try_for_each(|MappedPart { at, stamp, watched, .. }| {
            // A file that has lost its name is still whole.
            let checked = at.path.metadata().map_or(Ok(()), |now| stamp.check(&now));
            checked.and_then(|()| watched.check()).with_context(|| cannot_read(&at.path))
        })
    }

    /// What differs from that of any other state of the files, unless one has only just been written.
    pub fn version(&self) -> Option<Vec<u8>> {
        let states = self.parts.iter().map(|part| part.settled_state.as_deref());
        Some([states.collect::<Option<String>>()?.as_bytes(), &self.paths].concat())
    }

    /// Where the parts are. Valid for as long as `self` lives.
    pub fn spans(&self) -> Parts {
        let files = self.parts.iter().map(|part| Span::of(&part.bytes)).collect();
        Parts { files, paths: Span::of(&self.paths) }
    }

    /// Whether any part lies in a folder, whose name is not encrypted.
    pub fn has_folders(&self) -> bool {
        self.paths.contains(&b'/')
    }

    /// The hash of each block of each part.
    pub fn blocks(&self) -> Vec<[u8; 32]> {
        let blocks =
            self.parts.par_iter().flat_map(|part| part.bytes.par_chunks(digest::BLOCK_BYTES));
        blocks.map(|block| digest::hash(block).0).collect()
    }

    /// The digest of all parts, from which the table's id is made.
    pub fn digest(&self) -> Public {
        let _progress = Progress::of_time("computing the table's digest");
        digest::of_table(
            &Vec::from_iter(self.parts.iter().map(Storage::bytes)),
            &self.paths,
            &self.blocks(),
        )
    }

    /// The keys that all parts share, or those of each.
    pub fn keys(&self, source: &KeySource) -> Result<Vec<Keys>> {
        let (mut all, mut count) = (Vec::new(), 0);
        for part in
            &self.parts[..if matches!(source, KeySource::Shared(_)) { 1 } else { self.parts.len() }]
        {
            let keys =
                source.keys_of(part, &part.at.path).with_context(|| cannot_read(&part.at.path))?;
            count += keys.count();
            ensure!(
                count <= Keys::MAX_COUNT,
                "a table can have at most {} keys, counting those of all parts",
                Keys::MAX_COUNT
            );
            all.push(keys);
        }
        Ok(all)
    }

    /// Whether, by their footers, the enclave can read the columns of these plain files that are wanted.
    pub(super) fn suit_enclave(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let mut table = Table::new(&Memory::with_limit(default_memory_bytes()));
        if self.parts.iter().any(|part| table.push(part, None).is_err()) {
            return false;
        }
        let wanted = Vec::from_iter(table.schemas().iter().map(|fields| {
            Vec::from_iter(
                (0..fields.len())
                    .filter(|&at| fields[at].kind != Kind::Nested && is_wanted(&fields[at].name)),
            )
        }));
        table.row_groups().all(|group| {
            wanted[group.schema].iter().all(|&column| table.has_codec(group, column) == Ok(true))
        })
    }

    /// The columns of the table, which statements call `name`. Fails unless `keys` open every footer.
    pub fn describe(&self, name: &str, keys: &[Keys]) -> Result<TableInfo<()>> {
        let parts =
            Vec::from_iter(self.parts.iter().map(|part| (&*part.at.within, part as &dyn Storage)));
        Ok(FileTable::new(name, &parts, keys, &Memory::with_limit(default_memory_bytes()))?
            .info()
            .clone())
    }
}

/// What changes whenever a file is written to, unless it was so lately that the clock may not have moved on.
fn settled_state(about: &Metadata) -> Option<String> {
    /// The coarsest times of a common file system are FAT's.
    const TICK: Duration = Duration::from_secs(2);
    #[cfg(unix)]
    let (identity, changed) = {
        use std::os::unix::fs::MetadataExt;
        let since_1970 = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec() as u32);
        ([about.dev(), about.ino()], SystemTime::UNIX_EPOCH + since_1970)
    };
    #[cfg(not(unix))]
    let (identity, changed) = (about.created().ok(), about.modified().ok()?);
    (changed.elapsed().ok()? > TICK).then(|| format!("{:?}", (identity, changed, about.len())))
}
