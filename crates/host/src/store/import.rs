//! Copies a CSV or Parquet file into a table, wholly or not at all.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use sealstone_protocol::store::{PART_BYTES, Value};

use super::session::{OutcomeUnknown, Session};
use super::tokens::Unnoted;
use crate::input::{Batches, Kind, ReadOptions};
use crate::output::column_as_text;
use crate::progress::Progress;
use crate::terminal::quote;

/// How a column's values are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Integer,
    Real,
    /// As integers, though its type could hold more than 64 bits.
    WideInteger,
    /// As floats, each of which must be written with the same digits again.
    Decimal,
    Text,
    Date,
    /// As SQLite's `datetime()` writes them, in UTC, so that they compare with that as text.
    Timestamp,
    Blob,
}

impl Class {
    fn of(kind: &DataType) -> Self {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        match kind {
            DataType::UInt64 => Self::WideInteger,
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => {
                if *scale > 0 {
                    Self::Decimal
                } else {
                    Self::WideInteger
                }
            }
            DataType::Binary | DataType::LargeBinary => Self::Blob,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            _ if kind.is_integer() || *kind == DataType::Boolean => Self::Integer,
            _ if kind.is_floating() => Self::Real,
            _ => Self::Text,
        }
    }

    /// Without the word `TEXT`, SQLite would compare a date with `'2024'` as with a number.
    fn declaration(self) -> &'static str {
        match self {
            Self::Integer | Self::WideInteger => "INTEGER",
            Self::Real | Self::Decimal => "REAL",
            Self::Text => "TEXT",
            Self::Date => "DATE TEXT",
            Self::Timestamp => "TIMESTAMP TEXT",
            Self::Blob => "BLOB",
        }
    }

    /// The array that [`value`](Self::value) reads.
    fn convert(self, field: &Field, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(match (self, column.data_type()) {
            (Self::Integer, _) => arrow_cast::cast(column, &DataType::Int64)?,
            (Self::Real, _) => arrow_cast::cast(column, &DataType::Float64)?,
            (Self::Blob, _) => arrow_cast::cast(column, &DataType::LargeBinary)?,
            (_, &DataType::Timestamp(unit, _)) => {
                let in_utc = arrow_cast::cast(column, &DataType::Timestamp(unit, None))?;
                let text = column_as_text(field, &in_utc)?;
                let spaced = text.iter().map(|text| Some(text?.replace('T', " ")));
                Arc::new(spaced.collect::<LargeStringArray>())
            }
            _ => Arc::new(column_as_text(field, column)?),
        })
    }

    /// Fails where SQLite would have to alter the value.
    fn value<'a>(
        self,
        name: &str,
        column: &'a ArrayRef,
        row: usize,
        options: &ReadOptions,
    ) -> Result<Value<'a>> {
        let text = || column.as_string::<i64>().value(row);
        let too_long = || {
            format!(
                "column {} has {}, with more digits than SQLite's numbers keep; \
                 --type {name}=float rounds it, and --type {name}=text keeps it as text",
                quote(name),
                text()
            )
        };
        Ok(match self {
            _ if column.is_null(row) => Value::Null,
            Self::Integer => column.as_primitive::<Int64Type>().value(row).into(),
            Self::Real => match column.as_primitive::<Float64Type>().value(row) {
                number if !number.is_nan() => number.into(),
                _ if options.is_null("NaN") => Value::Null,
                _ => bail!(
                    "column {} has NaN, which SQLite's numbers lack; \
                     --null NaN makes it NULL, and --type {name}=text keeps it as text",
                    quote(name)
                ),
            },
            Self::WideInteger => Value::Integer(text().parse().ok().with_context(too_long)?),
            Self::Decimal => lossless_float(text()).with_context(too_long)?.into(),
            Self::Text | Self::Date | Self::Timestamp => text().into(),
            Self::Blob => column.as_binary::<i64>().value(row).into(),
        })
    }
}

