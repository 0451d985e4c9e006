//! An index for joins on inequalities, such as `a.day BETWEEN b.start AND b.end`.
//!
//! The rows are sorted by their key, if any, and then by one of the compared values, so that each
//! probe is a binary search. If another value is compared too, a tree of its maxima leads to just the
//! rows in that stretch that pass. A probe thus takes O(log n) for itself and for each match.

use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::cell::NULL;
use sealstone_columnar::{BATCH_ROWS, Chunk, Flags, Lanes, Type};
use sealstone_operators::batch::sort;
use sealstone_operators::{Buffer, Context, Tuple};
use sealstone_sql::expr::{Comparison, Expr, Fallibility, Op};

use super::Spec;
use super::keys::{Coding, Tuples};
use super::probe::Pairs;
use crate::Result;
use crate::evaluate::{Batch, Evaluator, Place};
use crate::run::Worker;
use crate::run::meter::note;

/// The rows under a leaf of the tree.
const LEAF_ROWS: usize = 16;
/// A longer run of one key is worth the operators' sort.
const MIN_LONG_RUN: usize = 1 << 12;

/// That a value of the build side is above or below one of the probe side.
struct Bound {
    /// For batches of the build side alone.
    build: Expr,
    probe: Expr,
    is_lower: bool,
    is_strict: bool,
}

/// The inequalities among a join's predicates that the index uses. All are still tested on each pair.
pub(super) struct Bounds {
    /// On the value that the rows are sorted by.
    sorted: Vec<Bound>,
    other: Option<Bound>,
}

impl Bounds {
    pub(super) fn of(spec: &Spec<'_>) -> Self {
        let reads = |expr: &Expr, is_build: bool| {
            expr.reads(|id| (Place::of(id).input == spec.probe_inputs) == is_build)
        };
        let bound = |predicate: &Expr| {
            let (&Op::Compare(comparison), [a, b]) = (&predicate.op, &predicate.args[..]) else {
                return None;
            };
            let orders = [(a, comparison, b), (b, comparison.swapped(), a)].into_iter();
            let (build, Comparison([less, equal, greater]), probe) =
                orders.into_iter().find(|&(build, _, probe)| {
                    reads(build, true) && !reads(build, false) && !reads(probe, true)
                })?;
            let build = build.clone().substitute(&|id, kind| {
                Some(Expr::column(Place { input: 0, ..Place::of(id) }.id(), kind))
            });
            let is_usable = less != greater && predicate.fallibility < Fallibility::Partial;
            is_usable.then(|| Bound {
                build,
                probe: probe.clone(),
                is_lower: greater,
                is_strict: !equal,
            })
        };
        let mut all: Vec<_> = spec.residual.iter().filter_map(bound).collect();
        let has_both_ends = |one: &&Bound| {
            all.iter().any(|other| other.build == one.build && other.is_lower != one.is_lower)
        };
        let chosen = all.iter().find(has_both_ends).or(all.first()).map(|one| one.build.clone());
        let sorted = all.extract_if(.., |one| Some(&one.build) == chosen.as_ref()).collect();
        Self { sorted, other: all.into_iter().next() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }
}

/// A number for each row that is never less for a greater value. Each NULL has its flag in `found` cleared.
fn ordinals<'p>(
    expr: &Expr,
    batch: &Batch<'_>,
    found: &mut [u8],
    evaluator: &'p Evaluator,
) -> Result<Lanes<'p, u64>> {
    let values = evaluator.evaluate(expr, batch)?;
    let ordinal = |(row, found): (usize, &mut u8)| match values.cell(row) {
        NULL => core::mem::take(found).into(),
        cell if expr.kind == Type::Text => {
            let mut bytes = [0; 8];
            bytes.iter_mut().zip(values.string(cell)).for_each(|(to, byte)| *to = *byte);
            u64::from_be_bytes(bytes)
        }
        cell => (cell.clamp(i64::MIN.into(), i64::MAX.into()) as i64).abs_diff(i64::MIN),
    };
    Ok(evaluator.pool.collect(found.iter_mut().enumerate().map(ordinal))?)
}

