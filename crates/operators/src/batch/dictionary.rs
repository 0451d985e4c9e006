//! Numbers the keys that no [`Coding`](super::Coding) can hold: text, and integers of too many bits.

use alloc::vec::Vec;
use core::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

use super::column::{Column, Values, match_values};
use crate::prefetch::prefetch;
use crate::{Buffer, Context, Memory, Result};

/// The rows whose slots are fetched at once.
const STEP_ROWS: usize = 32;

/// A copy of each distinct key.
pub(super) struct Dictionary {
    /// Each has the high half of a hash above a code plus one, or zero.
    slots: Buffer<u64>,
    /// Where each key starts in `bytes`, and where the last ends.
    starts: Buffer<usize>,
    bytes: Buffer<u8>,
    len: usize,
    hasher: FixedState,
}

/// Some consecutive rows, each as one string.
struct Step<'a> {
    keys: [&'a [u8]; STEP_ROWS],
    hashes: [u64; STEP_ROWS],
}

impl Dictionary {
    /// An empty one, with room for `rows` keys.
    pub(super) fn new(rows: usize, context: &Context<'_>) -> Result<Self> {
        // With a secret seed, nobody can prepare keys that collide.
        let seed = context.entropy().map_or(0, |bytes| bytemuck::pod_read_unaligned(&bytes[..8]));
        let memory = context.memory();
        Ok(Self {
            slots: memory.zeroed((2 * rows + 1).next_power_of_two())?,
            starts: memory.zeroed(rows + 1)?,
            bytes: memory.buffer(0)?,
            len: 0,
            hasher: FixedState::with_seed(seed),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Writes the code of each row from `first` on that is `found`, and enters those that are new.
    pub(super) fn insert(
        &mut self,
        keys: &[Column<'_>],
        first: usize,
        codes: &mut [u64],
        found: &[u8],
        memory: &Memory,
    ) -> Result<()> {
        let mut scratch = Vec::new();
        for (first, (codes, found)) in (first..)
            .step_by(STEP_ROWS)
            .zip(codes.chunks_mut(STEP_ROWS).zip(found.chunks(STEP_ROWS)))
        {
            let Step { keys, hashes } = self.step(keys, first, found, &mut scratch);
            for row in (0..found.len()).filter(|&row| found[row] == 1) {
                codes[row] = match self.search(keys[row], hashes[row]) {
                    Ok(code) => code,
                    Err(slot) => self.push(keys[row], hashes[row], slot, memory)?,
                };
            }
        }
        Ok(())
    }

    /// The same, but clears `found` for those that are new.
    pub(super) fn look_up(
        &self,
        keys: &[Column<'_>],
        first: usize,
        codes: &mut [u64],
        found: &mut [u8],
    ) {
        let mut scratch = Vec::new();
        for (first, (codes, found)) in (first..)
            .step_by(STEP_ROWS)
            .zip(codes.chunks_mut(STEP_ROWS).zip(found.chunks_mut(STEP_ROWS)))
        {
            let Step { keys, hashes } = self.step(keys, first, found, &mut scratch);
            for (row, found) in found.iter_mut().enumerate().filter(|(_, found)| **found == 1) {
                match self.search(keys[row], hashes[row]) {
                    Ok(code) => codes[row] = code,
                    Err(_) => *found = 0,
                }
            }
        }
    }

    /// The keys of the rows from `first` on that are `found`. Their slots are on their way to the cache.
    fn step<'a>(
        &self,
        columns: &[Column<'a>],
        first: usize,
        found: &[u8],
        scratch: &'a mut Vec<u8>,
    ) -> Step<'a> {
        let mut step = Step { keys: [&[]; STEP_ROWS], hashes: [0; STEP_ROWS] };
        let rows = (0..found.len()).filter(|&row| found[row] == 1);
        if let &[Column { values: Values::Strings(strings), .. }] = columns {
            rows.clone().for_each(|row| step.keys[row] = strings.get(first + row));
        } else {
            let mut places = [const { 0..0 }; STEP_ROWS];
            scratch.clear();
            for row in rows.clone() {
                let start = scratch.len();
                columns.iter().for_each(|column| append(column, first + row, scratch));
                places[row] = start..scratch.len();
            }
            step.keys = places.map(|place| &scratch[place]);
        }
        for row in rows {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(step.keys[row]);
            step.hashes[row] = hasher.finish();
            prefetch(&self.slots[step.hashes[row] as usize & (self.slots.len() - 1)]);
        }
        step
    }

    /// The code of `key`, or else the slot that it would get.
    #[inline]
    fn search(&self, key: &[u8], hash: u64) -> Result<u64, usize> {
        let (slots, mut slot) = (&*self.slots, hash as usize);
        loop {
            slot &= slots.len() - 1;
            let code = (slots[slot] as u32).checked_sub(1).ok_or(slot)? as usize;
            if (slots[slot] ^ hash) >> 32 == 0
                && self.bytes[self.starts[code]..self.starts[code + 1]] == *key
            {
                return Ok(code as u64);
            }
            slot += 1;
        }
    }

    fn push(&mut self, key: &[u8], hash: u64, slot: usize, memory: &Memory) -> Result<u64> {
        let start = self.starts[self.len];
        if start + key.len() > self.bytes.len() {
            let mut larger = memory.buffer(2 * (start + key.len()))?;
            larger[..start].copy_from_slice(&self.bytes[..start]);
            self.bytes = larger;
        }
        self.bytes[start..][..key.len()].copy_from_slice(key);
        self.len += 1;
        self.starts[self.len] = start + key.len();
        self.slots[slot] = hash >> 32 << 32 | self.len as u64;
        Ok(self.len as u64 - 1)
    }
}

/// Appends one part of a key, so that no other parts give the same bytes.
#[allow(clippy::useless_conversion, reason = "one arm serves all widths")]
fn append(column: &Column<'_>, row: usize, to: &mut Vec<u8>) {
    match_values!(column.values,
        values => to.extend(i128::from(values[row]).to_le_bytes()),
        strings => {
            let string = strings.get(row);
            to.extend(string.len().to_le_bytes());
            to.extend(string);
        }
    );
}
