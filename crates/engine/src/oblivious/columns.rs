//! Columns as words of a fixed width.
//!
//! They are not stored as for other statements, whose dictionaries would show which text is equal.

use alloc::format;

use sealstone_columnar::{Array, Growing, TextBuilder, Type, Values};
use sealstone_operators::oblivious::Choice;
use sealstone_protocol::fixed::{encode_exact, encode_text, text_words};

use super::plan::refusal;
use crate::error::require;
use crate::{Error, Result, Settings, Table};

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
    pub(super) fn new(table: &dyn Table, column: usize, settings: Settings<'_>) -> Result<Self> {
        table.check(column).and_then(|()| table.check_oblivious(column))?;
        let contents = table.info().columns[column].contents.as_ref();
        let &(kind, ()) = contents.map_err(|cause| Error::Sql(cause.clone()))?;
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

    pub(super) fn has_value(&self, row: usize) -> Choice {
        Choice::of_bit(self.validity[row].into())
    }
}
