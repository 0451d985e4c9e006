//! A file that takes the place of another when it is complete, and leaves no trace otherwise.

use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::{Context, Result, ensure};
use atomic_write_file::{AtomicWriteFile, OpenOptions};

use crate::guard;

type Slot = Mutex<Option<AtomicWriteFile>>;

/// On Linux such a file has no name, and vanishes with the process. Elsewhere, and on some network
/// file systems, it must be removed.
static UNFINISHED: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file without a name, which [`commit`](Self::commit) puts in the place of another.
pub struct Replacement(Arc<Slot>);

impl Replacement {
    /// It gets the permissions of the file that it replaces, or else the usual ones.
    pub fn open(path: &Path) -> Result<Self> {
        guard::check_contents(path)?;
        Self::open_with(path, &AtomicWriteFile::options())
    }

    /// The same, for a database that is to be replaced by a copy of itself.
    pub fn open_over_database(path: &Path) -> Result<Self> {
        Self::open_with(path, &AtomicWriteFile::options())
    }

    /// Only its owner can read it, whoever could read the file that it replaces.
    pub fn open_private(path: &Path) -> Result<Self> {
        guard::check_contents(path)?;
        let mut options = AtomicWriteFile::options();
        #[cfg(unix)]
        {
            use std::os::unix::fs::OpenOptionsExt as _;

            use atomic_write_file::unix::OpenOptionsExt as _;
            options.mode(0o600).preserve_mode(false).preserve_owner(false);
        }
        Self::open_with(path, &options)
    }

    fn open_with(path: &Path, options: &OpenOptions) -> Result<Self> {
        // Replacing a link would leave the file behind it as it was.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        ensure!(path.is_file() || !path.exists(), "it is not a regular file");
        ensure!(!path.is_symlink(), "it is a link to nothing");
        let mut unfinished = lock(&UNFINISHED);
        let slot = Arc::new(Mutex::new(Some(options.open(path)?)));
        unfinished.retain(|slot| slot.strong_count() > 0);
        unfinished.push(Arc::downgrade(&slot));
        Ok(Self(slot))
    }

    /// Replaces the file at `path` with `bytes`, in one step.
    pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = Self::open(path)?;
        file.write(bytes).and_then(|()| file.commit())
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut slot = lock(&self.0);
        let file = slot.as_mut().context("interrupted")?;
        file.write_all(bytes)?;
        #[cfg(target_os = "linux")]
        // SAFETY: the descriptor is open. This only starts the writing that `commit` waits for, and
        // which would report any error.
        unsafe {
            libc::sync_file_range(
                std::os::fd::AsRawFd::as_raw_fd(file),
                0,
                0,
                libc::SYNC_FILE_RANGE_WRITE,
            );
        }
        Ok(())
    }

    /// Writes `bytes` at `offset`.
    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        lock(&self.0).as_mut().context("interrupted")?.seek(SeekFrom::Start(offset))?;
        self.write(bytes)
    }

    /// Syncs it, and gives it its name.
    pub fn commit(self) -> Result<()> {
        // Locked throughout, since the file has a temporary name for a moment.
        let mut slot = lock(&self.0);
        Ok(slot.take().context("interrupted")?.commit()?)
    }
}

/// Removes every unfinished file, and calls `exit` before anyone can notice or start another.
#[cfg(unix)]
pub fn discard_all(exit: impl FnOnce()) {
    let unfinished = lock(&UNFINISHED);
    let slots: Vec<_> = unfinished.iter().filter_map(Weak::upgrade).collect();
    let mut files: Vec<_> = slots.iter().map(|slot| lock(slot)).collect();
    files.iter_mut().for_each(|file| **file = None);
    let _folders = crate::staging::discard_all();
    exit();
}
