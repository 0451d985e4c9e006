//! The tables that statements can name, and the reading of the columns that one uses.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use arrow_array::{RecordBatch, RecordBatchReader};
use rayon::prelude::*;
use sealstone_engine::Mentions;
use sealstone_protocol::ColumnData;
use sealstone_protocol::sql::{ColumnInfo, Statement, TableInfo};

use super::OnBatch;
use crate::input::{Column, Shared, TableFile};
use crate::runtime::Runtime;
use crate::terminal::quote;

#[derive(Default)]
pub(crate) struct Catalogue(Vec<(String, Origin)>);

enum Origin {
    Path(PathBuf),
    /// There is at least one.
    Batches(Vec<RecordBatch>),
}

/// A table's length, and each column's name with its values if they are wanted.
type Read = (usize, Vec<(String, Option<Column>)>);

impl Catalogue {
    fn add(&mut self, name: &str, origin: Origin) -> Result<()> {
        let is_taken = self.0.iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase());
        ensure!(!is_taken, "there is more than one table {}", quote(name));
        self.0.push((name.into(), origin));
        Ok(())
    }

    pub(crate) fn add_batches(
        &mut self,
        name: &str,
        batches: impl RecordBatchReader,
    ) -> Result<()> {
        let (schema, batches) = (batches.schema(), batches.collect::<Result<Vec<_>, _>>()?);
        let is_even = batches.iter().all(|batch| batch.schema_ref().fields() == schema.fields());
        ensure!(is_even, "the batches of {} have different columns", quote(name));
        self.add(
            name,
            Origin::Batches(if batches.is_empty() {
                vec![RecordBatch::new_empty(schema)]
            } else {
                batches
            }),
        )
    }

    pub(crate) fn add_path(&mut self, name: &str, path: &Path) -> Result<()> {
        fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.add(name, Origin::Path(path.into()))
    }

    pub(crate) fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let is_table = |path: &PathBuf| {
            path.is_dir()
                || path.extension().is_some_and(|end| {
                    ["csv", "parquet"].iter().any(|known| end.eq_ignore_ascii_case(known))
                })
        };
        let tables: Vec<_> = entries(folder)?.into_iter().filter(is_table).collect();
        ensure!(
            !tables.is_empty(),
            "{} has no .csv file, .parquet file or folder",
            folder.display()
        );
        tables.iter().try_for_each(|path| {
            self.add_path(&path.file_stem().unwrap_or_default().to_string_lossy(), path)
        })
    }

    pub(crate) fn query(&self, sql: &str, runtime: &Runtime, on_batch: OnBatch<'_>) -> Result<()> {
        let mentions = Mentions::of(sql)?;
        let share = |(name, origin): &(String, Origin)| match origin {
            _ if !mentions.has_table(name) => Ok(share(name, (0, Vec::new()))),
            Origin::Path(path) => Ok(share(name, read_path(path, &mentions)?)),
            Origin::Batches(batches) => Ok(share(name, read_batches(name, batches, &mentions)?)),
        };
        let (tables, _alive): (Vec<_>, Vec<_>) =
            self.0.par_iter().map(share).collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let statement = Statement {
            text: sql.into(),
            tables,
            ticks_per_second: runtime.ticks_per_second(),
            runs: None,
        };
        // SAFETY: `_alive` holds the columns until the end of this function.
        unsafe { super::run(runtime, statement, on_batch) }.map(drop)
    }
}

/// A column that SQL cannot represent is an error only for a statement that uses it.
fn share(name: &str, (rows, columns): Read) -> (TableInfo<ColumnData>, Vec<Option<Shared>>) {
    let share = |(name, column): (String, Option<Column>)| match column
        .map(|column| column.share_for_sql())
    {
        Some(Ok((kind, shared))) => {
            (ColumnInfo { name, contents: Ok((kind, shared.data())) }, Some(shared))
        }
        Some(Err(error)) => (ColumnInfo { name, contents: Err(format!("{error:#}")) }, None),
        None => (ColumnInfo { name, contents: Err("a column was not read".into()) }, None),
    };
    let (columns, alive) = columns.into_par_iter().map(share).unzip();
    (TableInfo { name: name.into(), rows, columns }, alive)
}

/// What is in `folder`, in order, without hidden files and markers such as Spark's `_SUCCESS`.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let all = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let shown =
        all.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut paths: Vec<_> = shown.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

fn read_path(path: &Path, mentions: &Mentions) -> Result<Read> {
    let paths = if path.is_dir() { entries(path)? } else { vec![path.into()] };
    ensure!(!paths.is_empty(), "the folder {} is empty", path.display());
    let read = |path: &PathBuf| {
        ensure!(
            !path.is_dir(),
            "{} is a folder, but the parts of a table must be files",
            path.display()
        );
        let file = TableFile::open(path)?;
        let names: Vec<_> = file.names().map(String::from).collect();
        // Counting the rows takes a column, even if the statement names none.
        let needs_any = !names.iter().any(|name| mentions.has_column(name));
        let table =
            file.read(|index| mentions.has_column(&names[index]) || (needs_any && index == 0))?;
        Ok((names, table))
    };
    let parts = paths.par_iter().map(read).collect::<Result<Vec<_>>>()?;
    for (other, (names, _)) in paths.iter().zip(&parts) {
        ensure!(
            *names == parts[0].0,
            "{} has other columns than {}",
            other.display(),
            paths[0].display()
        );
    }
    let rows = parts
        .iter()
        .flat_map(|(_, table)| table.columns().take(1))
        .map(|(_, column)| column.array.len())
        .sum();
    let column = |(index, name): (usize, &String)| {
        let whole = || {
            Column::concatenate(
                &parts.iter().map(|(_, table)| table.column(index)).collect::<Vec<_>>(),
            )
        };
        Ok((name.clone(), mentions.has_column(name).then(whole).transpose()?))
    };
    Ok((rows, parts[0].0.iter().enumerate().map(column).collect::<Result<_>>()?))
}

fn read_batches(table: &str, batches: &[RecordBatch], mentions: &Mentions) -> Result<Read> {
    let column = |(index, field): (usize, &arrow_schema::FieldRef)| {
        let whole = || {
            let parts: Vec<_> = batches.iter().map(|batch| &**batch.column(index)).collect();
            anyhow::Ok(Column::in_memory(
                table,
                field.clone(),
                arrow_select::concat::concat(&parts)?,
            ))
        };
        Ok((field.name().clone(), mentions.has_column(field.name()).then(whole).transpose()?))
    };
    let columns = batches[0].schema_ref().fields().iter().enumerate().map(column);
    Ok((batches.iter().map(RecordBatch::num_rows).sum(), columns.collect::<Result<_>>()?))
}
