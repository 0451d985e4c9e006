//! The tables that statements can name, and the reading of the columns that one uses.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{RecordBatch, RecordBatchReader};
use rayon::prelude::*;
use sealstone_crypto::{Key, digest};
use sealstone_files::input::{
    Column, ForSql, KeySource, Mapped, ReadOptions, Shared, TableFile, folders,
};
use sealstone_protocol::ColumnData;
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{ColumnInfo, FileTable, Keys, Sql, Statement, TableInfo};
use sealstone_runtime::{OnBatch, Runtime, Watch, random_bytes};
use sealstone_sql::Mentions;
use sealstone_terminal::{Notices, Progress, quote};

use crate::error::Unreadable;

/// How often files are checked for changes while a result streams out. A table can have thousands.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Catalog {
    tables: Vec<Entry>,
    /// The number of tables that have ever been added.
    added: u64,
    options: ReadOptions,
    pub(crate) allows_unauthenticated: bool,
    /// Whether the enclave is to keep decoded columns for later statements.
    pub(crate) is_cached: bool,
    /// What statements are to keep to on some of the tables, by name.
    pub(crate) rules: Vec<(String, Rules)>,
}

#[derive(Clone)]
struct Entry {
    name: String,
    origin: Origin,
    /// Tells it from any other table that has had its name.
    serial: u64,
    /// In place of the catalog's.
    options: Option<ReadOptions>,
}

#[derive(Clone)]
enum Origin {
    Path(PathBuf),
    Encrypted(PathBuf, KeySource),
    /// There is at least one.
    Batches(Vec<RecordBatch>),
}

/// A table of one statement.
enum Opened<'a> {
    /// The enclave reads these files itself, with any keys.
    Files(Mapped, Vec<Keys>),
    /// The host reads the columns for it.
    Columns(Unread<'a>),
}

impl Opened<'_> {
    /// The table with one `serial` keeps its keys or its batches.
    fn version(&self, serial: u64) -> Option<[u8; 32]> {
        let state = match self {
            Self::Files(parts, _) => parts.version()?,
            Self::Columns(Unread::Batches(_)) => Vec::new(),
            Self::Columns(Unread::File(_) | Unread::Unused) => return None,
        };
        Some(digest::hash(&[&serial.to_le_bytes()[..], &state].concat()).0)
    }
}

enum Unread<'a> {
    File(Box<TableFile>),
    Batches(&'a [RecordBatch]),
    /// The statement does not name it.
    Unused,
}

/// A table's length, and each column's name with its values if they are wanted.
type Read = (usize, Vec<(String, Option<Column>)>);

impl Catalog {
    pub(crate) fn new(options: ReadOptions) -> Self {
        Self {
            tables: Vec::new(),
            added: 0,
            options,
            allows_unauthenticated: false,
            is_cached: false,
            rules: Vec::new(),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.tables.iter().position(|table| table.name.to_lowercase() == name.to_lowercase())
    }

    fn add(&mut self, name: &str, origin: Origin) -> Result<()> {
        ensure!(self.position(name).is_none(), "there is more than one table {}", quote(name));
        self.added += 1;
        self.tables.push(Entry { name: name.into(), origin, serial: self.added, options: None });
        Ok(())
    }

    /// Tells whether there was such a table.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        self.position(name).map(|position| self.tables.remove(position)).is_some()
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
        folders::check_exists(path)?;
        self.add(name, Origin::Path(path.into()))
    }

    /// The same, for a table that is read by its own `options`.
    pub(crate) fn add_path_with(
        &mut self,
        name: &str,
        path: &Path,
        options: ReadOptions,
    ) -> Result<()> {
        self.add_path(name, path)?;
        let options = options.with_notices(self.options.notices.clone());
        self.tables.last_mut().expect("it has been added").options = Some(options);
        Ok(())
    }

    pub(crate) fn add_folder(&mut self, folder: &Path) -> Result<()> {
        folders::tables(folder)?.iter().try_for_each(|(name, path)| self.add_path(name, path))
    }

    /// Says that the table `name`, which has been added by its path, is encrypted.
    pub(crate) fn set_keys(&mut self, name: &str, keys: KeySource) -> Result<()> {
        let position = self
            .position(name)
            .with_context(|| format!("there is a key for {}, but no such table", quote(name)))?;
        let origin = &mut self.tables[position].origin;
        let Origin::Path(path) = origin else {
            bail!("there is more than one key for {}", quote(name))
        };
        *origin = Origin::Encrypted(path.clone(), keys);
        Ok(())
    }

