//! Reads a stored column for the rows of a batch.

use sealstone_operators::Isa;

use super::{Cells, Evaluator, Vector};
use crate::expr::Expr;
use crate::run::Batch;
use crate::run::lanes::vectorise;
use crate::store::{Packed, match_offsets};
use crate::{NO_ROW, Result};

impl Evaluator<'_> {
    #[inline(never)]
    pub(super) fn column(&self, expr: &Expr, source: usize, batch: &Batch) -> Result<Vector<'_>> {
        let stored = self.view.stored(expr).expect("every column that is used has been stored");
        let (ids, min) = (batch.ids(source), stored.range[0]);
        let cells = match_offsets!(&stored.packed,
            offsets => {
                let mut cells = self.pool.lanes(ids.len())?;
                gather(self.isa, offsets, min, batch, ids, &mut cells);
                Cells::Narrow(cells)
            },
            Packed::Sequence => Cells::Narrow(self.pool.collect(ids.iter().map(|&id| min + i64::from(id)))?),
            Packed::Wide(cells) => {
                let cells = ids.iter().map(|&id| cells.get(id as usize).copied().unwrap_or(0));
                Cells::of(self.pool.collect(cells)?, &self.pool)?
            }
        );
        let valid = match &stored.validity {
            Some(valid) => {
                Some(self.pool.collect(ids.iter().map(|&id| valid.contains(id as usize).into()))?)
            }
            None if batch.null_extended >> source & 1 == 1 => {
                Some(self.pool.collect(ids.iter().map(|&id| (id != NO_ROW).into()))?)
            }
            None => None,
        };
        Ok(Vector { cells, valid })
    }
}

/// An id past the end, such as `NO_ROW`, gets the least cell.
fn gather<T: Copy + Into<u64>>(
    isa: Isa,
    offsets: &[T],
    min: i64,
    batch: &Batch,
    ids: &[u32],
    to: &mut [i64],
) {
    let cell = |offset: &T| min.wrapping_add_unsigned((*offset).into());
    if let Some(run) = batch.as_run() {
        return vectorise!(
            isa,
            to.iter_mut().zip(&offsets[run]).for_each(|(to, offset)| *to = cell(offset))
        );
    }
    let (groups, rest) = ids.as_chunks::<8>();
    let one = |(to, &id): (&mut i64, &u32)| *to = offsets.get(id as usize).map_or(min, cell);
    for (to, ids) in to.as_chunks_mut::<8>().0.iter_mut().zip(groups) {
        to.iter_mut().zip(ids).for_each(one);
    }
    to[groups.len() * 8..].iter_mut().zip(rest).for_each(one);
}
