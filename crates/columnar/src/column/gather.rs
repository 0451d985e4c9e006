//! Reads some rows of a column.

use alloc::sync::Arc;
use core::ops::Range;

use sealstone_operators::{Context, Result};

use super::pack::Offset;
use super::{Column, Packed};
use crate::builder::MIN_LONG_BYTES;
use crate::{BATCH_ROWS, Builder, Lanes, Pool, TextBuilder, Vector, match_offsets, vectorise};

impl Column {
    /// Its consecutive `rows`, which are at most a batch.
    pub fn slice<'p>(&self, rows: Range<usize>, pool: &'p Pool) -> Result<Vector<'p>> {
        let valid = self.validity().map(|valid| pool.copied(&valid[rows.clone()])).transpose()?;
        let (least, mut cells) = (self.range[0], pool.lanes::<i64>(rows.len())?);
        let to = &mut *cells;
        match_offsets!(&self.packed,
            offsets => {
                let pairs = to.iter_mut().zip(&offsets[rows]);
                vectorise!(pool.isa, pairs.for_each(move |(to, &offset)| *to = cell(least, offset)))
            },
            Packed::Constant => to.fill(least),
            Packed::Sequence => to.iter_mut().zip(rows).for_each(|(to, row)| *to = least + row as i64),
            Packed::Wide(cells) => {
                return Ok(Vector { valid, ..Vector::wide(pool.copied(&cells[rows])?, pool)? });
            }
        );
        Ok(self.vector(cells, valid))
    }

    /// Its rows at a batch of `positions`. With `may_be_absent`, one past the end gives NULL.
    pub fn gather<'p>(
        &self,
        positions: &[u32],
        may_be_absent: bool,
        pool: &'p Pool,
    ) -> Result<Vector<'p>> {
        let rows = positions.iter().map(|&position| position as usize);
        let valid = match self.validity() {
            Some(valid) => {
                Some(pool.collect(rows.clone().map(|row| *valid.get(row).unwrap_or(&0)))?)
            }
            None if may_be_absent => {
                Some(pool.collect(rows.clone().map(|row| (row < self.rows).into()))?)
            }
            None => None,
        };
        let ([least, greatest], mut cells) = (self.range, pool.lanes::<i64>(positions.len())?);
        let to = &mut *cells;
        match_offsets!(&self.packed,
            offsets => gather(offsets, least, positions, to),
            Packed::Constant => to.fill(least),
            Packed::Sequence => {
                to.iter_mut().zip(rows).for_each(|(to, row)| *to = greatest.min(least + row as i64))
            }
            Packed::Wide(cells) => {
                let cells = pool.collect(rows.map(|row| *cells.get(row).unwrap_or(&0)))?;
                return Ok(Vector { valid, ..Vector::wide(cells, pool)? });
            }
        );
        Ok(self.vector(cells, valid))
    }

    fn vector<'p>(&self, cells: Lanes<'p, i64>, valid: Option<Lanes<'p, u8>>) -> Vector<'p> {
        Vector { valid, text: self.text.clone(), ..Vector::narrow(cells, self.range) }
    }

    /// A column of its rows at `positions`, which has only the text that they need.
    pub fn take(&self, positions: &[u32], pool: &Pool, context: &Context<'_>) -> Result<Self> {
        let mut taken = self.pick(positions, context)?;
        if let Some(text) = &self.text {
            let strings = || (0..taken.rows).map(|row| taken.string(taken.cell(row)));
            let (bytes, longest) =
                strings().fold((0, 0), |(all, most), one| (all + one.len(), one.len().max(most)));
            // Where rows may share strings, a builder copies each only once.
            if text.len() <= self.rows / 2 || longest >= MIN_LONG_BYTES {
                let mut builder = Builder::new(context.memory())?;
                for batch in positions.chunks(BATCH_ROWS) {
                    builder.append(&self.gather(batch, false, pool)?)?;
                }
                return builder.finish(context);
            }
            let mut own = TextBuilder::with_capacity(taken.rows, bytes, context.memory())?;
            strings().try_for_each(|string| own.push(string).map(drop))?;
            taken = Self::of_text(Arc::new(own.finish()));
        }
        if let Some(valid) = self.validity() {
            let to = taken.validity.insert(context.memory().buffer(positions.len())?);
            to.iter_mut().zip(positions).for_each(|(to, &row)| *to = valid[row as usize]);
        }
        Ok(taken)
    }
}

#[inline(always)]
fn cell<T: Offset>(least: i64, offset: T) -> i64 {
    least.wrapping_add_unsigned(offset.into())
}

fn gather<T: Offset>(offsets: &[T], least: i64, positions: &[u32], to: &mut [i64]) {
    let (groups, rest) = positions.as_chunks::<8>();
    let one = |(to, &row): (&mut i64, &u32)| {
        *to = offsets.get(row as usize).map_or(least, |&offset| cell(least, offset))
    };
    for (to, rows) in to.as_chunks_mut::<8>().0.iter_mut().zip(groups) {
        to.iter_mut().zip(rows).for_each(one);
    }
    to[groups.len() * 8..].iter_mut().zip(rest).for_each(one);
}
