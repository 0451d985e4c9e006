//! The columns of a text file, in memory, and their conversion in parallel.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ArrowPrimitiveType, LargeStringArray, PrimitiveArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use rayon::prelude::*;

use super::block::{Arena, Block, Builder, Neighbours, advise_huge_pages};
use crate::arrays::cast;
use crate::slices::{SLICE_BYTES, slices};
use crate::spill::Spill;

/// Every so many rows, the block is noted.
const SIGNPOST_ROWS: usize = 1024;

/// The columns that were read of a file, or of all parts of a table.
pub(super) struct Grid {
    blocks: Vec<Block>,
    width: usize,
    /// The first row of each block, and the number of all.
    firsts: Vec<usize>,
    signposts: Vec<u32>,
}

impl Grid {
    pub(super) fn new(blocks: Vec<Block>, width: usize) -> Arc<Self> {
        let (mut firsts, mut signposts) = (vec![0], Vec::new());
        for (index, block) in blocks.iter().enumerate() {
            firsts.push(firsts[index] + block.rows);
            signposts.resize(firsts[index + 1].div_ceil(SIGNPOST_ROWS), index as u32);
        }
        Arc::new(Self { blocks, width, firsts, signposts })
    }

    pub(super) fn rows(&self) -> usize {
        self.firsts[self.blocks.len()]
    }
}

/// One column of a [`Grid`].
#[derive(Clone)]
pub(crate) struct Fields {
    grid: Arc<Grid>,
    column: usize,
}

impl Fields {
    /// A column of its own, with the values of `array` as text. Each must be shorter than 2 GiB.
    pub(super) fn of(array: &ArrayRef, spill: &Spill) -> Result<Self> {
        const BLOCK_BYTES: usize = 64 << 10;
        let (mut blocks, arena) = (Vec::new(), Arena::new(spill));
        for slice in slices(array) {
            let text = cast(&slice, &DataType::LargeUtf8)?;
            let mut values = text.as_string::<i64>().iter().peekable();
            while values.peek().is_some() {
                let (mut block, mut rows) = (Builder::with_capacity(BLOCK_BYTES, 0), 0);
                while let Some(value) = values.next_if(|_| block.text.len() < BLOCK_BYTES) {
                    block.push(value);
                    rows += 1;
                }
                blocks.push(block.finish(rows, &arena)?);
            }
        }
        Ok(Self::within_grid(&Grid::new(blocks, 1), 0))
    }

    pub(super) fn within_grid(grid: &Arc<Grid>, column: usize) -> Self {
        Self { grid: grid.clone(), column }
    }

    pub(crate) fn len(&self) -> usize {
        self.grid.rows()
    }

    /// Their share of the text of the grid, were its columns all alike.
    pub(super) fn mean_bytes(&self) -> usize {
        self.grid.blocks.iter().map(Block::bytes).sum::<usize>() / self.grid.width
    }

    /// The same fields, a few blocks at a time, each with its first row. There is at least one window.
    pub(super) fn windows(&self) -> impl Iterator<Item = (usize, Self)> {
        let Grid { blocks, width, firsts, .. } = &*self.grid;
        let mut next_start = Some(0);
        iter::from_fn(move || {
            let start = next_start?;
            let (mut end, mut bytes) = (start, 0);
            while end < blocks.len() && bytes < SLICE_BYTES {
                bytes += blocks[end].bytes() + blocks[end].rows * size_of::<i128>();
                end += 1;
            }
            next_start = Some(end).filter(|&end| end < blocks.len());
            let grid = Grid::new(blocks[start..end].to_vec(), *width);
            Some((firsts[start], Self::within_grid(&grid, self.column)))
        })
    }

    /// Whether these come `distance` columns after `other`, in the same grid.
    pub(crate) fn follows(&self, other: &Self, distance: usize) -> bool {
        Arc::ptr_eq(&self.grid, &other.grid) && self.column == other.column + distance
    }

    /// The length of the longest row of the grid.
    pub(crate) fn longest_row_bytes(&self) -> usize {
        self.grid.blocks.iter().map(|block| block.longest_row_bytes).max().unwrap_or(0)
    }

