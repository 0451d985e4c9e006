//! A list within the memory budget, whose length is not known beforehand.

use alloc::vec::Vec;

use bytemuck::Pod;

use crate::{Buffer, Memory, Result};

/// A list that grows by adding buffers, so that it never copies what it holds.
pub(crate) struct Segments<T> {
    buffers: Vec<Buffer<T>>,
    len: usize,
    /// The unused values at the end of the last buffer.
    room: usize,
}

impl<T: Pod> Segments<T> {
    pub(crate) fn new() -> Self {
        Self { buffers: Vec::new(), len: 0, room: 0 }
    }

    pub(crate) fn extend(&mut self, mut values: &[T], memory: &Memory) -> Result<()> {
        while !values.is_empty() {
            if self.room == 0 {
                // Sizes depend only on the position in the list, so a later join can reuse them.
                self.buffers.push(memory.buffer(self.len.clamp(1 << 10, 1 << 21))?);
                self.room = self.buffers[self.buffers.len() - 1].len();
            }
            let (now, later) = values.split_at(values.len().min(self.room));
            let last = self.buffers.last_mut().expect("there is room, so there is a buffer");
            let start = last.len() - self.room;
            last[start..][..now.len()].copy_from_slice(now);
            (self.len, self.room, values) = (self.len + now.len(), self.room - now.len(), later);
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// All the values of `lists` in one buffer.
    pub(crate) fn concatenate(lists: &[Self], memory: &Memory) -> Result<Buffer<T>> {
        let mut all = memory.buffer(lists.iter().map(Self::len).sum())?;
        all.iter_mut().zip(lists.iter().flat_map(Self::iter)).for_each(|(to, value)| *to = value);
        Ok(all)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = T> {
        self.buffers.iter().flat_map(|buffer| buffer.iter().copied()).take(self.len)
    }
}
