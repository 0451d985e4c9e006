//! Scans: which rows of a column satisfy a condition.

mod condition;
mod masks;
mod packed;
mod range;
mod value;

use core::array;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::bitvector::count_ones;
use crate::register::computed_word;
use crate::source::split;
use crate::streaming::Streamer;
use crate::streams::{MAX_STREAMS, STEP_GROUPS, Streams};
use crate::vector::{Portable, first_bits, vectorise};
use crate::{BitVector, Buffer, Context, Error, Input, Result};
pub use condition::Comparison;
use condition::{Condition, is_range};
use masks::masks;
pub use packed::Packed;
use range::RangeScan;
pub use value::Value;

/// The masks that are computed before they are counted or written out.
const BATCH_WORDS: usize = 64;

/// A scan of one column of numbers.
///
/// Floats compare as IEEE 754 has it: the two zeros are equal, and NaN lies in no range.
///
/// ```
/// use sealstone_operators::Scan;
///
/// let temperatures = [-4_i16, 21, 0, 35, -12];
/// let mild = Scan::new(&temperatures).between(-5, 25);
/// assert_eq!(mild.count()?, 3);
/// assert_eq!(mild.bitvector()?.words(), [0b00111]);
/// assert_eq!(*mild.row_ids()?, [0, 1, 2]);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Scan<'a, T> {
    column: Column<'a, T>,
    rows: usize,
    condition: Condition<'a, T>,
    within: Option<&'a BitVector>,
    context: Context<'a>,
}

