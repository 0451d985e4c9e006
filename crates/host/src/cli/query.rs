//! `sealstone query`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use arrow_array::RecordBatch;
use clap::Args;
use sealstone_crypto::IdKind;
use sealstone_engine::Mentions;
use sealstone_files::input::{ReadOptions, folders};
use sealstone_files::key_file;
use sealstone_files::output::{Destination, Format, Writer};
use sealstone_protocol::client::ClientRequest;
use sealstone_runtime::OnBatch;
use sealstone_runtime::flags::Settings;
use sealstone_terminal::{Progress, quote};

use super::keys::KeyOptions;
use super::pairs::pair;
use super::remote::Trust;
use super::rows::OutputOptions;
use crate::database::Catalog;
use crate::serving::Wanted;

/// Run a SELECT statement on files
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone query 'SELECT city, count(*) FROM people GROUP BY city' --table people=people.csv"
)]
pub(super) struct Query {
    /// One statement, which may start with EXPLAIN or EXPLAIN ANALYZE
    #[arg(allow_hyphen_values = true)]
    sql: String,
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
    /// The text to which an encrypted table is bound
    #[arg(long, value_name = "TABLE=TEXT", value_parser = pair::<String>)]
    aad_prefix: Vec<(String, String)>,
    /// Read columns that are in the clear or under AES-CTR, which anyone could have altered
    #[arg(long, requires = "key")]
    allow_unauthenticated: bool,
    /// Run it on this server. Each table is then given as --table NAME=ID
    #[arg(long, value_name = "HOST:PORT", requires = "identity")]
    #[arg(conflicts_with_all = ["folders", "key", "column_key", "aad_prefix", "ReadOptions"])]
    connect: Option<String>,
    /// The key by which the server knows you
    #[arg(long, value_name = "KEYFILE", requires = "connect")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    written: OutputOptions,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Query {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let is_private = self.connect.is_some() || !self.key.is_empty();
        let destination = self.written.destination(self.inputs()?)?.private(is_private);
        write_result(&destination, |on_batch| {
            match self.connect.as_ref().zip(self.identity.as_ref()) {
                Some((address, identity)) => self.ask_server(address, identity, on_batch),
                None => {
                    self.catalog()?
                        .query(&self.sql, &settings.start_runtime()?, on_batch, &|| Ok(()))
                }
            }
        })
    }

    /// The tables that are named, and those of the folders that the statement reads.
    fn inputs(&self) -> Result<Vec<PathBuf>> {
        let mentions = Mentions::of(&self.sql)?;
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
        for (table, key) in self.key.clone() {
            let start = format!("{table}.");
            let own = columns.extract_if(.., |(name, _)| name.starts_with(&start));
            let column_key = own.map(|(name, path)| (name[start.len()..].into(), path)).collect();
            let aad_prefix =
                prefixes.extract_if(.., |(name, _)| *name == table).last().map(|(_, text)| text);
            catalog.set_keys(&table, KeyOptions { key, column_key, aad_prefix }.read()?)?;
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

    fn ask_server(&self, address: &str, identity: &Path, on_batch: OnBatch<'_>) -> Result<()> {
        let mentions = Mentions::of(&self.sql)?;
        let pin = |(name, id): &(String, String)| {
            let needs_id = || {
                format!("with --connect, {} needs the id that its owner has given you", quote(name))
            };
            Ok((name.clone(), IdKind::Table.parse(id).map_err(Error::msg).with_context(needs_id)?))
        };
        let tables = self.named.iter().filter(|(name, _)| mentions.has_name(name)).map(pin);
        let tables = tables.collect::<Result<Vec<_>>>()?;
        ensure!(!tables.is_empty(), "with --connect, each table must be given as --table NAME=ID");
        let mut client = self.trust.connect(address, &key_file::read(identity)?, Wanted::Tables)?;
        let progress = Progress::of_time("waiting for the server");
        let received = client.request(&ClientRequest::Query { text: self.sql.clone(), tables })?;
        drop((client, progress));
        received.decode(on_batch)
    }
}

/// Writes the batches that `run` passes on.
pub(super) fn write_result(
    destination: &Destination,
    run: impl FnOnce(OnBatch<'_>) -> Result<()>,
) -> Result<()> {
    let mut writer = None;
    run(&mut |batch| match &mut writer {
        Some(writer) => Writer::write(writer, &batch),
        None => writer.insert(create(destination, &batch)?).write(&batch),
    })?;
    writer.map_or(Ok(()), Writer::finish)
}

fn create(destination: &Destination, first: &RecordBatch) -> Result<Writer> {
    let (mut names, mut seen) =
        (first.schema_ref().fields().iter().map(|field| field.name()), HashSet::new());
    if let Some(name) =
        names.find(|name| !seen.insert(*name)).filter(|_| destination.format == Format::Parquet)
    {
        bail!("a Parquet file cannot have two columns {}; rename one with AS", quote(name));
    }
    Writer::create(destination, first.schema())
}
