//! The hash of a row's keys, which depends on their values and not on how they are stored.

use core::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Lanes, Vector};

use super::Evaluator;
use crate::Result;

/// Each half of a product depends on all bits of both factors (as in wyhash and foldhash).
#[inline(always)]
fn mix(value: u64) -> u64 {
    let fold = |value: u64, factor: u64| {
        let product = u128::from(value) * u128::from(factor);
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(value, 0x9e37_79b9_7f4a_7c15), 0xd6e8_feb8_6659_fd93)
}

impl Evaluator {
    pub(crate) fn hash(&self, keys: &[Vector<'_>], rows: usize) -> Result<Lanes<'_, u64>> {
        let mut hashes = self.pool.filled(rows, self.seed)?;
        let (state, of_null) = (FixedState::with_seed(self.seed), mix(!self.seed));
        let of_string = |string: &[u8]| {
            let mut hasher = state.build_hasher();
            hasher.write(string);
            hasher.finish()
        };
        for key in keys {
            let words = match (key.as_narrow(), &key.text) {
                (Some(cells), Some(text)) => self.hashes.map(0, text, cells, self, of_string)?,
                (Some(cells), None) if key.valid.is_none() => {
                    hashes
                        .iter_mut()
                        .zip(cells)
                        .for_each(|(hash, &cell)| *hash = mix(*hash ^ cell as u64));
                    continue;
                }
                (Some(cells), None) => self.pool.copied(bytemuck::cast_slice(cells))?,
                _ => self.pool.collect((0..rows).map(|row| match key.cell(row) {
                    NULL => of_null,
                    cell if let Ok(narrow) = i64::try_from(cell) => narrow as u64,
                    wide => wide as u64 ^ mix((wide >> 64) as u64 ^ self.seed),
                }))?,
            };
            let valid = key.valid.as_deref().unwrap_or_default();
            for (row, (hash, &word)) in hashes.iter_mut().zip(&*words).enumerate() {
                *hash = mix(*hash ^ if valid.get(row) == Some(&0) { of_null } else { word });
            }
        }
        Ok(hashes)
    }

    /// [`Op::Fingerprint`](sealstone_sql::expr::Op::Fingerprint).
    #[inline(never)]
    pub(super) fn fingerprints(&self, people: Vector<'_>) -> Result<Vector<'_>> {
        let hashes = self.hash(core::slice::from_ref(&people), people.rows())?;
        let mut cells = self.pool.collect(hashes.iter().map(|&hash| hash as i64 | 1))?;
        let valid = people.valid.as_deref().unwrap_or_default();
        cells.iter_mut().zip(valid).for_each(|(cell, &valid)| *cell *= i64::from(valid));
        Ok(Vector::narrow(cells, Vector::ANY))
    }
}
