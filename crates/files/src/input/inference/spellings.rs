//! Finds a number that is written in two ways, such as `250.1` and `250.10`.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::evidence::Example;
use super::format::Format;
use crate::input::fields::Fields;
use crate::input::parsing::number::{self, Number};

/// Takes about 50 bytes for each different number.
pub(super) struct Spellings {
    format: Format,
    /// The hash of each number's first spelling.
    seen: HashMap<i128, u64>,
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
        let cell = |field: &str| match self.format {
            Format::Float(point) => number::float(field, point)
                .filter(|float| float.is_finite())
                .map(|float| (float + 0.0).to_bits().into()),
            Format::Decimal { point, places, .. } => {
                Number::parse(field, point)?.exactly(places as i8)
            }
            Format::Integer(point) => Number::parse(field, point)?.exactly(0),
            _ => None,
        };
        for (row, field) in (first_row..).zip(fields.iter()) {
            if self.second.is_some() {
                return;
            }
            // One formatter does write `0.00` and `-0.00`, and many programs a bare `0`.
            let Some(cell) = cell(field).filter(|&cell| cell != 0) else { continue };
            let spelling = self.hasher.hash_one(field.trim());
            if *self.seen.entry(cell).or_insert(spelling) != spelling {
                self.second = Some(Example::new(row, field));
            }
        }
    }
}
