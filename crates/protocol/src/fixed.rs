//! Values in a fixed number of words, in which an oblivious join carries them and sends them.
//!
//! Its result is a stream of bytes: its [`FixedField`]s as one list, and then its rows, in little-endian
//! words. A row is a 1, and for each field a 1 and the value or else zeros. Padding is all zeros.
//!
//! Equally many words of integers, or of text, compare as their values do. A float is its bits.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::sql::{Field, Type, Value};

/// A column of such a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FixedField {
    /// Its name and type.
    pub field: Field,
    /// The length of each value.
    pub words: usize,
}

const SIGN: u64 = 1 << 63;

/// `to` has two words, or one if `cell` fits in that.
#[inline]
pub fn encode_exact(cell: i128, to: &mut [u64]) {
    to.fill(cell as u64);
    to[0] = (cell >> (64 * (to.len() - 1))) as u64 ^ SIGN;
}

/// The inverse of [`encode_exact`].
#[inline]
pub fn decode_exact(words: &[u64]) -> i128 {
    let high = i128::from((words[0] ^ SIGN) as i64);
    words.get(1).map_or(high, |&low| high << 64 | i128::from(low))
}

/// The words that text of this length needs.
pub fn text_words(bytes: usize) -> usize {
    bytes.div_ceil(8) + 1
}

/// Its bytes, zeros, and last its length.
#[inline]
pub fn encode_text(text: &[u8], to: &mut [u64]) {
    to.fill(0);
    bytemuck::cast_slice_mut(to)[..text.len()].copy_from_slice(text);
    to.iter_mut().for_each(|word| *word = u64::from_be(*word));
    to[to.len() - 1] = text.len() as u64;
}

/// The value that starts with its mark in `words`, unless those are garbled.
pub fn decode<'a>(words: &[u64], kind: Type, text: &'a mut Vec<u8>) -> Option<Value<'a>> {
    Some(match (words, kind) {
        ([0, ..], _) => Value::Null,
        (&[1, bits], Type::Real | Type::Float) => Value::Float(f64::from_bits(bits)),
        ([1, words @ .., len], Type::Text) => {
            *text = words.iter().flat_map(|word| word.to_be_bytes()).collect();
            Value::Text(text.get(..usize::try_from(*len).ok()?)?)
        }
        ([1, words @ ..], _) if matches!(words.len(), 1 | 2) => Value::Exact(decode_exact(words)),
        _ => return None,
    })
}