    pub(crate) fn query(
        &self,
        sql: &Sql,
        runtime: &Runtime,
        on_batch: OnBatch<'_>,
        watch: Watch<'_>,
    ) -> Result<()> {
        let mut mentions = Mentions::of(&sql.text)?;
        mentions.add_columns(
            self.rules.iter().flat_map(|(_, rules)| rules.person.iter().chain(&rules.join_only)),
        );
        let mentions = &mentions;
        let options = &self.options.within(runtime.settings().memory_bytes);
        let (mut mapped, mut files, mut unread, mut columns) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut versions = Vec::new();
        for Entry { name, origin, serial, options: own } in &self.tables {
            let own = own.as_ref().map(|own| own.within(runtime.settings().memory_bytes));
            let known = columns.len();
            let opened =
                open(name, origin, mentions, own.as_ref().unwrap_or(options), &mut columns)
                    .map_err(Unreadable)?;
            if let Some(own) = own.filter(|_| mentions.has_name(name)) {
                own.check_types(columns[known..].iter().map(String::as_str)).map_err(Unreadable)?;
            }
            let version = opened.version(*serial).filter(|_| self.is_cached);
            versions.extend(version.map(|version| (name.clone(), version)));
            match opened {
                Opened::Files(parts, keys) => {
                    files.push(FileTable { name: name.clone(), parts: parts.spans(), keys });
                    mapped.push(parts);
                }
                Opened::Columns(table) => unread.push((name, table)),
            }
        }
        if self.tables.iter().all(|table| mentions.has_name(&table.name)) {
            self.options.check_types(columns.iter().map(String::as_str))?;
        }
        let prepare = |(name, table): (&String, Unread<'_>)| {
            let read = match table {
                Unread::File(file) => read_file(*file, mentions)?,
                Unread::Batches(batches) => read_batches(name, batches, mentions, options)?,
                Unread::Unused => (0, Vec::new()),
            };
            anyhow::Ok(share(name, read, mentions, &self.options.notices))
        };
        // Of several errors, always the first.
        let prepared = Vec::from_par_iter(unread.into_par_iter().map(prepare));
        let (tables, _alive): (Vec<_>, Vec<_>) =
            prepared.into_iter().collect::<Result<_>>().map_err(Unreadable)?;
        watch()?;
        let statement = Statement {
            sql: sql.clone(),
            tables,
            files,
            rules: self.rules.clone(),
            allows_unauthenticated: self.allows_unauthenticated,
            versions,
            entropy: Key::of(&*random_bytes()?),
            ticks_per_second: runtime.ticks_per_second(),
            runs: None,
        };
        let _progress = Progress::of_time("running the statement");
        let check_files = || {
            let checked = mapped.iter().try_for_each(|files| files.check_unchanged());
            anyhow::Ok(checked.map_err(Unreadable)?)
        };
        let mut checked_at = None::<Instant>;
        let mut pass_on = |batch| {
            if checked_at.is_none_or(|at| at.elapsed() > CHECK_INTERVAL) {
                check_files()?;
                checked_at = Some(Instant::now());
            }
            watch()?;
            on_batch(batch)
        };
        // SAFETY: `_alive` holds the columns until the end of this function, and `mapped` the files.
        let outcome = unsafe { runtime.query(statement, &mut pass_on, watch) };
        check_files().and(outcome).map(drop)
    }
}

/// Adds the names of a plain file's columns to `columns`.
fn open<'a>(
    name: &str,
    origin: &'a Origin,
    mentions: &Mentions,
    options: &ReadOptions,
    columns: &mut Vec<String>,
) -> Result<Opened<'a>> {
    let path = match origin {
        _ if !mentions.has_name(name) => return Ok(Opened::Columns(Unread::Unused)),
        Origin::Batches(batches) => return Ok(Opened::Columns(Unread::Batches(batches))),
        Origin::Encrypted(path, source) => {
            let parts = Mapped::open(path)?;
            return parts.keys(source).map(|keys| Opened::Files(parts, keys));
        }
        Origin::Path(path) => path,
    };
    let file = TableFile::open(path, options)?;
    let names = file.names().all();
    columns.extend_from_slice(names);
    for (index, name) in names.iter().enumerate().filter(|(_, name)| mentions.has_name(name)) {
        if let Some(repeat) = file.names().repeats_of(index).min() {
            let [first, second] = [name, &names[repeat]].map(|name| quote(name));
            options.notices.give(format_args!(
                "{}: {first} is the first column of that name, and {second} the next",
                path.display()
            ));
        }
    }
    Ok(match file.for_enclave(|name| mentions.has_column(name))? {
        Some(parts) => Opened::Files(parts, Vec::new()),
        None => Opened::Columns(Unread::File(file.into())),
    })
}

/// A column that SQL cannot represent is an error only for a statement that uses it.
fn share(
    name: &str,
    (rows, columns): Read,
    mentions: &Mentions,
    notices: &Notices,
) -> (TableInfo<ColumnData>, Vec<Option<Shared>>) {
    let typed =
        columns.into_par_iter().map(|(name, column)| (name, column.map(|column| column.for_sql())));
    let described = Vec::from_par_iter(typed).into_iter().map(|(name, column)| {
        let Some(ForSql { info, values, warning }) = column else {
            return (ColumnInfo::new(&name, Err("a column was not read".into())), None);
        };
        warning
            .filter(|_| info.doubt.is_some() || mentions.has_name(&name))
            .inspect(|warning| notices.give(warning));
        (info, values)
    });
    let (columns, alive) = described.unzip();
    (TableInfo { name: name.into(), rows, columns }, alive)
}

fn read_file(file: TableFile, mentions: &Mentions) -> Result<Read> {
    let names = file.names().all().to_vec();
    let table = file.read(|index| mentions.has_column(&names[index]))?;
    Ok((
        table.rows,
        table.columns().map(|(_, name, column)| (name.into(), column.cloned())).collect(),
    ))
}

fn read_batches(
    table: &str,
    batches: &[RecordBatch],
    mentions: &Mentions,
    options: &ReadOptions,
) -> Result<Read> {
    let column = |(index, field): (usize, &arrow_schema::FieldRef)| {
        let whole = || {
            let parts: Vec<_> = batches.iter().map(|batch| batch.column(index)).collect();
            Column::of_parts(table, field.clone(), &parts, options)
        };
        Ok((field.name().clone(), mentions.has_column(field.name()).then(whole).transpose()?))
    };
    let columns = batches[0].schema_ref().fields().iter().enumerate().map(column);
    Ok((batches.iter().map(RecordBatch::num_rows).sum(), columns.collect::<Result<_>>()?))
}
