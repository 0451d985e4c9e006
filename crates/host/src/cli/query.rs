//! `sealstone query`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef};
use clap::{ArgGroup, Args};
use sealstone_crypto::IdKind;
use sealstone_files::input::{ReadOptions, folders};
use sealstone_files::key_file;
use sealstone_files::output::{Destination, Format, write_result};
use sealstone_protocol::client::{self, Tables};
use sealstone_protocol::sql::Sql;
use sealstone_runtime::OnBatch;
use sealstone_runtime::flags::Settings;
use sealstone_sql::Mentions;
use sealstone_terminal::quote;

use super::keys::KeyOptions;
use super::pairs::pair;
use super::remote::Trust;
use super::rows::OutputOptions;
use crate::agreement::Agreement;
use crate::database::{Catalog, with_values};

/// Run a SELECT statement on files
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone query 'SELECT city, count(*) FROM people GROUP BY city' --table people=people.csv"
)]
#[command(group = ArgGroup::new("keys").args(["key", "kms_command"]).multiple(true))]
#[command(group = ArgGroup::new("server").args(["connect", "agreement"]).multiple(true).requires("identity")
    .conflicts_with_all(["folders", "key", "column_key", "kms_command", "aad_prefix", "ReadOptions"]))]
pub(super) struct Query {
    /// One statement, which may start with DESCRIBE, EXPLAIN or EXPLAIN ANALYZE
    #[arg(allow_hyphen_values = true, required_unless_present = "agreement")]
    sql: Option<String>,
    /// Run a statement of this agreement on its server
    #[arg(long, value_name = "FILE", requires = "run", conflicts_with_all = ["sql", "named"])]
    agreement: Option<PathBuf>,
    /// The name of that statement
    #[arg(long, value_name = "NAME", requires = "agreement", conflicts_with = "sql")]
    run: Option<String>,
    /// The value of $NAME in the statement, or with a number for NAME, of that ? in it
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
    /// A table: a CSV or Parquet file, a folder of parts, or - for standard input
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = pair::<String>)]
    named: Vec<(String, String)>,
    /// A folder in which each CSV file, Parquet file and subfolder is a table of that name
    #[arg(long = "tables", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The key of an encrypted table. The key and the result pass through this process, outside
    /// the enclave; on a machine that you do not trust, use serve
    #[arg(long, value_name = "TABLE=KEYFILE", value_parser = pair::<PathBuf>)]
    key: Vec<(String, PathBuf)>,
    /// The key of a column that has its own
    #[arg(long, value_name = "TABLE.COL=KEYFILE", value_parser = pair::<PathBuf>)]
    column_key: Vec<(String, PathBuf)>,
    /// A program, with any arguments, that has a KMS unwrap the keys in the files of a table
    #[arg(long, value_name = "TABLE=COMMAND", value_parser = pair::<String>)]
    kms_command: Vec<(String, String)>,
    /// The text to which an encrypted table is bound
    #[arg(long, value_name = "TABLE=TEXT", value_parser = pair::<String>)]
    aad_prefix: Vec<(String, String)>,
    /// Read columns that are in the clear or under AES-CTR, which anyone could have altered
    #[arg(long, requires = "keys")]
    allow_unauthenticated: bool,
    /// Run it on this server. Each table is then given as --table NAME=ID
    #[arg(long, value_name = "HOST:PORT")]
    connect: Option<String>,
    /// The key by which the server knows you
    #[arg(long, value_name = "KEYFILE", requires = "server")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    written: OutputOptions,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Query {
    pub(super) fn run(mut self, settings: &Settings) -> Result<()> {
        let is_private =
            self.identity.is_some() || !self.key.is_empty() || !self.kms_command.is_empty();
        let destination = self.written.destination(self.inputs()?)?.private(is_private);
        write_statement(&destination, |on_batch| match self.identity.take() {
            Some(identity) => self.ask_server(&identity, on_batch),
            None => self.catalog()?.query(
                &self.statement(),
                &settings.start_runtime()?,
                on_batch,
                &|| Ok(()),
            ),
        })
    }

    fn statement(&self) -> Sql {
        let values = self.parameters.iter().map(|(name, value)| (&**name, value.as_str().into()));
        with_values(self.sql.as_deref().unwrap_or_default(), &Vec::from_iter(values))
    }

    /// The tables that are named, and those of the folders that the statement reads.
    fn inputs(&self) -> Result<Vec<PathBuf>> {
        let Some(sql) = &self.sql else { return Ok(Vec::from_iter(self.agreement.clone())) };
        let mentions = Mentions::of(sql)?;
        let mut inputs = Vec::from_iter(self.named.iter().map(|(_, path)| PathBuf::from(path)));
        for folder in &self.folders {
            let tables = folders::tables(folder)?.into_iter();
            inputs
                .extend(tables.filter(|(name, _)| mentions.has_table(name)).map(|(_, path)| path));
        }
        Ok(inputs)
    }

    fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::new(self.reading.clone());
        catalog.allows_unauthenticated = self.allow_unauthenticated;
        self.named.iter().try_for_each(|(name, path)| catalog.add_path(name, Path::new(path)))?;
        self.folders.iter().try_for_each(|folder| catalog.add_folder(folder))?;
        let (mut columns, mut prefixes) = (self.column_key.clone(), self.aad_prefix.clone());
        let with_keys = self.key.iter().map(|(table, key)| (table, Some(key.clone()), None));
        let with_kms = self.kms_command.iter().map(|(table, command)| (table, None, Some(command)));
        for (table, key, command) in with_keys.chain(with_kms) {
            let kms_command = command
                .map(|command| command.parse().map(Arc::new))
                .transpose()
                .map_err(Error::msg)?;
            let start = format!("{table}.");
            let own = columns.extract_if(.., |(name, _)| key.is_some() && name.starts_with(&start));
            let column_key = own.map(|(name, path)| (name[start.len()..].into(), path)).collect();
            let aad_prefix =
                prefixes.extract_if(.., |(name, _)| name == table).last().map(|(_, text)| text);
            catalog.set_keys(
                table,
                KeyOptions { key, column_key, kms_command, aad_prefix }.source()?,
            )?;
        }
        match columns
            .iter()
            .map(|(name, _)| name)
            .chain(prefixes.iter().map(|(name, _)| name))
            .next()
        {
            Some(name) => bail!("{} does not name a table that has a --key", quote(name)),
            None => Ok(catalog),
        }
    }

    fn ask_server(&self, identity: &Path, on_batch: OnBatch<'_>) -> Result<()> {
        let key = key_file::read(identity)?;
        let agreement = self.agreement.as_deref().map(Agreement::read).transpose()?;
        let party = self.trust.party(key, self.connect.as_deref(), agreement)?;
        match &self.run {
            Some(name) => party.run(name, self.statement().parameters, on_batch),
            None => party.query(request_for(self.statement(), &self.named)?, on_batch),
        }
        .map(drop)
    }
}

