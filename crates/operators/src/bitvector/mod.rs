//! One bit per row: the result of a scan, or which rows are not NULL.

mod select;

use core::fmt;
use core::ops::Not;

use crate::scan::Value;
use crate::vector::{ones, vectorise};
use crate::{Buffer, Context, Error, Input, Isa, Memory, Result};

/// One bit per row. Row `i` is bit `i % 64` of word `i / 64`, as in Arrow on a little-endian
/// machine.
///
/// ```
/// use sealstone_operators::Scan;
///
/// let ages = [12_u8, 40, 65, 80];
/// let mut selected = Scan::new(&ages).between(18, 90).bitvector()?;
/// selected.and(&Scan::new(&ages).between(0, 70).bitvector()?);
/// assert_eq!(selected.ones().collect::<Vec<_>>(), [1, 2]);
/// assert_eq!((!selected).words(), [0b1001]);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub struct BitVector {
    /// Bits past `len` are zero.
    words: Buffer<u64>,
    len: usize,
}

impl BitVector {
    /// Takes the first `len` bits of `words`.
    ///
    /// # Panics
    ///
    /// Unless there are exactly enough words.
    pub fn from_words(mut words: Buffer<u64>, len: usize) -> Self {
        assert_eq!(words.len(), len.div_ceil(64), "wrong number of words for {len} bits");
        if !len.is_multiple_of(64) {
            words[len / 64] &= (1 << (len % 64)) - 1;
        }
        Self { words, len }
    }

    /// `len` bits that all have `value`.
    pub fn filled(value: bool, len: usize, memory: &Memory) -> Result<Self> {
        let mut words = memory.buffer(len.div_ceil(64))?;
        words.fill(if value { u64::MAX } else { 0 });
        Ok(Self::from_words(words, len))
    }

    /// The number of bits.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bits at all.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bits, 64 to a word. Those past the end are zero.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Whether `row` exists and its bit is set.
    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.words.get(row / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    /// The number of set bits.
    pub fn count_ones(&self) -> usize {
        count_ones(Isa::best(), &self.words)
    }

    /// The rows whose bit is set, in ascending order.
    pub fn ones(&self) -> impl Iterator<Item = usize> {
        let words = self.words.iter().enumerate();
        words.flat_map(|(index, &word)| ones(word).map(move |bit| index * 64 + bit))
    }

    /// The same rows as [`ones`](Self::ones), found with vector instructions and in parallel.
    pub fn row_ids(&self, context: &Context<'_>) -> Result<Buffer<u32>> {
        Error::check_rows(self.len)?;
        select::row_ids(&self.words, context)
    }

    /// The values of `column` in the rows whose bit is set, in order.
    ///
    /// ```
    /// use sealstone_operators::{Context, Scan};
    ///
    /// let (ages, incomes) = ([12_u8, 40, 65], [0.0_f32, 52.5, 31.0]);
    /// let adults = Scan::new(&ages).between(18, 255).bitvector()?;
    /// assert_eq!(*adults.gather(&incomes, &Context::default())?, [52.5, 31.0]);
    /// # Ok::<(), sealstone_operators::Error>(())
    /// ```
    pub fn gather<'a, T: Value>(
        &self,
        column: impl Into<Input<'a, T>>,
        context: &Context<'_>,
    ) -> Result<Buffer<T>> {
        let column = column.into();
        Error::check_lengths(self.len, column.len())?;
        select::gather(&self.words, column, context)
    }

    /// Clears the bits that are clear in `other`.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn and(&mut self, other: &Self) {
        self.combine(other, |a, b| a & b);
    }

    /// Sets the bits that are set in `other`.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn or(&mut self, other: &Self) {
        self.combine(other, |a, b| a | b);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) {
        assert_eq!(self.len, other.len, "bit vectors of different lengths");
        self.words.iter_mut().zip(other.words()).for_each(|(a, &b)| *a = operation(*a, b));
    }
}

impl Not for BitVector {
    type Output = Self;

    fn not(mut self) -> Self {
        self.words.iter_mut().for_each(|word| *word = !*word);
        Self::from_words(self.words, self.len)
    }
}

impl fmt::Debug for BitVector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.ones()).finish()
    }
}

pub(crate) fn count_ones(isa: Isa, words: &[u64]) -> usize {
    vectorise!(isa, |_| {
        let mut count = 0;
        for word in words {
            count += word.count_ones() as usize;
        }
        count
    })
}
