//! A server's folder of audit logs: a folder for each log, and in that a file for each segment.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use sealstone_crypto::Public;
use sealstone_protocol::log::MAGIC;

/// What goes in one frame, after the id of its segment.
const PART_BYTES: u64 = 60 << 10;

pub(crate) struct LogStore {
    folder: PathBuf,
    writing: Mutex<Writing>,
}

#[derive(Default)]
struct Writing {
    /// Each entry that is not durable yet, and its file.
    waiting: VecDeque<(PathBuf, Vec<u8>)>,
    /// The end of the last entry in each file that is durable. A write that has failed is done again from there.
    ends: HashMap<PathBuf, u64>,
}

impl LogStore {
    pub(crate) fn open(folder: PathBuf) -> Result<Self> {
        let writable = fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        writable.with_context(|| {
            format!("cannot keep audit logs in {}; --logs names another folder", folder.display())
        })?;
        Ok(Self { folder, writing: Mutex::default() })
    }

    /// Makes durable all that `collect` passes on, each after the ids of its log and its segment, and all that
    /// any earlier call has collected. What cannot be written waits for the next call.
    pub(crate) fn flush(
        &self,
        collect: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let mut writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        // Meanwhile, new entries stay in the enclave, which bounds them.
        writing.write()?;
        collect(&mut |message| {
            let (log, rest) = message.split_first_chunk().context("an entry has no log")?;
            let (segment, entry) = rest.split_first_chunk().context("an entry has no segment")?;
            let path =
                self.folder.join(Public(*log).to_string()).join(Public(*segment).to_string());
            writing.waiting.push_back((path, entry.into()));
            Ok(())
        })?;
        writing.write()
    }

    /// Passes on each segment of a log, in parts that start with its id.
    pub(crate) fn send(
        &self,
        log: Public,
        mut send: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let files = match fs::read_dir(self.folder.join(log.to_string())) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            files => files?,
        };
        for file in files {
            let file = file?;
            let Some(Ok(Public(segment))) = file.file_name().to_str().map(str::parse) else {
                continue;
            };
            let (mut file, mut part) = (File::open(file.path())?, segment.to_vec());
            while (&mut file).take(PART_BYTES).read_to_end(&mut part)? > 0 {
                send(&part)?;
                part.truncate(segment.len());
            }
        }
        Ok(())
    }
}

impl Writing {
    fn write(&mut self) -> Result<()> {
        while let Some((path, _)) = self.waiting.front() {
            let (path, end) = (path.clone(), self.ends.get(path).copied().unwrap_or(0));
            let entries =
                self.waiting.iter().filter(|(own, _)| *own == path).flat_map(|(_, entry)| entry);
            let end = append(&path, end, &Vec::from_iter(entries.copied()))
                .context("cannot write an audit log")?;
            self.waiting.retain(|(own, _)| *own != path);
            self.ends.insert(path, end);
        }
        Ok(())
    }
}

/// Writes `entries` after the `end` of the last ones, or of what is left of them. Returns the new end.
fn append(path: &Path, end: u64, entries: &[u8]) -> io::Result<u64> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    let is_new = file.seek(SeekFrom::Start(end.min(file.metadata()?.len())))? == 0;
    file.write_all(&[if is_new { &MAGIC[..] } else { &[] }, entries].concat())?;
    file.sync_data()?;
    // The names of a new file, and of its folder, must last too.
    if is_new && cfg!(unix) {
        path.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
    }
    file.stream_position()
}
