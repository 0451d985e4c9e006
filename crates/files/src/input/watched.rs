//! Notices that a file changes while it is read.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Debug, thiserror::Error)]
#[error("it has changed while it was read")]
pub(super) struct Changed;

/// Tells one state of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub(super) bytes: u64,
    modified: Option<SystemTime>,
    inode: u64,
}

impl Stamp {
    /// The state that `about` describes.
    pub fn of(about: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(about);
        #[cfg(not(unix))]
        let inode = 0;
        Self { bytes: about.len(), modified: about.modified().ok(), inode }
    }

    /// Fails if this is a later state of the same file. Another file that has taken its name leaves
    /// the first as it was, for whoever has it open.
    pub(super) fn check(self, now: &Metadata) -> io::Result<()> {
        let now = Self::of(now);
        if now.inode == self.inode && now != self { Err(io::Error::other(Changed)) } else { Ok(()) }
    }
}

/// An open file, whose reads fail once it has been written to.
#[derive(Clone)]
pub(super) struct WatchedFile {
    pub(super) file: Arc<File>,
    /// As it was opened. A pipe has none.
    pub(super) stamp: Option<Stamp>,
}

impl WatchedFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Self::of(File::open(path)?)
    }

    /// Standard input, which may well be a file.
    pub(super) fn stdin() -> io::Result<Self> {
        Self::of(same_file::Handle::stdin()?.as_file().try_clone()?)
    }

    fn of(file: File) -> io::Result<Self> {
        let about = file.metadata()?;
        Ok(Self { file: Arc::new(file), stamp: about.is_file().then(|| Stamp::of(&about)) })
    }

    pub(super) fn check(&self) -> io::Result<()> {
        self.stamp.map_or(Ok(()), |stamp| stamp.check(&self.file.metadata()?))
    }
}

impl Read for WatchedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        self.check().map(|()| len)
    }
}
