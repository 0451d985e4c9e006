//! The tests that are done on whole packed columns, with a bit for each row.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::cell::NULL;
use sealstone_columnar::{BATCH_ROWS, Column, Type, vectorise};
use sealstone_operators::batch::mark_between;
use sealstone_operators::{Buffer, Context};
use sealstone_sql::expr::{ColumnSet, Expr, Fallibility, Op};

use super::loader::Morsel;
use crate::Result;
use crate::evaluate::{Batch, Columns, Evaluator, Place, narrow_range};
use crate::run::key_filter::{Bitmap, Bits, KeyFilter};
use crate::run::meter::{Meter, note};

/// Each range is a pass over the column.
const MAX_RANGES: usize = 8;
/// If fewer than one in this many rows are left, keys are tested faster in batches.
const SPARSE_ROWS: usize = 8;
/// The words that are computed at once.
const BLOCK_WORDS: usize = 128;

/// The rows of a morsel that have passed so far.
pub(super) struct Mask<'m> {
    morsel: &'m dyn Columns,
    rows: usize,
    evaluator: &'m Evaluator,
    context: &'m Context<'m>,
    /// Absent while all have.
    words: Option<Buffer<u64>>,
}

/// Stands for a column, with a row for each string of its dictionary.
struct Entries(Arc<Column>);

impl Columns for Entries {
    fn column(&self, _: usize) -> Result<&Arc<Column>> {
        Ok(&self.0)
    }
}

impl<'m> Mask<'m> {
    pub(super) fn new(
        morsel: &'m Morsel<'_>,
        evaluator: &'m Evaluator,
        context: &'m Context<'m>,
    ) -> Self {
        Self { morsel, rows: morsel.rows(), evaluator, context, words: None }
    }

    pub(super) fn finish(self) -> Option<Buffer<u64>> {
        self.words
    }

    fn count(&self) -> usize {
        let ones = |words: &Buffer<u64>| {
            let words = &**words;
            vectorise!(
                self.evaluator.isa,
                words.iter().map(|word| word.count_ones() as usize).sum()
            )
        };
        self.words.as_ref().map_or(self.rows, ones)
    }

    fn is_empty(&self) -> bool {
        self.words.as_ref().is_some_and(|words| words.iter().all(|&word| word == 0))
    }

    fn words(&mut self) -> Result<&mut [u64]> {
        let rows = self.rows;
        Ok(match &mut self.words {
            Some(words) => words,
            absent => {
                let words = absent.insert(self.context.memory().buffer(rows.div_ceil(64))?);
                words.fill(u64::MAX);
                words.last_mut().into_iter().for_each(|last| *last >>= rows.wrapping_neg() % 64);
                words
            }
        })
    }

    /// Applies `filter`, and says so, if it tests the ranges of a column or only one with a dictionary.
    pub(super) fn try_filter(&mut self, filter: &Expr, meter: Option<&Meter>) -> Result<bool> {
        let mut read = ColumnSet::new();
        filter.add_columns_to(&mut read);
        let (Some(&id), 1, Fallibility::None) = (read.first(), read.len(), filter.fallibility)
        else {
            return Ok(false);
        };
        let is_text = filter.any(&mut |part| part.as_column().is_some() && part.kind == Type::Text);
        let ranges = match (&filter.op, &filter.args[..]) {
            (Op::Within(ranges), [Expr { op: Op::Column(_), .. }])
                if ranges.len() <= MAX_RANGES =>
            {
                Some(ranges)
            }
            _ if is_text => None,
            _ => return Ok(false),
        };
        if self.is_empty() {
            return Ok(true);
        }
        let column = self.morsel.column(Place::of(id).column)?;
        match (ranges, column.text()) {
            (Some(ranges), _) if column.range().is_some() => {
                self.keep_ranges(
                    column,
                    &Vec::from_iter(ranges.iter().copied().filter_map(narrow_range)),
                )?;
            }
            (None, Some(text))
                if text.len() <= BATCH_ROWS.min(column.rows() / 2)
                    && self.rejects_nulls(filter, column) =>
            {
                self.keep_codes(filter, column, Entries(Column::of_text(text.clone()).into()))?;
                note(meter, "dictionary filter");
            }
            _ => return Ok(false),
        }
        note(meter, format_args!("{} range scan", self.evaluator.isa.instruction_set()));
        Ok(true)
    }

