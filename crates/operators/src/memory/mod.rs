//! The budget from which everything that grows with the data is reserved.

mod atomic_words;
mod block;

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::{fmt, mem};

use bytemuck::Pod;
use spin::mutex::SpinMutex;

use crate::{Error, Result};
pub use atomic_words::AtomicWords;
use block::Block;

/// Smaller blocks go back to the allocator, which reuses them without a page fault.
const MIN_SPARE_BYTES: usize = 64 << 10;
/// Bounds the search for a spare block.
const MAX_SPARE_BLOCKS: usize = 1024;

/// A memory budget. Exceeding it is an [`Error::OutOfMemory`], never an abort.
///
/// A dropped [`Buffer`] stays with the budget as a spare, so that the next operator finds its
/// scratch memory already mapped. Spares count against the limit but give way when it is needed,
/// and are freed with the last clone of the budget.
///
/// ```
/// use sealstone_operators::Memory;
///
/// let memory = Memory::with_limit(1 << 20);
/// let buffer = memory.zeroed::<u64>(100_000)?;
/// assert!(memory.zeroed::<u64>(100_000).is_err());
/// drop(buffer);
/// assert!(memory.zeroed::<u64>(100_000).is_ok());
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone)]
pub struct Memory(Arc<SpinMutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    limit_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
    /// Oldest first.
    spares: Vec<Block>,
    reservations_until_failure: Option<usize>,
    has_huge_pages: bool,
}

impl Memory {
    /// A budget that only the allocator bounds.
    pub fn unlimited() -> Self {
        Self::with_limit(usize::MAX)
    }

    /// A budget of `limit_bytes`.
    pub fn with_limit(limit_bytes: usize) -> Self {
        let has_huge_pages = cfg!(all(feature = "std", target_os = "linux"));
        Self(Arc::new(SpinMutex::new(Ledger { limit_bytes, has_huge_pages, ..Ledger::default() })))
    }

    /// Says whether this budget, and each clone of it, is made of huge pages. Without them a cache
    /// miss costs more, and joins partition smaller inputs.
    ///
    /// With the `std` feature on Linux this is the default, and the system is asked for pages of
    /// the size given here. Elsewhere it only describes what the allocator returns.
    #[must_use]
    pub fn with_huge_pages(self, has_huge_pages: bool) -> Self {
        self.0.lock().has_huge_pages = has_huge_pages;
        self
    }

    pub(crate) fn has_huge_pages(&self) -> bool {
        self.0.lock().has_huge_pages
    }

    /// Makes one reservation fail, after `reservations` others. For testing error paths.
    pub fn fail_after(&self, reservations: usize) {
        self.0.lock().reservations_until_failure = Some(reservations);
    }

    /// The bytes held by live buffers.
    pub fn used_bytes(&self) -> usize {
        self.0.lock().used_bytes
    }

    /// The bytes that can still be reserved.
    pub fn available_bytes(&self) -> usize {
        let ledger = self.0.lock();
        ledger.limit_bytes - ledger.used_bytes
    }

    /// The highest value that [`used_bytes`](Self::used_bytes) has had.
    pub fn peak_bytes(&self) -> usize {
        self.0.lock().peak_bytes
    }

    /// Reserves `len` values for the caller to overwrite: they may be left over from an earlier
    /// buffer of this budget.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.reserve(len).map(|(buffer, _)| buffer)
    }

    /// Reserves `len` zeros.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let (mut buffer, is_fresh) = self.reserve(len)?;
        if !is_fresh {
            bytemuck::fill_zeroes(&mut buffer);
        }
        Ok(buffer)
    }

    /// Makes scratch space at least `len` values long, without keeping its contents.
    pub(crate) fn grow<T: Pod>(&self, scratch: &mut Buffer<T>, len: usize) -> Result<()> {
        if scratch.len() < len {
            *scratch = self.buffer(0)?;
            *scratch = self.buffer(len + len / 8)?;
        }
        Ok(())
    }

    /// Returns a buffer, and whether it is fresh from the allocator and therefore zero.
    fn reserve<T: Pod>(&self, len: usize) -> Result<(Buffer<T>, bool)> {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= Block::ALIGN) };
        let bytes = len.saturating_mul(size_of::<T>());
        // Blocks are allocated and freed with the lock released: either can take milliseconds.
        let mut evicted = Vec::new();
        let spare = self.0.lock().admit(bytes, &mut evicted)?;
        drop(evicted);
        let is_fresh = spare.is_none();
        let block = spare.map_or_else(|| self.allocate(bytes), Ok)?;
        self.0.lock().record_peak();
        let ledger = Arc::downgrade(&self.0);
        Ok((Buffer { block, len, ledger, values: PhantomData }, is_fresh))
    }

    /// Allocates a block that the ledger has admitted.
    fn allocate(&self, bytes: usize) -> Result<Block> {
        let has_huge_pages = self.has_huge_pages();
        let without_spares = || {
            let spares = mem::take(&mut self.0.lock().spares);
            drop(spares);
            Block::zeroed(bytes, has_huge_pages)
        };
        Block::zeroed(bytes, has_huge_pages).or_else(without_spares).ok_or_else(|| {
            let mut ledger = self.0.lock();
            ledger.used_bytes -= bytes;
            ledger.refusal(bytes)
        })
    }
}

