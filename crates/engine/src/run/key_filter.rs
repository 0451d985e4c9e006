//! What the stored side of a join tells the scans of its other side: which keys can have a match.
//!
//! Keys that are close together get a bit each, which is exact, and is read in order if the probes
//! come in order. Any others get a Bloom filter.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sealstone_columnar::{Column, Flags, Vector, match_offsets, vectorise};
use sealstone_operators::batch::set_bits;
use sealstone_operators::{Buffer, Context};
use sealstone_sql::expr::ColumnId;

use super::Execution;
use super::spool::Spool;
use crate::Result;
use crate::evaluate::{Batch, Evaluator, Place};

/// With one hash, this lets about one in twenty other keys through.
const BLOOM_BITS_PER_KEY: usize = 16;
/// A filter is given up if it has let nearly all of this many rows through.
const TRIAL_ROWS: usize = 1 << 17;

/// Passes every value that one column of some rows has, and few others. NULL never passes.
pub(super) struct KeyFilter {
    /// Bounds on the cells, unless they are text or wide.
    pub(super) range: Option<[i64; 2]>,
    pub(super) bits: Bits,
    tested: AtomicUsize,
    passed: AtomicUsize,
}

pub(super) enum Bits {
    None,
    Exact(Bitmap),
    Bloom(Buffer<u32>),
}

/// A bit for each cell from `least` on, and then a word that is clear.
pub(super) struct Bitmap {
    pub(super) least: i64,
    pub(super) words: Buffer<u32>,
}

/// Filters, each with the column that it is for.
#[derive(Clone, Default)]
pub(super) struct KeyFilters(pub(super) Vec<(ColumnId, Arc<KeyFilter>)>);

impl KeyFilters {
    /// Each under the name that `rename` gives its column, if any.
    pub(super) fn renamed(&self, rename: impl Fn(ColumnId) -> Option<ColumnId>) -> Self {
        Self(
            self.0.iter().filter_map(|(id, filter)| Some((rename(*id)?, filter.clone()))).collect(),
        )
    }

    pub(super) fn extend(&mut self, others: Self) {
        for (id, filter) in others.0 {
            if !self.0.iter().any(|own| own.0 == id && Arc::ptr_eq(&own.1, &filter)) {
                self.0.push((id, filter));
            }
        }
    }
}

impl KeyFilter {
    /// Of the `column` of `spool`, for a scan of about `scanned_rows`.
    pub(super) fn of(
        spool: &Spool,
        column: usize,
        is_text: bool,
        scanned_rows: f64,
        execution: &Execution<'_>,
    ) -> Result<Self> {
        let (rows, memory) = (spool.rows(), execution.memory());
        let range = if rows == 0 { Some([1, 0]) } else { spool.range(column).filter(|_| !is_text) };
        let max_bits = 8 * execution.task_bytes;
        let pays =
            |span: &u64| *span < max_bits as u64 && (*span / 64) as f64 <= scanned_rows.max(1024.0);
        let mut bits = match range.map(|[min, max]| (min, max.abs_diff(min))) {
            _ if rows == 0 || 2.0 * rows as f64 > scanned_rows => Bits::None,
            Some((least, span)) if pays(&span) => {
                Bits::Exact(Bitmap { least, words: memory.zeroed(span as usize / 32 + 2)? })
            }
            _ if rows * BLOOM_BITS_PER_KEY / 4 > max_bits => Bits::None,
            _ => Bits::Bloom(memory.zeroed(
                ((rows * BLOOM_BITS_PER_KEY).min(max_bits) / 32 + 1).next_power_of_two(),
            )?),
        };
        let evaluator = &execution.worker().evaluator;
        let pool = &evaluator.pool;
        for piece in &spool.pieces {
            let (least, words) = match &mut bits {
                Bits::None => break,
                Bits::Exact(Bitmap { least, words }) => (Some(*least), words),
                Bits::Bloom(words) => (None, words),
            };
            Batch::for_each_run(&execution.store.get(piece)?, 0..piece.rows, pool, |batch| {
                // A NULL sets some bit too, which does no harm.
                let keys = batch.read(Place { input: 0, column }, pool)?;
                let mask = 32 * words.len() - 1;
                let positions = match least.zip(keys.as_narrow()) {
                    Some((least, cells)) => {
                        pool.collect(cells.iter().map(|cell| cell.wrapping_sub(least) as u32))
                    }
                    None => pool.collect(
                        evaluator
                            .hash(&[keys], batch.len())?
                            .iter()
                            .map(|&hash| (hash as usize & mask) as u32),
                    ),
                };
                set_bits(execution.settings.unroll, &positions?, words);
                Ok(())
            })?;
        }
        if let (Bits::Exact(bitmap), Some([min, max])) = (&bits, range)
            && bitmap.words.iter().map(|word| u64::from(word.count_ones())).sum::<u64>()
                > max.abs_diff(min)
        {
            bits = Bits::None;
        }
        Ok(Self { range, bits, tested: AtomicUsize::new(0), passed: AtomicUsize::new(0) })
    }

