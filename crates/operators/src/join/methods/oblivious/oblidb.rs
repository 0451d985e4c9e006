//! `oblidb`: the blocked hash join of Eskandarian and Zaharia (VLDB 2019), for a primary and a foreign key.
//!
//! One block of a side at a time becomes a hash table, and every row of the other side is looked up in
//! it. The table is in *private* memory, where accesses are assumed to be hidden. SGX has none such.

use super::{Job, for_each_tuple};
use crate::oblivious::{Choice, Records, random_word};
use crate::{Context, Error, Input, JoinKind, Key, Result, Tuple};

/// A row's key and payload, a 1 if it has a partner, and that one's payload.
type Row = [u64; 4];
/// A 1, a key and a payload, or zeros.
type Slot = [u64; 3];

pub(in super::super) fn join<K: Key>(mut job: Job<'_, '_, K>) -> Result<()> {
    let (mut left, mut right) =
        (rows_of(job.probe, job.context)?, rows_of(job.build, job.context)?);
    let private_bytes = job.settings.scratch_bytes.unwrap_or(job.context.cache_bytes());
    let is_right_primary = are_distinct(&right, job.context)?;
    if !is_right_primary && !are_distinct(&left, job.context)? {
        return Err(Error::NoPrimaryKey);
    }
    if is_right_primary || job.kind() != JoinKind::Inner {
        find_partners(&mut left, &right, private_bytes, job.context)?;
    }
    let mut candidates = job.candidates(left.len().max(right.len()))?;
    for (row, &[_, own, found, partner]) in left.iter().enumerate() {
        candidates.set_lone(row, job.is_lone(Choice::of_bit(found)), own);
        if is_right_primary {
            candidates.set_pair(row, Choice::of_bit(found), [own, partner]);
        }
    }
    if !is_right_primary && job.kind().keeps_right() {
        find_partners(&mut right, &left, private_bytes, job.context)?;
        for (row, &[_, own, found, partner]) in right.iter().enumerate() {
            candidates.set_pair(row, Choice::of_bit(found), [partner, own]);
        }
    }
    drop((left, right));
    job.emit_candidates(candidates)
}

fn rows_of<K: Key>(
    tuples: Input<'_, Tuple<K>>,
    context: &Context<'_>,
) -> Result<crate::Buffer<Row>> {
    let mut rows = context.memory().buffer(tuples.len())?;
    for_each_tuple(tuples, |row, key, payload| rows[row] = [key, payload, 0, 0]);
    Ok(rows)
}

fn are_distinct(rows: &[Row], context: &Context<'_>) -> Result<bool> {
    let mut keys = Records::new(rows.len(), 1, context.memory())?;
    rows.iter().enumerate().for_each(|(row, [key, ..])| keys.set(row, 0, *key));
    keys.sort(1, context)?;
    let repeats = (1..rows.len()).map(|row| Choice::equal(keys.get(row, 0), keys.get(row - 1, 0)));
    Ok(!repeats.fold(Choice::NO, |any, repeats| any | repeats).reveal())
}

fn find_partners(
    rows: &mut [Row],
    others: &[Row],
    private_bytes: usize,
    context: &Context<'_>,
) -> Result<()> {
    let most_slots = (private_bytes / size_of::<Slot>()).min(8 * others.len()).max(4);
    let mut table = Private {
        slots: context.memory().buffer(1 << most_slots.ilog2())?,
        factor: random_word(context)? | 1,
    };
    for block in others.chunks(table.slots.len() / 4) {
        let phase = context.phase(0, "build");
        table.slots.fill([0; 3]);
        block.iter().for_each(|&[key, payload, ..]| table.insert(key, payload));
        drop(phase);
        context.for_each_in("probe", rows.chunks_mut(context.task_rows(rows.len())), |rows| {
            for [key, _, found, partner] in rows {
                let [is_there, _, payload] = table.get(*key);
                (*found, *partner) =
                    (*found | is_there, Choice::of_bit(is_there).select(payload, *partner));
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Only in the methods of this type do branches and addresses depend on keys.
struct Private {
    slots: crate::Buffer<Slot>,
    factor: u64,
}

impl Private {
    #[inline(never)]
    fn insert(&mut self, key: u64, payload: u64) {
        let slot = self.slot(key);
        self.slots[slot] = [1, key, payload];
    }

    #[inline(never)]
    fn get(&self, key: u64) -> Slot {
        self.slots[self.slot(key)]
    }

    #[inline(always)]
    fn slot(&self, key: u64) -> usize {
        let slots = &*self.slots;
        let mut slot = (key.wrapping_mul(self.factor) >> (64 - slots.len().ilog2())) as usize;
        while slots[slot][0] == 1 && slots[slot][1] != key {
            slot = (slot + 1) & (slots.len() - 1);
        }
        slot
    }
}
