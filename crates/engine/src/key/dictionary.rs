//! Encodes any hashable key as the number of one row that has it.

use core::hash::{BuildHasher, Hash};
use core::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;
use sealstone_operators::Context;

use super::{Codes, EncodedKeys, bit_width};
use crate::Result;
use crate::atomic_words::AtomicWords;

/// Enters the keys of the shorter side into a hash table and looks up those of the other, both in
/// parallel. `key` takes a side and a row.
///
/// This is not a general-purpose map because all workers fill it at once, without a lock, and its
/// memory comes from the budget.
pub(super) fn encode<Q: Hash + Eq>(
    rows: [usize; 2],
    key: impl Fn(usize, usize) -> Option<Q> + Sync,
    seed: u64,
    context: &Context<'_>,
) -> Result<EncodedKeys> {
    let shorter = usize::from(rows[1] < rows[0]);
    let words = AtomicWords::zeroed((2 * rows[shorter] + 1).next_power_of_two(), context.memory())?;
    let (slots, hasher) = (&*words, FixedState::with_seed(seed));

    // A slot holds the high half of a hash above a row number plus one, or zero.
    let find = |side: usize, row: usize| {
        let wanted = key(side, row)?;
        let hash = hasher.hash_one(&wanted);
        let (tag, mut index) = (hash >> 32, hash as usize);
        loop {
            let slot = &slots[index & (slots.len() - 1)];
            let entry = match slot.load(Relaxed) {
                0 if side != shorter => return None,
                0 => match slot.compare_exchange(0, tag << 32 | (row as u64 + 1), Relaxed, Relaxed)
                {
                    Ok(_) => return Some(row as u64),
                    Err(entry) => entry,
                },
                entry => entry,
            };
            let owner = entry as u32 - 1;
            if entry >> 32 == tag && key(shorter, owner as usize).as_ref() == Some(&wanted) {
                return Some(owner.into());
            }
            index = index.wrapping_add(1);
        }
    };
    let encode_side = |side: usize| Codes::from_fn(rows[side], |row| find(side, row), context);
    let mut sides = [encode_side(shorter)?, encode_side(1 - shorter)?];
    sides.swap(0, shorter);
    Ok(EncodedKeys { sides, bits: bit_width(rows[shorter] as u64) })
}
