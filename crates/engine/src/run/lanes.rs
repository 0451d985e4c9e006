//! A value for each row of a batch, in memory that a worker uses again and again.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use bytemuck::Pod;
use sealstone_operators::{Buffer, Memory};

use super::BATCH_ROWS;
use crate::Result;

/// Evaluates `$kernel` compiled for an instruction set, so that its loops get that set's vectors.
macro_rules! vectorise {
    ($isa:expr, $kernel:expr) => {
        sealstone_operators::pipelined::with_isa(
            $isa,
            #[inline(always)]
            || $kernel,
        )
    };
}

pub(crate) use vectorise;

pub(super) struct Pool {
    memory: Memory,
    /// By the logarithm of a value's size.
    free: RefCell<[Vec<Buffer<u8>>; 5]>,
}

impl Pool {
    pub(super) fn new(memory: &Memory) -> Self {
        Self { memory: memory.clone(), free: RefCell::default() }
    }

    /// `len` values that are left over from an earlier use. A batch's rows and 64 more fit.
    pub(super) fn lanes<T: Pod>(&self, len: usize) -> Result<Lanes<'_, T>> {
        let spare = self.free.borrow_mut()[size_of::<T>().ilog2() as usize].pop();
        let buffer =
            spare.map_or_else(|| self.memory.buffer((BATCH_ROWS + 64) * size_of::<T>()), Ok)?;
        Ok(Lanes { buffer: Some(buffer), len, pool: self, values: PhantomData })
    }

    pub(super) fn filled<T: Pod>(&self, len: usize, value: T) -> Result<Lanes<'_, T>> {
        let mut lanes = self.lanes(len)?;
        lanes.fill(value);
        Ok(lanes)
    }

    pub(super) fn collect<T: Pod>(
        &self,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<Lanes<'_, T>> {
        let mut lanes = self.lanes(values.len())?;
        lanes.iter_mut().zip(values).for_each(|(lane, value)| *lane = value);
        Ok(lanes)
    }
}

pub(super) struct Lanes<'p, T> {
    /// Present until it goes back to the pool.
    buffer: Option<Buffer<u8>>,
    len: usize,
    pool: &'p Pool,
    values: PhantomData<T>,
}

impl<T> Lanes<'_, T> {
    pub(super) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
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
