//! The tables that statements can name, and the reading of the columns that one uses.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{RecordBatch, RecordBatchReader};
use rayon::iter::Either;
use rayon::prelude::*;
use sealstone_engine::Mentions;
use sealstone_files::input::{
    Column, Contents, ForSql, Mapped, ReadOptions, Shared, TableFile, folders,
};
use sealstone_protocol::sql::{ColumnInfo, FileTable, Keys, Statement, TableInfo};
use sealstone_protocol::{ColumnData, Failure};
use sealstone_runtime::{OnBatch, Runtime, Watch};
use sealstone_terminal::{Notices, Progress, quote};

use crate::error::Unreadable;

#[derive(Clone)]
pub(crate) struct Catalog {
    tables: Vec<(String, Origin)>,
    options: ReadOptions,
    pub(crate) allows_unauthenticated: bool,
}

#[derive(Clone)]
enum Origin {
    Path(PathBuf),
    Encrypted(PathBuf, Keys),
    /// There is at least one.
    Batches(Vec<RecordBatch>),
}

/// A table's length, and each column's name with its values if they are wanted.
type Read = (usize, Vec<(String, Option<Column>)>);

impl Catalog {
    pub(crate) fn new(options: ReadOptions) -> Self {
        Self { tables: Vec::new(), options, allows_unauthenticated: false }
    }

    fn add(&mut self, name: &str, origin: Origin) -> Result<()> {
        let is_taken =
            self.tables.iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase());
        ensure!(!is_taken, "there is more than one table {}", quote(name));
        self.tables.push((name.into(), origin));
        Ok(())
    }

    pub(crate) fn add_batches(
        &mut self,
        name: &str,
        batches: impl RecordBatchReader,
    ) -> Result<()> {
        let (schema, mut batches) = (batches.schema(), batches.collect::<Result<Vec<_>, _>>()?);
        let is_even = batches.iter().all(|batch| batch.schema_ref().fields() == schema.fields());
        ensure!(is_even, "the batches of {} have different columns", quote(name));
        if batches.is_empty() {
            batches.push(RecordBatch::new_empty(schema));
        }
        self.add(name, Origin::Batches(batches))
    }

    pub(crate) fn add_path(&mut self, name: &str, path: &Path) -> Result<()> {
        if path != Path::new("-") {
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        self.add(name, Origin::Path(path.into()))
    }

    pub(crate) fn add_folder(&mut self, folder: &Path) -> Result<()> {
        folders::tables(folder)?.iter().try_for_each(|(name, path)| self.add_path(name, path))
    }

    /// Says that the table `name`, which has been added by its path, is encrypted.
    pub(crate) fn set_keys(&mut self, name: &str, keys: Keys) -> Result<()> {
        let table =
            self.tables.iter_mut().find(|(own, _)| own.to_lowercase() == name.to_lowercase());
        let (_, origin) = table
            .with_context(|| format!("there is a key for {}, but no such table", quote(name)))?;
        let Origin::Path(path) = origin else {
            bail!("there is more than one key for {}", quote(name))
        };
        *origin = Origin::Encrypted(path.clone(), keys);
        Ok(())
    }

    /// The enclave reads plain Parquet too, since it is faster at that. What it cannot read, the
    /// host reads for it, or else explains.
    pub(crate) fn query(
        &self,
        sql: &str,
        runtime: &Runtime,
        on_batch: OnBatch<'_>,
        watch: Watch<'_>,
    ) -> Result<()> {
        let mentions = Mentions::of(sql)?;
        let encrypted = |(name, origin): &(String, Origin)| match origin {
            Origin::Encrypted(path, _) if mentions.has_name(name) => Mapped::open(path).map(Some),
            _ => Ok(None),
        };
        let plain = |(name, origin): &(String, Origin)| match origin {
            Origin::Path(path) if mentions.has_name(name) && !self.options.forces_types() => {
                Mapped::open(path)
                    .ok()
                    .filter(|files| files.is_read_alike(|name| mentions.has_column(name)))
            }
            _ => None,
        };
        let encrypted =
            self.tables.iter().map(encrypted).collect::<Result<Vec<_>>>().map_err(Unreadable)?;
        let plain: Vec<_> = self.tables.iter().map(plain).collect();
        if plain.iter().any(Option::is_some) {
            let all =
                encrypted.iter().zip(&plain).map(|(one, other)| one.as_ref().or(other.as_ref()));
            match self.run(sql, &mentions, &all.collect::<Vec<_>>(), runtime, on_batch, watch) {
                // This comes before any row.
                Err(error) if matches!(error.downcast_ref(), Some(Failure::File(_))) => {}
                result => return result,
            }
        }
        self.run(
            sql,
            &mentions,
            &Vec::from_iter(encrypted.iter().map(Option::as_ref)),
            runtime,
            on_batch,
            watch,
        )
    }

    /// `mapped` has the files of each table that the enclave is to read for itself.
    fn run(
        &self,
        sql: &str,
        mentions: &Mentions,
        mapped: &[Option<&Mapped>],
        runtime: &Runtime,
        on_batch: OnBatch<'_>,
        watch: Watch<'_>,
    ) -> Result<()> {
        let (files, others): (Vec<_>, Vec<_>) =
            self.tables.par_iter().zip(mapped).partition_map(|(table, mapped)| {
                let Some(mapped) = mapped else { return Either::Right(table) };
                let keys = if let Origin::Encrypted(_, keys) = &table.1 {
                    Some(keys.clone())
                } else {
                    None
                };
                Either::Left(FileTable { name: table.0.clone(), parts: mapped.spans(), keys })
            });
        let read = |&(name, origin): &&(String, Origin)| match origin {
            Origin::Path(path) if mentions.has_name(name) => self.read_path(path, mentions),
            Origin::Batches(batches) if mentions.has_name(name) => {
                read_batches(name, batches, mentions)
            }
            _ => Ok((0, Vec::new())),
        };
        // Of several errors, always the first.
        let read = Vec::from_par_iter(others.par_iter().map(read));
        let read = read.into_iter().collect::<Result<Vec<_>>>().map_err(Unreadable)?;
        watch()?;
        let (tables, _alive): (Vec<_>, Vec<_>) = others
            .iter()
            .zip(read)
            .map(|((name, _), read)| share(name, read, mentions, &self.options.notices))
            .unzip();
        if tables.iter().all(|table| mentions.has_name(&table.name)) {
            let columns = tables.iter().flat_map(|table| &table.columns);
            self.options.check_types(columns.map(|column| &*column.name))?;
        }
        let statement = Statement {
            text: sql.into(),
            tables,
            files,
            allows_unauthenticated: self.allows_unauthenticated,
            ticks_per_second: runtime.ticks_per_second(),
            runs: None,
        };
        let _progress = Progress::of_time("running the statement");
        let check_files = || {
            let checked = mapped.iter().flatten().try_for_each(|files| files.check_unchanged());
            anyhow::Ok(checked.map_err(Unreadable)?)
        };
        let mut has_rows = false;
        // The enclave has read all that it needs by the time of the first batch.
        let mut pass_on = |batch| {
            if !std::mem::replace(&mut has_rows, true) {
                check_files()?;
            }
            watch()?;
            on_batch(batch)
        };
        // SAFETY: `_alive` holds the columns until the end of this function, and `mapped` the files.
        match unsafe { runtime.query(statement, &mut pass_on, watch) } {
            Ok(_) => Ok(()),
            Err(error) => check_files().and(Err(error)),
        }
    }

    fn read_path(&self, path: &Path, mentions: &Mentions) -> Result<Read> {
        let file = TableFile::open(path, &self.options)?;
        let names = file.names().all().to_vec();
        for (index, name) in names.iter().enumerate().filter(|(_, name)| mentions.has_name(name)) {
            if let Some(repeat) = file.names().repeats_of(index).min() {
                let [first, second] = [name, &names[repeat]].map(|name| quote(name));
                self.options.notices.give(format_args!(
                    "{}: {first} is the first column of that name, and {second} the next",
                    path.display()
                ));
            }
        }
        let table = file.read(|index| mentions.has_column(&names[index]))?;
        Ok((
            table.rows,
            table.columns().map(|(name, column)| (name.into(), column.cloned())).collect(),
        ))
    }
}

