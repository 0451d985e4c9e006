//! What a few thousand keys say about an input. They guide the plan, and never the answer: a table
//! checks for itself whatever it relies on.

use bytemuck::Zeroable;

use super::Layout;
use crate::generate::random::below;
use crate::join::index::DirectTable;
use crate::{Buffer, Input, Key, Memory, Result, Tuple};

/// A sample has this many times the root of the build side's rows. By the birthday effect, two such
/// samples of the same keys then have 16 in common, however large the input.
const SCALE: usize = 4;

/// One tuple from each of equal stretches of an input.
pub(in crate::join) struct Sample<K> {
    /// In key order.
    tuples: Buffer<Tuple<K>>,
    input_rows: usize,
    /// Whether the input looks as if it were in key order.
    pub(super) is_sorted: bool,
}

impl<K: Key> Sample<K> {
    pub(in crate::join) fn of(
        input: Input<'_, Tuple<K>>,
        build_rows: usize,
        memory: &Memory,
    ) -> Result<Self> {
        let input_rows = input.len();
        let len = (SCALE * build_rows.isqrt()).max(64).min(input_rows);
        let mut tuples = memory.buffer(len)?;
        let start_of = |index: usize| index as u64 * input_rows as u64 / len as u64;
        for (index, tuple) in tuples.chunks_mut(1).enumerate() {
            let (start, end) = (start_of(index), start_of(index + 1));
            // The offset is random, or periodic keys would be seen at one phase only.
            input.read((start + below(input_rows as u64, start, end - start)) as usize, tuple);
        }
        // Keys can ascend from afar and yet be shuffled from close up.
        let is_sorted = tuples.is_sorted_by_key(|tuple| tuple.key)
            && (1..=4).all(|fifth| {
                let start = input_rows / 5 * fifth;
                let run = &mut [Tuple::zeroed(); 64][..(input_rows - start).min(64)];
                input.read(start, run);
                run.is_sorted_by_key(|tuple| tuple.key)
            });
        tuples.sort_unstable_by_key(|tuple| tuple.key);
        Ok(Self { tuples, input_rows, is_sorted })
    }

    pub(super) fn tuples(&self) -> &[Tuple<K>] {
        &self.tuples
    }

    /// The first kind of table that is likely to take the input.
    pub(in crate::join) fn layout(&self) -> Layout {
        match self.span() {
            _ if self.multiplicity() > 1.0 => Layout::Histogram,
            span if DirectTable::<K>::takes(span, self.input_rows) => Layout::Direct,
            _ => Layout::Buckets,
        }
    }

    /// The greatest key less the least, which is a little short of the input's.
    pub(super) fn span(&self) -> u64 {
        let ends = self.tuples.first().zip(self.tuples.last());
        ends.map_or(0, |(least, greatest)| greatest.key.into() - least.key.into())
    }

    /// The least and the greatest key, moved apart so that nearly always they enclose the input's,
    /// if its keys are spread evenly.
    pub(in crate::join) fn range(&self) -> (K, K) {
        /// In gaps between sampled keys. The input exceeds that with a chance of e^-16.
        const MARGIN: u64 = 16;
        let ends = self.tuples.first().zip(self.tuples.last());
        let Some((least, greatest)) = ends else { return (K::MIN, K::MIN) };
        let margin = (self.span() / self.tuples.len() as u64 + 1).saturating_mul(MARGIN);
        let max = greatest.key.into().saturating_add(margin).min(K::MAX.into());
        (K::truncate(least.key.into().saturating_sub(margin)), K::truncate(max))
    }

    /// How often the key of a typical row occurs in the input, roughly.
    pub(super) fn multiplicity(&self) -> f64 {
        let (len, runs) = (self.tuples.len(), self.tuples.chunk_by(|a, b| a.key == b.key));
        let (keys, rows) = runs
            .filter(|run| run.len() > 1)
            .fold((0, 0), |(keys, rows), run| (keys + 1, rows + run.len()));
        // One frequent key says nothing of the others, unless most rows have it.
        let others = match keys {
            _ if 2 * rows > len => (rows / keys - 1) as f64,
            0..3 => return 1.0,
            _ => 2.0 * keys as f64 / len as f64,
        };
        1.0 + others * self.input_rows as f64 / len as f64
    }

    /// The share of the rows behind `probes` that have a partner in this input, roughly.
    pub(super) fn share_matching(&self, probes: &Self) -> f64 {
        let is_sampled = |probe: &&Tuple<K>| {
            self.tuples.binary_search_by_key(&probe.key, |tuple| tuple.key).is_ok()
        };
        let common = probes.tuples.iter().filter(is_sampled).count() as f64;
        common * self.input_rows as f64 / (self.tuples.len() as f64 * probes.tuples.len() as f64)
    }
}