    /// The field of `row`, and those after it up to `count` in all.
    #[inline]
    pub(crate) fn neighbours(&self, row: usize, count: usize) -> Neighbours<'_> {
        let Grid { blocks, width, firsts, signposts } = &*self.grid;
        let mut index = signposts[row / SIGNPOST_ROWS] as usize;
        while firsts[index + 1] <= row {
            index += 1;
        }
        let first = (row - firsts[index]) * width + self.column;
        Neighbours { block: &blocks[index], fields: first..first + count }
    }

    /// `None` for NULL.
    pub(crate) fn value(&self, row: usize) -> Option<&str> {
        let Neighbours { block, fields } = self.neighbours(row, 1);
        block.value(fields.start)
    }

    /// NULL is empty here.
    pub(super) fn get(&self, row: usize) -> &str {
        self.value(row).unwrap_or_default()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Option<&str>> {
        self.grid.blocks.iter().flat_map(|block| self.within(block))
    }

    /// NULL is empty here.
    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        self.values().map(Option::unwrap_or_default)
    }

    fn within<'a>(&self, block: &'a Block) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        let (width, column) = (self.grid.width, self.column);
        (0..block.rows).map(move |row| block.value(row * width + column))
    }

    /// Runs `work` on each block and its one of `parts`, in parallel. An error is the first row that
    /// has failed, which `work` counts within its block.
    fn each_block<P: Send, R: Send>(
        &self,
        parts: Vec<P>,
        work: impl Fn(&Block, P) -> Result<R, usize> + Sync,
    ) -> Result<Vec<R>, usize> {
        let failed = AtomicUsize::new(usize::MAX);
        let tasks = self.grid.blocks.par_iter().zip(&self.grid.firsts).zip(parts);
        let results = tasks.map(|((block, &first), part)| {
            let result = (first < failed.load(Relaxed)).then(|| work(block, part))?;
            result.map_err(|row| failed.fetch_min(first + row, Relaxed)).ok()
        });
        let results: Vec<_> = results.collect();
        results.into_iter().collect::<Option<_>>().ok_or(failed.into_inner())
    }

    /// Cuts `values` into a part for each block, of the length that `len` gives it.
    fn split<'v, T>(
        &self,
        mut values: &'v mut [T],
        len: impl Fn(usize) -> usize,
    ) -> Vec<&'v mut [T]> {
        advise_huge_pages(values);
        let part = |index| values.split_off_mut(..len(index)).expect("they were counted");
        (0..self.grid.blocks.len()).map(part).collect()
    }

    /// Folds the fields that are not NULL, with their rows, into a state for each block, in parallel. Once
    /// `step` returns false, the fields after that one may be left out.
    pub(super) fn fold_blocks<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        step: impl Fn(&mut S, usize, &str) -> bool + Sync,
    ) -> Vec<S> {
        let end = AtomicUsize::new(usize::MAX);
        let fold = |(block, &first): (&Block, &usize)| {
            let mut state = (first < end.load(Relaxed)).then(&start)?;
            let mut values = (first..).zip(self.within(block));
            if !values.all(|(row, value)| value.is_none_or(|field| step(&mut state, row, field))) {
                end.fetch_min(first, Relaxed);
            }
            Some(state)
        };
        self.grid.blocks.par_iter().zip(&self.grid.firsts).filter_map(fold).collect()
    }

    /// The values, with NULL for a blank field, or the first row that `parse` refuses.
    pub(super) fn parse<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native> + Sync,
    ) -> Result<PrimitiveArray<T>, usize> {
        let mut values = vec![T::Native::default(); self.len()];
        let parts = self.split(&mut values, |index| self.grid.blocks[index].rows);
        let nulls = self.each_block(parts, |block, values| {
            let mut nulls = Vec::new();
            for (row, (field, value)) in self.within(block).zip(values).enumerate() {
                match field.filter(|field| !is_blank(field)) {
                    None => nulls.push(row as u32),
                    Some(field) => *value = parse(field).ok_or(row)?,
                }
            }
            Ok(nulls)
        })?;
        Ok(PrimitiveArray::new(values.into(), self.validity(&nulls)))
    }

    pub(crate) fn to_strings(&self) -> LargeStringArray {
        let len = |block| self.within(block).flatten().map(str::len).sum();
        let lens: Vec<usize> = self.grid.blocks.par_iter().map(len).collect();
        let (mut bytes, mut ends) = (vec![0; lens.iter().sum()], vec![0; self.len() + 1]);
        let bases = lens.iter().scan(0, |next, len| Some(std::mem::replace(next, *next + len)));
        let parts = (self.split(&mut bytes, |index| lens[index]).into_iter())
            .zip(self.split(&mut ends[1..], |index| self.grid.blocks[index].rows));
        let nulls = self.each_block(parts.zip(bases).collect(), |block, ((bytes, ends), base)| {
            let (mut nulls, mut len) = (Vec::new(), 0);
            for (row, (field, end)) in self.within(block).zip(ends).enumerate() {
                nulls.extend(field.is_none().then_some(row as u32));
                let field = field.unwrap_or_default();
                bytes[len..][..field.len()].copy_from_slice(field.as_bytes());
                len += field.len();
                *end = (base + len) as i64;
            }
            Ok(nulls)
        });
        let validity = self.validity(&nulls.expect("no row fails"));
        LargeStringArray::new(OffsetBuffer::new(ends.into()), bytes.into(), validity)
    }

    /// `nulls` are the rows of each block that are NULL.
    fn validity(&self, nulls: &[Vec<u32>]) -> Option<NullBuffer> {
        nulls.iter().any(|rows| !rows.is_empty()).then(|| {
            let mut bits = BooleanBufferBuilder::new(self.len());
            bits.append_n(self.len(), true);
            for (rows, first) in nulls.iter().zip(&self.grid.firsts) {
                rows.iter().for_each(|&row| bits.set_bit(first + row as usize, false));
            }
            bits.finish().into()
        })
    }
}

#[inline]
pub(super) fn is_blank(field: &str) -> bool {
    !field.as_bytes().first().is_some_and(u8::is_ascii_graphic) && field.trim().is_empty()
}
