//! The cells of one expression for a batch.

use alloc::sync::Arc;

use sealstone_operators::{Isa, Result};

use crate::cell::NULL;
use crate::{Lanes, Pool, Text, vectorise};

/// A 0 or a 1 for each row.
pub type Flags<'p> = Lanes<'p, u8>;

/// The values of a batch.
pub struct Vector<'p> {
    /// That of a NULL is unspecified.
    pub cells: Cells<'p>,
    /// A 0 for each NULL, if there can be any.
    pub valid: Option<Flags<'p>>,
    /// No narrow cell is outside it, not even that of a NULL. It need not be tight.
    pub range: [i64; 2],
    /// What the cells refer to, if they are text.
    pub text: Option<Arc<Text>>,
}

/// Only decimals and nanoseconds are ever wide, and only in a batch that needs it.
pub enum Cells<'p> {
    /// Of 64 bits.
    Narrow(Lanes<'p, i64>),
    /// Of 128.
    Wide(Lanes<'p, i128>),
}

/// Clears each of `flags` for which `others` has a 0.
#[inline]
pub fn and(flags: &mut [u8], others: &[u8]) {
    flags.iter_mut().zip(others).for_each(|(flag, other)| *flag &= other);
}

/// The least and the greatest of `cells`, or zeros if there is none.
pub fn range_of<T: Copy + Ord + Default>(isa: Isa, cells: &[T]) -> [T; 2] {
    // As an array, two ends of 32 bits would share one register, and the loop would stay scalar.
    let (first, widen) =
        (cells.first().copied().unwrap_or_default(), |(min, max): (T, T), &cell: &T| {
            (min.min(cell), max.max(cell))
        });
    vectorise!(isa, cells.iter().fold((first, first), widen)).into()
}

impl<'p> Cells<'p> {
    /// The same cells, with 128 bits.
    pub fn into_wide(self, pool: &'p Pool) -> Result<Lanes<'p, i128>> {
        match self {
            Self::Narrow(cells) => pool.collect(cells.iter().map(|&cell| cell.into())),
            Self::Wide(cells) => Ok(cells),
        }
    }
}

impl<'p> Vector<'p> {
    /// The range of which nothing is known.
    pub const ANY: [i64; 2] = [i64::MIN, i64::MAX];

    /// Of cells within `range`, none of which is NULL or text.
    pub fn narrow(cells: Lanes<'p, i64>, range: [i64; 2]) -> Self {
        Self { cells: Cells::Narrow(cells), valid: None, range, text: None }
    }

    /// The same of any cells, which become narrow if they all fit.
    pub fn wide(cells: Lanes<'p, i128>, pool: &'p Pool) -> Result<Self> {
        let fit = cells.iter().fold(true, |fit, &cell| fit & (i128::from(cell as i64) == cell));
        if fit {
            return Ok(Self::narrow(
                pool.collect(cells.iter().map(|&cell| cell as i64))?,
                Self::ANY,
            ));
        }
        Ok(Self { cells: Cells::Wide(cells), valid: None, range: Self::ANY, text: None })
    }

    /// The number of its rows.
    #[inline]
    pub fn rows(&self) -> usize {
        match &self.cells {
            Cells::Narrow(cells) => cells.len(),
            Cells::Wide(cells) => cells.len(),
        }
    }

    /// Makes its range as small as it can be.
    pub fn tighten(&mut self, isa: Isa) {
        if let Cells::Narrow(cells) = &self.cells {
            self.range = range_of(isa, cells);
        }
    }

    /// Its cells, if they are narrow.
    #[inline]
    pub fn as_narrow(&self) -> Option<&[i64]> {
        if let Cells::Narrow(cells) = &self.cells { Some(cells) } else { None }
    }

    /// The cell of one row, which can be [`NULL`].
    #[inline]
    pub fn cell(&self, row: usize) -> i128 {
        match &self.cells {
            _ if self.valid.as_ref().is_some_and(|valid| valid[row] == 0) => NULL,
            Cells::Narrow(cells) => cells[row].into(),
            Cells::Wide(cells) => cells[row],
        }
    }

    /// The string that `cell` refers to.
    #[inline]
    pub fn string(&self, cell: i128) -> &[u8] {
        self.text.as_ref().map_or(&[], |text| text.get(cell as usize))
    }

    /// Writes each row's cell, which can be [`NULL`].
    pub fn write_to(&self, to: &mut [i128]) {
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

    /// Its rows at `positions`.
    pub fn take(&self, positions: &[u32], pool: &'p Pool) -> Result<Self> {
        fn take<'p, T: bytemuck::Pod>(
            values: &[T],
            positions: &[u32],
            pool: &'p Pool,
        ) -> Result<Lanes<'p, T>> {
            pool.collect(positions.iter().map(|&row| values[row as usize]))
        }
        let cells = match &self.cells {
            Cells::Narrow(cells) => Cells::Narrow(take(cells, positions, pool)?),
            Cells::Wide(cells) => Cells::Wide(take(cells, positions, pool)?),
        };
        let valid = self.valid.as_ref().map(|valid| take(valid, positions, pool)).transpose()?;
        Ok(Self { cells, valid, range: self.range, text: self.text.clone() })
    }
}
