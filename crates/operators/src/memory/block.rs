//! One allocation of initialised, cache-aligned bytes.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ptr::{self, NonNull};
use core::slice;

pub(super) struct Block {
    /// What the allocator returned, unless the block is empty.
    allocation: Option<(NonNull<u8>, Layout)>,
    start: *mut u8,
    len: usize,
}

// SAFETY: a block owns its bytes, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: a shared block gives only shared access to its bytes.
unsafe impl Sync for Block {}

impl Block {
    pub(super) const ALIGN: usize = 64;
    pub(super) const EMPTY: Self =
        Self { allocation: None, start: ptr::without_provenance_mut(Self::ALIGN), len: 0 };

    /// Returns `None` if the allocator refuses.
    #[cfg_attr(not(all(feature = "std", target_os = "linux")), expect(unused_variables))]
    pub(super) fn zeroed(len: usize, has_huge_pages: bool) -> Option<Self> {
        if len == 0 {
            return Some(Self::EMPTY);
        }
        // Aligned by hand. Given the alignment, the system allocator would clear the block on this
        // thread instead of mapping zero pages that the workers then touch in parallel.
        let layout = Layout::array::<u8>(len.checked_add(Self::ALIGN)?).ok()?;
        // SAFETY: the layout is not empty.
        let base = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        let start = base.as_ptr().map_addr(|address| address.next_multiple_of(Self::ALIGN));
        #[cfg(all(feature = "std", target_os = "linux"))]
        advise_page_size(start, len, has_huge_pages);
        Some(Self { allocation: Some((base, layout)), start, len })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes at `start` belong to this block.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some((base, layout)) = self.allocation {
            // SAFETY: `zeroed` allocated `base` with this layout.
            unsafe { dealloc(base.as_ptr(), layout) };
        }
    }
}

/// Scattering to a thousand partitions overwhelms the TLB with 4 KiB pages. A refusal is harmless.
#[cfg(all(feature = "std", target_os = "linux"))]
fn advise_page_size(start: *mut u8, len: usize, is_huge: bool) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let first = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
    let pages = (start.addr() + len).saturating_sub(first.addr()) / HUGE_PAGE_BYTES;
    let advice = if is_huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    if pages > 0 {
        // SAFETY: the range lies within the block, and this advice leaves its contents alone.
        unsafe { libc::madvise(first.cast(), pages * HUGE_PAGE_BYTES, advice) };
    }
}
