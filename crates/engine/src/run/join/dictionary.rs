//! Replaces the hash of a key by an exact code: the number of one row that has the key.
//!
//! This is not a general-purpose map because all workers fill it at once, without a lock, and its
//! memory comes from the budget.

use core::sync::atomic::Ordering::Relaxed;

use sealstone_columnar::Column;
use sealstone_operators::{AtomicWords, Memory};

use crate::Result;

pub(super) struct Dictionary<'a> {
    /// Each holds the high half of a hash above a row number plus one, or zero.
    slots: AtomicWords,
    /// The columns of the side whose keys are entered.
    keys: &'a [&'a Column],
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(keys: &'a [&'a Column], memory: &Memory) -> Result<Self> {
        let slots = AtomicWords::zeroed((2 * keys[0].rows() + 1).next_power_of_two(), memory)?;
        Ok(Self { slots, keys })
    }

    /// The code of the key that the columns `keys` have in `row`. An unknown key is entered if they
    /// are the dictionary's own, and otherwise has none.
    pub(super) fn code(&self, keys: &[&Column], row: usize, hash: u64) -> Option<u64> {
        let (slots, tag, mut index) = (&*self.slots, hash >> 32, hash as usize);
        let own = tag << 32 | (row as u64 + 1);
        loop {
            let slot = &slots[index & (slots.len() - 1)];
            let entry = match slot.load(Relaxed) {
                0 if !core::ptr::eq(keys, self.keys) => return None,
                0 => match slot.compare_exchange(0, own, Relaxed, Relaxed) {
                    Ok(_) => return Some(row as u64),
                    Err(entry) => entry,
                },
                entry => entry,
            };
            let owner = entry as u32 - 1;
            if entry >> 32 == tag && self.is_same(owner as usize, keys, row) {
                return Some(owner.into());
            }
            index = index.wrapping_add(1);
        }
    }

    fn is_same(&self, owner: usize, keys: &[&Column], row: usize) -> bool {
        self.keys.iter().zip(keys).all(|(own, key)| match [own.cell(owner), key.cell(row)] {
            [a, b] if key.text().is_some() => own.string(a) == key.string(b),
            [a, b] => a == b,
        })
    }
}
