//! Copies a CSV or Parquet file into a table, wholly or not at all.

use std::mem;
use std::path::Path;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{DataType, Schema};
use sealstone_protocol::store::{PART_BYTES, Value};

use super::session::Session;
use crate::input::{self, ReadOptions};
use crate::output::column_as_text;
use crate::progress::Progress;
use crate::terminal::quote;

/// A float keeps any decimal of this many digits.
const FLOAT_DIGITS: usize = 15;

/// How a column's values are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Integer,
    Real,
    /// Each as an integer or a float if that keeps it, and otherwise as text.
    Exact,
    Text,
    Blob,
}

impl Class {
    fn of(kind: &DataType) -> Self {
        match kind {
            DataType::UInt64 => Self::Exact,
            DataType::Binary | DataType::LargeBinary => Self::Blob,
            _ if kind.is_integer() || *kind == DataType::Boolean => Self::Integer,
            _ if kind.is_floating() => Self::Real,
            _ if kind.is_numeric() => Self::Exact,
            _ => Self::Text,
        }
    }

    fn declaration(self) -> &'static str {
        match self {
            Self::Integer => " INTEGER",
            Self::Real => " REAL",
            // Any type would convert, and round.
            Self::Exact => "",
            Self::Text => " TEXT",
            Self::Blob => " BLOB",
        }
    }

    fn value(self, column: &ArrayRef, row: usize) -> Value<'_> {
        let text = || column.as_string::<i64>().value(row);
        match self {
            _ if column.is_null(row) => Value::Null,
            Self::Integer => column.as_primitive::<Int64Type>().value(row).into(),
            // SQLite would take NaN for NULL.
            Self::Real => Some(column.as_primitive::<Float64Type>().value(row))
                .filter(|number| !number.is_nan())
                .map_or("NaN".into(), Value::Real),
            Self::Exact => {
                let digits =
                    text().trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
                let float =
                    text().parse().ok().filter(|_| digits <= FLOAT_DIGITS && text().contains('.'));
                text()
                    .parse()
                    .ok()
                    .map(Value::Integer)
                    .or(float.map(Value::Real))
                    .unwrap_or(text().into())
            }
            Self::Text => text().into(),
            Self::Blob => column.as_binary::<i64>().value(row).into(),
        }
    }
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
        (options.keeping_text(text_columns(session, table)?), Progress::of_rows("importing", None));
    let copied = input::stream(path, &options, &mut |batch| {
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
        copy(session, insert, &batch)
    });
    let ended = copied
        .and_then(|()| session.execute(if is_nested { "RELEASE import" } else { "COMMIT" }, &[]));
    if ended.is_err() && insert.is_some() && session.is_in_transaction {
        let undoing =
            if is_nested { &["ROLLBACK TO import", "RELEASE import"][..] } else { &["ROLLBACK"] };
        _ = undoing.iter().try_for_each(|sql| session.execute(sql, &[]).map(drop));
    }
    ended.and(Ok(rows)).with_context(|| format!("nothing has been imported into {}", quote(table)))
}

/// Those of an existing table that are to get fields as they are written.
fn text_columns(session: &mut Session, table: &str) -> Result<Vec<String>> {
    let sql = "SELECT name FROM pragma_table_info(?) WHERE type LIKE '%TEXT%' OR type LIKE '%CHAR%' OR type LIKE '%CLOB%'";
    let mut names = Vec::new();
    session.run(sql, &[table.into()], false, &mut |_, rows| {
        for value in rows.values() {
            if let Value::Text(name) = value? {
                names.push(name.into());
            }
        }
        Ok(())
    })?;
    Ok(names)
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
            list(&|name, class| name + class.declaration())
        ),
        format!(
            "INSERT INTO {table} ({}) VALUES ({})",
            list(&|name, _| name),
            list(&|_, _| "?".into())
        ),
    ]
}

fn copy(session: &mut Session, insert: &str, batch: &RecordBatch) -> Result<()> {
    let convert = |(field, column): (&arrow_schema::FieldRef, &ArrayRef)| {
        let class = Class::of(field.data_type());
        let column = match class {
            Class::Integer => arrow_cast::cast(column, &DataType::Int64)?,
            Class::Real => arrow_cast::cast(column, &DataType::Float64)?,
            Class::Blob => arrow_cast::cast(column, &DataType::LargeBinary)?,
            Class::Exact | Class::Text => {
                std::sync::Arc::<LargeStringArray>::new(column_as_text(field, column)?)
            }
        };
        Ok((class, column))
    };
    let columns = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(batch.columns())
        .map(convert)
        .collect::<Result<Vec<_>>>()?;
    let mut encoded = Vec::new();
    for row in 0..batch.num_rows() {
        for (class, column) in &columns {
            encoded = postcard::to_extend(&class.value(column, row), encoded)?;
        }
        if encoded.len() > PART_BYTES / 2 || row + 1 == batch.num_rows() {
            session.repeat(insert, &mem::take(&mut encoded))?;
        }
    }
    Ok(())
}
