//! Gives text a dictionary, if it has few distinct strings.

use alloc::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use sealstone_columnar::{Array, Column, Text, TextBuilder, Values};
use sealstone_operators::Context;

use crate::Result;

/// The most strings of a dictionary. Each worker's map is outside the budget.
const MAX_STRINGS: usize = 2048;

/// The column of `text`, which has a string for each row, unless too many of those differ.
pub(super) fn encode(
    text: &Text,
    validity: Option<&[u8]>,
    seed: u64,
    context: &Context<'_>,
) -> Result<Option<Column>> {
    let (memory, limit) = (context.memory(), MAX_STRINGS.min(text.len() / 2));
    let (mut codes, mut strings) = (memory.buffer::<u32>(text.len())?, TextBuilder::new(memory)?);
    let mut known = HashMap::with_hasher(FixedState::with_seed(seed));
    for (code, string) in codes.iter_mut().zip(text.strings()) {
        *code = match known.get(string) {
            Some(&code) => code,
            None if known.len() == limit => return Ok(None),
            None => *known.entry(string).or_insert(strings.push(string)? as u32),
        };
    }
    let values = Values::Text(&Arc::new(strings.take(memory)?));
    Ok(Some(Column::pack(Array { values, codes: Some(&codes), validity }, context)?))
}
