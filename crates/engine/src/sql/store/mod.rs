//! Columns as statements read them.
//!
//! Every value is an integer, called its *cell*: a float is one that sorts as it does, and text is
//! a reference into [`Strings`]. A column keeps each cell's distance from the least, in as few bytes
//! as that takes. Grouping, joining and sorting thus hardly need to know of types.

mod load;
mod strings;

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use bytemuck::Pod;
use sealstone_operators::pipelined::mark_between;
use sealstone_operators::{BitVector, Buffer, Context, Isa};

use crate::Result;
pub(super) use strings::{Heap, MadeText, Strings, TextBuilder};

/// The cell of NULL, which has more digits than any value.
pub(super) const NULL: i128 = i128::MIN;
/// The cells that are read at once.
const BLOCK_ROWS: usize = 512;

/// Writes the cells from a row on. It may be asked twice, and may answer differently.
pub(super) type Cells<'a> = &'a (dyn Fn(usize, &mut [i128]) + Sync);

/// The columns of a source. Only those that are used are there.
#[derive(Clone)]
pub(super) struct Table {
    pub(super) rows: usize,
    pub(super) columns: Vec<Option<Arc<Stored>>>,
}

impl Table {
    pub(super) fn unloaded(rows: usize, columns: usize) -> Self {
        Self { rows, columns: vec![None; columns] }
    }
}

pub(super) struct Stored {
    pub(super) packed: Packed,
    /// The least and the greatest cell. For `Wide` these mean nothing.
    pub(super) range: [i64; 2],
    pub(super) validity: Option<BitVector>,
}

/// Distances from the least cell. A NULL has the distance 0.
pub(super) enum Packed {
    U8(Buffer<u8>),
    U16(Buffer<u16>),
    U32(Buffer<u32>),
    U64(Buffer<u64>),
    /// Each row's distance is its number.
    Sequence,
    /// The cells themselves, some of which need more than 64 bits.
    Wide(Buffer<i128>),
}

/// Matches [`Packed`], with one arm for all widths of distance followed by any others.
macro_rules! match_distances {
    ($packed:expr, $values:ident => $distances:expr, $($others:tt)*) => {
        match $packed {
            $crate::sql::store::Packed::U8($values) => $distances,
            $crate::sql::store::Packed::U16($values) => $distances,
            $crate::sql::store::Packed::U32($values) => $distances,
            $crate::sql::store::Packed::U64($values) => $distances,
            $($others)*
        }
    };
}

pub(super) use match_distances;

impl Stored {
    pub(super) fn new(rows: usize, cells: Cells<'_>, context: &Context<'_>) -> Result<Self> {
        let (task_rows, mut valid) =
            (context.task_rows(rows), context.memory().zeroed::<u64>(rows.div_ceil(64))?);
        let mut ranges = vec![[i128::MAX, NULL]; rows.div_ceil(task_rows)];
        let tasks = (0..).step_by(task_rows).zip(valid.chunks_mut(task_rows / 64).zip(&mut ranges));
        context.for_each(tasks, |(start, (valid, range))| {
            let (mut words, [mut min, mut max]) = (valid.iter_mut(), *range);
            for_each_block(start..rows.min(start + task_rows), cells, |block| {
                for (cells, word) in block.chunks(64).zip(&mut words) {
                    for (bit, &cell) in cells.iter().enumerate().filter(|(_, cell)| **cell != NULL)
                    {
                        (min, max, *word) = (min.min(cell), max.max(cell), *word | 1 << bit);
                    }
                }
            });
            *range = [min, max];
            Ok(())
        })?;
        let max = ranges.iter().map(|range| range[1]).max().filter(|&max| max != NULL).unwrap_or(0);
        let min = ranges.iter().map(|range| range[0]).fold(max, i128::min);
        let validity =
            Some(BitVector::from_words(valid, rows)).filter(|valid| valid.count_ones() < rows);

        let (Ok(low), Ok(high)) = (i64::try_from(min), i64::try_from(max)) else {
            let packed = Packed::Wide(pack(rows, cells, context, |cell| cell.clamp(min, max))?);
            return Ok(Self { packed, range: [0; 2], validity });
        };
        let distance = |cell: i128| (cell.clamp(min, max) - min) as u64;
        let packed = match high.abs_diff(low) {
            0..0x100 => Packed::U8(pack(rows, cells, context, |cell| distance(cell) as u8)?),
            0x100..0x1_0000 => {
                Packed::U16(pack(rows, cells, context, |cell| distance(cell) as u16)?)
            }
            0x1_0000..0x1_0000_0000 => {
                Packed::U32(pack(rows, cells, context, |cell| distance(cell) as u32)?)
            }
            _ => Packed::U64(pack(rows, cells, context, distance)?),
        };
        Ok(Self { packed, range: [low, high], validity })
    }

    /// The least and the greatest cell, if all fit in 64 bits.
    pub(super) fn narrow_range(&self) -> Option<[i64; 2]> {
        (!matches!(self.packed, Packed::Wide(_))).then_some(self.range)
    }

    /// Whether [`mark_between`](Self::mark_between) can be used.
    pub(super) fn is_scannable(&self) -> bool {
        !matches!(self.packed, Packed::Sequence | Packed::Wide(_))
    }

    /// Sets the bit in `words` of each of `rows` whose cell is within `bounds`, or perhaps is NULL.
    pub(super) fn mark_between(
        &self,
        isa: Isa,
        rows: Range<usize>,
        bounds: [i64; 2],
        words: &mut [u64],
    ) {
        let bounds = [bounds[0].max(self.range[0]), bounds[1].min(self.range[1])];
        if bounds[0] <= bounds[1] {
            let distances = bounds.map(|bound| bound.abs_diff(self.range[0]));
            match_distances!(&self.packed,
                values => mark_between(isa, &values[rows], distances.map(|bound| bound as _), words),
                _ => unreachable!("the column was found to be scannable"),
            );
        }
    }
}

fn for_each_block(rows: Range<usize>, cells: Cells<'_>, mut visit: impl FnMut(&[i128])) {
    let mut block = [0; BLOCK_ROWS];
    for start in rows.clone().step_by(BLOCK_ROWS) {
        let block = &mut block[..BLOCK_ROWS.min(rows.end - start)];
        cells(start, block);
        visit(block);
    }
}

fn pack<T: Pod + Send>(
    rows: usize,
    cells: Cells<'_>,
    context: &Context<'_>,
    convert: impl Fn(i128) -> T + Sync,
) -> Result<Buffer<T>> {
    let (task_rows, mut packed) = (context.task_rows(rows), context.memory().buffer(rows)?);
    context.for_each(
        (0..).step_by(task_rows).zip(packed.chunks_mut(task_rows)),
        |(start, to)| {
            let (rows, mut to) = (start..start + to.len(), to.chunks_mut(BLOCK_ROWS));
            for_each_block(rows, cells, |block| {
                to.next()
                    .into_iter()
                    .flatten()
                    .zip(block)
                    .for_each(|(to, &cell)| *to = convert(cell));
            });
            Ok(())
        },
    )?;
    Ok(packed)
}
