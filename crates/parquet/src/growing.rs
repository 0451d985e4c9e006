//! A vector whose memory is from the budget.

use core::ops::{Deref, DerefMut};

use bytemuck::Pod;
use sealstone_operators::{Buffer, Memory};

use crate::Result;

pub(crate) struct Growing<T> {
    buffer: Buffer<T>,
    len: usize,
    memory: Memory,
}

impl<T: Pod> Growing<T> {
    pub(crate) fn new(memory: &Memory) -> Result<Self> {
        Ok(Self { buffer: memory.buffer(0)?, len: 0, memory: memory.clone() })
    }

    /// Makes room for `more` values after the last, and returns all the room that there is. It holds
    /// what an earlier use has left.
    #[inline]
    pub(crate) fn room(&mut self, more: usize) -> Result<&mut [T]> {
        if self.buffer.len() - self.len < more {
            self.grow(more)?;
        }
        Ok(&mut self.buffer[self.len..])
    }

    #[cold]
    fn grow(&mut self, more: usize) -> Result<()> {
        let len = self.len.saturating_add(more).max(2 * self.buffer.len()).max(64);
        let mut larger = self.memory.buffer(len)?;
        larger[..self.len].copy_from_slice(self);
        self.buffer = larger;
        Ok(())
    }

    /// Takes in `more` values that have been written to the room.
    #[inline]
    pub(crate) fn advance(&mut self, more: usize) {
        self.len += more;
    }

    #[inline]
    pub(crate) fn extend(&mut self, values: &[T]) -> Result<()> {
        self.room(values.len())?[..values.len()].copy_from_slice(values);
        self.advance(values.len());
        Ok(())
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Replaces the values by `len` for the caller to overwrite.
    pub(crate) fn reset(&mut self, len: usize) -> Result<&mut [T]> {
        self.len = 0;
        self.room(len)?;
        self.len = len;
        Ok(self)
    }
}

impl<T: Pod> Deref for Growing<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.buffer[..self.len]
    }
}

impl<T: Pod> DerefMut for Growing<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[..self.len]
    }
}
