//! A value for each row of a batch, in memory that a worker uses again and again.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use bytemuck::Pod;
use sealstone_operators::batch::{mark_between, positions};
use sealstone_operators::{Buffer, Context, Isa, Memory, Result};

/// The most rows of a batch: few enough that the values of an expression stay in the cache.
pub const BATCH_ROWS: usize = 2048;

/// Evaluates `$kernel` compiled for an instruction set, so that its loops get that set's vectors.
#[macro_export]
macro_rules! vectorise {
    ($isa:expr, $kernel:expr) => {
        $isa.enable(
            #[inline(always)]
            || $kernel,
        )
    };
}

/// One worker's memory for [`Lanes`].
pub struct Pool {
    /// What its loops are compiled for.
    pub isa: Isa,
    memory: Memory,
    /// By the logarithm of a value's size.
    free: RefCell<[Vec<Buffer<u8>>; 5]>,
}

impl Pool {
    /// One that has no memory yet.
    pub fn new(context: &Context<'_>) -> Self {
        Self { isa: context.isa(), memory: context.memory().clone(), free: RefCell::default() }
    }

    /// `len` values that are left over from an earlier use. A batch's rows and 64 more fit.
    pub fn lanes<T: Pod>(&self, len: usize) -> Result<Lanes<'_, T>> {
        let spare = self.free.borrow_mut()[size_of::<T>().ilog2() as usize].pop();
        let buffer =
            spare.map_or_else(|| self.memory.buffer((BATCH_ROWS + 64) * size_of::<T>()), Ok)?;
        Ok(Lanes { buffer: Some(buffer), len, pool: self, values: PhantomData })
    }

    /// `len` times `value`.
    #[inline]
    pub fn filled<T: Pod>(&self, len: usize, value: T) -> Result<Lanes<'_, T>> {
        let mut lanes = self.lanes(len)?;
        lanes.fill(value);
        Ok(lanes)
    }

    /// A batch of `values`.
    #[inline]
    pub fn collect<T: Pod>(
        &self,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<Lanes<'_, T>> {
        let mut lanes = self.lanes(values.len())?;
        lanes.iter_mut().zip(values).for_each(|(lane, value)| *lane = value);
        Ok(lanes)
    }

    /// A copy of a batch of `values`.
    pub fn copied<T: Pod>(&self, values: &[T]) -> Result<Lanes<'_, T>> {
        let mut lanes = self.lanes(values.len())?;
        lanes.copy_from_slice(values);
        Ok(lanes)
    }

    /// Where a batch of `flags` is `wanted`. Taken from a mask, so that no store's address waits for
    /// a load.
    pub fn positions(&self, flags: &[u8], wanted: u8) -> Result<Lanes<'_, u32>> {
        let words = &mut [0; BATCH_ROWS / 64][..flags.len().div_ceil(64)];
        let mut to = self.lanes(BATCH_ROWS + 64)?;
        mark_between(self.isa, flags, [wanted; 2], words);
        to.len = positions(self.isa, words, 0, &mut to);
        Ok(to)
    }
}

/// A value for each row of a batch.
pub struct Lanes<'p, T> {
    /// Present until it goes back to the pool.
    buffer: Option<Buffer<u8>>,
    len: usize,
    pool: &'p Pool,
    values: PhantomData<T>,
}

impl<T> Lanes<'_, T> {
    /// Changes its length. Any new values are what was there before.
    #[inline]
    pub fn set_len(&mut self, len: usize) {
        self.len = len;
    }
}

impl<T: Pod> Deref for Lanes<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(self.buffer.as_deref().unwrap_or_default())[..self.len]
    }
}

impl<T: Pod> DerefMut for Lanes<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(self.buffer.as_deref_mut().unwrap_or_default())[..self.len]
    }
}

impl<T> Drop for Lanes<'_, T> {
    fn drop(&mut self) {
        self.pool.free.borrow_mut()[size_of::<T>().ilog2() as usize].extend(self.buffer.take());
    }
}
