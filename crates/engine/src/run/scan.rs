//! The start of a pipeline: finds the rows of a table whose cells are in given ranges.

use alloc::vec::Vec;
use core::ops::Range;

use sealstone_operators::Isa;
use sealstone_operators::pipelined::positions;

use super::{BATCH_ROWS, Batch, Meter, View};
use crate::Result;
use crate::expr::{Expr, Op};
use crate::store::Stored;

/// Each range is a pass over the column.
const MAX_RANGES: usize = 8;
/// The masks that are computed at once.
const BLOCK_WORDS: usize = 128;

pub(super) struct Scan<'a> {
    pub(super) source: usize,
    tests: Vec<(&'a Stored, &'a [[i64; 2]])>,
    isa: Isa,
}

impl<'a> Scan<'a> {
    /// Takes on the leading `filters` that it can test with vectors, and returns the others.
    pub(super) fn new(
        source: usize,
        filters: &'a [Expr],
        meter: &Meter,
        view: View<'a>,
    ) -> (Self, &'a [Expr]) {
        let as_test = |filter: &'a Expr| match &filter.op {
            Op::Within(ranges) if ranges.len() <= MAX_RANGES => view
                .stored(&filter.args[0])
                .filter(|column| column.is_scannable())
                .map(|column| (column, &ranges[..])),
            _ => None,
        };
        let (tests, isa) =
            (filters.iter().map_while(as_test).collect::<Vec<_>>(), view.context().isa());
        if !tests.is_empty() {
            meter.note(format_args!("{} range scan", isa.instruction_set()));
        }
        let others = &filters[tests.len()..];
        (Self { source, tests, isa }, others)
    }

    /// Calls `visit` with the selected ones of `rows`, which start at a multiple of 64. However few
    /// are selected, all batches but the last are nearly full.
    pub(super) fn run(
        &self,
        rows: Range<usize>,
        batch: &mut Batch,
        visit: &mut dyn FnMut(&mut Batch) -> Result<()>,
    ) -> Result<()> {
        let parts = |step: usize| {
            rows.clone().step_by(step).map(move |start| start..rows.end.min(start + step))
        };
        if self.tests.is_empty() {
            return parts(BATCH_ROWS).try_for_each(|part| {
                batch.fill_run(part);
                visit(batch)
            });
        }
        batch.set_len(0);
        for block in parts(64 * BLOCK_WORDS) {
            let (all, mut first) = (self.select(block.clone()), block.start as u32);
            let mut words = &all[..block.len().div_ceil(64)];
            while !words.is_empty() {
                // So many words fit even if all their bits are set.
                let now = words
                    .split_off(..words.len().min((BATCH_ROWS - batch.len()) / 64))
                    .expect("within the length");
                let added = positions(self.isa, now, first, batch.room(self.source));
                batch.set_len(batch.len() + added);
                first = first.wrapping_add(64 * now.len() as u32);
                if batch.len() > BATCH_ROWS * 3 / 4 {
                    visit(batch)?;
                    batch.set_len(0);
                }
            }
        }
        visit(batch)
    }

    fn select(&self, rows: Range<usize>) -> [u64; BLOCK_WORDS] {
        let mut all = [u64::MAX; BLOCK_WORDS];
        for (column, ranges) in &self.tests {
            let mut any = [0; BLOCK_WORDS];
            ranges
                .iter()
                .for_each(|&range| column.mark_between(self.isa, rows.clone(), range, &mut any));
            let valid =
                column.validity.as_ref().map_or(&[][..], |valid| &valid.words()[rows.start / 64..]);
            any.iter_mut().zip(valid).for_each(|(any, valid)| *any &= valid);
            all.iter_mut().zip(any).for_each(|(all, any)| *all &= any);
        }
        all
    }
}
