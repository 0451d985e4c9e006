//! The distinct people of each group, as far as a threshold.
//!
//! A group that has enough people needs no more, so its rows are not even read. Two people with the same
//! fingerprint would count as one, which can only withhold a group.

use alloc::sync::Arc;
use core::hint::black_box;

use sealstone_columnar::{Array, Column, Growing, Span, Text, Values, Vector};
use sealstone_operators::{Context, Memory};
use sealstone_sql::expr::{ENOUGH_PEOPLE, Expr};

use crate::Result;
use crate::evaluate::{Batch, Evaluator};

/// The fingerprint of a row that names no person.
const UNKNOWN: u64 = 0;
const _: () =
    assert!(!ENOUGH_PEOPLE.len().is_multiple_of(size_of::<u64>()), "it must be no list of people");

/// The people after a group's first who share a cache line. That is all that the default threshold keeps.
const LINE: usize = 8;
const CACHED_LINES: usize = 1024;

pub(super) struct People {
    threshold: u32,
    /// Whether its input has sets, and not single people.
    merges: bool,
    /// For each group, 0 until it has a row, and then one more than its number of people.
    levels: Growing<u32>,
    /// The groups that have enough.
    full: usize,
    /// The first person of each group, and once it has a second, the index of its line. Many never do.
    heads: Growing<[u64; 2]>,
    lines: Growing<[u64; LINE]>,
    /// Each later person, and their group.
    later: Growing<[u64; 2]>,
    /// Open addressing on the [`pair`] of each of those, with zero for a free slot.
    slots: Growing<u64>,
}

/// Stands for a person in a group. A fingerprint is a hash already.
fn pair([person, group]: [u64; 2]) -> u64 {
    person.wrapping_add(group.wrapping_mul(0x9e37_79b9_7f4a_7c15)).max(1)
}

/// Puts `pair` in `slots`, and tells whether it is new.
#[inline]
fn insert(slots: &mut [u64], pair: u64) -> bool {
    let mask = slots.len() - 1;
    let mut slot = (pair >> 32) as usize & mask;
    while slots[slot] != 0 && slots[slot] != pair {
        slot = (slot + 1) & mask;
    }
    core::mem::replace(&mut slots[slot], pair) == 0
}