#[derive(Clone, Copy)]
enum Column<'a, T> {
    Plain(Input<'a, T>),
    Packed(Packed<'a>),
}

impl<'a> Scan<'a, u32> {
    /// A scan that selects every row of a bit-packed column.
    pub fn packed(column: Packed<'a>) -> Self {
        Self::of(Column::Packed(column), column.rows)
    }
}

impl<'a, T: Value> Scan<'a, T> {
    /// A scan that selects every row of `column` that is not NaN.
    pub fn new(column: impl Into<Input<'a, T>>) -> Self {
        let column = column.into();
        Self::of(Column::Plain(column), column.len())
    }

    fn of(column: Column<'a, T>, rows: usize) -> Self {
        let condition = Condition::Between(T::MIN, T::MAX);
        Self { column, rows, condition, within: None, context: Context::default() }
    }

    /// Selects the rows from `low` to `high`, both included; none if `low` is the greater.
    ///
    /// A scan has one condition, the last that was set. For several, pass the result of one scan
    /// to [`within`](Self::within) of the next, or combine their [`BitVector`]s.
    pub fn between(self, low: T, high: T) -> Self {
        Self { condition: Condition::Between(low, high), ..self }
    }

    /// Selects the rows that equal `value`.
    pub fn equal_to(self, value: T) -> Self {
        self.between(value, value)
    }

    /// Selects the rows that equal any of `set`. Each member costs a comparison, so for more than
    /// a few dozen a semi join is quicker.
    pub fn one_of(self, set: &'a [T]) -> Self {
        Self { condition: Condition::OneOf(set), ..self }
    }

    /// Selects the rows whose value relates by `comparison` to that of `other` in the same row.
    ///
    /// ```
    /// use sealstone_operators::Scan;
    /// use sealstone_operators::scan::Comparison;
    ///
    /// let (received, promised) = ([5_i32, 9, 7], [6, 8, 7]);
    /// assert_eq!(*Scan::new(&received).compared(Comparison::Greater, &promised).row_ids()?, [1]);
    /// # Ok::<(), sealstone_operators::Error>(())
    /// ```
    pub fn compared(self, comparison: Comparison, other: impl Into<Input<'a, T>>) -> Self {
        Self { condition: Condition::Compare(comparison, other.into()), ..self }
    }

    /// Selects only among the rows that are set in `rows`: those that are not NULL, say, or that
    /// an earlier scan has selected.
    pub fn within(self, rows: &'a BitVector) -> Self {
        Self { within: Some(rows), ..self }
    }

    /// Runs with the instruction set, threads and memory of `context`.
    pub fn using(self, context: &Context<'a>) -> Self {
        Self { context: context.clone(), ..self }
    }

    /// Counts the selected rows.
    pub fn count(&self) -> Result<u64> {
        let total = AtomicUsize::new(0);
        let rows = self.checked_rows()?;
        self.context.for_each(split(0..rows, self.context.task_rows(rows)), |rows| {
            let (isa, (streamed, rest)) = (self.context.isa(), self.split_off_streams(rows));
            let mut count = streamed.map_or(0, |scan| {
                vectorise!(isa, |vector| {
                    let mut count = 0;
                    scan.run(
                        vector,
                        #[inline(always)]
                        |masks| {
                            for &mask in masks.as_flattened() {
                                count += computed_word(mask).count_ones() as usize;
                            }
                        },
                    );
                    count
                })
            });
            self.for_each_batch(rest, |words| count += count_ones(isa, words));
            total.fetch_add(count, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(total.into_inner() as u64)
    }

    /// Returns one bit per row, set if it is selected.
    pub fn bitvector(&self) -> Result<BitVector> {
        let rows = self.checked_rows()?;
        let mut words = self.context.memory().buffer::<u64>(rows.div_ceil(64))?;
        let exceeds_cache = rows / 8 > self.context.cache_bytes() * self.context.threads();
        let task_rows = self.context.task_rows(rows);
        let tasks = split(0..rows, task_rows).zip(words.chunks_mut(task_rows / 64));
        self.context.for_each(tasks, |(rows, to)| {
            let (streamed, rest) = self.split_off_streams(rows);
            let is_streamed = exceeds_cache && to.len().is_multiple_of(STEP_GROUPS);
            let (front, mut back) = to.split_at_mut(to.len() - rest.len().div_ceil(64));
            let mut streamer = Streamer::new();
            if let Some(scan) = streamed {
                let mut parts = front.chunks_mut(scan.values.steps * STEP_GROUPS);
                let mut parts: [_; MAX_STREAMS] =
                    array::from_fn(|_| parts.next().unwrap_or_default());
                vectorise!(self.context.isa(), |vector| scan.run(
                    vector,
                    #[inline(always)]
                    |masks| {
                        for (line, room) in masks.iter().zip(&mut parts) {
                            streamer.append_if(vector, exceeds_cache, line, room);
                        }
                    },
                ));
            }
            self.for_each_batch(rest, |words| {
                streamer.append_if(Portable, is_streamed, words, &mut back);
            });
            Ok(())
        })?;
        Ok(BitVector::from_words(words, rows))
    }

    /// Returns the selected rows in ascending order. The column can have at most
    /// [`MAX_ROWS`](crate::MAX_ROWS) rows.
    pub fn row_ids(&self) -> Result<Buffer<u32>> {
        Error::check_rows(self.rows)?;
        self.bitvector()?.row_ids(&self.context)
    }

    fn checked_rows(&self) -> Result<usize> {
        if let Condition::Compare(_, other) = self.condition {
            Error::check_lengths(self.rows, other.len())?;
        }
        Error::check_lengths(self.rows, self.within.map_or(self.rows, BitVector::len))?;
        Ok(self.rows)
    }

    /// A scan of as many of `rows` as can be read in streams, and the rest.
    fn split_off_streams(&self, rows: Range<usize>) -> (Option<RangeScan<'_, T>>, Range<usize>) {
        if let (Column::Plain(column), Condition::Between(low, high)) =
            (self.column, self.condition)
            && let Some(all) = column.as_slice()
            && let values = Streams::new(&all[rows.clone()], &self.context)
            && is_range(low, high)
            && values.rows() > 0
        {
            let within = self.within.map(|within| &within.words()[rows.start / 64..]);
            let rest = rows.start + values.rows()..rows.end;
            return (Some(RangeScan { values, low, high, within }), rest);
        }
        (None, rows)
    }

    /// Calls `visit` with the masks of `rows`, a batch at a time.
    fn for_each_batch(&self, rows: Range<usize>, mut visit: impl FnMut(&[u64])) {
        let (isa, condition, first_row) = (self.context.isa(), self.condition, rows.start);
        let mut words = [0; BATCH_WORDS];
        let mut run = |batch: Range<usize>, fill: &dyn Fn(&mut [u64])| {
            let words = &mut words[..batch.len().div_ceil(64)];
            fill(words);
            words[words.len() - 1] &= first_bits((batch.len() - 1) % 64 + 1);
            if let Some(within) = self.within {
                words
                    .iter_mut()
                    .zip(&within.words()[batch.start / 64..])
                    .for_each(|(a, b)| *a &= b);
            }
            visit(words);
        };
        match self.column {
            Column::Plain(column) => column.for_each_block(rows, |offset, block| {
                let start = first_row + offset;
                for batch in split(start..start + block.len(), BATCH_WORDS * 64) {
                    let values = &block[batch.start - start..batch.end - start];
                    run(batch.clone(), &|words| {
                        masks(isa, values, batch.clone(), condition, words)
                    });
                }
            }),
            Column::Packed(column) => split(rows, BATCH_WORDS * 64).for_each(|batch| {
                run(batch.clone(), &|words| {
                    masks(isa, (column, batch.start), batch.clone(), condition, words)
                });
            }),
        }
    }
}
