//! The `emulated` runtime: the embedded image, loaded into this process without any SDK.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Read;
use std::mem::transmute;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::{Advice, MmapOptions, MmapRaw};
use object::{Object, ObjectSymbol};
use sealstone_protocol::image::SECTION;
use sealstone_protocol::{HEADROOM_BYTES, Size};

use super::enclave::Enclave;
use super::loader::{Mapped, Origin};

/// At the start of a page, so that its segments can be mapped from this program's file.
#[repr(C, align(4096))]
struct PageAligned<T: ?Sized>(T);

static IMAGE: &PageAligned<[u8]> =
    &PageAligned(*include_bytes!(concat!(env!("OUT_DIR"), "/emulated.so")));
const ECALL: &str = "sealstone_emulated_ecall";
const CREATE: &str = "sealstone_emulated_create";

type Create = unsafe extern "C" fn(heap: *mut c_void, heap_bytes: usize);
type Ecall = unsafe extern "C" fn(index: c_int, argument: *mut c_void) -> u32;

/// The fields are dropped in this order.
pub(super) struct Image {
    ecall: Ecall,
    _code: Mapped,
    pub(super) heap: MmapRaw,
}

impl Image {
    /// Loads an image whose heap has room for a budget of `memory_bytes`: `file` if that is an
    /// emulated one, and otherwise the embedded one. A signed image is left to `hw` and `sim`.
    pub(super) fn load(file: Option<&Path>, memory_bytes: usize) -> Result<Self> {
        let heap_bytes = memory_bytes.saturating_add(HEADROOM_BYTES);
        let read =
            |path: &Path| read(path).with_context(|| format!("cannot load {}", path.display()));
        match file.map(read).transpose()?.flatten() {
            Some((image, origin)) => Self::of(&image, Some(origin), heap_bytes),
            None => Self::with_heap(heap_bytes),
        }
    }

    /// As `native` does for its buffers. A refusal only changes the speed.
    pub(super) fn advise_page_size(&self, is_huge: bool) {
        _ = self.heap.advise(if is_huge { Advice::HugePage } else { Advice::NoHugePage });
    }

    /// The embedded image.
    pub(super) fn with_heap(heap_bytes: usize) -> Result<Self> {
        Self::of(&IMAGE.0, Origin::of_embedded(&IMAGE.0), heap_bytes)
    }

    fn of(image: &[u8], origin: Option<Origin>, heap_bytes: usize) -> Result<Self> {
        let heap = MmapOptions::new().len(heap_bytes).no_reserve_swap().map_anon();
        let heap = MmapRaw::from(heap.with_context(|| {
            format!("cannot map {} for the enclave; give a lower --memory", Size(heap_bytes))
        })?);

        let (code, [create, ecall]) = Mapped::load(image, origin.as_ref(), [CREATE, ECALL])
            .context("cannot load the enclave image; --runtime native does without it")?;
        // SAFETY: the exports have these types, and the heap is left to the image until after it
        // is unloaded.
        unsafe {
            transmute::<*const c_void, Create>(create)(heap.as_mut_ptr().cast(), heap.len());
            Ok(Self { ecall: transmute::<*const c_void, Ecall>(ecall), _code: code, heap })
        }
    }
}

/// `None` for a signed image.
fn read(path: &Path) -> Result<Option<(Vec<u8>, Origin)>> {
    const NO_IMAGE: &str = "it is not a Sealstone image";
    ensure!(path.is_file(), "there is no such image");
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.read_to_end(&mut bytes)?;
    let elf = object::File::parse(&*bytes).ok().context(NO_IMAGE)?;
    let is_emulated = elf.dynamic_symbols().any(|symbol| symbol.name() == Ok(CREATE));
    ensure!(is_emulated || elf.section_by_name(SECTION).is_some(), NO_IMAGE);
    Ok(is_emulated.then_some((bytes, Origin { file, offset: 0 })))
}

impl Enclave for Image {
    unsafe fn ecall(&self, index: c_int, argument: *mut c_void) -> u32 {
        // SAFETY: the image is still loaded, and the caller vouches for the argument.
        unsafe { (self.ecall)(index, argument) }
    }

    /// The image imports nothing and is given no function to call, so it has no way out.
    fn ocalls(&self) -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use sealstone_protocol::Refusal;

    use super::*;

    #[test]
    fn the_embedded_image_is_found_in_the_programs_file() {
        let origin = Origin::of_embedded(&IMAGE.0).unwrap();
        assert_eq!(origin.offset % align_of_val(IMAGE) as u64, 0);
    }

    #[test]
    fn an_image_that_cannot_be_mapped_is_copied() {
        let unmappable = Origin { file: File::open(".").unwrap(), offset: 0 };
        for origin in [None, Some(unmappable)] {
            let image = Image::of(&IMAGE.0, origin, 1 << 20).unwrap();
            // SAFETY: the image checks the address. It gets there through a relocated table.
            let status = unsafe { image.ecall(0, std::ptr::null_mut()) };
            assert_eq!(status, Refusal::InvalidParameter as u32);
        }
    }

    #[test]
    fn an_image_that_is_cut_short_is_refused() {
        assert!(Image::of(&IMAGE.0[..IMAGE.0.len() / 2], None, 1 << 20).is_err());
    }
}
