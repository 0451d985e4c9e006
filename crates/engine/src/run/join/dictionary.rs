//! Replaces the hash of a key by an exact code: the number of one row that has the key.
//!
//! This is not a general-purpose map because all workers fill it at once, without a lock, and its
//! memory comes from the budget.

use core::sync::atomic::Ordering::Relaxed;

use sealstone_protocol::sql::Type;

use super::atomic_words::AtomicWords;
use crate::Result;
use crate::expr::Expr;
use crate::run::View;

pub(super) struct Dictionary<'a> {
    /// Each holds the high half of a hash above a row number plus one, or zero.
    slots: AtomicWords,
    /// The columns of the side whose keys are entered.
    keys: &'a [Expr],
    view: View<'a>,
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(keys: &'a [Expr], rows: usize, view: View<'a>) -> Result<Self> {
        let slots = AtomicWords::zeroed((2 * rows + 1).next_power_of_two(), view.memory())?;
        Ok(Self { slots, keys, view })
    }

    /// The code of the key that the columns `keys` have in `row`. An unknown key is entered if they
    /// are the dictionary's own, and otherwise has none.
    pub(super) fn code(&self, keys: &[Expr], row: usize, hash: u64) -> Option<u64> {
        let (slots, tag, mut index) = (&*self.slots, hash >> 32, hash as usize);
        let own = tag << 32 | (row as u64 + 1);
        loop {
            let slot = &slots[index & (slots.len() - 1)];
            let entry = match slot.load(Relaxed) {
                0 if keys[0].sources != self.keys[0].sources => return None,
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

    fn is_same(&self, owner: usize, keys: &[Expr], row: usize) -> bool {
        let cell = |key, row| self.view.stored(key).expect("a key is a column").cell(row);
        self.keys.iter().zip(keys).all(|(own, key)| {
            let (a, b, strings) = (cell(own, owner), cell(key, row), self.view.strings);
            a == b || (key.kind == Type::Text && strings.get(a) == strings.get(b))
        })
    }
}