impl People {
    pub(super) fn new(threshold: u32, merges: bool, memory: &Memory) -> Result<Self> {
        Ok(Self {
            threshold,
            merges,
            levels: Growing::new(memory)?,
            full: 0,
            heads: Growing::new(memory)?,
            lines: Growing::new(memory)?,
            later: Growing::new(memory)?,
            slots: Growing::new(memory)?,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        // Beside their entry, a later person has from two to four slots.
        size_of_val(&*self.levels)
            + size_of_val(&*self.heads)
            + size_of_val(&*self.lines)
            + 3 * size_of_val(&*self.later)
    }

    /// Gives the people that `input` has for the rows of `batch` to the groups `ids`, which are below `groups`.
    pub(super) fn add(
        &mut self,
        ids: &[u32],
        groups: usize,
        input: &Expr,
        batch: &Batch<'_>,
        evaluator: &Evaluator,
    ) -> Result<()> {
        if self.full == groups {
            return Ok(());
        }
        self.levels.pad(groups, 0)?;
        self.heads.pad(groups, [UNKNOWN, 0])?;
        let (pool, levels) = (&evaluator.pool, &*self.levels);
        let are_full =
            pool.collect(ids.iter().map(|&id| u8::from(levels[id as usize] > self.threshold)))?;
        let open = pool.positions(&are_full, 0)?;
        match open.len() {
            0 => Ok(()),
            all if all == ids.len() => self.add_values(ids, &evaluator.evaluate(input, batch)?),
            _ => {
                let ids = pool.collect(open.iter().map(|&row| ids[row as usize]))?;
                self.add_values(&ids, &evaluator.evaluate(input, &batch.take(&open, pool)?)?)
            }
        }
    }

    fn add_values(&mut self, ids: &[u32], values: &Vector<'_>) -> Result<()> {
        let cells = values.as_narrow().expect("neither a fingerprint nor text is wide");
        if self.lines.len() > CACHED_LINES {
            // A first look at every row's line lets their cache misses overlap.
            let line = |&id: &u32| self.lines.get(self.heads[id as usize][1] as usize);
            black_box(ids.iter().filter_map(line).fold(0, |all, line| all ^ line[0]));
        }
        for (row, (&id, &cell)) in ids.iter().zip(cells).enumerate() {
            let group = id as usize;
            if values.valid.as_ref().is_some_and(|valid| valid[row] == 0) {
                continue;
            }
            self.levels[group] = self.levels[group].max(1);
            if !self.merges {
                self.add_person(group, cell as u64)?;
                continue;
            }
            match values.string(cell.into()) {
                ENOUGH_PEOPLE => {
                    self.full += usize::from(self.levels[group] <= self.threshold);
                    self.levels[group] = self.threshold + 1;
                }
                people => {
                    let mut people = people.as_chunks().0.iter();
                    people
                        .try_for_each(|&bytes| self.add_person(group, u64::from_ne_bytes(bytes)))?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_person(&mut self, group: usize, person: u64) -> Result<()> {
        let (level, [first, line]) = (self.levels[group], &mut self.heads[group]);
        if person == UNKNOWN || level > self.threshold || person == *first {
            return Ok(());
        }
        if level == 2 {
            *line = self.lines.len() as u64;
            self.lines.push([UNKNOWN; LINE])?;
        }
        if level == 1 {
            *first = person;
        } else if self.lines[*line as usize].contains(&person) {
            return Ok(());
        } else if let Some(place) = self.lines[*line as usize].get_mut(level as usize - 2) {
            *place = person;
        } else if self.threshold as usize > LINE + 2 {
            if self.slots.len() <= 2 * self.later.len() {
                self.grow()?;
            }
            if !insert(&mut self.slots, pair([person, group as u64])) {
                return Ok(());
            }
            self.later.push([person, group as u64])?;
        }
        self.levels[group] = level + 1;
        self.full += usize::from(level == self.threshold);
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let slots = self.slots.reset((4 * self.later.len()).max(256).next_power_of_two())?;
        slots.fill(0);
        self.later.iter().for_each(|&entry| _ = insert(slots, pair(entry)));
        Ok(())
    }

    /// The set of each of `groups`. This is left empty.
    pub(super) fn finish(&mut self, groups: usize, context: &Context<'_>) -> Result<Column> {
        let memory = context.memory();
        self.levels.pad(groups, 0)?;
        self.heads.pad(groups, [UNKNOWN, 0])?;
        let (mut spans, mut bytes) =
            (Growing::with_capacity(groups, memory)?, Growing::new(memory)?);
        let mut validity = Growing::with_capacity(groups, memory)?;
        for (&level, [first, line]) in self.levels.iter().zip(&mut *self.heads) {
            let start = bytes.len();
            if level > self.threshold {
                bytes.extend(ENOUGH_PEOPLE)?;
            } else if level > 1 {
                let lined = self.lines.get(*line as usize).into_iter().flatten();
                let places = bytes.append(8 * (level as usize - 1))?.as_chunks_mut().0;
                for (place, person) in places.iter_mut().zip([&*first].into_iter().chain(lined)) {
                    *place = person.to_ne_bytes();
                }
            }
            spans.push(Span::new(start, bytes.len() - start)?)?;
            validity.push(u8::from(level > 0))?;
            // From here on, it is where the group's next person goes.
            *first = (start + 8 * (1 + LINE)) as u64;
        }
        for &[person, group] in &*self.later {
            if self.levels[group as usize] <= self.threshold {
                let next = &mut self.heads[group as usize][0];
                bytes[*next as usize..][..8].copy_from_slice(&person.to_ne_bytes());
                *next += 8;
            }
        }
        self.levels.truncate(0);
        self.heads.truncate(0);
        self.lines.truncate(0);
        self.later.truncate(0);
        self.slots.fill(0);
        self.full = 0;
        let sets = Arc::new(Text::new(spans, bytes));
        Ok(Column::pack(
            Array { validity: Some(&validity), ..Array::of(Values::Text(&sets)) },
            context,
        )?)
    }
}
