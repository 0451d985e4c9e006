//! The multi-way sort-merge join, MWAY (Kim et al., 2009; Balkesen et al., 2013).
//!
//! Sorting networks make runs of eight, and a tree of bitonic merges makes one run of a whole
//! partition. The papers keep few partitions, and fit the tree's inner nodes in the cache. Here the
//! partitions themselves are cut to fit, so the merges never go to memory at all.

use super::Job;
use super::radix_sort_merge::Sorting;
use crate::join::radix;
use crate::{Key, Result};

/// Only a partition swollen by a frequent key is larger, and is first split by quicksort.
const RUN_ROWS: usize = 1 << 17;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    radix::join::<K, Sorting<K, RUN_ROWS>>(job)
}
