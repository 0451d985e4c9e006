//! Finds a number that is written in two ways, such as `250.1` and `250.10`.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::evidence::Example;
use super::format::Format;
use crate::input::fields::Fields;
use crate::input::parsing::number::{self, Number};
use crate::spill::{SortedRuns, Spill};

/// So many different numbers are always kept in memory.
const RUN_NUMBERS: usize = if cfg!(test) { 8 } else { 100_000 };
/// In a hash table that is growing, and in the run that is made of it.
const BYTES_PER_NUMBER: usize = 128;

pub(super) struct Spellings {
    format: Format,
    /// The row and the hash of each number's first spelling.
    seen: HashMap<i128, (usize, u64)>,
    hasher: RandomState,
    /// The first field whose number has been written otherwise before.
    pub(super) second: Option<Example>,
}

impl Spellings {
    pub(super) fn new(format: Format) -> Self {
        Self { format, seen: HashMap::new(), hasher: RandomState::new(), second: None }
    }

    /// Adds the next `fields`, the first of which is from `first_row`.
    pub(super) fn add(&mut self, fields: &Fields, first_row: usize) {
        for (row, field) in (first_row..).zip(fields.iter()) {
            if self.second.is_some() {
                return;
            }
            self.add_field(row, field);
        }
    }

    /// Adds a whole column. The numbers that `spill` has no room for are compared by sorting them.
    pub(super) fn add_all(&mut self, fields: &Fields, spill: &Spill) -> Result<()> {
        let mut runs = SortedRuns::default();
        let mut room = RUN_NUMBERS;
        for (row, field) in fields.iter().enumerate() {
            self.add_field(row, field);
            if self.second.is_some() {
                break;
            }
            if self.seen.len() == room {
                if spill.reserve(RUN_NUMBERS * BYTES_PER_NUMBER) {
                    room += RUN_NUMBERS;
                } else {
                    runs.push(&[self.take_run()], spill)?;
                }
            }
        }
        if runs.is_empty() {
            return Ok(());
        }
        runs.push(&[self.take_run()], spill)?;
        // The earliest row that differs from its number's first also differs from the one before it.
        let mut before = None::<Sighting>;
        let respelt = runs.merged().filter(|&this| {
            before.replace(this).is_some_and(|before| {
                before.number == this.number && before.spelling != this.spelling
            })
        });
        let rows = respelt.map(|sighting| sighting.row as usize);
        let row = rows.chain(self.second.as_ref().map(|example| example.row)).min();
        self.second = row.map(|row| Example::new(row, fields.get(row)));
        Ok(())
    }

    fn add_field(&mut self, row: usize, field: &str) {
        // One formatter does write `0.00` and `-0.00`, and many programs a bare `0`.
        let Some(number) = self.number(field).filter(|&number| number != 0) else { return };
        let spelling = self.hasher.hash_one(field.trim());
        if self.seen.entry(number).or_insert((row, spelling)).1 != spelling {
            self.second = Some(Example::new(row, field));
        }
    }

    fn number(&self, field: &str) -> Option<i128> {
        match self.format {
            Format::Float(point) => number::float(field, point)
                .filter(|float| float.is_finite())
                .map(|float| (float + 0.0).to_bits().into()),
            Format::Decimal { point, places, .. } => {
                Number::parse(field, point)?.exactly(places as i8)
            }
            Format::Integer(point) => Number::parse(field, point)?.exactly(0),
            _ => None,
        }
    }

    /// Takes out all that has been seen, in order.
    fn take_run(&mut self) -> Vec<Sighting> {
        let sighting = |(number, (row, spelling))| Sighting { number, row: row as u64, spelling };
        let mut run = Vec::from_iter(self.seen.drain().map(sighting));
        run.sort_unstable();
        run
    }
}

/// Where a number is first found within a run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Sighting {
    number: i128,
    row: u64,
    spelling: u64,
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, StringArray};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::input::parsing::number::Point;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 300,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn sorting_finds_the_row_that_hashing_does(numbers in vec((0..40, prop::bool::weighted(0.05)), 0..80)) {
            let spell = |&(whole, is_padded)| format!("{whole}.5{}", if is_padded { "0" } else { "" });
            let text: ArrayRef = Arc::new(StringArray::from_iter_values(numbers.iter().map(spell)));
            let [hashed, sorted] = [Spill::default(), Spill::after(0)].map(|spill| {
                let mut spellings = Spellings::new(Format::Float(Point::Dot));
                spellings.add_all(&Fields::of(&text, &spill).unwrap(), &spill).unwrap();
                spellings.second.map(|example| example.to_string())
            });
            prop_assert_eq!(hashed, sorted);
        }
    }
}