/// The float whose shortest spelling is `decimal`, but for zeros at the end of its fraction.
fn lossless_float(decimal: &str) -> Option<f64> {
    let float: f64 = decimal.parse().ok()?;
    let digits = decimal.trim_end_matches('0').trim_end_matches('.');
    (digits.len() <= f64::DIGITS as usize || float.to_string() == digits).then_some(float)
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Makes `table` unless it exists, matches columns by name, and returns the number of rows.
pub(crate) fn import(
    session: &mut Session,
    path: &Path,
    table: &str,
    options: &ReadOptions,
) -> Result<usize> {
    let (is_nested, mut insert, mut rows) = (session.is_in_transaction, None, 0);
    let (options, progress) =
        (options.expecting(text_columns(session, table)?), Progress::of_rows("importing", None));
    let mut on_batch = |batch: RecordBatch| {
        let insert = match &insert {
            Some(insert) => insert,
            None => {
                session
                    .execute(if is_nested { "SAVEPOINT import" } else { "BEGIN IMMEDIATE" }, &[])?;
                let [create, sql] = statements(table, batch.schema_ref());
                let insert = &*insert.insert(sql);
                session.execute(&create, &[]).and(Ok(insert))?
            }
        };
        rows += batch.num_rows();
        progress.advance(batch.num_rows());
        copy(session, insert, &batch, &options)
    };
    let ended = Batches::open(path, &options)
        .and_then(|batches| batches.stream(&mut on_batch))
        .and_then(|()| session.execute(if is_nested { "RELEASE import" } else { "COMMIT" }, &[]));
    if ended.is_err() && insert.is_some() && session.is_in_transaction {
        let undoing =
            if is_nested { &["ROLLBACK TO import", "RELEASE import"][..] } else { &["ROLLBACK"] };
        _ = undoing.iter().try_for_each(|sql| session.execute(sql, &[]).map(drop));
    }
    ended.and(Ok(rows)).map_err(|error| {
        let imported = if error.is::<OutcomeUnknown>() || error.is::<Unnoted>() {
            "all or nothing"
        } else {
            "nothing"
        };
        error.context(format!("{imported} has been imported into {}", quote(table)))
    })
}

/// The columns of an existing table that hold text, and how a text file's fields are read for each:
/// as they are written, unless an earlier import has declared it to be of dates or times.
fn text_columns(session: &mut Session, table: &str) -> Result<Vec<(String, Kind)>> {
    const SQL: &str = "SELECT name, upper(type) FROM pragma_table_info(?) \
        WHERE type LIKE '%TEXT%' OR type LIKE '%CHAR%' OR type LIKE '%CLOB%'";
    let mut columns = Vec::new();
    session.run(SQL, &[table.into()], false, &mut |_, rows| {
        for row in rows.values().collect::<Result<Vec<_>>>()?.chunks(2) {
            let [Value::Text(name), Value::Text(declared)] = row else { continue };
            let kind = match &**declared {
                declared if declared == Class::Date.declaration() => Kind::Date,
                declared if declared == Class::Timestamp.declaration() => Kind::Timestamp,
                _ => Kind::Text,
            };
            columns.push((name.to_string(), kind));
        }
        Ok(())
    })?;
    Ok(columns)
}

/// Those that create the table, and insert a row.
fn statements(table: &str, schema: &Schema) -> [String; 2] {
    let list = |each: &dyn Fn(String, Class) -> String| {
        Vec::from_iter(
            schema
                .fields()
                .iter()
                .map(|field| each(identifier(field.name()), Class::of(field.data_type()))),
        )
        .join(", ")
    };
    let table = identifier(table);
    [
        format!(
            "CREATE TABLE IF NOT EXISTS {table} ({})",
            list(&|name, class| format!("{name} {}", class.declaration()))
        ),
        format!(
            "INSERT INTO {table} ({}) VALUES ({})",
            list(&|name, _| name),
            list(&|_, _| "?".into())
        ),
    ]
}

fn copy(
    session: &mut Session,
    insert: &str,
    batch: &RecordBatch,
    options: &ReadOptions,
) -> Result<()> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let class = Class::of(field.data_type());
        columns.push((field.name(), class, class.convert(field, column)?));
    }
    let mut encoded = Vec::new();
    for row in 0..batch.num_rows() {
        for (name, class, column) in &columns {
            encoded = postcard::to_extend(&class.value(name, column, row, options)?, encoded)?;
        }
        if encoded.len() > PART_BYTES / 2 || row + 1 == batch.num_rows() {
            session.repeat(insert, &mem::take(&mut encoded))?;
        }
    }
    Ok(())
}
