//! What each kind of join makes of the pairs that its index finds.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use sealstone_columnar::{BATCH_ROWS, Chunk, Column, Lanes, Type};
use sealstone_operators::batch::{positions, set_bits, store_at};
use sealstone_sql::expr::ColumnId;
use sealstone_sql::plan::JoinKind;

use super::Spec;
use super::table::JoinTable;
use crate::evaluate::{Batch, Evaluator, Input, Place};
use crate::run::Worker;
use crate::run::pipeline::Next;
use crate::{Error, NO_ROW, Result};

/// Pairs that may match: for each, its position in the probing batch and its build row.
pub(super) struct Pairs<'p> {
    spec: &'p Spec<'p>,
    table: &'p JoinTable,
    batch: &'p Batch<'p>,
    probes: Lanes<'p, u32>,
    builds: Lanes<'p, u32>,
    /// A bit for each probing row that has had a match, unless that is of no interest.
    matched: &'p mut [u64],
    /// In a single join, the match of each probing row.
    partners: Option<Lanes<'p, u32>>,
    evaluator: &'p Evaluator,
    next: Next<'p>,
}

impl Pairs<'_> {
    /// Adds at most half a batch.
    #[inline]
    pub(super) fn extend(
        &mut self,
        probes: impl ExactSizeIterator<Item = u32>,
        builds: impl Iterator<Item = u32>,
    ) -> Result<()> {
        if self.probes.len() + probes.len() > BATCH_ROWS {
            self.flush()?;
        }
        let (start, end) = (self.probes.len(), self.probes.len() + probes.len());
        self.probes.set_len(end);
        self.builds.set_len(end);
        self.probes[start..].iter_mut().zip(probes).for_each(|(to, probe)| *to = probe);
        self.builds[start..].iter_mut().zip(builds).for_each(|(to, build)| *to = build);
        Ok(())
    }

    /// Whether one match is all that a probing row needs.
    pub(super) fn stops_at_first(&self) -> bool {
        !self.spec.kind.keeps_right()
    }

    /// Whether more pairs of this probing row would change nothing.
    #[inline]
    pub(super) fn is_settled(&self, row: usize) -> bool {
        self.stops_at_first() && self.matched[row / 64] >> (row % 64) & 1 == 1
    }

    /// Deals with those that really match.
    pub(super) fn flush(&mut self) -> Result<()> {
        let Self { spec, table, evaluator, .. } = *self;
        let (pool, unroll) = (&evaluator.pool, spec.execution.settings.unroll);
        spec.execution.check()?;
        let mut pairs = self.batch.take(&self.probes, pool)?;
        pairs.inputs.push(Input::new(&table.chunk, pool.copied(&self.builds)?));
        // An input of its own keeps each pair's position in step with the filters.
        pairs.inputs.push(Input {
            columns: None,
            rows: pool.copied(&self.probes)?,
            is_null_extended: false,
        });
        self.probes.set_len(0);
        self.builds.set_len(0);
        if table.coding.codes().is_none() {
            spec.confirm(&mut pairs, evaluator)?;
        }
        evaluator.filter(&spec.residual, &mut pairs)?;

        let origins = pairs.inputs.pop().expect("it was pushed").rows;
        let builds = &pairs.inputs[spec.probe_inputs].rows;
        let before = count_ones(self.matched);
        if spec.preserves_build {
            table.matched.set_bits(builds);
        }
        if spec.tracks_probes() {
            set_bits(unroll, &origins, bytemuck::cast_slice_mut(self.matched));
        }
        match &mut self.partners {
            Some(_) if count_ones(self.matched) < before + origins.len() => Err(Error::Value(
                "a subquery that stands for one value has given more than one row".into(),
            )),
            Some(partners) => {
                store_at(unroll, &origins, builds, partners);
                Ok(())
            }
            None if spec.kind.keeps_right() => (self.next)(&mut pairs),
            None => Ok(()),
        }
    }
}

fn count_ones(words: &[u64]) -> usize {
    words.iter().map(|word| word.count_ones() as usize).sum()
}

/// The positions below `rows` whose bits in `words` are `wanted`.
fn rows_where<'p>(
    words: impl Iterator<Item = u64>,
    wanted: bool,
    rows: usize,
    evaluator: &'p Evaluator,
) -> Result<Lanes<'p, u32>> {
    let mask = &mut [0; BATCH_ROWS / 64][..rows.div_ceil(64)];
    mask.iter_mut().zip(words).for_each(|(to, word)| *to = if wanted { word } else { !word });
    mask.last_mut().into_iter().for_each(|last| *last &= u64::MAX >> (rows.wrapping_neg() % 64));
    let mut found = evaluator.pool.lanes(BATCH_ROWS + 64)?;
    let len = positions(evaluator.isa, mask, 0, &mut found);
    found.set_len(len);
    Ok(found)
}

