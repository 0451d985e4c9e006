//! Remembers the group of each combination of small keys, so that few rows need the hash table.
//!
//! The keys' offsets within their ranges, or their codes in their dictionaries, are the digits of a
//! position in an array. When a morsel brings other ranges or dictionaries, the array starts again.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::{Growing, Lanes, Text, Vector, vectorise};
use sealstone_operators::Unroll;
use sealstone_operators::batch::store_at;

use crate::evaluate::Evaluator;
use crate::{Result, Settings};

/// A row saves about the time that it takes to clear this many slots.
const SLOTS_PER_ROW: usize = 32;
/// Ranges this short are always merged, whether or not they overlap.
const SHORT_SPAN: u64 = 64;
const UNKNOWN: u32 = u32::MAX;

pub(super) struct DirectMap {
    digits: Vec<Digit>,
    groups: Growing<u32>,
    max_slots: usize,
    /// The slots that may still be cleared, for the rows so far.
    credit: usize,
    unroll: Unroll,
}

/// The values of one key. Its digit is 0 for NULL.
struct Digit {
    range: [i64; 2],
    text: Option<Arc<Text>>,
}

impl Digit {
    fn base(&self) -> u64 {
        self.range[1].abs_diff(self.range[0]).saturating_add(2)
    }

    fn has_text_of(&self, key: &Vector<'_>) -> bool {
        self.text.as_ref().map(Arc::as_ptr) == key.text.as_ref().map(Arc::as_ptr)
    }

    fn covers(&self, key: &Vector<'_>) -> bool {
        self.has_text_of(key) && self.range[0] <= key.range[0] && key.range[1] <= self.range[1]
    }

    /// One for `key`, which also covers `old` and a little more if they are much the same.
    fn of(key: &Vector<'_>, old: Option<&Self>) -> Self {
        let own = Self { range: key.range, text: key.text.clone() };
        let Some(old) = old.filter(|old| old.has_text_of(key)) else { return own };
        let [min, max] = [old.range[0].min(key.range[0]), old.range[1].max(key.range[1])];
        let span = max.abs_diff(min);
        if span > SHORT_SPAN.max(own.base().saturating_add(own.base() / 4)) {
            return own;
        }
        let margin = if old.covers(key) { 0 } else { span / 32 };
        Self {
            range: [min.saturating_sub_unsigned(margin), max.saturating_add_unsigned(margin)],
            ..own
        }
    }
}

impl DirectMap {
    pub(super) fn new(task_bytes: usize, settings: Settings<'_>) -> Result<Self> {
        let (groups, max_slots) =
            (Growing::new(settings.context.memory())?, task_bytes / 2 / size_of::<u32>());
        Ok(Self { digits: Vec::new(), groups, max_slots, credit: 0, unroll: settings.unroll })
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.digits.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.digits.clear();
    }

    /// Whether it may have room for the ranges of `keys`.
    pub(super) fn can_hold(&self, keys: &[Vector<'_>]) -> bool {
        keys.iter().fold(1_u64, |slots, key| slots.saturating_mul(Digit::of(key, None).base()))
            <= self.max_slots as u64
    }

    /// Whether it has a slot for each of `keys`, if need be after starting again.
    pub(super) fn covers(
        &mut self,
        keys: &mut [Vector<'_>],
        evaluator: &Evaluator,
    ) -> Result<bool> {
        self.credit = (self.credit + SLOTS_PER_ROW * keys[0].rows()).min(self.max_slots);
        if keys.iter().any(|key| key.as_narrow().is_none()) {
            return Ok(false);
        }
        for key in keys.iter_mut().filter(|key| {
            key.text.is_none() && key.range[1].abs_diff(key.range[0]) >= self.max_slots as u64
        }) {
            key.tighten(evaluator.isa);
        }
        if self.is_in_use() && self.digits.iter().zip(&*keys).all(|(digit, key)| digit.covers(key))
        {
            return Ok(true);
        }
        let digits = Vec::from_iter(
            keys.iter().enumerate().map(|(at, key)| Digit::of(key, self.digits.get(at))),
        );
        let slots = digits.iter().fold(1_u64, |slots, digit| slots.saturating_mul(digit.base()));
        let Some(credit) =
            usize::try_from(slots).ok().and_then(|slots| self.credit.checked_sub(slots))
        else {
            return Ok(false);
        };
        self.groups.reset(slots as usize)?.fill(UNKNOWN);
        (self.digits, self.credit) = (digits, credit);
        Ok(true)
    }

    /// The group of each row. `look_up` gives those of the rows at some positions, whose keys are new here.
    pub(super) fn find<'p>(
        &mut self,
        keys: &[Vector<'_>],
        evaluator: &'p Evaluator,
        look_up: impl FnOnce(&[u32]) -> Result<Lanes<'p, u32>>,
    ) -> Result<Lanes<'p, u32>> {
        let (pool, slots) = (&evaluator.pool, self.slots(keys, evaluator)?);
        let gather = |positions: &[u32], from: &[u32]| {
            pool.collect(positions.iter().map(|&at| from[at as usize]))
        };
        let ids = gather(&slots, &self.groups)?;
        let all = &*ids;
        if vectorise!(evaluator.isa, all.iter().fold(0, |most, &id| id.max(most))) != UNKNOWN {
            return Ok(ids);
        }
        // Each row whose key is new leaves its number in its slot. The one that stays there stands for all.
        let unknown =
            pool.positions(&pool.collect(ids.iter().map(|&id| u8::from(id == UNKNOWN)))?, 1)?;
        let their_slots = gather(&unknown, &slots)?;
        store_at(self.unroll, &their_slots, &unknown, &mut self.groups);
        let has_stayed = pool.collect(
            gather(&their_slots, &self.groups)?
                .iter()
                .zip(&*unknown)
                .map(|(a, b)| u8::from(a == b)),
        )?;
        let distinct = gather(&pool.positions(&has_stayed, 1)?, &unknown)?;
        store_at(self.unroll, &gather(&distinct, &slots)?, &look_up(&distinct)?, &mut self.groups);
        Ok(gather(&slots, &self.groups)?)
    }

    fn slots<'p>(&self, keys: &[Vector<'_>], evaluator: &'p Evaluator) -> Result<Lanes<'p, u32>> {
        let mut slots = evaluator.pool.filled(keys[0].rows(), 0_u32)?;
        for (digit, key) in self.digits.iter().zip(keys) {
            let (base, before) = (digit.base() as u32, (digit.range[0] as u32).wrapping_sub(1));
            let own = move |cell: i64| (cell as u32).wrapping_sub(before);
            let rows = slots.iter_mut().zip(key.as_narrow().expect("they are covered"));
            match key.valid.as_deref() {
                None => vectorise!(
                    evaluator.isa,
                    rows.for_each(move |(slot, &cell)| *slot = *slot * base + own(cell))
                ),
                Some(valid) => vectorise!(
                    evaluator.isa,
                    rows.zip(valid).for_each(move |((slot, &cell), &valid)| *slot =
                        *slot * base + own(cell) * u32::from(valid))
                ),
            }
        }
        Ok(slots)
    }
}
