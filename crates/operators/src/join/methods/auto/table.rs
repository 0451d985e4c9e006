//! The table that suits a build side, or one partition of it.

use core::fmt;

use crate::join::index::{BucketTable, DirectTable, Fragments, HistogramTable, Lookup, Site};
use crate::{Context, Key, Result};

/// The kinds of table, quickest first. Each takes keys that those before it refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::join) enum Layout {
    /// For dense, distinct keys.
    Direct,
    /// For keys that seldom repeat.
    Buckets,
    /// For any keys.
    Histogram,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Direct => "direct table",
            Self::Buckets => "hash table",
            Self::Histogram => "histogram table",
        })
    }
}

/// A worker's memory for one table after another, of any layout.
pub(in crate::join) struct Tables<K> {
    direct: DirectTable<K>,
    buckets: BucketTable<K>,
    histogram: HistogramTable<K>,
}

impl<K: Key> Tables<K> {
    pub(in crate::join) fn new(context: &Context<'_>) -> Result<Self> {
        Ok(Self {
            direct: DirectTable::new(context.memory())?,
            buckets: BucketTable::new(context)?,
            histogram: HistogramTable::new(context)?,
        })
    }

    /// The table of `layout` that was built last.
    pub(in crate::join) fn get(&self, layout: Layout) -> &dyn Lookup<K> {
        match layout {
            Layout::Direct => &self.direct,
            Layout::Buckets => &self.buckets,
            Layout::Histogram => &self.histogram,
        }
    }

    /// Builds the first table from `layout` on that takes `tuples`. Their keys, and those of later
    /// probes, must agree in the lowest `shared_bits`. They are likely to lie within `range`.
    pub(in crate::join) fn build<'t>(
        &mut self,
        layout: Layout,
        tuples: impl Fragments<'t, K>,
        shared_bits: u32,
        range: (K, K),
        site: Site<'_>,
    ) -> Result<(Layout, &dyn Lookup<K>)> {
        if layout == Layout::Direct
            && self.direct.build(tuples.clone(), shared_bits, range, site)?
        {
            return Ok((Layout::Direct, &self.direct));
        }
        // Distinct keys spill a third of this at most.
        let max_spilled = tuples.rows() / 12 + 16;
        if layout != Layout::Histogram && self.buckets.build(tuples.clone(), max_spilled, site)? {
            return Ok((Layout::Buckets, &self.buckets));
        }
        self.histogram.build(tuples, site)?;
        Ok((Layout::Histogram, &self.histogram))
    }
}
