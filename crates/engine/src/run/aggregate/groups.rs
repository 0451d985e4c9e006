//! Numbers the groups that one worker meets, in the order in which it does.

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::{BATCH_ROWS, Builder, Column, Growing, Lanes, Vector, vectorise};
use sealstone_operators::Context;

use super::direct::DirectMap;
use crate::evaluate::Evaluator;
use crate::{Result, Settings};

pub(crate) struct Groups {
    hashed: HashTable,
    direct: DirectMap,
    /// Whether there is one key, which has only ascended so far. Until it stops, nothing is hashed.
    is_ascending: bool,
}

struct HashTable {
    keys: Vec<Builder>,
    hashes: Growing<u64>,
    /// Each has the high half of a hash above the number of a group plus one, or zero. Linear probing
    /// starts at the hash's low bits.
    slots: Growing<u64>,
}

impl Groups {
    pub(crate) fn new(keys: usize, task_bytes: usize, settings: Settings<'_>) -> Result<Self> {
        let memory = settings.context.memory();
        let keys = (0..keys).map(|_| Builder::new(memory)).collect::<Result<_, _>>()?;
        let hashed =
            HashTable { keys, hashes: Growing::new(memory)?, slots: Growing::new(memory)? };
        Ok(Self {
            is_ascending: hashed.keys.len() == 1,
            hashed,
            direct: DirectMap::new(task_bytes, settings)?,
        })
    }

    /// Without keys there is always one.
    pub(crate) fn len(&self) -> usize {
        self.hashed.keys.first().map_or(1, Builder::rows)
    }

    pub(super) fn hashes(&mut self, evaluator: &Evaluator) -> Result<&[u64]> {
        self.stop_ascending(evaluator)?;
        Ok(if self.hashed.keys.is_empty() { &[0] } else { &self.hashed.hashes })
    }

    /// The cells of the key at `position`, if none is wide or NULL.
    pub(super) fn cells(&self, position: usize) -> Option<&[i64]> {
        self.hashed.keys[position].as_plain()
    }

    pub(super) fn bytes(&self) -> usize {
        // Beside its hash, a group has from two to four slots.
        self.hashed.keys.iter().map(Builder::bytes).sum::<usize>()
            + 4 * size_of::<u64>() * self.len()
    }

    pub(super) fn is_direct(&self) -> bool {
        self.direct.is_in_use()
    }

    /// The group of each of `rows` rows with these `keys`.
    pub(crate) fn find<'p>(
        &mut self,
        mut keys: Vec<Vector<'p>>,
        rows: usize,
        evaluator: &'p Evaluator,
    ) -> Result<Lanes<'p, u32>> {
        if keys.is_empty() {
            return Ok(evaluator.pool.filled(rows, 0)?);
        }
        if self.is_ascending
            && let Some(ids) = self.find_ascending(&keys[0], evaluator)?
        {
            return Ok(ids);
        }
        self.stop_ascending(evaluator)?;
        if !self.direct.covers(&mut keys, evaluator)? {
            return self.hashed.find(&keys, evaluator);
        }
        self.direct.find(&keys, evaluator, |positions| {
            let new = keys.iter().map(|key| key.take(positions, &evaluator.pool));
            self.hashed.find(&new.collect::<Result<Vec<_>, _>>()?, evaluator)
        })
    }

    /// `None` unless `key` goes on from the last group without a step back.
    fn find_ascending<'p>(
        &mut self,
        key: &Vector<'_>,
        evaluator: &'p Evaluator,
    ) -> Result<Option<Lanes<'p, u32>>> {
        let (own, pool) = (&mut self.hashed.keys[0], &evaluator.pool);
        let (Some(cells @ [first, later @ ..]), None, None) =
            (key.as_narrow(), &key.valid, &key.text)
        else {
            return Ok(None);
        };
        let last = own.as_plain().and_then(<[i64]>::last);
        let (mut are_new, mut descends) = (pool.lanes::<u8>(cells.len())?, last > Some(first));
        are_new[0] = u8::from(last != Some(first));
        let steps = are_new[1..].iter_mut().zip(cells.iter().zip(later));
        vectorise!(
            evaluator.isa,
            for (is_new, (before, cell)) in steps {
                *is_new = u8::from(cell != before);
                descends |= cell < before;
            }
        );
        if descends {
            return Ok(None);
        }
        let mut id = (own.rows() as u32).wrapping_sub(1);
        own.append(&key.take(&pool.positions(&are_new, 1)?, pool)?)?;
        Ok(Some(pool.collect(are_new.iter().map(|&is_new| {
            id = id.wrapping_add(is_new.into());
            id
        }))?))
    }

    /// Hashes the groups that have been found without the table.
    fn stop_ascending(&mut self, evaluator: &Evaluator) -> Result<()> {
        if core::mem::take(&mut self.is_ascending) && self.len() > 0 {
            let HashTable { keys, hashes, slots } = &mut self.hashed;
            for cells in keys[0].as_plain().expect("they have ascended").chunks(BATCH_ROWS) {
                let key = Vector::narrow(evaluator.pool.copied(cells)?, Vector::ANY);
                hashes.extend(&evaluator.hash(&[key], cells.len())?)?;
            }
            // They are filled again when they are next needed.
            slots.truncate(0);
        }
        Ok(())
    }

    /// The columns of their keys. This is left empty.
    pub(super) fn finish(&mut self, context: &Context<'_>) -> Result<Vec<Arc<Column>>> {
        self.direct.clear();
        if !self.hashed.hashes.is_empty() {
            self.hashed.hashes.truncate(0);
            self.hashed.slots.fill(0);
        }
        self.is_ascending = self.hashed.keys.len() == 1;
        self.hashed.keys.iter_mut().map(|key| Ok(Arc::new(key.finish(context)?))).collect()
    }
}

