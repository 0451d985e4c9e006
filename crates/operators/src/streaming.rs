//! Stores that bypass the cache, for output that is too large to stay in it.
//!
//! An ordinary store first reads the line that it overwrites, which doubles the memory traffic.

use bytemuck::Pod;

pub(crate) const LINE_BYTES: usize = 64;

/// A write-only view of whole cache lines. Dropping it fences the stores, so whoever can next see
/// the lines, on any thread, sees what was written.
pub(crate) struct Streamer<'a>(&'a mut [[u8; LINE_BYTES]]);

impl<'a> Streamer<'a> {
    /// Views the whole lines of `destination`, which must start on a line.
    pub(crate) fn new<T: Pod>(destination: &'a mut [T]) -> Self {
        assert!(destination.is_empty() || destination.as_ptr().addr().is_multiple_of(LINE_BYTES));
        Self(bytemuck::cast_slice_mut(destination).as_chunks_mut().0)
    }

    /// Writes the whole lines of `values` from `first_line` on. Returns `None` if they do not fit.
    #[inline(always)]
    #[must_use]
    pub(crate) fn write<T: Pod>(&mut self, first_line: usize, values: &[T]) -> Option<()> {
        let (from, _) = bytemuck::cast_slice::<T, u8>(values).as_chunks::<LINE_BYTES>();
        let to = self.0.get_mut(first_line..first_line + from.len())?;
        for (from, to) in from.iter().zip(to) {
            #[cfg(target_arch = "x86_64")]
            for quarter in 0..4 {
                use core::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
                // SAFETY: a line has four vectors, `new` checked the alignment of `to`, and `drop`
                // fences the store before anything can read it.
                unsafe {
                    let lanes = _mm_loadu_si128(from.as_ptr().cast::<__m128i>().add(quarter));
                    _mm_stream_si128(to.as_mut_ptr().cast::<__m128i>().add(quarter), lanes);
                }
            }
            #[cfg(not(target_arch = "x86_64"))]
            to.copy_from_slice(from);
        }
        Some(())
    }
}

impl Drop for Streamer<'_> {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE.
        unsafe {
            core::arch::x86_64::_mm_sfence();
        }
    }
}
