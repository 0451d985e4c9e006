//! The cells of one expression for a batch.

use crate::Result;
use crate::run::lanes::{Lanes, Pool};
use crate::store::NULL;

/// A 0 or a 1 for each row.
pub(in crate::run) type Flags<'p> = Lanes<'p, u8>;

/// The cell of a NULL is unspecified.
pub(in crate::run) struct Vector<'p> {
    pub(in crate::run) cells: Cells<'p>,
    /// A 0 for each NULL, if there can be any.
    pub(in crate::run) valid: Option<Flags<'p>>,
}

/// Only decimals and nanoseconds are ever wide, and only in a batch that needs it.
pub(in crate::run) enum Cells<'p> {
    Narrow(Lanes<'p, i64>),
    Wide(Lanes<'p, i128>),
}

pub(in crate::run) fn and(flags: &mut [u8], others: &[u8]) {
    flags.iter_mut().zip(others).for_each(|(flag, other)| *flag &= other);
}

/// The validity of a result that is NULL where either operand is.
pub(super) fn both<'p>(first: Option<Flags<'p>>, second: Option<Flags<'p>>) -> Option<Flags<'p>> {
    let Some(mut first) = first else { return second };
    second.iter().for_each(|second| and(&mut first, second));
    Some(first)
}

impl<'p> Cells<'p> {
    /// Narrow if they all fit.
    pub(super) fn of(cells: Lanes<'p, i128>, pool: &'p Pool) -> Result<Self> {
        let fit = cells.iter().fold(true, |fit, &cell| fit & (i128::from(cell as i64) == cell));
        Ok(if fit {
            Self::Narrow(pool.collect(cells.iter().map(|&cell| cell as i64))?)
        } else {
            Self::Wide(cells)
        })
    }

    pub(super) fn into_wide(self, pool: &'p Pool) -> Result<Lanes<'p, i128>> {
        match self {
            Self::Narrow(cells) => pool.collect(cells.iter().map(|&cell| cell.into())),
            Self::Wide(cells) => Ok(cells),
        }
    }
}

impl<'p> Vector<'p> {
    /// The vector of `cells`, which can be [`NULL`].
    pub(in crate::run) fn of(mut cells: Lanes<'p, i128>, pool: &'p Pool) -> Result<Self> {
        let valid = pool.collect(cells.iter().map(|&cell| (cell != NULL).into()))?;
        cells.iter_mut().filter(|cell| **cell == NULL).for_each(|cell| *cell = 0);
        Ok(Self { cells: Cells::of(cells, pool)?, valid: Some(valid) })
    }

    pub(in crate::run) fn len(&self) -> usize {
        match &self.cells {
            Cells::Narrow(cells) => cells.len(),
            Cells::Wide(cells) => cells.len(),
        }
    }

    /// The cell of one row, which can be [`NULL`].
    #[inline]
    pub(in crate::run) fn cell(&self, row: usize) -> i128 {
        match &self.cells {
            _ if self.valid.as_ref().is_some_and(|valid| valid[row] == 0) => NULL,
            Cells::Narrow(cells) => cells[row].into(),
            Cells::Wide(cells) => cells[row],
        }
    }

    /// Writes each row's cell, which can be [`NULL`].
    pub(in crate::run) fn write_to(&self, to: &mut [i128]) {
        match &self.cells {
            Cells::Narrow(cells) => {
                to.iter_mut().zip(&**cells).for_each(|(to, &cell)| *to = cell.into())
            }
            Cells::Wide(cells) => to[..cells.len()].copy_from_slice(cells),
        }
        let valid = self.valid.as_deref().unwrap_or_default();
        to.iter_mut()
            .zip(valid)
            .for_each(|(to, &is_valid)| *to = if is_valid == 0 { NULL } else { *to });
    }

    pub(super) fn booleans(&self) -> &[i64] {
        match &self.cells {
            Cells::Narrow(cells) => cells,
            Cells::Wide(_) => unreachable!("a boolean is never wide"),
        }
    }
}
