//! How the keys of a group are laid out in words.
//!
//! Keys with a known range are the digits of the first word, with one value more for NULL. Any other
//! takes two words, which hold its cell.

use alloc::vec::Vec;
use core::fmt;

use sealstone_protocol::sql::Type;

use crate::expr::Expr;
use crate::run::View;
use crate::run::evaluate::{Cells, Vector};
use crate::store::NULL;

/// An array with a slot for each possible key may have this many, or twice as many as there are rows.
const FEW_SLOTS: u64 = 1 << 12;
const MAX_SLOTS: u64 = 1 << 22;

#[derive(Clone, Copy)]
pub(super) enum Place {
    Digit { min: i64, base: u64, weight: u64 },
    Words { first: usize, is_text: bool },
}

pub(super) struct Layout {
    pub(super) places: Vec<Place>,
    pub(super) words: usize,
    /// The number of possible keys, if the first word is all and an array for them pays.
    pub(super) slots: Option<usize>,
}

impl Layout {
    pub(super) fn new<'e>(keys: impl Iterator<Item = &'e Expr>, rows: f64, view: View<'_>) -> Self {
        let (mut weight, mut words) = (1_u64, 1);
        let place = |key: &Expr| {
            let range = if key.kind == Type::Boolean { Some([0, 1]) } else { view.range_of(key) };
            let digit = range.and_then(|[min, max]| Some((min, max.abs_diff(min).checked_add(2)?)));
            if let Some((min, base)) = digit
                && let Some(next) = weight.checked_mul(base)
            {
                return Place::Digit { min, base, weight: core::mem::replace(&mut weight, next) };
            }
            words += 2;
            Place::Words { first: words - 2, is_text: key.kind == Type::Text && range.is_none() }
        };
        let places = keys.map(place).collect();
        let is_direct = words == 1 && weight <= ((2.0 * rows) as u64).clamp(FEW_SLOTS, MAX_SLOTS);
        Self { places, words, slots: is_direct.then_some(weight as usize) }
    }

    /// Writes the first word of each row's key.
    #[inline(always)]
    pub(super) fn write_digits(&self, keys: &[Vector<'_>], to: &mut [u64]) {
        to.fill(0);
        for (place, key) in self.places.iter().zip(keys) {
            let (&Place::Digit { min, weight, .. }, Cells::Narrow(cells)) = (place, &key.cells)
            else {
                continue;
            };
            let digit =
                |cell: &i64| (cell.wrapping_sub(min) as u64).wrapping_add(1).wrapping_mul(weight);
            let rows = to.iter_mut().zip(&**cells);
            match &key.valid {
                None => rows.for_each(|(to, cell)| *to += digit(cell)),
                Some(valid) => rows.zip(&**valid).for_each(|((to, cell), &valid)| {
                    *to += digit(cell) & u64::from(valid).wrapping_neg()
                }),
            }
        }
    }

    /// Writes all words of each row's key, given the first.
    pub(super) fn write_rows(&self, keys: &[Vector<'_>], digits: &[u64], to: &mut [u64]) {
        to.chunks_exact_mut(self.words).zip(digits).for_each(|(words, &first)| words[0] = first);
        for (place, key) in self.places.iter().zip(keys) {
            let &Place::Words { first, .. } = place else { continue };
            for (row, words) in to.chunks_exact_mut(self.words).enumerate() {
                words[first..][..2]
                    .copy_from_slice(&bytemuck::must_cast::<i128, [u64; 2]>(key.cell(row)));
            }
        }
    }
}

impl Place {
    /// This key's cell among the `words` of a group.
    #[inline]
    pub(super) fn cell(self, words: &[u64]) -> i128 {
        match self {
            Self::Digit { min, base, weight } => (words[0] / weight % base)
                .checked_sub(1)
                .map_or(NULL, |offset| i128::from(min) + i128::from(offset)),
            Self::Words { first, .. } => bytemuck::must_cast([words[first], words[first + 1]]),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.slots {
            _ if self.places.is_empty() => "one group",
            Some(_) => "array of groups",
            None => "hash table of groups",
        })
    }
}
