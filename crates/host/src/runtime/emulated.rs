//! The `emulated` runtime: the embedded image, loaded into this process without any SDK.

use std::ffi::{c_int, c_void};

use anyhow::{Context, Result};
use memmap2::{Advice, MmapOptions, MmapRaw};
use sealstone_protocol::{HEADROOM_BYTES, Size};

use super::embedded::Embedded;
use super::enclave::Enclave;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/emulated.so"));

type Create = unsafe extern "C" fn(heap: *mut c_void, heap_bytes: usize);
type Ecall = unsafe extern "C" fn(index: c_int, argument: *mut c_void) -> u32;

/// The fields are dropped in this order.
pub(super) struct Image {
    ecall: Ecall,
    _library: Embedded,
    pub(super) heap: MmapRaw,
}

impl Image {
    /// Loads an image whose heap has room for a budget of `memory_bytes`.
    pub(super) fn load(memory_bytes: usize) -> Result<Self> {
        Self::with_heap(memory_bytes.saturating_add(HEADROOM_BYTES))
    }

    /// As `native` does for its buffers. A refusal only changes the speed.
    pub(super) fn advise_page_size(&self, is_huge: bool) {
        _ = self.heap.advise(if is_huge { Advice::HugePage } else { Advice::NoHugePage });
    }

    pub(super) fn with_heap(heap_bytes: usize) -> Result<Self> {
        let heap = MmapOptions::new().len(heap_bytes).no_reserve_swap().map_anon();
        let heap = MmapRaw::from(heap.with_context(|| {
            format!("cannot map {} for the enclave; give a lower --memory", Size(heap_bytes))
        })?);

        // SAFETY: the image has no initialisers, its exports have these types, and the heap is
        // left to it until after it is unloaded.
        unsafe {
            let library = Embedded::load(IMAGE)
                .context("cannot load the enclave image; --runtime native does without it")?;
            let create = *library.library.get::<Create>("sealstone_emulated_create")?;
            let ecall = *library.library.get::<Ecall>("sealstone_emulated_ecall")?;
            create(heap.as_mut_ptr().cast(), heap.len());
            Ok(Self { ecall, _library: library, heap })
        }
    }
}

impl Enclave for Image {
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32 {
        // SAFETY: the library is still loaded, and the caller vouches for the argument.
        unsafe { (self.ecall)(index, argument) }
    }

    /// The image imports nothing and is given no function to call, so it has no way out.
    fn ocalls(&self) -> u64 {
        0
    }
}
