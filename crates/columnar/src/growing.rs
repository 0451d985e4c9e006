//! A vector whose memory is from the budget.

use core::ops::{Deref, DerefMut};

use bytemuck::Pod;
use sealstone_operators::{Buffer, Memory, Result};

/// Like a `Vec`, except that to grow can fail.
pub struct Growing<T> {
    buffer: Buffer<T>,
    len: usize,
    memory: Memory,
}

impl<T: Pod> Growing<T> {
    /// An empty one.
    pub fn new(memory: &Memory) -> Result<Self> {
        Self::with_capacity(0, memory)
    }

    /// An empty one with room for exactly `len` values.
    pub fn with_capacity(len: usize, memory: &Memory) -> Result<Self> {
        Ok(Self { buffer: memory.buffer(len)?, len: 0, memory: memory.clone() })
    }

    /// Makes room for `more` values after the last.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if self.buffer.len() - self.len < more { self.grow(more) } else { Ok(()) }
    }

    /// There are four sizes to a doubling, so that a buffer is often found among the budget's spares.
    #[cold]
    fn grow(&mut self, more: usize) -> Result<()> {
        let len = self.len.saturating_add(more).max(2 * self.len).max(64);
        let len = len.checked_next_multiple_of(1 << (len.ilog2() - 2)).unwrap_or(len);
        let mut larger = self.memory.buffer(len)?;
        larger[..self.len].copy_from_slice(self);
        self.buffer = larger;
        Ok(())
    }

    /// Adds `more` values for the caller to overwrite.
    #[inline]
    pub fn append(&mut self, more: usize) -> Result<&mut [T]> {
        self.reserve(more)?;
        self.len += more;
        Ok(&mut self.buffer[self.len - more..self.len])
    }

    /// Adds one value.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        self.append(1).map(|room| room[0] = value)
    }

    /// Adds `values`.
    #[inline]
    pub fn extend(&mut self, values: &[T]) -> Result<()> {
        self.append(values.len()).map(|room| room.copy_from_slice(values))
    }

    /// Adds `value` until there are at least `len`.
    pub fn pad(&mut self, len: usize, value: T) -> Result<()> {
        self.append(len.saturating_sub(self.len)).map(|room| room.fill(value))
    }

    /// Keeps at most `len` values.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Replaces the values by `len` for the caller to overwrite.
    pub fn reset(&mut self, len: usize) -> Result<&mut [T]> {
        self.len = 0;
        self.append(len)
    }

    /// The values, and then the room that was left.
    pub(crate) fn into_buffer(self) -> Buffer<T> {
        self.buffer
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
