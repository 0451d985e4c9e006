//! The `emulated` runtime: the embedded image, loaded into this process without any SDK.

use std::ffi::{c_int, c_void};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::{Advice, MmapOptions, MmapRaw};
use object::{Object, ObjectSymbol};
use sealstone_protocol::image::SECTION;
use sealstone_protocol::{HEADROOM_BYTES, Size};

use super::embedded::Embedded;
use super::enclave::Enclave;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/emulated.so"));
const CREATE: &str = "sealstone_emulated_create";

type Create = unsafe extern "C" fn(heap: *mut c_void, heap_bytes: usize);
type Ecall = unsafe extern "C" fn(index: c_int, argument: *mut c_void) -> u32;

/// The fields are dropped in this order.
pub(super) struct Image {
    ecall: Ecall,
    _library: Embedded,
    pub(super) heap: MmapRaw,
}

impl Image {
    /// Loads an image whose heap has room for a budget of `memory_bytes`: `file` if that is an
    /// emulated one, and otherwise the embedded one. A signed image is left to `hw` and `sim`.
    pub(super) fn load(file: Option<&Path>, memory_bytes: usize) -> Result<Self> {
        let heap_bytes = memory_bytes.saturating_add(HEADROOM_BYTES);
        let read =
            |path: &Path| read(path).with_context(|| format!("cannot load {}", path.display()));
        Self::of(file.map(read).transpose()?.flatten().as_deref().unwrap_or(IMAGE), heap_bytes)
    }

    /// As `native` does for its buffers. A refusal only changes the speed.
    pub(super) fn advise_page_size(&self, is_huge: bool) {
        _ = self.heap.advise(if is_huge { Advice::HugePage } else { Advice::NoHugePage });
    }

    #[cfg(test)]
    pub(super) fn with_heap(heap_bytes: usize) -> Result<Self> {
        Self::of(IMAGE, heap_bytes)
    }

    fn of(image: &[u8], heap_bytes: usize) -> Result<Self> {
        let heap = MmapOptions::new().len(heap_bytes).no_reserve_swap().map_anon();
        let heap = MmapRaw::from(heap.with_context(|| {
            format!("cannot map {} for the enclave; give a lower --memory", Size(heap_bytes))
        })?);

        // SAFETY: the image has no initialisers, its exports have these types, and the heap is
        // left to it until after it is unloaded.
        unsafe {
            let library = Embedded::load(image)
                .context("cannot load the enclave image; --runtime native does without it")?;
            let create = *library.library.get::<Create>(CREATE)?;
            let ecall = *library.library.get::<Ecall>("sealstone_emulated_ecall")?;
            create(heap.as_mut_ptr().cast(), heap.len());
            Ok(Self { ecall, _library: library, heap })
        }
    }
}

/// `None` for a signed image.
fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    const NO_IMAGE: &str = "it is not a Sealstone image";
    ensure!(path.is_file(), "there is no such image");
    let bytes = fs::read(path)?;
    let elf = object::File::parse(&*bytes).ok().context(NO_IMAGE)?;
    let is_emulated = elf.dynamic_symbols().any(|symbol| symbol.name() == Ok(CREATE));
    ensure!(is_emulated || elf.section_by_name(SECTION).is_some(), NO_IMAGE);
    Ok(is_emulated.then_some(bytes))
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