    /// Keeps the rows of `batch` whose key at `place` may pass.
    pub(super) fn apply(
        &self,
        place: Place,
        batch: &mut Batch<'_>,
        evaluator: &Evaluator,
    ) -> Result<()> {
        if let tested @ 1.. = batch.len() {
            let keys = batch.read(place, &evaluator.pool)?;
            batch.keep(&evaluator.pool.positions(&self.test(keys, evaluator)?, 1)?);
            self.count(tested, batch.len());
        }
        Ok(())
    }

    /// A 1 for each of `keys` that may pass.
    fn test<'p>(&self, keys: Vector<'_>, evaluator: &'p Evaluator) -> Result<Flags<'p>> {
        let (rows, pool) = (keys.rows(), &evaluator.pool);
        Ok(match (&self.bits, keys.as_narrow()) {
            (Bits::Exact(Bitmap { least, words }), Some(cells)) => {
                let words = &**words;
                pool.collect(
                    cells.iter().map(|cell| bit_at(words, cell.wrapping_sub(*least) as u64) as u8),
                )
            }
            (Bits::Bloom(words), _) => {
                let (words, mask) = (&**words, words.len() - 1);
                let bit = |&hash: &u64| (words[hash as usize >> 5 & mask] >> (hash % 32)) as u8 & 1;
                pool.collect(evaluator.hash(&[keys], rows)?.iter().map(bit))
            }
            _ => pool.filled(rows, 1),
        }?)
    }

    /// The fraction of the rows that have passed so far, once there have been enough.
    pub(super) fn selectivity(&self) -> Option<f64> {
        let tested = self.tested.load(Relaxed);
        (tested >= TRIAL_ROWS).then(|| self.passed.load(Relaxed) as f64 / tested as f64)
    }

    pub(super) fn is_useless(&self) -> bool {
        self.selectivity().is_some_and(|fraction| fraction > 0.75)
    }

    pub(super) fn count(&self, tested: usize, passed: usize) {
        self.tested.fetch_add(tested, Relaxed);
        self.passed.fetch_add(passed, Relaxed);
    }
}

impl Bitmap {
    /// Clears the bit in `mask` of each row of `column` whose cell is not here.
    pub(super) fn retain(
        &self,
        column: &Column,
        mask: &mut [u64],
        context: &Context<'_>,
    ) -> Result<()> {
        let Some([least, greatest]) = column.range() else { return Ok(()) };
        let (words, shift) = (&*self.words, least.wrapping_sub(self.least) as u64);
        let (test, isa) =
            (move |offset: u64| bit_at(words, offset.wrapping_add(shift)), context.isa());
        let span = greatest.abs_diff(least);
        if span <= u16::MAX.into() && 4 * span < column.rows() as u64 {
            // With a byte for each offset, a row takes one load and no shift.
            let mut flags = context.memory().buffer::<u8>(1 << 16)?;
            flags.iter_mut().zip(0..=span).for_each(|(flag, offset)| *flag = test(offset) as u8);
            let flags: &[u8; 1 << 16] = flags.first_chunk().expect("it has that length");
            let test = |offset: u64| flags[usize::from(offset as u16)].into();
            match_offsets!(column.packed(), offsets => retain(offsets, mask, test), _ => {});
        } else {
            match_offsets!(column.packed(), offsets => vectorise!(isa, retain(offsets, mask, test)), _ => {});
        }
        Ok(())
    }
}

/// Any bit past the end is taken from the last word, which is clear.
#[inline(always)]
fn bit_at(words: &[u32], bit: u64) -> u64 {
    u64::from(words[(bit as usize / 32).min(words.len() - 1)] >> (bit % 32) & 1)
}

#[inline(always)]
fn retain<T: Copy + Into<u64>>(offsets: &[T], mask: &mut [u64], test: impl Fn(u64) -> u64) {
    /// With fewer rows of a word left, only those are looked at.
    const MIN_DENSE_ROWS: u32 = 24;
    for (word, offsets) in mask.iter_mut().zip(offsets.chunks(64)) {
        match offsets.first_chunk::<64>() {
            Some(all) if word.count_ones() >= MIN_DENSE_ROWS => {
                let mut found = 0;
                for (index, eight) in all.as_chunks::<8>().0.iter().enumerate() {
                    let byte =
                        eight.iter().rfold(0, |byte, &offset| 2 * byte + test(offset.into()));
                    found |= byte << (8 * index);
                }
                *word &= found;
            }
            _ => {
                let mut rest = *word;
                while rest != 0 {
                    let bit = rest.trailing_zeros();
                    *word ^= (test(offsets[bit as usize].into()) ^ 1) << bit;
                    rest &= rest - 1;
                }
            }
        }
    }
}
