//! Scans: which rows of a column satisfy a condition.

mod condition;
mod masks;
mod packed;
mod streams;
mod value;

use core::array;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::bitvector::count_ones;
use crate::register::computed_word;
use crate::source::split;
use crate::streaming::Streamer;
use crate::vector::{first_bits, vectorise};
use crate::{BitVector, Buffer, Context, Error, Input, Result};
pub use condition::Comparison;
use condition::{Condition, is_range};
use masks::masks;
pub use packed::Packed;
use streams::{LINE_WORDS, STEP_ROWS, STREAMS};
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
            let mut count = 0;
            if let Some((values, bounds, within)) = self.in_streams(&rows) {
                count = vectorise!(self.context.isa(), |vector| {
                    let mut count = 0;
                    streams::between(
                        vector,
                        values,
                        bounds,
                        within,
                        #[inline(always)]
                        |masks| {
                            masks.as_flattened().iter().for_each(|&mask| {
                                count += computed_word(mask).count_ones() as usize
                            });
                        },
                    );
                    count
                });
            } else {
                self.for_each_batch(rows, |words| count += count_ones(self.context.isa(), words));
            }
            total.fetch_add(count, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(total.into_inner() as u64)
    }

    /// Returns one bit per row, set if it is selected.
    pub fn bitvector(&self) -> Result<BitVector> {
        let rows = self.checked_rows()?;
        let mut words = self.context.memory().buffer::<u64>(rows.div_ceil(64))?;
        let exceeds_cache = rows / 8 > 4 * self.context.cache_bytes() * self.context.threads();
        let task_rows = self.context.task_rows(rows);
        let tasks = split(0..rows, task_rows).zip(words.chunks_mut(task_rows / 64));
        self.context.for_each(tasks, |(rows, to)| {
            let (mut streamer, mut to) = (Streamer::new(), to);
            let is_streamed = exceeds_cache && to.len().is_multiple_of(LINE_WORDS);
            let mut append =
                |words: &[u64], room: &mut _| streamer.append_if(is_streamed, words, room);
            if let Some((values, bounds, within)) = self.in_streams(&rows) {
                let mut parts = to.chunks_mut(rows.len() / 64 / STREAMS);
                let mut parts: [_; STREAMS] = array::from_fn(|_| parts.next().unwrap_or_default());
                vectorise!(self.context.isa(), |vector| {
                    streams::between(
                        vector,
                        values,
                        bounds,
                        within,
                        #[inline(always)]
                        |masks| {
                            masks
                                .iter()
                                .zip(&mut parts)
                                .for_each(|(line, room)| append(line, room));
                        },
                    )
                });
            } else {
                self.for_each_batch(rows, |words| append(words, &mut to));
            }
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

    /// The values of `rows`, the bounds and the rows to select among, if [`streams`] can take them.
    #[expect(clippy::type_complexity, reason = "these are the arguments of one function")]
    fn in_streams(&self, rows: &Range<usize>) -> Option<(&[T], [T; 2], Option<&[u64]>)> {
        let (Column::Plain(column), Condition::Between(low, high)) = (self.column, self.condition)
        else {
            return None;
        };
        let within = self.within.map(|within| &within.words()[rows.start / 64..]);
        let values = &column.as_slice()?[rows.clone()];
        (is_range(low, high) && rows.len().is_multiple_of(STEP_ROWS)).then_some((
            values,
            [low, high],
            within,
        ))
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
