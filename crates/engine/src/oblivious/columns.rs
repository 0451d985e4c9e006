//! Columns as words of a fixed width.
//!
//! They are not stored as for other statements, whose dictionaries would show which text is equal.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec;

use sealstone_columnar::{Array, Growing, TextBuilder, Type, Values};
use sealstone_operators::Buffer;
use sealstone_operators::oblivious::Choice;
use sealstone_protocol::fixed::{encode_exact, encode_text, text_words};

use super::plan::{Constant, Test, refusal};
use crate::error::require;
use crate::{Result, Settings, Table};

const MAX_TEXT_BYTES: usize = 256;
/// The rows that are read at once.
const STEP_ROWS: usize = 1 << 16;

pub(super) struct Fixed {
    kind: Type,
    /// Exact numbers, or the bits of floats.
    cells: Growing<i128>,
    strings: TextBuilder,
    validity: Growing<u8>,
    /// The fewest words that hold each value. For text, this reveals the longest.
    pub(super) words: usize,
}

impl Fixed {
    /// Reads every row group, since any choice would show what the conditions let through.
    pub(super) fn new(
        table: &dyn Table,
        column: usize,
        kind: Type,
        settings: Settings<'_>,
    ) -> Result<Self> {
        table.check(column).and_then(|()| table.check_oblivious(column))?;
        let memory = settings.context.memory();
        let (cells, strings, validity) =
            (Growing::new(memory)?, TextBuilder::new(memory)?, Growing::new(memory)?);
        let mut fixed = Self {
            kind,
            cells,
            strings,
            validity,
            words: if kind == Type::Text { text_words(0) } else { 1 },
        };
        for (group, &rows) in table.groups().iter().enumerate() {
            let mut reader = table.open(group, column, settings.context)?;
            for start in (0..rows).step_by(STEP_ROWS) {
                settings.check_cancelled()?;
                fixed.append(reader.read(start..rows.min(start + STEP_ROWS))?)?;
            }
        }
        require(
            fixed.validity.len() == table.info().rows,
            "a column must be as long as its table",
        )?;
        Ok(fixed)
    }

    fn append(&mut self, array: Array<'_>) -> Result<()> {
        let is_long =
            matches!(self.kind, Type::Decimal(_) | Type::Timestamp { has_nanos: true, .. });
        if is_long && matches!(array.values, Values::U64(_) | Values::I128(_)) {
            self.words = 2;
        }
        for row in 0..array.rows() {
            let position = array.position(row);
            self.validity.push(array.validity.map_or(1, |valid| valid[row]))?;
            match array.values {
                Values::Text(text) if text.get(position).len() > MAX_TEXT_BYTES => {
                    return Err(refusal(&format!("text of more than {MAX_TEXT_BYTES} bytes")));
                }
                Values::Text(text) => {
                    self.words = self.words.max(text_words(text.get(position).len()));
                    self.strings.push(text.get(position)).map(drop)
                }
                _ if self.kind == Type::Text => self.strings.push(&[]).map(drop),
                Values::F32(floats) => {
                    self.cells.push(f64::from(floats[position]).to_bits().into())
                }
                Values::F64(floats) => self.cells.push(floats[position].to_bits().into()),
                values => self.cells.push(values.cell(position)),
            }?;
        }
        Ok(())
    }

    /// Writes the value of `row`, or zeros for NULL, and tells whether it has one.
    pub(super) fn read(&self, row: usize, to: &mut [u64]) -> Choice {
        match self.kind {
            Type::Text => encode_text(self.strings.get(row), to),
            Type::Real | Type::Float => to.fill(self.cells[row] as u64),
            _ => encode_exact(self.cells[row], to),
        }
        let has_value = self.has_value(row);
        to.iter_mut().for_each(|word| *word = has_value.keep(*word));
        has_value
    }

    fn has_value(&self, row: usize) -> Choice {
        Choice::of_bit(self.validity[row].into())
    }
}

impl Test {
    /// A 1 for each row that passes, and a 0 for each other. Every term is tried on every row.
    pub(super) fn run(
        &self,
        columns: &BTreeMap<usize, Fixed>,
        rows: usize,
        settings: Settings<'_>,
    ) -> Result<Buffer<u8>> {
        settings.check_cancelled()?;
        let mut passes = settings.context.memory().buffer::<u8>(rows)?;
        let mut fill = |test: &mut dyn FnMut(usize) -> Choice| {
            passes.iter_mut().enumerate().for_each(|(row, passes)| *passes = test(row).bit() as u8);
        };
        match self {
            Self::IsNull(column, true) => fill(&mut |row| !columns[column].has_value(row)),
            Self::IsNull(column, false) => fill(&mut |row| columns[column].has_value(row)),
            Self::Compare(column, comparison, constant) => {
                let column = &columns[column];
                // Cut off there, a constant is still longer than every value.
                let words = if let Constant::Text(_) = constant { column.words + 1 } else { 2 };
                let (mut own, mut other) = (vec![0; words], vec![0; words]);
                match constant {
                    Constant::Text(text) => {
                        encode_text(&text[..text.len().min(8 * column.words)], &mut other)
                    }
                    Constant::Exact(cell) => encode_exact(*cell, &mut other),
                }
                let wanted = comparison.0.map(|holds| Choice::of_bit(holds.into()));
                fill(&mut |row| {
                    let has_value = column.read(row, &mut own);
                    let decide = |later, (&a, &b)| {
                        Choice::less(a, b) & wanted[0]
                            | Choice::equal(a, b) & later
                            | Choice::less(b, a) & wanted[2]
                    };
                    has_value & own.iter().zip(&other).rfold(wanted[1], decide)
                });
            }
            Self::All(tests) | Self::Any(tests) => {
                let needs_all = matches!(self, Self::All(_));
                passes.fill(needs_all.into());
                for test in tests {
                    for (passes, term) in
                        passes.iter_mut().zip(&*test.run(columns, rows, settings)?)
                    {
                        *passes = if needs_all { *passes & term } else { *passes | term };
                    }
                }
            }
        }
        Ok(passes)
    }
}