    fn rejects_nulls(&self, filter: &Expr, column: &Column) -> bool {
        let of_null = || filter.clone().substitute(&|_, kind| Some(Expr::null(kind))).evaluate();
        column.validity().is_none()
            || of_null().is_ok_and(|truth| matches!(truth.constant(), Some(0 | NULL)))
    }

    fn keep_codes(&mut self, filter: &Expr, column: &Column, entries: Entries) -> Result<()> {
        let pool = &self.evaluator.pool;
        let flags =
            self.evaluator.test(filter, &Batch::of_run(&entries, 0..entries.0.rows(), pool)?)?;
        let codes = pool.positions(&flags, 1)?;
        let runs = codes
            .chunk_by(|a, b| a + 1 == *b)
            .map(|run| [run[0], run[run.len() - 1]].map(i64::from));
        let ranges = Vec::from_iter(runs);
        if ranges.len() <= MAX_RANGES || column.range().is_some_and(|[min, max]| min == max) {
            return self.keep_ranges(column, &ranges);
        }
        let mut words = self.context.memory().zeroed::<u32>(flags.len() / 32 + 2)?;
        codes.iter().for_each(|&code| words[code as usize / 32] |= 1 << (code % 32));
        self.keep_bits(column, &Bitmap { least: 0, words }, [0, i64::MAX])
    }

    /// Applies the range of `filter`, or its bitmap, to the column at `index`. Returns whether that
    /// is all there is to do.
    pub(super) fn filter_keys(
        &mut self,
        index: usize,
        filter: &KeyFilter,
        meter: Option<&Meter>,
    ) -> Result<bool> {
        let is_done = matches!(filter.bits, Bits::None);
        let (Some([low, high]), tested @ 1..) = (filter.range, self.count()) else {
            return Ok(is_done);
        };
        let column = self.morsel.column(index)?;
        match (&filter.bits, column.range()) {
            (_, None) => {}
            (_, Some([min, max])) if max < low || high < min => self.words()?.fill(0),
            (Bits::Exact(_), _) if tested < self.rows / SPARSE_ROWS => {}
            (Bits::Exact(bitmap), _) => {
                self.keep_bits(column, bitmap, [low, high])?;
                filter.count(tested, self.count());
                note(meter, "bitmap filter");
                return Ok(true);
            }
            (_, Some(_)) => self.keep_ranges(column, &[[low, high]])?,
        }
        Ok(is_done)
    }

    /// All bits of `bitmap` are within `range`.
    fn keep_bits(&mut self, column: &Column, bitmap: &Bitmap, range: [i64; 2]) -> Result<()> {
        // Vectors test a range much faster, and may leave few bits to look up.
        self.keep_ranges(column, &[range])?;
        let context = self.context;
        bitmap.retain(column, self.words()?, context)
    }

    /// Keeps the rows of `column` that are not NULL, and in one of `ranges`.
    fn keep_ranges(&mut self, column: &Column, ranges: &[[i64; 2]]) -> Result<()> {
        let covers =
            |[min, max]: [i64; 2]| ranges.iter().any(|&[low, high]| low <= min && max <= high);
        let (is_covered, isa) = (column.range().is_some_and(covers), self.evaluator.isa);
        if is_covered && column.validity().is_none() {
            return Ok(());
        }
        for (index, words) in self.words()?.chunks_mut(BLOCK_WORDS).enumerate() {
            let rows = 64 * BLOCK_WORDS * index..column.rows().min(64 * BLOCK_WORDS * (index + 1));
            let mut keep = |mark: &dyn Fn(&mut [u64])| {
                let mut marked = [0; BLOCK_WORDS];
                mark(&mut marked);
                words.iter_mut().zip(marked).for_each(|(word, marked)| *word &= marked);
            };
            if !is_covered {
                keep(&|to| {
                    ranges
                        .iter()
                        .for_each(|&range| column.mark_between(isa, rows.clone(), range, to))
                });
            }
            column
                .validity()
                .inspect(|valid| keep(&|to| mark_between(isa, &valid[rows.clone()], [1, 1], to)));
        }
        Ok(())
    }
}
