//! The index for tuples that hash badly.

use super::{Index, Sink};
use crate::{Key, Result, Tuple};

/// Tuples in key order. A lookup takes logarithmic time whatever the keys are, and finds all
/// duplicates of a key at once.
pub(super) struct SortedTable<'a, K>(&'a [Tuple<K>]);

impl<'a, K: Key> SortedTable<'a, K> {
    pub(super) fn new(sorted: &'a [Tuple<K>]) -> Self {
        Self(sorted)
    }

    pub(super) fn sort(tuples: &'a mut [Tuple<K>]) -> Self {
        tuples.sort_unstable_by_key(|tuple| tuple.key);
        Self(tuples)
    }
}

impl<K: Key> Index<K> for SortedTable<'_, K> {
    fn find(&mut self, probes: &[Tuple<K>], matches: &mut dyn Sink<K>) -> Result<()> {
        for probes in probes.chunk_by(|a, b| a.key == b.key) {
            let key = probes[0].key;
            let rest = &self.0[self.0.partition_point(|tuple| tuple.key < key)..];
            let run = &rest[..run_len(rest, key)];
            if !run.is_empty() {
                matches.product(probes, run)?;
            }
        }
        Ok(())
    }
}

/// How many tuples at the start of `sorted` have `key`, in time logarithmic in the answer.
pub(super) fn run_len<K: Key>(sorted: &[Tuple<K>], key: K) -> usize {
    let mut bound = 1;
    while sorted.get(bound - 1).is_some_and(|tuple| tuple.key == key) {
        bound *= 2;
    }
    let unknown = &sorted[bound / 2..sorted.len().min(bound - 1)];
    bound / 2 + unknown.partition_point(|tuple| tuple.key == key)
}
