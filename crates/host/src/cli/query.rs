//! `sealstone query`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use clap::Args;

use super::Settings;
use super::rows::OutputOptions;
use crate::database::Catalogue;
use crate::input::ReadOptions;
use crate::output::{Destination, Format, Writer};
use crate::terminal::quote;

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
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = parse_table)]
    named: Vec<(String, PathBuf)>,
    /// A folder in which each CSV file, Parquet file and subfolder is a table of that name
    #[arg(long = "tables", value_name = "DIR")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    written: OutputOptions,
    #[command(flatten)]
    reading: ReadOptions,
}

fn parse_table(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts
        .map(|(name, path)| (name.into(), path.into()))
        .ok_or("expected a name and a path, as in people=people.csv")
}

impl Query {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let mut catalogue = Catalogue::new(self.reading);
        self.named.iter().try_for_each(|(name, path)| catalogue.add_path(name, path))?;
        self.folders.iter().try_for_each(|folder| catalogue.add_folder(folder))?;
        let (destination, mut writer) = (self.written.destination(), None);
        catalogue.query(&self.sql, &settings.start_runtime()?, &mut |batch| match &mut writer {
            Some(writer) => Writer::write(writer, &batch),
            None => writer.insert(create(&destination, &batch)?).write(&batch),
        })?;
        writer.map_or(Ok(()), Writer::finish)
    }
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
