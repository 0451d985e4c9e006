//! Columns as words of a fixed width.
//!
//! They are not stored as for other statements, whose dictionaries would show which text is equal.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec;

use sealstone_operators::Buffer;
use sealstone_operators::oblivious::Choice;
use sealstone_protocol::fixed::{encode_exact, encode_text, text_words};

use super::plan::{Constant, Test, refusal};
use crate::{Column, Data, Result, Settings, Values};

const MAX_TEXT_BYTES: usize = 256;

pub(super) struct Fixed {
    column: Column,
    /// The fewest words that hold each value. For text, this reveals the longest.
    pub(super) words: usize,
}

impl Fixed {
    pub(super) fn new(column: Column) -> Result<Self> {
        let words = match &column.values {
            Values::Text(text) | Values::Coded(text, _) => {
                match (0..text.len()).map(|index| text.get(index).len()).max().unwrap_or(0) {
                    longest @ ..=MAX_TEXT_BYTES => text_words(longest),
                    _ => return Err(refusal(&format!("text of more than {MAX_TEXT_BYTES} bytes"))),
                }
            }
            Values::U64(_) | Values::I128(_) => 2,
            _ => 1,
        };
        Ok(Self { column, words })
    }

    /// Writes the value of `row`, or zeros for NULL, and tells whether it has one.
    pub(super) fn read(&self, row: usize, to: &mut [u64]) -> Choice {
        fn at<T: bytemuck::Pod + Send + Sync>(data: &Data<T>, row: usize) -> T {
            match data {
                Data::Owned(values) => values[row],
                Data::External(source) => {
                    let mut value = [T::zeroed()];
                    source.read(row, &mut value);
                    value[0]
                }
            }
        }
        match &self.column.values {
            Values::Text(text) => encode_text(text.get(row), to),
            Values::Coded(text, codes) => encode_text(text.get(codes[row] as usize), to),
            Values::F32(data) => to.fill(f64::from(at(data, row)).to_bits()),
            Values::F64(data) => to.fill(at(data, row).to_bits()),
            Values::I8(data) => encode_exact(at(data, row).into(), to),
            Values::I16(data) => encode_exact(at(data, row).into(), to),
            Values::I32(data) | Values::Date(data) => encode_exact(at(data, row).into(), to),
            Values::I64(data) => encode_exact(at(data, row).into(), to),
            Values::I128(data) => encode_exact(at(data, row), to),
            Values::U8(data) => encode_exact(at(data, row).into(), to),
            Values::U16(data) => encode_exact(at(data, row).into(), to),
            Values::U32(data) => encode_exact(at(data, row).into(), to),
            Values::U64(data) => encode_exact(at(data, row).into(), to),
        }
        let has_value = self.has_value(row);
        to.iter_mut().for_each(|word| *word = has_value.keep(*word));
        has_value
    }

    fn has_value(&self, row: usize) -> Choice {
        Choice::of_bit(
            self.column.validity.as_ref().map_or(1, |valid| valid.words()[row / 64] >> (row % 64)),
        )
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
