//! Stores that bypass the cache, for output that is too large to stay in it.
//!
//! An ordinary store first reads the line that it overwrites, which doubles the memory traffic.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::vector::Vector;

pub(crate) const LINE_BYTES: usize = 64;

/// Writes whole cache lines, which stay borrowed for as long as it lives. Dropping it fences the
/// stores, so whoever can next see the lines, on any thread, sees what was written.
///
/// It cannot be sent, because a fence orders only the stores of its own thread.
pub(crate) struct Streamer<'a>(PhantomData<(&'a mut [u8], *const ())>);

impl<'a> Streamer<'a> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    /// Writes `values` to the start of `room`, and takes that part off it.
    ///
    /// # Panics
    ///
    /// Unless `values` are whole lines, and `room` starts on a line and is long enough.
    #[inline(always)]
    pub(crate) fn append<'room: 'a, T: Pod>(
        &mut self,
        vector: impl Vector,
        values: &[T],
        room: &mut &'room mut [T],
    ) {
        let to = room.split_off_mut(..values.len()).expect("there is room for the values");
        assert!((to.as_ptr().addr() | size_of_val(to)).is_multiple_of(LINE_BYTES));
        let (from, _) = bytemuck::cast_slice::<T, u8>(values).as_chunks::<LINE_BYTES>();
        let (to, _) = bytemuck::cast_slice_mut::<T, u8>(to).as_chunks_mut::<LINE_BYTES>();
        for (from, to) in from.iter().zip(to) {
            // SAFETY: the alignment of `to` was checked, and it stays borrowed until `drop` has
            // fenced the store.
            unsafe { vector.stream(from, to) };
        }
    }

    /// Like [`append`](Self::append) if `is_streamed`, and otherwise an ordinary copy of any values.
    #[inline(always)]
    pub(crate) fn append_if<'room: 'a, T: Pod>(
        &mut self,
        vector: impl Vector,
        is_streamed: bool,
        values: &[T],
        room: &mut &'room mut [T],
    ) {
        if is_streamed {
            return self.append(vector, values, room);
        }
        room.split_off_mut(..values.len())
            .expect("there is room for the values")
            .copy_from_slice(values);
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
