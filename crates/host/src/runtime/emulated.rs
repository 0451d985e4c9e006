//! The `emulated` runtime: the embedded image, loaded into this process without any SDK.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::{Context, Result};
use libloading::Library;
use memmap2::{Advice, MmapOptions, MmapRaw};
use sealstone_protocol::HEADROOM_BYTES;

use super::enclave::Enclave;
use crate::size::Size;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/emulated.so"));

type Create = unsafe extern "C" fn(heap: *mut c_void, heap_bytes: usize);
type Ecall = unsafe extern "C" fn(index: c_int, argument: *mut c_void) -> u32;

/// The fields are dropped in this order.
pub(super) struct Image {
    ecall: Ecall,
    _library: Library,
    /// The loader knows a library by its path, which holds this descriptor's number. While that is
    /// taken, every other load gets an image of its own.
    _file: File,
    _heap: MmapRaw,
}

impl Image {
    /// Loads an image whose heap has room for a budget of `memory_bytes`.
    pub(super) fn load(memory_bytes: usize) -> Result<Self> {
        let heap_bytes = memory_bytes.saturating_add(HEADROOM_BYTES);
        let heap = MmapOptions::new().len(heap_bytes).no_reserve_swap().map_anon();
        let heap = MmapRaw::from(heap.with_context(|| {
            format!("cannot map {} for the enclave; give a lower --memory", Size(heap_bytes))
        })?);
        // As `native` asks for its buffers. A refusal only costs speed.
        _ = heap.advise(Advice::HugePage);

        const FAILED: &str = "cannot load the enclave image; --runtime native does without it";
        let file = memory_file(IMAGE).context(FAILED)?;
        // SAFETY: the image has no initialisers, its exports have these types, and the heap is
        // left to it until after it is unloaded.
        unsafe {
            let library =
                Library::new(format!("/proc/self/fd/{}", file.as_raw_fd())).context(FAILED)?;
            let create = *library.get::<Create>("sealstone_emulated_create")?;
            let ecall = *library.get::<Ecall>("sealstone_emulated_ecall")?;
            create(heap.as_mut_ptr().cast(), heap.len());
            Ok(Self { ecall, _library: library, _file: file, _heap: heap })
        }
    }
}

impl Enclave for Image {
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32 {
        // SAFETY: the library is still loaded, and the caller vouches for the argument.
        unsafe { (self.ecall)(index, argument) }
    }
}

/// A file that exists only in memory, and so needs no folder that allows execution.
fn memory_file(contents: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"sealstone-image".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(contents)?;
    Ok(file)
}
