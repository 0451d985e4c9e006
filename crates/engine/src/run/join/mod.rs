//! A join within a pipeline: its build side is stored, and its probe side streams past.

mod atomic_words;
mod bitmap_filter;
mod dictionary;
mod keys;
mod whole;

use core::iter;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_operators::pipelined::{LookupTable, Prober};
use sealstone_operators::{Buffer, Key, Tuple};

use super::batch::each;
use super::pipeline::Next;
use super::relation::Relation;
use super::view::set_aside;
use super::{BATCH_ROWS, Batch, Evaluator, Meter, View};
use crate::expr::Sources;
use crate::plan::{Join, PreservedSide};
use crate::{NO_ROW, Result};
use atomic_words::AtomicWords;
use bitmap_filter::BitmapFilter;
use keys::Coding;
pub(crate) use whole::WholeJoin;

/// One thing for either width of key.
enum ByWidth<A, B> {
    Narrow(A),
    Wide(B),
}

pub(super) struct HashJoin<'a> {
    join: &'a Join,
    build: Relation,
    coding: Coding,
    bitmap_filter: Option<BitmapFilter<'a>>,
    table: ByWidth<LookupTable<u32>, LookupTable<u64>>,
    /// A bit for each build row, if those without a match are kept.
    matched: AtomicWords,
    /// The sources in which a row of the result can have no row.
    pub(super) null_extended: Sources,
}

/// One worker's state of a join.
pub(super) struct Probing {
    prober: ByWidth<Prober<u32>, Prober<u64>>,
    pending: Pending,
}

struct Pending {
    /// Pairs whose codes are equal.
    pairs: Batch,
    /// A 1 for each row of the probing batch that has a match, if those without are kept.
    matched: Buffer<u8>,
}

impl<'a> HashJoin<'a> {
    /// `probe_null_extended` are the sources that can have no row on the probe side.
    pub(super) fn build(
        join: &'a Join,
        probe_null_extended: Sources,
        meter: &Meter,
        view: View<'a>,
    ) -> Result<Self> {
        let build = Relation::collect(&join.build, usize::MAX, view)?;
        let stopwatch = view.stopwatch();
        let coding = Coding::new(&join.keys[1], &build, view)?;
        let bitmap_filter = BitmapFilter::new(join, &coding, &build, view)?;
        bitmap_filter.iter().for_each(|_| meter.note(format_args!("bitmap")));
        let table = match coding.is_narrow() {
            true => ByWidth::Narrow(coding.table(&join.keys[1], &build, meter, view)?),
            false => ByWidth::Wide(coding.table(&join.keys[1], &build, meter, view)?),
        };
        let (kept_rows, null_extended) = match join.preserved {
            PreservedSide::Neither => (0, 0),
            PreservedSide::Probe => (0, join.build.sources),
            PreservedSide::Build => (build.rows(), join.probe.sources),
        };
        let (matched, null_extended) = (
            AtomicWords::zeroed(kept_rows.div_ceil(64), view.memory())?,
            null_extended | probe_null_extended | build.null_extended,
        );
        stopwatch.charge(meter, 0);
        Ok(Self { join, build, coding, bitmap_filter, table, matched, null_extended })
    }

    pub(super) fn new_state(&self, view: View<'_>) -> Result<Probing> {
        let mut pairs = Batch::new(self.join.probe.sources | self.build.sources, view.memory())?;
        (pairs.null_extended, pairs.has_origins) =
            (self.null_extended, self.join.preserved != PreservedSide::Neither);
        let prober = match self.table {
            ByWidth::Narrow(_) => ByWidth::Narrow(Prober::new(view.context())?),
            ByWidth::Wide(_) => ByWidth::Wide(Prober::new(view.context())?),
        };
        Ok(Probing {
            prober,
            pending: Pending { pairs, matched: view.memory().zeroed(BATCH_ROWS)? },
        })
    }

    /// The build rows that [`push_unmatched`](Self::push_unmatched) must go through at the end.
    pub(super) fn kept_rows(&self) -> usize {
        if self.join.preserved == PreservedSide::Build { self.build.rows() } else { 0 }
    }

    pub(super) fn probe(
        &self,
        batch: &mut Batch,
        state: &mut Probing,
        evaluator: &Evaluator<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        self.bitmap_filter
            .iter()
            .try_for_each(|bitmap_filter| bitmap_filter.filter(batch, evaluator))?;
        let Probing { prober, pending } = state;
        match (&self.table, prober) {
            (ByWidth::Narrow(table), ByWidth::Narrow(prober)) => {
                self.find(table, prober, batch, pending, evaluator, next)
            }
            (ByWidth::Wide(table), ByWidth::Wide(prober)) => {
                self.find(table, prober, batch, pending, evaluator, next)
            }
            _ => unreachable!("the state was made for this table"),
        }?;
        if self.join.preserved != PreservedSide::Probe {
            return Ok(());
        }
        self.pass_on(pending, evaluator, next)?;
        let unmatched =
            pending.matched[..batch.len()].iter_mut().map(|flag| core::mem::take(flag) ^ 1);
        let unmatched = evaluator.positions(&evaluator.pool.collect(unmatched)?)?;
        copy_ids(batch, unmatched.iter().copied(), &mut pending.pairs);
        pass_on_null_extended(&mut pending.pairs, unmatched.len(), self.build.sources, next)
    }

