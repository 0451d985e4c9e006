//! Loads a shared library that is part of this program.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::Result;
use libloading::Library;

/// Loads it for good, from a file that exists only in memory, and so needs no folder that allows
/// execution.
///
/// # Safety
///
/// The library's initialisers must be safe to run.
pub(super) unsafe fn load(contents: &[u8]) -> Result<()> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"sealstone".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error().into());
    }
    // SAFETY: the descriptor is open, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(contents)?;
    // SAFETY: the caller vouches for the library.
    let library = unsafe { Library::new(format!("/proc/self/fd/{}", file.as_raw_fd())) }?;
    // The loader knows a library by its path, so the descriptor's number must stay taken.
    mem::forget((library, file));
    Ok(())
}