impl Bound {
    /// For each probing row, the least ordinal that passes, or the complement of the greatest.
    fn limits<'p>(
        &self,
        batch: &Batch<'_>,
        found: &mut [u8],
        evaluator: &'p Evaluator,
    ) -> Result<Lanes<'p, u64>> {
        let mut limits = ordinals(&self.probe, batch, found, evaluator)?;
        // Text and the two ends stand for many values, which only the test of a pair tells apart.
        let step = u64::from(self.is_strict && self.probe.kind != Type::Text);
        for limit in &mut *limits {
            *limit = self.oriented(*limit) + if matches!(*limit, 0 | u64::MAX) { 0 } else { step };
        }
        Ok(limits)
    }

    fn oriented(&self, ordinal: u64) -> u64 {
        if self.is_lower { ordinal } else { !ordinal }
    }
}

pub(super) struct SortedIndex {
    bounds: Bounds,
    codes: Buffer<u64>,
    /// Each row with its sorted value.
    entries: Tuples<u64>,
    /// For each entry its other value, oriented, and above those a complete binary tree of their maxima.
    others: Buffer<u64>,
    maxima: Buffer<u64>,
}

impl SortedIndex {
    pub(super) fn new(
        chunk: &Chunk,
        coding: &Coding,
        bounds: Bounds,
        spec: &Spec<'_>,
        context: &Context<'_>,
        worker: &Worker<'_>,
    ) -> Result<Self> {
        let (memory, evaluator) = (context.memory(), &worker.evaluator);
        let compared = || bounds.sorted.first().into_iter().chain(&bounds.other);
        let mut entries = Tuples::<u64>::of(
            chunk,
            &|batch, evaluator| {
                let (codes, mut found) = coding.encode(&spec.build_keys, batch, evaluator)?;
                compared().try_for_each(|bound| {
                    ordinals(&bound.build, batch, &mut found, evaluator).map(drop)
                })?;
                Ok((codes, found))
            },
            context,
            spec.execution,
        )?;
        if !spec.build_keys.is_empty() {
            sort(entries.as_mut(), context)?;
        }
        let mut codes = memory.buffer(entries.len())?;
        codes.iter_mut().zip(&*entries).for_each(|(code, entry)| *code = entry.key);
        // Sets each of `to` to the ordinal of the value of `bound` in the row of that entry.
        let compute = |bound: &Bound, entries: &[Tuple<u64>], to: &mut [u64]| {
            entries.chunks(BATCH_ROWS).zip(to.chunks_mut(BATCH_ROWS)).try_for_each(
                |(entries, to)| {
                    let batch = Batch::of_rows(
                        chunk,
                        evaluator.pool.collect(entries.iter().map(|entry| entry.payload as u32))?,
                    );
                    to.copy_from_slice(&ordinals(
                        &bound.build,
                        &batch,
                        &mut evaluator.pool.lanes(entries.len())?,
                        evaluator,
                    )?);
                    spec.execution.check()
                },
            )
        };
        let mut others = memory.buffer(if bounds.is_empty() { 0 } else { entries.len() })?;
        if let Some(bound) = bounds.sorted.first() {
            compute(bound, &entries, &mut others)?;
            entries
                .as_mut()
                .iter_mut()
                .zip(&*others)
                .for_each(|(entry, &ordinal)| entry.key = ordinal);
            let mut rest = entries.as_mut();
            for run in codes.chunk_by(|a, b| a == b) {
                match rest.split_off_mut(..run.len()).expect("there is a code for each") {
                    long if long.len() >= MIN_LONG_RUN => sort(long, context)?,
                    short => short.sort_unstable_by_key(|entry| entry.key),
                }
            }
        }
        let leaves = bounds
            .other
            .as_ref()
            .map_or(0, |_| entries.len().div_ceil(LEAF_ROWS).next_power_of_two());
        let mut maxima = memory.zeroed::<u64>(2 * leaves)?;
        if let Some(bound) = &bounds.other {
            compute(bound, &entries, &mut others)?;
            others.iter_mut().for_each(|ordinal| *ordinal = bound.oriented(*ordinal));
            for (leaf, ordinals) in maxima[leaves..].iter_mut().zip(others.chunks(LEAF_ROWS)) {
                *leaf = ordinals.iter().copied().fold(0, u64::max);
            }
            (1..leaves)
                .rev()
                .for_each(|node| maxima[node] = maxima[2 * node].max(maxima[2 * node + 1]));
        }
        note(
            spec.meter,
            if bounds.is_empty() && spec.build_keys.is_empty() {
                "nested loop"
            } else {
                "sorted index"
            },
        );
        Ok(Self { bounds, codes, entries, others, maxima })
    }

