//! Whole columns of a table, in memory.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef};
use sealstone_terminal::quote;

use super::conversion::Conversion;
use super::fields::Fields;
use super::inference::{Format, Reading, Remarks, Rules, Survey};
use super::names::Label;
use super::options::Kind;
use super::{Names, ReadOptions};
use crate::field_metadata;
use crate::spill::Spill;

/// Some columns of a table.
pub struct Table {
    /// The number of its rows.
    pub rows: usize,
    pub(super) names: Names,
    /// By position, and `None` where not read.
    pub(super) columns: Vec<Option<Column>>,
    /// Whether each has a name or a value.
    pub(super) is_used: Vec<bool>,
}

impl Table {
    /// The column at `index`, which must have been read.
    pub fn column(&self, index: usize) -> &Column {
        self.columns[index].as_ref().expect("the column was asked for")
    }

    /// The position and the name of each column that has a name or a value, and the column if it was read.
    pub fn columns(&self) -> impl Iterator<Item = (usize, &str, Option<&Column>)> {
        let used = (0..self.columns.len()).filter(|&index| self.is_used[index]);
        used.map(|index| (index, &*self.names.all()[index], self.columns[index].as_ref()))
    }
}

/// The values of one column of a table.
#[derive(Clone)]
pub struct Column {
    pub(super) label: Label,
    pub(crate) values: Values,
    /// Where whatever is made of the values goes.
    pub(crate) spill: Spill,
}

#[derive(Clone)]
pub(crate) enum Values {
    /// The array may keep a [dictionary](crate::dictionary) that the field does not tell of.
    Typed(FieldRef, ArrayRef),
    /// Fields that have yet to be given a type, by these rules.
    Text(Fields, Rules),
}

/// A column with its type.
pub(crate) struct Typed {
    pub(crate) field: FieldRef,
    pub(crate) array: ArrayRef,
    pub(super) remarks: Remarks,
    /// If it has been read from text, how.
    pub(super) format: Option<Format>,
}

impl Column {
    /// A typed column of the table `table`, whatever that is read from, in at least one part.
    pub fn of_parts(
        table: impl Into<PathBuf>,
        field: FieldRef,
        parts: &[&ArrayRef],
        options: &ReadOptions,
    ) -> Result<Self> {
        Ok(Self {
            label: Label { table: table.into(), name: field.name().clone() },
            values: Values::Typed(field, options.spill.concat(parts)?),
            spill: options.spill.clone(),
        })
    }

    /// Its name, which no other column of its table has.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Its fields, if it is text whose type `--type` does not give.
    pub(super) fn open_fields(&self) -> Option<&Fields> {
        match &self.values {
            Values::Text(fields, Rules { forced: None, .. }) => Some(fields),
            _ => None,
        }
    }

    /// Its values, with the type that they have in every command.
    pub(crate) fn typed(&self) -> Result<Typed> {
        self.typed_as(None)
    }

    /// The same, with `kind` in place of a type that would be inferred.
    pub(super) fn typed_as(&self, kind: Option<Kind>) -> Result<Typed> {
        let (fields, rules) = match &self.values {
            Values::Typed(field, array) => {
                let remarks =
                    Remarks { number: field_metadata::number(field), ..Remarks::default() };
                return Ok(Typed {
                    field: field.clone(),
                    array: self.spill.cast(array, field.data_type())?,
                    remarks,
                    format: None,
                });
            }
            Values::Text(fields, rules) => {
                (fields, Rules { forced: rules.forced.or(kind), ..*rules })
            }
        };
        let conversion = Conversion::new(fields, &self.spill);
        // A survey would find the same, but these are common, and need only one pass.
        if rules.forced.is_none()
            && let Some(array) = conversion.plain()?
        {
            let field = Arc::new(Field::new(self.name(), array.data_type().clone(), true));
            return Ok(Typed { field, array, remarks: Remarks::default(), format: None });
        }
        let reading = Survey::new(self.label.clone(), rules).of_all(fields, &self.spill)?;
        let field = Arc::new(reading.field(self.name()));
        let array =
            conversion.run(|fields, first_row| reading.convert(fields, first_row, &self.label))?;
        let Reading { format, remarks, .. } = reading;
        Ok(Typed { field, array, remarks, format: Some(format) })
    }

    /// Its field and its values for a Parquet file, and why it is text if that may surprise.
    pub(crate) fn for_typed_file(&self) -> Result<(Values, Option<String>)> {
        if let Values::Typed(..) = self.values {
            return Ok((self.values.clone(), None));
        }
        let Typed { field, array, remarks, .. } = self.typed()?;
        let warning = remarks.warning(&self.label);
        // Another part of the same table may need more.
        if self.open_fields().is_some() && field.data_type() == &DataType::Int32 {
            let wide = Field::clone(&field).with_data_type(DataType::Int64);
            let array = self.spill.cast(&array, &DataType::Int64)?;
            return Ok((Values::Typed(wide.into(), array), warning));
        }
        Ok((Values::Typed(field, array), warning))
    }
}

impl Remarks {
    /// What whoever uses the column is told if it is text, and they may not expect that.
    pub(super) fn warning(&self, label: &Label) -> Option<String> {
        let reason = self.doubt.as_ref().or(self.note.as_ref().filter(|_| self.may_surprise))?;
        Some(format!("reading {} as text: {reason}", quote(&label.name)))
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label.fmt(f)
    }
}
