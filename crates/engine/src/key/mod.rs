//! Encodes keys of any type, in any number of columns, as integers that a join can take.
//!
//! Two rows get the same code exactly if their keys are equal: no hash is ever trusted. A row gets
//! no code if part of its key is NULL, or if encoding already shows that it has no partner.

mod codes;
mod dictionary;
mod integers;
mod tuples;

use sealstone_operators::Context;

use crate::{Column, Error, Result, Values};
use codes::Codes;
pub(crate) use tuples::Tuples;

/// A column, as seen by the rows of a relation.
#[derive(Clone, Copy)]
pub(crate) struct KeyColumn<'a> {
    pub(crate) column: &'a Column,
    /// The row of the column behind each row of the relation, unless that is the same row.
    pub(crate) ids: Option<&'a [u32]>,
}

/// The codes of the left and the right side of a join.
pub(crate) struct EncodedKeys {
    pub(crate) sides: [Codes; 2],
    /// Every code is below two to this power.
    pub(crate) bits: u32,
}

/// `seed` chooses the hash of any dictionary, and has no effect on which codes are equal.
pub(crate) fn encode(
    pairs: &[[KeyColumn<'_>; 2]],
    seed: u64,
    context: &Context<'_>,
) -> Result<EncodedKeys> {
    let (first, rest) = pairs.split_first().ok_or(Error::Invalid("a join needs a key"))?;
    rest.iter().try_fold(encode_pair(*first, seed, context)?, |keys, &pair| {
        combine(&keys, &encode_pair(pair, seed, context)?, seed, context)
    })
}

fn encode_pair(pair: [KeyColumn<'_>; 2], seed: u64, context: &Context<'_>) -> Result<EncodedKeys> {
    let columns = pair.map(|key| key.column);
    let mut keys = match columns.map(|column| &column.values) {
        [Values::Text(left), Values::Text(right)] => {
            let text = |side: usize, row| {
                columns[side].is_valid(row).then(|| [left, right][side].get(row))
            };
            dictionary::encode(columns.map(|column| column.values.rows()), text, seed, context)
        }
        [Values::Date(_), Values::Date(_)] => integers::encode(columns, context),
        [Values::Date(_), _] | [_, Values::Date(_)] => Err(integers::MISMATCH),
        _ => integers::encode(columns, context),
    }?;
    for (codes, key) in keys.sides.iter_mut().zip(pair) {
        if let Some(ids) = key.ids {
            *codes = Codes::from_fn(ids.len(), |row| codes.get(ids[row] as usize), context)?;
        }
    }
    Ok(keys)
}

/// Puts two codes side by side if they fit in 64 bits, and otherwise numbers their combinations.
fn combine(
    first: &EncodedKeys,
    second: &EncodedKeys,
    seed: u64,
    context: &Context<'_>,
) -> Result<EncodedKeys> {
    let both = |side: usize, row| first.sides[side].get(row).zip(second.sides[side].get(row));
    let (rows, bits) = (first.sides.each_ref().map(Codes::len), first.bits + second.bits);
    if bits > u64::BITS {
        return dictionary::encode(rows, both, seed, context);
    }
    let packed = |side: usize| {
        let pack = |(high, low): (u64, u64)| high.unbounded_shl(second.bits) | low;
        Codes::from_fn(rows[side], |row| both(side, row).map(pack), context)
    };
    Ok(EncodedKeys { sides: [packed(0)?, packed(1)?], bits })
}

/// The bits needed to write `value`.
fn bit_width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}
