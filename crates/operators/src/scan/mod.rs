//! Scans: which rows of a column satisfy a condition.

mod value;

use core::cmp;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::bitvector::count_ones;
use crate::prefetch::read_ahead;
use crate::source::split;
use crate::streaming::{LINE_BYTES, Streamer};
use crate::vector::{Vector, first_bits, vectorise};
use crate::{BitVector, Buffer, Context, Error, Input, Result};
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
    column: Input<'a, T>,
    low: T,
    high: T,
    context: Context<'a>,
}

impl<'a, T: Value> Scan<'a, T> {
    /// A scan that selects every row of `column` that is not NaN.
    pub fn new(column: impl Into<Input<'a, T>>) -> Self {
        Self { column: column.into(), low: T::MIN, high: T::MAX, context: Context::default() }
    }

    /// Selects the rows from `low` to `high`, both included; none if `low` is the greater.
    pub fn between(self, low: T, high: T) -> Self {
        Self { low, high, ..self }
    }

    /// Runs with the instruction set, threads and memory of `context`.
    pub fn using(self, context: &Context<'a>) -> Self {
        Self { context: context.clone(), ..self }
    }

    /// Counts the selected rows.
    pub fn count(&self) -> Result<u64> {
        let total = AtomicUsize::new(0);
        let rows = self.column.len();
        self.context.for_each(split(0..rows, self.context.task_rows(rows)), |rows| {
            let mut count = 0;
            self.for_each_batch(rows, |_, words| count += count_ones(self.context.isa(), words));
            total.fetch_add(count, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(total.into_inner() as u64)
    }

    /// Returns one bit per row, set if it is selected.
    pub fn bitvector(&self) -> Result<BitVector> {
        const LINE_WORDS: usize = LINE_BYTES / 8;
        let rows = self.column.len();
        let mut words = self.context.memory().buffer::<u64>(rows.div_ceil(64))?;
        let exceeds_cache = rows / 8 > 4 * self.context.cache_bytes() * self.context.threads();
        let task_rows = self.context.task_rows(rows);
        let tasks = split(0..rows, task_rows).zip(words.chunks_mut(task_rows / 64));
        self.context.for_each(tasks, |(rows, to)| {
            if exceeds_cache && to.len().is_multiple_of(LINE_WORDS) {
                let mut lines = Streamer::new(to);
                self.for_each_batch(rows, |start, words| {
                    lines.write(start / LINE_WORDS, words).expect("there is a word per 64 rows");
                });
            } else {
                self.for_each_batch(rows, |start, words| {
                    to[start..][..words.len()].copy_from_slice(words);
                });
            }
            Ok(())
        })?;
        Ok(BitVector::from_words(words, rows))
    }

    /// Returns the selected rows in ascending order. The column can have at most
    /// [`MAX_ROWS`](crate::MAX_ROWS) rows.
    pub fn row_ids(&self) -> Result<Buffer<u32>> {
        Error::check_rows(self.column.len())?;
        self.bitvector()?.row_ids(&self.context)
    }

    /// Calls `visit` with the masks of `rows`, a batch at a time, and the number of its first word.
    fn for_each_batch(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[u64])) {
        let (isa, low, high) = (self.context.isa(), self.low, self.high);
        let mut words = [0; BATCH_WORDS];
        self.column.for_each_block(rows, |offset, block| {
            for (batch, values) in block.chunks(BATCH_WORDS * 64).enumerate() {
                let words = &mut words[..values.len().div_ceil(64)];
                vectorise!(isa, |vector| between(vector, values, low, high, words));
                visit(offset / 64 + batch * BATCH_WORDS, words);
            }
        });
    }
}

/// Sets bit `i % 64` of `words[i / 64]` if `low <= values[i] <= high`, and clears all others.
#[inline(always)]
fn between<T: Value>(vector: impl Vector, values: &[T], low: T, high: T, words: &mut [u64]) {
    if low.partial_cmp(&high).is_none_or(cmp::Ordering::is_gt) {
        return words.fill(0);
    }
    let (groups, rest) = values.as_chunks::<64>();
    for (word, group) in words.iter_mut().zip(groups) {
        read_ahead(group);
        *word = vector.between(group, low, high);
    }
    if !rest.is_empty() {
        let mut padded = [low; 64];
        padded[..rest.len()].copy_from_slice(rest);
        words[groups.len()] = vector.between(&padded, low, high) & first_bits(rest.len());
    }
}