/// Writes the result of a statement, which `run` passes on.
pub(super) fn write_statement(
    destination: &Destination,
    run: impl FnOnce(OnBatch<'_>) -> Result<()>,
) -> Result<()> {
    let keeps_zones = destination.format == Format::Parquet;
    write_result(destination, |on_batch| {
        run(&mut |batch| on_batch(if keeps_zones { batch } else { without_time_zones(batch)? }))
    })
}

/// Unlike that of a [`pair`], the value can be empty.
pub(super) fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("expected a name, = and a value, as in year=2024")?;
    Ok((name.into(), value.into()))
}

/// Asks a server for `sql`, on those of the `named` tables that it mentions, each pinned to its id.
pub(super) fn request_for(sql: Sql, named: &[(String, String)]) -> Result<client::Query> {
    let mentions = Mentions::of(&sql.text)?;
    let pin = |(name, id): &(String, String)| {
        let needs_id =
            || format!("with --connect, {} needs the id that its owner has given you", quote(name));
        Ok((name.clone(), IdKind::Table.parse(id).map_err(Error::msg).with_context(needs_id)?))
    };
    let tables = named.iter().filter(|(name, _)| mentions.has_name(name)).map(pin);
    let tables = tables.collect::<Result<Vec<_>>>()?;
    ensure!(!tables.is_empty(), "with --connect, each table must be given as --table NAME=ID");
    Ok(client::Query { sql, tables: Tables::Pinned(tables) })
}

/// As text, a statement's timestamps are all written alike, in UTC, whether or not they are marked so.
fn without_time_zones(batch: RecordBatch) -> Result<RecordBatch> {
    let column = |(field, array): (&FieldRef, &ArrayRef)| {
        let array = match *array.data_type() {
            DataType::Timestamp(unit, Some(_)) => {
                arrow_cast::cast(array, &DataType::Timestamp(unit, None))?
            }
            _ => array.clone(),
        };
        Ok((field.name().clone(), array, true))
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(column);
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}
