//! The sink that keeps a join's rows.

use alloc::vec::Vec;

use bytemuck::Pod;

use super::Sink;
use crate::{Buffer, Key, Memory, Result};

/// The payloads of a join's rows. Made by [`Join::rows`](super::Join::rows).
pub struct Rows<K>(Vec<Collector<K>>);

impl<K: Key> Rows<K> {
    pub(super) fn new(collectors: Vec<Collector<K>>) -> Self {
        Self(collectors)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.iter().map(|collector| collector.left.len + collector.lone.len).sum()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each row's left payload, and its right payload unless it is a lone row.
    pub fn iter(&self) -> impl Iterator<Item = (K, Option<K>)> {
        self.0.iter().flat_map(|collector| {
            let pairs = collector.left.iter().zip(collector.right.iter().map(Some));
            pairs.chain(collector.lone.iter().map(|left| (left, None)))
        })
    }
}

pub(super) struct Collector<K> {
    memory: Memory,
    left: Segments<K>,
    right: Segments<K>,
    lone: Segments<K>,
}

impl<K: Key> Collector<K> {
    pub(super) fn new(memory: Memory) -> Self {
        Self { memory, left: Segments::new(), right: Segments::new(), lone: Segments::new() }
    }
}

impl<K: Key> Sink<K> for Collector<K> {
    fn pairs(&mut self, left: &[K], right: &[K]) -> Result<()> {
        self.left.extend(left, &self.memory)?;
        self.right.extend(right, &self.memory)
    }

    fn lone(&mut self, left: &[K]) -> Result<()> {
        self.lone.extend(left, &self.memory)
    }
}

/// A list that grows by adding buffers, so that it never copies what it holds.
struct Segments<T> {
    buffers: Vec<Buffer<T>>,
    len: usize,
    /// The unused values at the end of the last buffer.
    room: usize,
}

impl<T: Pod> Segments<T> {
    fn new() -> Self {
        Self { buffers: Vec::new(), len: 0, room: 0 }
    }

    fn extend(&mut self, mut values: &[T], memory: &Memory) -> Result<()> {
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

    fn iter(&self) -> impl Iterator<Item = T> {
        self.buffers.iter().flat_map(|buffer| buffer.iter().copied()).take(self.len)
    }
}