    fn find<K: keys::Code>(
        &self,
        table: &LookupTable<K>,
        prober: &mut Prober<K>,
        batch: &Batch,
        pending: &mut Pending,
        evaluator: &Evaluator<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let (mut probes, mut failure) = (evaluator.pool.lanes::<Tuple<K>>(batch.len())?, None);
        let (codes, found) = self.coding.encode(&self.join.keys[0], batch, evaluator)?;
        let len = keys::keep_found(&codes, &found, 0, &mut probes, evaluator)?;
        let found = prober.find(table, &probes[..len], &mut |probes, builds| {
            if pending.pairs.len() + probes.len() > BATCH_ROWS {
                self.pass_on(pending, evaluator, next)
                    .map_err(|error| set_aside(error, &mut failure))?;
            }
            self.append(batch, [probes, builds], &mut pending.pairs);
            Ok(())
        });
        failure.map_or_else(|| Ok(found?), Err)
    }

    fn append<K: Key>(&self, batch: &Batch, sides: [&[K]; 2], pairs: &mut Batch) {
        let [probes, builds] =
            sides.map(|side| side.iter().map(|&position| position.into() as u32));
        copy_ids(batch, probes.clone(), pairs);
        self.build.write_ids(builds.clone(), pairs);
        if self.join.preserved != PreservedSide::Neither {
            let origins = if self.join.preserved == PreservedSide::Probe { probes } else { builds };
            pairs.room_for_origins().iter_mut().zip(origins).for_each(|(to, origin)| *to = origin);
        }
        pairs.set_len(pairs.len() + sides[0].len());
    }

    pub(super) fn flush(
        &self,
        state: &mut Probing,
        evaluator: &Evaluator<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        self.pass_on(&mut state.pending, evaluator, next)
    }

    /// Passes on those pending pairs that really match.
    fn pass_on(
        &self,
        Pending { pairs, matched }: &mut Pending,
        evaluator: &Evaluator<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        self.coding.confirm(&self.join.keys, pairs, evaluator)?;
        evaluator.filter(&self.join.residual, pairs)?;
        match self.join.preserved {
            PreservedSide::Neither => {}
            PreservedSide::Probe => {
                pairs.origins().iter().for_each(|&origin| matched[origin as usize] = 1)
            }
            PreservedSide::Build => {
                mark(&self.matched, pairs.origins().iter().map(|&origin| origin.into()))
            }
        }
        next(pairs)?;
        pairs.set_len(0);
        Ok(())
    }

    /// Passes on those of the build side's `rows` that no probe has matched.
    pub(super) fn push_unmatched(
        &self,
        rows: Range<usize>,
        state: &mut Probing,
        next: Next<'_>,
    ) -> Result<()> {
        let (pairs, matched) = (&mut state.pending.pairs, &*self.matched);
        rows.clone().step_by(BATCH_ROWS).try_for_each(|start| {
            let rows = start as u32..rows.end.min(start + BATCH_ROWS) as u32;
            let unmatched =
                rows.filter(|&row| matched[row as usize / 64].load(Relaxed) >> (row % 64) & 1 == 0);
            self.build.write_ids(unmatched.clone(), pairs);
            pass_on_null_extended(pairs, unmatched.count(), self.join.probe.sources, next)
        })
    }
}

/// Sets each of `bits`. One that is set already is only read, so that workers can share its line.
fn mark(words: &[AtomicU64], bits: impl Iterator<Item = u64>) {
    for bit in bits {
        let (word, mask) = (&words[(bit / 64) as usize], 1 << (bit % 64));
        if word.load(Relaxed) & mask == 0 {
            word.fetch_or(mask, Relaxed);
        }
    }
}

/// Writes the ids of the rows of `from` at `positions` after those of `to`, whose length stays.
fn copy_ids(from: &Batch, positions: impl Iterator<Item = u32> + Clone, to: &mut Batch) {
    for source in each(from.sources()) {
        let ids = from.ids(source);
        iter::zip(to.room(source), positions.clone())
            .for_each(|(to, position)| *to = ids[position as usize]);
    }
}

/// Passes on `len` rows that have been written to an empty batch, with no row in `absent` sources.
fn pass_on_null_extended(
    batch: &mut Batch,
    len: usize,
    absent: Sources,
    next: Next<'_>,
) -> Result<()> {
    each(absent).for_each(|source| batch.room(source)[..len].fill(NO_ROW));
    batch.set_len(len);
    next(batch)?;
    batch.set_len(0);
    Ok(())
}
