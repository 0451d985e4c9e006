//! The host's memory or file behind a cold store.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use memmap2::{MmapOptions, MmapRaw};
use same_file::Handle;
use sealstone_protocol::Span;
use sealstone_store::PAGE_BYTES;

use crate::truncation::Watched;

/// Addresses are set aside once, so that the enclave never has to be told of others. Where the system
/// refuses so many, fewer will do.
const MOST_BYTES: u64 = 1 << 40;
const LEAST_BYTES: u64 = 1 << 26;

/// A mapping in which the enclave keeps its sealed pages.
pub struct Backing {
    /// It is dropped before the mapping.
    watched: Watched,
    map: MmapRaw,
    file: Option<File>,
    is_read_only: bool,
}

fn reserve(map: impl Fn(&mut MmapOptions) -> io::Result<MmapRaw>) -> io::Result<MmapRaw> {
    let mut bytes = MOST_BYTES.min(isize::MAX as u64 / 2);
    loop {
        match map(MmapOptions::new().len(bytes as usize).no_reserve_swap()) {
            Err(_) if bytes > LEAST_BYTES => bytes /= 2,
            mapped => return mapped,
        }
    }
}

fn in_use() -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, "it is in use by another process")
}

impl Backing {
    /// One without a file.
    pub fn in_memory() -> Result<Self> {
        let map = reserve(|options| options.map_anon().map(MmapRaw::from))?;
        Ok(Self::new(map, None, false))
    }

    fn new(map: MmapRaw, file: Option<File>, is_read_only: bool) -> Self {
        // SAFETY: the enclave authenticates each page, and the mapping is dropped last.
        let watched = unsafe { Watched::new(map.as_ptr(), map.len()) };
        Self { watched, map, file, is_read_only }
    }

    /// One of the existing file at `path`, which it locks.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_as(path, false)
    }

    /// The same, but it leaves the file as it is, and shares it with other such backings.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        Self::open_as(path, true)
    }

    fn open_as(path: &Path, is_read_only: bool) -> Result<Self> {
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let file = File::options().read(true).write(!is_read_only).open(path)?;
        let handle = Handle::from_file(file.try_clone()?)?;
        let backing = Self::lock_and_map(file, is_read_only)?;
        // A change of key may have replaced the file just before the lock was free.
        ensure!(handle == Handle::from_path(path)?, in_use());
        Ok(backing)
    }

    /// Locks it for as long as this lives.
    pub fn of(file: File) -> Result<Self> {
        Self::lock_and_map(file, false)
    }

    fn lock_and_map(file: File, is_read_only: bool) -> Result<Self> {
        match if is_read_only { file.try_lock_shared() } else { file.try_lock() } {
            Err(TryLockError::WouldBlock) => bail!(in_use()),
            locked => locked?,
        }
        let map = reserve(|options| match is_read_only {
            // Repairs of the header and migrations then stay in memory.
            // SAFETY: no reference to the mapping is ever made, so others may change the file.
            true => unsafe { options.map_copy(&file) }.map(MmapRaw::from),
            false => options.map_raw(&file),
        })?;
        Ok(Self::new(map, Some(file), is_read_only))
    }

    pub(super) fn is_file(&self) -> bool {
        self.file.is_some()
    }

    pub(super) fn span(&self) -> Span {
        Span {
            address: self.map.as_mut_ptr().expose_provenance() as u64,
            bytes: self.map.len() as u64,
        }
    }

    pub(super) fn slots(&self) -> io::Result<u64> {
        self.file.as_ref().map_or(Ok(0), |file| Ok(file.metadata()?.len() / PAGE_BYTES as u64))
    }

    pub(super) fn resize(&self, slots: u64) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let (old_bytes, bytes) = (file.metadata()?.len(), slots * PAGE_BYTES as u64);
        // A write to a mapped hole cannot report a full disk, except with a signal.
        #[cfg(target_os = "linux")]
        if bytes > old_bytes {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
            // SAFETY: the descriptor is open.
            return match unsafe {
                libc::posix_fallocate(descriptor, old_bytes as _, (bytes - old_bytes) as _)
            } {
                0 => Ok(()),
                // It may have taken all the room that there was.
                code => file.set_len(old_bytes).and(Err(io::Error::from_raw_os_error(code))),
            };
        }
        if bytes == old_bytes { Ok(()) } else { file.set_len(bytes) }
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| !self.is_read_only) else { return Ok(()) };
        self.watched.check()?;
        // Linux has one cache for a file and its mappings.
        if cfg!(not(target_os = "linux")) {
            self.map.flush_range(0, self.map.len().min(file.metadata()?.len() as usize))?;
        }
        file.sync_data()
    }
}