impl HashTable {
    /// A row is first taken for any group with its half of a hash. The keys are then compared, a column at a time.
    fn find<'p>(
        &mut self,
        keys: &[Vector<'_>],
        evaluator: &'p Evaluator,
    ) -> Result<Lanes<'p, u32>> {
        let (rows, pool, known) = (keys[0].rows(), &evaluator.pool, self.hashes.len());
        let hashes = evaluator.hash(keys, rows)?;
        self.make_room(known + rows)?;
        let (mask, slots) = (self.slots.len() - 1, &mut *self.slots);
        // A first look at every row's slot lets their cache misses overlap, and no load wait for a store.
        let seen = pool.collect(hashes.iter().map(|&hash| slots[hash as usize & mask]))?;
        let mut ids = pool.collect(seen.iter().map(|&entry| (entry as u32).wrapping_sub(1)))?;
        let is_found = pool.collect(
            seen.iter()
                .zip(&*hashes)
                .map(|(&entry, &hash)| u8::from(entry != 0 && (entry ^ hash) >> 32 == 0)),
        )?;
        let mut new = pool.positions(&is_found, 0)?;
        let (others, to, mut added) = (&mut *new, &mut *ids, 0);
        for index in 0..others.len() {
            let (row, hash) = (others[index], hashes[others[index] as usize]);
            let mut slot = hash as usize & mask;
            while slots[slot] != 0 && (slots[slot] ^ hash) >> 32 != 0 {
                slot = (slot + 1) & mask;
            }
            if slots[slot] == 0 {
                slots[slot] = entry(hash, known + added);
                others[added] = row;
                added += 1;
            }
            to[row as usize] = slots[slot] as u32 - 1;
        }
        new.set_len(added);
        self.append(keys, &new, &hashes, evaluator)?;

        if added < rows {
            let mut are_equal = pool.filled(rows, 1_u8)?;
            self.keys
                .iter()
                .zip(keys)
                .for_each(|(own, key)| own.compare(&ids, key, &mut are_equal));
            for &row in pool.positions(&are_equal, 0)?.iter() {
                ids[row as usize] = self.find_one(keys, row, &hashes, evaluator)?;
            }
        }
        Ok(ids)
    }

    /// For a row that shares half a hash with another key.
    #[cold]
    fn find_one(
        &mut self,
        keys: &[Vector<'_>],
        row: u32,
        hashes: &[u64],
        evaluator: &Evaluator,
    ) -> Result<u32> {
        let (hash, mask) = (hashes[row as usize], self.slots.len() - 1);
        let mut slot = hash as usize & mask;
        while let Some(group) = (self.slots[slot] as u32).checked_sub(1) {
            if self
                .keys
                .iter()
                .zip(keys)
                .all(|(own, key)| own.is_equal(group as usize, key, row as usize))
            {
                return Ok(group);
            }
            slot = (slot + 1) & mask;
        }
        let group = self.hashes.len();
        self.slots[slot] = entry(hash, group);
        self.append(keys, &[row], hashes, evaluator).map(|()| group as u32)
    }

    fn append(
        &mut self,
        keys: &[Vector<'_>],
        rows: &[u32],
        hashes: &[u64],
        evaluator: &Evaluator,
    ) -> Result<()> {
        let to = self.hashes.append(rows.len())?;
        to.iter_mut().zip(rows).for_each(|(to, &row)| *to = hashes[row as usize]);
        for (own, key) in self.keys.iter_mut().zip(keys).filter(|_| !rows.is_empty()) {
            own.append(&key.take(rows, &evaluator.pool)?)?;
        }
        Ok(())
    }

    fn make_room(&mut self, groups: usize) -> Result<()> {
        if self.slots.len() < 2 * groups {
            let slots = self.slots.reset((3 * groups).next_power_of_two())?;
            slots.fill(0);
            let mask = slots.len() - 1;
            for (group, &hash) in self.hashes.iter().enumerate() {
                let free =
                    (hash as usize & mask..).map(|slot| slot & mask).find(|&slot| slots[slot] == 0);
                slots[free.expect("the probes never end")] = entry(hash, group);
            }
        }
        Ok(())
    }
}

#[inline]
fn entry(hash: u64, group: usize) -> u64 {
    hash >> 32 << 32 | (group as u64 + 1)
}
