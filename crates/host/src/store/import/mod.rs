//! Copies a CSV or Parquet file into a table, wholly or not at all.

mod class;
mod target;

use std::mem;
use std::path::Path;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::Schema;
use sealstone_files::input::{Batches, ReadOptions, TableFile};
use sealstone_protocol::store::{PART_BYTES, Value};
use sealstone_terminal::{Notices, Progress, quote};

use super::quoting::identifier;
use super::session::Session;
use super::tokens::Unnoted;
use crate::error::OutcomeUnknown;
use class::Class;
use target::Target;

/// Makes `table` unless it exists, matches columns by name, and returns the number of rows.
pub(crate) fn import(
    session: &mut Session,
    path: &Path,
    table: &str,
    options: &ReadOptions,
) -> Result<usize> {
    let (is_nested, mut insert, mut rows) = (session.is_in_transaction, None, 0);
    let targets = Target::all_of(session, table)?;
    let expected =
        targets.iter().filter_map(|target| Some((target.name.clone(), target.expected_kind()?)));
    let options = options.expecting(expected.collect());
    let (notices, _) = options.notices.without_repeats();
    let progress = Progress::of_rows("importing", None);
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
        copy(session, insert, &batch, &targets, &notices)
    };
    let ended = TableFile::open_alone(path, &options)
        .and_then(Batches::new)
        .and_then(|batches| {
            batches.review()?;
            batches.stream(&mut on_batch)
        })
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
    targets: &[Target],
    notices: &Notices,
) -> Result<()> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let class = Class::of(field.data_type());
        let target = targets.iter().find(|target| target.name.eq_ignore_ascii_case(field.name()));
        columns.push((field.name(), class, class.convert(field, column)?, target));
    }
    let (mut encoded, mut had_nan) = (Vec::new(), vec![false; columns.len()]);
    for row in 0..batch.num_rows() {
        for ((name, class, column, target), had_nan) in columns.iter().zip(&mut had_nan) {
            let value = match class.value(name, column, row)? {
                Value::Real(number) if number.is_nan() => {
                    if !mem::replace(had_nan, true) {
                        notices.give(format_args!(
                            "column {} has NaN, which SQLite stores as NULL",
                            quote(name)
                        ));
                    }
                    Value::Null
                }
                value => value,
            };
            target.map_or(Ok(()), |target| target.check(&value))?;
            encoded = postcard::to_extend(&value, encoded)?;
        }
        if encoded.len() > PART_BYTES / 2 || row + 1 == batch.num_rows() {
            session.repeat(insert, &mem::take(&mut encoded))?;
        }
    }
    Ok(())
}
