//! Chooses the kind of table, and into how many partitions to cut the inputs for it.

use super::sample::Sample;
use super::table::Layout;
use crate::join::index::BucketTable;
use crate::{Context, Key};

/// With more partitions than 2^this, their stages would need more of the cache than any has.
pub(super) const MAX_BITS: u32 = 13;
/// The lines that 2^this partitions are filling stay in the L1 cache.
const L1_BITS: u32 = 9;
/// One worker builds a table of so few rows sooner than all can be started on partitioning them.
const FEW_ROWS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) layout: Layout,
    /// There are 2^`bits` partitions. With 0, the inputs are used as they are.
    pub(super) bits: u32,
}

/// The largest table that all workers should probe at random. Past this, its misses cost more than
/// a pass of partitioning. They cost more with small pages, and in an enclave all pages are small.
pub(super) fn shared_bytes(context: &Context<'_>) -> usize {
    context.cache_bytes().saturating_mul(if context.memory().has_huge_pages() { 8 } else { 4 })
}

impl Plan {
    pub(super) fn new<K: Key>(
        sample: &Sample<K>,
        [build_rows, probe_rows]: [usize; 2],
        context: &Context<'_>,
    ) -> Self {
        let layout = sample.layout();
        // The tables that it takes for each to have at most `bytes`.
        let tables_of = |bytes: usize| match layout {
            Layout::Direct => (sample.span() as usize).div_ceil((bytes / size_of::<K>()).max(1)),
            _ => build_rows.div_ceil(BucketTable::<K>::rows_within(bytes)),
        };

        // The other workers wait while one builds a shared table.
        let is_quick = build_rows <= FEW_ROWS.max(probe_rows / context.threads());
        if is_quick && tables_of(shared_bytes(context)) <= 1 {
            return Self { layout, bits: 0 };
        }
        let wanted = tables_of(context.cache_bytes() / 2).max(4 * context.threads());
        let wanted = wanted.next_power_of_two().ilog2();
        // When tables and stages cannot both fit in their caches, they share the excess.
        Self { layout, bits: wanted.min(wanted.midpoint(L1_BITS)).min(MAX_BITS) }
    }
}
