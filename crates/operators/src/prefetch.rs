//! Asks for memory before it is needed.

use core::{iter, ptr};

use crate::streaming::LINE_BYTES;

/// Starts to bring the line at `address`, which can be any address, into the cache.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

/// For just before or after a store to `address`. Stores complete in order, and Intel's processors
/// fetch a store's line only when its turn has come, so their misses would not overlap.
#[inline(always)]
pub(crate) fn prefetch_for_store<T>(address: *const T) {
    prefetch(address);
}

/// Starts to bring `value`, which starts on a line or lies within one, into the cache.
#[inline(always)]
pub(crate) fn prefetch_all<T>(value: &T) {
    read_ahead_by(value, 0);
}

/// For a loop that reads memory in order and is at `group`: prefetches as much, a little further
/// on. The hardware does so too, but stops at every page.
#[inline(always)]
pub(crate) fn read_ahead<T>(group: &T) {
    read_ahead_by(group, 1024);
}

/// Like [`read_ahead`], a page further on and only into the L2 cache. That suits a loop which needs
/// the L1 cache, and the buffers that fill it, for something else.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn read_far_ahead<T>(group: &T) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..size_of::<T>().div_ceil(LINE_BYTES) {
        use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        let address = ptr::from_ref(group).wrapping_byte_add(6144 + line * LINE_BYTES);
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }
}

#[inline(always)]
pub(crate) fn read_ahead_by<T>(group: &T, distance_bytes: usize) {
    for line in 0..size_of::<T>().div_ceil(LINE_BYTES) {
        prefetch(
            ptr::from_ref(group)
                .wrapping_byte_add(distance_bytes)
                .wrapping_byte_add(line * LINE_BYTES),
        );
    }
}

/// Passes `fragments` on, each time prefetching the start of the next: a short fragment is over
/// before the hardware has learnt to read ahead in it.
pub(crate) fn prefetching<'a, T: 'a>(
    fragments: impl Iterator<Item = &'a [T]>,
) -> impl Iterator<Item = &'a [T]> {
    const LINES: usize = 32;
    let mut fragments = fragments.peekable();
    iter::from_fn(move || {
        let current = fragments.next()?;
        let next = fragments.peek().copied().unwrap_or_default();
        next.iter()
            .step_by(LINE_BYTES / size_of::<T>())
            .take(LINES)
            .for_each(|line| prefetch(line));
        Some(current)
    })
}

/// Cuts `fragments` into blocks of at most `rows`, each with the distance in bytes to the next. A
/// loop over a block that prefetches at that distance goes on across the ends of fragments.
pub(crate) fn blocks<'a, T: 'a>(
    fragments: impl Iterator<Item = &'a [T]>,
    rows: usize,
) -> impl Iterator<Item = (&'a [T], usize)> {
    let mut blocks = fragments.flat_map(move |fragment| fragment.chunks(rows)).peekable();
    iter::from_fn(move || {
        let block = blocks.next()?;
        let next = blocks.peek().unwrap_or(&block);
        Some((block, next.as_ptr().addr().wrapping_sub(block.as_ptr().addr())))
    })
}