/// A column that SQL cannot represent is an error only for a statement that uses it.
fn share(
    name: &str,
    (rows, columns): Read,
    mentions: &Mentions,
    notices: &Notices,
) -> (TableInfo<ColumnData>, Vec<Shared>) {
    let typed =
        |(name, column): (String, Option<Column>)| (name, column.map(|column| column.for_sql()));
    let (mut infos, mut readings, mut alive) = (Vec::new(), Vec::new(), Vec::new());
    let mut keep = |contents: Contents| {
        let (kind, shared) = contents.map_err(|error| format!("{error:#}"))?;
        let data = shared.data();
        alive.push(shared);
        Ok((kind, data))
    };
    for (name, column) in columns.into_par_iter().map(typed).collect::<Vec<_>>() {
        let Some(ForSql { contents, reading, warning }) = column else {
            infos.push(ColumnInfo::new(&name, Err("a column was not read".into())));
            continue;
        };
        if let Some(warning) = warning.filter(|_| mentions.has_name(&name)) {
            notices.give(format_args!("reading {} as text. {warning}", quote(&name)));
        }
        let reading_of = Some(infos.len());
        readings.extend(
            reading.map(|one| ColumnInfo { reading_of, ..ColumnInfo::new(&name, keep(one)) }),
        );
        infos.push(ColumnInfo::new(&name, keep(contents)));
    }
    infos.append(&mut readings);
    (TableInfo { name: name.into(), rows, columns: infos }, alive)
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