impl Spec<'_> {
    /// Joins `batch` with `table`, which may be one of several parts of the build side. `matched` has a
    /// bit for each of its rows that has had a match in an earlier one.
    pub(super) fn probe(
        &self,
        table: &JoinTable,
        batch: &mut Batch<'_>,
        matched: &mut [u64],
        is_last: bool,
        worker: &Worker<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let (evaluator, rows) = (&worker.evaluator, batch.len());
        let pool = &evaluator.pool;
        let mut pass_on = |pairs: &mut Batch<'_>| next(pairs);
        let mut pairs = Pairs {
            spec: self,
            table,
            batch,
            probes: pool.lanes(0)?,
            builds: pool.lanes(0)?,
            matched,
            partners: (self.kind == JoinKind::Single)
                .then(|| pool.filled(rows, NO_ROW))
                .transpose()?,
            evaluator,
            next: &mut pass_on,
        };
        table.find(batch, &mut pairs, self, worker)?;
        pairs.flush()?;
        let partners = pairs.partners.take().map(|partners| pool.copied(&partners)).transpose()?;
        drop(pairs);

        let has_match = |row: usize| matched[row / 64] >> (row % 64) & 1 == 1;
        let rows_where = |wanted| rows_where(matched.iter().copied(), wanted, rows, evaluator);
        // Passes on the rows at `positions`, with one more input.
        let mut extend = |positions: &[u32], columns: &Chunk, rows: &[u32]| {
            let mut extended = batch.take(positions, pool)?;
            extended
                .inputs
                .push(Input { is_null_extended: true, ..Input::new(columns, pool.copied(rows)?) });
            next(&mut extended)
        };
        match (self.kind, partners) {
            (_, Some(partners)) => {
                let is_due = |(row, &partner): (usize, &u32)| {
                    u8::from(partner != NO_ROW || is_last && !has_match(row))
                };
                let due =
                    pool.positions(&pool.collect(partners.iter().enumerate().map(is_due))?, 1)?;
                extend(
                    &due,
                    &table.chunk,
                    &pool.collect(due.iter().map(|&row| partners[row as usize]))?,
                )
            }
            _ if !is_last || !self.tracks_probes() => Ok(()),
            (JoinKind::Left | JoinKind::Full, _) => {
                let unmatched = rows_where(false)?;
                extend(&unmatched, &table.chunk, &pool.filled(unmatched.len(), NO_ROW)?)
            }
            (JoinKind::Mark(_), _) => {
                let truths = Chunk { rows: 2, columns: vec![Arc::new(Column::sequence(0, 2))] };
                extend(
                    &pool.collect(0..rows as u32)?,
                    &truths,
                    &pool.collect((0..rows).map(|row| has_match(row).into()))?,
                )
            }
            (JoinKind::Semi | JoinKind::Anti, _) => {
                batch.keep(&rows_where(self.kind == JoinKind::Semi)?);
                next(batch)
            }
            (JoinKind::Inner | JoinKind::Single, _) => Ok(()),
        }
    }

    /// Drops the `pairs` whose keys differ although their hashes are equal.
    fn confirm(&self, pairs: &mut Batch<'_>, evaluator: &Evaluator) -> Result<()> {
        for (probe, build) in self.probe_keys.iter().zip(&self.build_keys) {
            let ColumnId(column) = build.as_column().expect("a stored key is a column");
            let place = Place { input: self.probe_inputs, column: column as usize };
            let (left, right) =
                (evaluator.evaluate(probe, pairs)?, pairs.read(place, &evaluator.pool)?);
            let is_equal = |row| match [left.cell(row), right.cell(row)] {
                [a, b] if probe.kind == Type::Text => u8::from(left.string(a) == right.string(b)),
                [a, b] => u8::from(a == b),
            };
            pairs.keep(
                &evaluator
                    .pool
                    .positions(&evaluator.pool.collect((0..pairs.len()).map(is_equal))?, 1)?,
            );
        }
        Ok(())
    }

    /// Passes on those of the `rows` of `table`, from a multiple of 64 on, that no probe has matched.
    pub(super) fn push_unmatched(
        &self,
        table: &JoinTable,
        rows: Range<usize>,
        worker: &Worker<'_>,
        next: Next<'_>,
    ) -> Result<()> {
        let evaluator = &worker.evaluator;
        for start in rows.clone().step_by(BATCH_ROWS) {
            let words = table.matched[start / 64..].iter().map(|word| word.load(Relaxed));
            let mut unmatched =
                rows_where(words, false, BATCH_ROWS.min(rows.end - start), evaluator)?;
            unmatched.iter_mut().for_each(|row| *row += start as u32);
            let absent = |_| {
                Ok(Input {
                    columns: None,
                    rows: evaluator.pool.filled(unmatched.len(), NO_ROW)?,
                    is_null_extended: true,
                })
            };
            let mut inputs = (0..self.probe_inputs).map(absent).collect::<Result<Vec<_>>>()?;
            inputs.push(Input::new(&table.chunk, unmatched));
            next(&mut Batch::of_inputs(inputs))?;
        }
        Ok(())
    }
}
