//! The sink that keeps a join's rows.

use alloc::vec::Vec;

use super::Sink;
use crate::segments::Segments;
use crate::{Key, Memory, Result};

/// The payloads of a join's rows. Made by [`Join::rows`](super::Join::rows).
pub struct Rows<K>(Vec<Collector<K>>);

impl<K: Key> Rows<K> {
    pub(super) fn new(collectors: Vec<Collector<K>>) -> Self {
        Self(collectors)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.iter().map(|collector| collector.left.len() + collector.lone.len()).sum()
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
