//! Lookups in tuples that are in key order. All duplicates of a key are found at once.

use super::Lookup;
use crate::join::pairs::Pairs;
use crate::{Isa, Key, Result, Tuple};

/// A binary search for each probe: logarithmic time, whatever the keys are.
pub(in crate::join) struct Sorted<'a, K>(pub(in crate::join) &'a [Tuple<K>]);

impl<K: Key> Lookup<K> for Sorted<'_, K> {
    fn look_up(&self, _: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        probes.chunk_by(|a, b| a.key == b.key).try_for_each(|probes| {
            let rest = &self.0[self.0.partition_point(|tuple| tuple.key < probes[0].key)..];
            pairs.push_product(probes, run_at(rest, probes[0].key))
        })
    }
}

/// The tuples at the start of `sorted` that have `key`.
#[inline(always)]
pub(in crate::join) fn run_at<K: Key>(sorted: &[Tuple<K>], key: K) -> &[Tuple<K>] {
    &sorted[..gallop(sorted, |tuple| tuple.key == key)]
}

/// `partition_point`, in time logarithmic in the answer and not in the length.
#[inline(always)]
pub(super) fn gallop<T>(values: &[T], holds: impl Fn(&T) -> bool) -> usize {
    let mut bound = 1;
    while values.get(bound - 1).is_some_and(&holds) {
        bound *= 2;
    }
    if bound <= 2 {
        return bound / 2;
    }
    bound / 2 + values[bound / 2..values.len().min(bound - 1)].partition_point(holds)
}
