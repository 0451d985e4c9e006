//! A buffer of atomics.

use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Buffer, Memory, Result};

/// Words from a [`Memory`] budget that all workers can write at once.
pub struct AtomicWords {
    words: NonNull<[AtomicU64]>,
    /// Owns the words, and is never used again.
    _buffer: Buffer<u64>,
}

// SAFETY: the pointer leads to atomics that this value owns.
unsafe impl Send for AtomicWords {}
// SAFETY: as above.
unsafe impl Sync for AtomicWords {}

impl AtomicWords {
    /// Reserves `len` zeros.
    pub fn zeroed(len: usize, memory: &Memory) -> Result<Self> {
        let mut buffer = memory.zeroed::<u64>(len)?;
        let words = NonNull::slice_from_raw_parts(NonNull::from(&mut *buffer).cast(), len);
        Ok(Self { words, _buffer: buffer })
    }

    /// Sets each of `bits`. One that is set already is only read, so that workers can share its line.
    #[inline]
    pub fn set_bits(&self, bits: &[u32]) {
        for &bit in bits {
            let (word, mask) = (&self[bit as usize / 64], 1 << (bit % 64));
            if word.load(Relaxed) & mask == 0 {
                word.fetch_or(mask, Relaxed);
            }
        }
    }
}

impl Deref for AtomicWords {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the types have the same size, a buffer is aligned to a cache line, and its values
        // stay where they are for as long as it lives.
        unsafe { self.words.as_ref() }
    }
}
