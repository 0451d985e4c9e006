//! Finds the range of a column's cells, and then stores their offsets from the least.

use alloc::vec;
use core::ops::Range;

use bytemuck::Pod;
use sealstone_operators::{BitVector, Buffer, Context};

use super::{NULL, Packed, Stored};
use crate::Result;
use crate::run::vectorise;

/// The cells that are read at once.
const BLOCK_ROWS: usize = 1024;

/// Writes the cells from a row on. It is asked twice, and may answer differently.
pub(crate) type Cells<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

impl Stored {
    /// A column of any cells, NULL among them.
    pub(crate) fn new(rows: usize, cells: Cells<'_, i128>, context: &Context<'_>) -> Result<Self> {
        let (task_rows, mut valid) =
            (context.task_rows(rows), context.memory().zeroed::<u64>(rows.div_ceil(64))?);
        let mut ranges = vec![[i128::MAX, NULL]; rows.div_ceil(task_rows)];
        let tasks = (0..).step_by(task_rows).zip(valid.chunks_mut(task_rows / 64).zip(&mut ranges));
        context.for_each(tasks, |(start, (valid, range))| {
            let (mut words, [mut min, mut max]) = (valid.iter_mut(), *range);
            for_each_block(start..rows.min(start + task_rows), cells, |_, block| {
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
        let validity = Some(BitVector::from_words(valid, rows));

        if let (Ok(low), Ok(high)) = (i64::try_from(min), i64::try_from(max)) {
            let narrow = |start: usize, to: &mut [i64]| {
                for_each_block(start..start + to.len(), cells, |_, block| {
                    to.iter_mut().zip(block).for_each(|(to, cell)| *to = *cell as i64);
                });
            };
            return Self::within([low, high], rows, &narrow, validity, context);
        }
        let wide = convert(rows, cells, context, |_, block, to: &mut [i128]| {
            to.iter_mut().zip(block).for_each(|(to, cell)| *to = (*cell).clamp(min, max));
        })?;
        Ok(Self { packed: Packed::Wide(wide), range: [0; 2], validity: if_any_null(validity) })
    }

    /// A column of cells that have 64 bits, which vectors can work on.
    pub(super) fn narrow(
        rows: usize,
        cells: Cells<'_, i64>,
        validity: Option<BitVector>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let task_rows = context.task_rows(rows);
        let mut ranges = vec![[i64::MAX, i64::MIN]; rows.div_ceil(task_rows)];
        context.for_each((0..).step_by(task_rows).zip(&mut ranges), |(start, range)| {
            for_each_block(start..rows.min(start + task_rows), cells, |start, block| {
                let is_valid = |row| validity.as_ref().is_none_or(|valid| valid.contains(row));
                let Some(first) = (start..start + block.len()).position(is_valid) else { return };
                replace_nulls(validity.as_ref(), start, block[first], block);
                let widen = |[min, max]: [i64; 2], &cell: &i64| [min.min(cell), max.max(cell)];
                *range = vectorise!(context.isa(), block.iter().fold(*range, widen));
            });
            Ok(())
        })?;
        let range = ranges.into_iter().reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        let range = range.filter(|[min, max]| min <= max).unwrap_or([0; 2]);
        Self::within(range, rows, cells, validity, context)
    }

    /// A column whose cells are known to be in `range`. One that has left it is put back.
    pub(super) fn within(
        range: [i64; 2],
        rows: usize,
        cells: Cells<'_, i64>,
        validity: Option<BitVector>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let (validity, min, span) = (if_any_null(validity), range[0], range[1].abs_diff(range[0]));
        macro_rules! offsets {
            ($width:ty) => {
                convert(rows, cells, context, |start, block, to: &mut [$width]| {
                    replace_nulls(validity.as_ref(), start, min, block);
                    let offset = |cell: i64| (cell.wrapping_sub(min) as u64).min(span) as $width;
                    let pairs = to.iter_mut().zip(block);
                    vectorise!(context.isa(), pairs.for_each(|(to, cell)| *to = offset(*cell)));
                })?
            };
        }
        let packed = match span {
            0..0x100 => Packed::U8(offsets!(u8)),
            0x100..0x1_0000 => Packed::U16(offsets!(u16)),
            0x1_0000..0x1_0000_0000 => Packed::U32(offsets!(u32)),
            _ => Packed::U64(offsets!(u64)),
        };
        Ok(Self { packed, range, validity })
    }
}

fn if_any_null(validity: Option<BitVector>) -> Option<BitVector> {
    validity.filter(|valid| valid.count_ones() < valid.len())
}

/// Writes `cell` over each NULL of a `block` that starts at a multiple of 64.
fn replace_nulls(validity: Option<&BitVector>, start: usize, cell: i64, block: &mut [i64]) {
    let words = validity.map_or(&[][..], |valid| &valid.words()[start / 64..]);
    for (cells, &word) in block.chunks_mut(64).zip(words).filter(|(_, word)| **word != u64::MAX) {
        for (bit, to) in cells.iter_mut().enumerate() {
            *to = if word >> bit & 1 == 1 { *to } else { cell };
        }
    }
}

/// Calls `visit` with each block of `rows`, and its first row.
fn for_each_block<C: Pod>(
    rows: Range<usize>,
    cells: Cells<'_, C>,
    mut visit: impl FnMut(usize, &mut [C]),
) {
    let mut block = [C::zeroed(); BLOCK_ROWS];
    for start in rows.clone().step_by(BLOCK_ROWS) {
        let block = &mut block[..BLOCK_ROWS.min(rows.end - start)];
        cells(start, block);
        visit(start, block);
    }
}

/// Has `write` turn each block of cells, whose first row it is told, into values.
fn convert<C: Pod, T: Pod + Send>(
    rows: usize,
    cells: Cells<'_, C>,
    context: &Context<'_>,
    write: impl Fn(usize, &mut [C], &mut [T]) + Sync,
) -> Result<Buffer<T>> {
    let (task_rows, mut values) = (context.task_rows(rows), context.memory().buffer(rows)?);
    context.for_each(
        (0..).step_by(task_rows).zip(values.chunks_mut(task_rows)),
        |(first, to)| {
            for_each_block(first..first + to.len(), cells, |start, block| {
                write(start, block, &mut to[start - first..]);
            });
            Ok(())
        },
    )?;
    Ok(values)
}
