//! Counts the distinct people of each group obliviously: it sorts the rows by group and person, and scans.
//!
//! It demands what `sealstone_sql::disclosure` does of the same statement.

use alloc::vec;
use core::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use sealstone_operators::oblivious::{Choice, Records};
use sealstone_operators::{Buffer, Context, JoinKind};
use sealstone_protocol::rules::{self, Rules};
use sealstone_sql::disclosure;

use super::columns::Fixed;
use super::plan::Plan;
use crate::{Error, Result, Table};

/// The columns that can be aggregated, which have a bit each in half a word, beside that of the row itself.
pub(super) const MAX_INPUTS: usize = 31;
/// The fingerprint of a row that names no person. That of a person is odd, and zero is no row at all.
const UNKNOWN: u64 = 2;

pub(super) struct Threshold {
    people: u32,
    /// `None` for a table that has no threshold.
    sides: [Option<Protected>; 2],
}

#[derive(Clone, Copy)]
struct Protected {
    person: Option<usize>,
    /// Whether a group may also have none of its rows.
    is_optional: bool,
}

/// One side of one row.
pub(super) struct Member {
    /// It must not descend from row to row.
    pub(super) group: u64,
    pub(super) person: u64,
    /// A bit for each aggregated column that is not NULL.
    pub(super) values: u64,
}

impl Threshold {
    pub(super) fn of(plan: &Plan, tables: &[&dyn Table], rules: &[&Rules]) -> Result<Self> {
        let mut sides = [None; 2];
        for (at, side) in
            plan.sides.iter().enumerate().filter(|(_, side)| rules[side.table].min_group.is_some())
        {
            let position = |name: &_| disclosure::position(tables[side.table].info(), name);
            let person = rules[side.table].person.as_deref().map(position).transpose();
            let is_optional = plan.kind == JoinKind::Left && sides[0].is_some();
            sides[at] =
                Some(Protected { person: person.map_err(Error::of_statement)?, is_optional });
        }
        Ok(Self { people: rules::threshold(rules.iter().copied()).unwrap_or(0), sides })
    }

    pub(super) fn applies(&self) -> bool {
        self.sides.iter().any(Option::is_some)
    }

    /// The column that tells the people of a side apart.
    pub(super) fn person(&self, side: usize) -> Option<usize> {
        self.sides[side]?.person
    }

    /// If it applies, what gives the fingerprint of each row of a table with this `person`.
    pub(super) fn fingerprints(
        &self,
        person: Option<&Fixed>,
        seed: u64,
    ) -> Option<impl FnMut(usize) -> u64> {
        let mut words = vec![0; person.map_or(0, |person| person.words)];
        self.applies().then_some(move |row: usize| {
            let Some(person) = person else { return (row as u64) << 1 | 1 };
            let has_value = person.read(row, &mut words);
            let mut hasher = FixedState::with_seed(seed).build_hasher();
            words.iter().for_each(|&word| hasher.write_u64(word));
            has_value.select(hasher.finish() | 1, UNKNOWN)
        })
    }

    /// For each of `rows` that is the last of its group, a 1 if that may be released. `member` gives a
    /// side of a row, in which there are `inputs` aggregated columns.
    pub(super) fn test(
        &self,
        rows: usize,
        inputs: usize,
        member: impl Fn(usize, usize) -> Member,
        context: &Context<'_>,
    ) -> Result<Buffer<u8>> {
        let mut passes = context.memory().buffer::<u8>(rows)?;
        passes.fill(1);
        for (side, protected) in self.sides.iter().enumerate() {
            let Some(protected) = protected else { continue };
            let mut members = Records::new(rows, 2, context.memory())?;
            for row in 0..rows {
                let Member { group, person, values } = member(side, row);
                let sets = Choice::less(0, person).keep(values << 1 | 1);
                members.set(row, 0, group << 32 | person >> 32);
                members.set(row, 1, person << 32 | sets);
            }
            // Each group stays in its place.
            members.sort(2, context)?;
            self.scan(&members, inputs, protected.is_optional, &mut passes);
        }
        Ok(passes)
    }

    /// A group has one set of all its people, and for each input one of those who have a value.
    fn scan(&self, members: &Records, inputs: usize, is_optional: bool, passes: &mut [u8]) {
        let mut counts = vec![0_u64; 1 + inputs];
        // The sets that have the current person, and those that have any row or must have.
        let (mut counted, mut occupied, mut before) = (0, 0, [u64::MAX; 2]);
        for (row, passes) in passes.iter_mut().enumerate() {
            let [high, low] = [0, 1].map(|word| members.get(row, word));
            let is_same_group = Choice::equal(high >> 32, before[0] >> 32);
            let is_same_person =
                Choice::equal(high, before[0]) & Choice::equal(low >> 32, before[1] >> 32);
            let (sets, is_known) = (low & 0xffff_ffff, Choice::of_bit(low >> 32));
            let gaining = is_known.keep(sets & !is_same_person.keep(counted));
            counted = is_same_person.keep(counted) | sets;
            occupied = is_same_group.keep(occupied) | sets | u64::from(!is_optional);
            let mut is_small = Choice::NO;
            for (set, count) in counts.iter_mut().enumerate() {
                *count = is_same_group.keep(*count).wrapping_add(gaining >> set & 1);
                is_small = is_small
                    | Choice::of_bit(occupied >> set) & Choice::less(*count, self.people.into());
            }
            *passes &= (!is_small).bit() as u8;
            before = [high, low];
        }
    }
}
