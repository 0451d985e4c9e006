//! Turns a whole column of text into one array: at once if that may stay in memory, and otherwise a window
//! at a time, into files.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::{Date32Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};

use super::fields::Fields;
use super::parsing::datetime::iso_date;
use super::parsing::plain::plain_integer;
use crate::spill::Spill;

pub(super) struct Conversion<'a> {
    fields: &'a Fields,
    /// Where the array goes, unless there is room for it.
    spill: Option<&'a Spill>,
}

/// The first row that does not have the type which was tried.
#[derive(Debug, thiserror::Error)]
#[error("row {0} has another type")]
struct Refused(usize);

impl<'a> Conversion<'a> {
    /// Reserves room for one array, however many types are tried for it.
    pub(super) fn new(fields: &'a Fields, spill: &'a Spill) -> Self {
        let has_room = spill.reserve(fields.mean_bytes() + fields.len() * size_of::<i64>());
        Self { fields, spill: (!has_room).then_some(spill) }
    }

    /// What `convert` makes of all the fields. It is given some, and the row of the first.
    pub(super) fn run(
        &self,
        convert: impl Fn(&Fields, usize) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let Some(spill) = self.spill else { return convert(self.fields, 0) };
        spill.write_column(
            self.fields.windows().map(|(first_row, window)| convert(&window, first_row)),
        )
    }

    /// The fields as they are.
    pub(super) fn text(&self) -> Result<ArrayRef> {
        self.run(|fields, _| Ok(Arc::new(fields.to_strings())))
    }

    /// The values, if there is any, and all are dates like `2024-02-29` or integers that are written as
    /// they would be printed. `01001` and `+7` are not. Integers get the narrowest type that holds them.
    pub(super) fn plain(&self) -> Result<Option<ArrayRef>> {
        let mut array = self.integers::<Int32Type>()?;
        for wider in [Self::integers::<Int64Type>, Self::integers::<UInt64Type>] {
            let is_integer = |row| plain_integer::<i128>(self.fields.get(row)).is_some();
            if array.as_ref().is_err_and(|&Refused(row)| is_integer(row)) {
                array = wider(self)?;
            }
        }
        if array.is_err() {
            array = self.parse::<Date32Type>(iso_date)?;
        }
        Ok(array.ok().filter(|array| array.null_count() < array.len()))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<u64> + FromStr>>(
        &self,
    ) -> Result<Result<ArrayRef, Refused>> {
        self.parse::<T>(plain_integer)
    }

    /// The outer error is that of a file.
    fn parse<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native> + Sync,
    ) -> Result<Result<ArrayRef, Refused>> {
        let parsed = self.run(|fields, first_row| {
            Ok(Arc::new(fields.parse::<T>(&parse).map_err(|row| Refused(first_row + row))?))
        });
        parsed.map(Ok).or_else(|error| error.downcast().map(Err))
    }
}