    pub(super) fn find(
        &self,
        (codes, mut found): (&[u64], Flags<'_>),
        batch: &Batch<'_>,
        pairs: &mut Pairs<'_>,
        evaluator: &Evaluator,
    ) -> Result<()> {
        let mut limits = |bound: &Bound| bound.limits(batch, &mut found, evaluator);
        let of_sorted = self.bounds.sorted.iter().map(&mut limits).collect::<Result<Vec<_>>>()?;
        let of_other = self.bounds.other.as_ref().map(limits).transpose()?;
        let stretch = |row: usize| {
            let start = self.codes.partition_point(|&code| code < codes[row]);
            let mut rest =
                start..start + self.codes[start..].partition_point(|&code| code == codes[row]);
            for (bound, limits) in self.bounds.sorted.iter().zip(&of_sorted) {
                let passes = |entry: &Tuple<u64>| bound.oriented(entry.key) >= limits[row];
                let cut = rest.start
                    + self.entries[rest.clone()]
                        .partition_point(|entry| passes(entry) != bound.is_lower);
                rest = if bound.is_lower { cut..rest.end } else { rest.start..cut };
            }
            [rest.start as u32, rest.end as u32]
        };
        let rows = evaluator.pool.positions(&found, 1)?;
        let mut stretches =
            evaluator.pool.collect(rows.iter().map(|&row| stretch(row as usize)))?;
        // A row that needs only one match tries a few candidates, and more only if none was one.
        let mut quota = if pairs.stops_at_first() { 1 } else { usize::MAX };
        loop {
            let mut has_more = false;
            for (&row, [start, end]) in
                rows.iter().zip(&mut *stretches).filter(|(_, [start, end])| start < end)
            {
                let (least, rest) = (
                    of_other.as_ref().map(|limits| limits[row as usize]),
                    *start as usize..*end as usize,
                );
                *start = if pairs.is_settled(row as usize) {
                    *end
                } else {
                    self.add(row, rest, least, quota, pairs)? as u32
                };
                has_more |= start < end;
            }
            if !has_more {
                return Ok(());
            }
            pairs.flush()?;
            quota = quota.saturating_mul(4);
        }
    }

    /// Pairs `row` with about `quota` of the entries in `rest` whose other value is at least `least`, and
    /// returns where the next would be looked for.
    fn add(
        &self,
        row: u32,
        mut rest: Range<usize>,
        least: Option<u64>,
        mut quota: usize,
        pairs: &mut Pairs<'_>,
    ) -> Result<usize> {
        while quota > 0 && !rest.is_empty() {
            let mut len = rest.len().min(quota).min(BATCH_ROWS / 2);
            if let Some(least) = least {
                rest.start = self.first_at_least(rest.start, least).min(rest.end);
                len = self.others[rest.clone()]
                    .iter()
                    .take(len)
                    .take_while(|&&other| other >= least)
                    .count();
            }
            let entries = &self.entries[rest.start..][..len];
            pairs.extend(
                core::iter::repeat_n(row, len),
                entries.iter().map(|entry| entry.payload as u32),
            )?;
            (rest.start, quota) = (rest.start + len, quota - len);
        }
        Ok(rest.start)
    }

    /// The first entry from `start` on whose other value is at least `least`, or else the end.
    fn first_at_least(&self, start: usize, least: u64) -> usize {
        let (leaves, len) = (self.maxima.len() / 2, self.others.len());
        let in_leaf = |start: usize| {
            (start..len.min((start / LEAF_ROWS + 1) * LEAF_ROWS))
                .find(|&at| self.others[at] >= least)
        };
        in_leaf(start).unwrap_or_else(|| {
            // Up to the first subtree on the right that has one, and then down to its first leaf that has.
            let mut node = leaves + start / LEAF_ROWS;
            while node % 2 == 1 || self.maxima[node + 1] < least {
                if node == 1 {
                    return len;
                }
                node /= 2;
            }
            node += 1;
            while node < leaves {
                node = 2 * node + usize::from(self.maxima[2 * node] < least);
            }
            in_leaf((node - leaves) * LEAF_ROWS).unwrap_or(len)
        })
    }
}
