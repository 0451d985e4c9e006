//! Gives each batch of a text file the types that its whole columns have.
//!
//! A first pass keeps *type evidence*: a field of each [`ValueClass`] in each column. In the second, each
//! batch is typed together with those.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use rayon::prelude::*;
use sealstone_terminal::quote;

use super::column::{Column, Values};
use super::fields::{Fields, Grid, is_blank};
use super::options::Kind;
use super::parsing::{LocaleHints, ParseRules, ValueClass};
use super::sql_types::SAMPLE_FIELDS;
use super::watched::{Changed, Stamp};
use super::{Names, ReadOptions, delimited};

/// The text of one batch.
pub(super) const WINDOW_BYTES: usize = if cfg!(test) { 64 } else { 16 << 20 };

/// What the first pass has found of all parts so far.
pub(super) struct Survey<'a> {
    names: &'a Names,
    columns: Vec<TypeEvidence>,
    rows: usize,
    width: usize,
    hints: LocaleHints,
}

pub(super) struct Seen {
    pub(super) rows: usize,
    pub(super) stamp: Option<Stamp>,
    /// All of it, if it cannot be read again.
    pub(super) held: Option<Vec<Arc<Grid>>>,
}

#[derive(Default)]
struct TypeEvidence {
    forced: Option<Kind>,
    classes: HashSet<ValueClass>,
    rows: Vec<usize>,
    fields: Vec<String>,
}

impl TypeEvidence {
    fn add(&mut self, fields: &Fields, first_row: usize) {
        let is_date = matches!(self.forced, Some(Kind::Date | Kind::Timestamp));
        let (mut last, mut is_settled) = (None, self.classes.contains(&ValueClass::Text));
        for (row, field) in (first_row..).zip(fields.iter()) {
            let is_sample =
                self.fields.len() < SAMPLE_FIELDS && field.len() < 100 && !is_blank(field);
            if is_settled && !is_sample {
                break;
            }
            let value_class = ValueClass::of(field, is_date);
            let is_new =
                last.replace(value_class) != Some(value_class) && self.classes.insert(value_class);
            is_settled |= value_class == ValueClass::Text;
            if is_new || is_sample {
                self.rows.push(row);
                self.fields.push(field.into());
            }
        }
    }
}

impl<'a> Survey<'a> {
    pub(super) fn new(names: &'a Names, options: &ReadOptions) -> Self {
        let column = |name: &String| TypeEvidence {
            forced: options.kind_of(name),
            ..TypeEvidence::default()
        };
        Self {
            names,
            columns: names.all().iter().map(column).collect(),
            rows: 0,
            width: 0,
            hints: LocaleHints::default(),
        }
    }

    pub(super) fn add(&mut self, reader: delimited::Reader, stamp: Option<Stamp>) -> Result<Seen> {
        let can_reopen = stamp.is_some();
        let (wanted, mut held, mut first_row) =
            (vec![true; self.columns.len()], Vec::new(), self.rows);
        self.hints = self.hints.and(reader.hints());
        let window_bytes = if can_reopen { WINDOW_BYTES } else { usize::MAX };
        let extent = reader.read_windows(&wanted, window_bytes, &mut |blocks| {
            let grid = Grid::new(blocks, wanted.len());
            self.columns.par_iter_mut().enumerate().for_each(|(column, evidence)| {
                evidence.add(&Fields::within_grid(&grid, column), first_row);
            });
            first_row += grid.rows();
            held.extend((!can_reopen).then_some(grid));
            Ok(())
        })?;
        (self.rows, self.width) = (self.rows + extent.rows, self.width.max(extent.columns));
        Ok(Seen { rows: extent.rows, stamp, held: (!can_reopen).then_some(held) })
    }

    pub(super) fn conclude(
        self,
        path: &Path,
        first_part: &Path,
        options: &ReadOptions,
    ) -> Result<Typer> {
        let given = options.given_for(first_part)?;
        let rules =
            ParseRules { point: given.point, date_order: given.date_order, hints: self.hints };
        let column = |(evidence, name): (TypeEvidence, &String)| {
            let fields =
                Fields::of(evidence.fields.iter().map(String::as_str)).picked_from(&evidence.rows);
            let (field, values) =
                (Arc::new(Field::new(name, DataType::LargeUtf8, true)), Values::Untyped(fields));
            let column =
                Column { path: path.into(), field, values, rules, forced: evidence.forced };
            let (array, warning) = column.for_storing()?;
            warning.inspect(|warning| {
                options.notices.give(format_args!("reading {} as text. {warning}", quote(name)))
            });
            Ok((Field::new(name, array.data_type().clone(), true), (column, evidence.fields)))
        };
        let columns = self.columns.into_iter().zip(self.names.all()).take(self.width).map(column);
        let (fields, columns): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        Ok(Typer { schema: Arc::new(Schema::new(fields)), columns })
    }
}

pub(super) struct Typer {
    pub(super) schema: Arc<Schema>,
    /// Each with its evidence.
    columns: Vec<(Column, Vec<String>)>,
}

impl Typer {
    pub(super) fn batch(&self, grid: &Arc<Grid>) -> Result<RecordBatch> {
        let array = |(index, (column, evidence)): (usize, &(Column, Vec<String>))| {
            let (fields, data_type) =
                (Fields::within_grid(grid, index), self.schema.field(index).data_type());
            if data_type == &DataType::LargeUtf8 {
                return Ok(Arc::new(fields.to_strings()) as ArrayRef);
            }
            let values = Values::Untyped(Fields::of(
                fields.iter().chain(evidence.iter().map(String::as_str)),
            ));
            let (array, _) = Column { values, ..column.clone() }.for_storing()?;
            ensure!(array.data_type() == data_type, Changed);
            Ok(array.slice(0, fields.len()))
        };
        let arrays = self.columns.par_iter().enumerate().map(array).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }
}
