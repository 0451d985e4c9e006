//! An external merge sort.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter;
use std::marker::PhantomData;

use anyhow::Result;
use arrow_buffer::Buffer;
use bytemuck::Pod;

use super::{BufferWriter, Spill};

/// Sorted sequences of records, in files.
pub(crate) struct SortedRuns<T> {
    runs: Vec<Buffer>,
    records: PhantomData<T>,
}

impl<T> Default for SortedRuns<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), records: PhantomData }
    }
}

impl<T: Pod + Ord> SortedRuns<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Adds a run, whose records are in order through all its `parts`.
    pub(crate) fn push(&mut self, parts: &[Vec<T>], spill: &Spill) -> Result<()> {
        let mut run = BufferWriter::new(spill);
        parts.iter().try_for_each(|part| run.push(bytemuck::cast_slice(part)))?;
        self.runs.push(run.finish()?);
        Ok(())
    }

    /// All records, in order.
    pub(crate) fn merged(&self) -> impl Iterator<Item = T> {
        let records = |run| bytemuck::cast_slice::<u8, T>(Buffer::as_slice(run)).iter().copied();
        let mut runs = Vec::from_iter(self.runs.iter().map(records));
        let heads = runs.iter_mut().enumerate();
        let mut heads =
            BinaryHeap::from_iter(heads.filter_map(|(at, run)| Some(Reverse((run.next()?, at)))));
        iter::from_fn(move || {
            let mut least = heads.peek_mut()?;
            let Reverse((record, at)) = *least;
            match runs[at].next() {
                Some(next) => *least = Reverse((next, at)),
                None => _ = PeekMut::pop(least),
            }
            Some(record)
        })
    }
}