impl Ledger {
    /// Books `bytes`, and returns a spare block for them or makes room for a new one.
    fn admit(&mut self, bytes: usize, evicted: &mut Vec<Block>) -> Result<Option<Block>> {
        let countdown = self.reservations_until_failure;
        self.reservations_until_failure = countdown.and_then(|count| count.checked_sub(1));
        if countdown == Some(0) || bytes > self.limit_bytes - self.used_bytes {
            return Err(self.refusal(bytes));
        }

        let fits = bytes..=bytes.saturating_add(bytes / 8);
        // Of equal ones the latest, which may still be in the cache.
        let candidates = if *fits.end() < MIN_SPARE_BYTES { 0 } else { self.spares.len() };
        let best = (0..candidates)
            .rev()
            .filter(|&index| fits.contains(&self.spares[index].len()))
            .min_by_key(|&index| self.spares[index].len());
        let spare = best.map(|index| self.spares.remove(index));
        self.used_bytes += spare.as_ref().map_or(bytes, Block::len);

        // Without the second bound, an unlimited budget would hoard a block of every size.
        let room_bytes = (self.limit_bytes - self.used_bytes).min(self.peak_bytes);
        let mut spare_bytes: usize = self.spares.iter().map(Block::len).sum();
        while spare_bytes > room_bytes {
            let oldest = self.spares.remove(0);
            spare_bytes -= oldest.len();
            evicted.push(oldest);
        }
        Ok(spare)
    }

    fn record_peak(&mut self) {
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
    }

    fn refusal(&self, requested_bytes: usize) -> Error {
        Error::OutOfMemory { requested_bytes, used_bytes: self.used_bytes }
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ledger { limit_bytes, used_bytes, .. } = *self.0.lock();
        write!(f, "Memory {{ {used_bytes} of {limit_bytes} bytes }}")
    }
}

/// A slice reserved from a [`Memory`] budget, aligned to a cache line.
pub struct Buffer<T> {
    block: Block,
    len: usize,
    /// Weak, so that a long-lived result does not keep its operator's scratch memory alive.
    ledger: Weak<SpinMutex<Ledger>>,
    values: PhantomData<T>,
}

impl<T> Buffer<T> {
    /// Keeps at most `len` values. The rest stays reserved.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.block.bytes()[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.block.bytes_mut()[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let Some(ledger) = self.ledger.upgrade() else { return };
        let mut ledger = ledger.lock();
        ledger.used_bytes -= self.block.len();
        if self.block.len() >= MIN_SPARE_BYTES && ledger.spares.len() < MAX_SPARE_BLOCKS {
            ledger.spares.push(mem::replace(&mut self.block, Block::EMPTY));
        }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_dropped_buffer_is_reused_and_zeroed_on_request() {
        let memory = Memory::unlimited();
        memory.buffer::<u8>(MIB).unwrap().fill(7);
        assert!(memory.buffer::<u8>(MIB).unwrap().iter().all(|&byte| byte == 7));
        assert!(memory.zeroed::<u8>(MIB).unwrap().iter().all(|&byte| byte == 0));
        assert_eq!((memory.used_bytes(), memory.peak_bytes()), (0, MIB));
    }

    #[test]
    fn spares_give_way_to_the_limit() {
        let memory = Memory::with_limit(3 * MIB);
        drop(memory.buffer::<u8>(2 * MIB).unwrap());
        let _all = memory.buffer::<u8>(3 * MIB).unwrap();
        assert!(memory.0.lock().spares.is_empty());
        assert_eq!(
            memory.buffer::<u8>(1).unwrap_err(),
            Error::OutOfMemory { requested_bytes: 1, used_bytes: 3 * MIB }
        );
    }

    #[test]
    fn impossible_sizes_are_errors_that_leave_no_trace() {
        let memory = Memory::unlimited();
        assert!(memory.buffer::<u64>(usize::MAX).is_err());
        assert!(memory.buffer::<u8>(usize::MAX / 4).is_err());
        assert_eq!((memory.used_bytes(), memory.peak_bytes()), (0, 0));
    }

    #[test]
    fn buffers_are_aligned_and_outlive_their_budget() {
        for len in [0, 1, 1000, 3 * MIB] {
            let buffer = Memory::unlimited().zeroed::<u8>(len).unwrap();
            assert_eq!((buffer.as_ptr().addr() % 64, buffer.len()), (0, len));
        }
    }
}
