//! `sealstone check`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use arrow_array::RecordBatchIterator;
use clap::Args;
use sealstone_files::input::{ReadOptions, folders};
use sealstone_protocol::sql::{Literal, Sql};
use sealstone_runtime::flags::Settings;
use sealstone_terminal::{Notices, escape, notice, print_line, quote};

use super::pairs::pair;
use super::query::{parameter, write_statement};
use super::rows::OutputOptions;
use crate::agreement::{Agreement, review};
use crate::database::Catalog;
use crate::remote::announce_threshold;

/// Show what each statement of an agreement reads and reveals, or rehearse one; this needs no key and no server
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone check study.toml")]
#[command(mut_group("OutputOptions", |group| group.requires("run")))]
#[command(mut_group("ReadOptions", |group| group.requires("run")))]
pub(super) struct Check {
    /// The agreement
    file: PathBuf,
    /// Run this statement here, on plain files and under the agreement's rules
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
    /// The value of $NAME in that statement
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter, requires = "run")]
    parameters: Vec<(String, String)>,
    /// A CSV or Parquet file, or a folder of parts, that stands in for a table
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = pair::<PathBuf>, requires = "run")]
    named: Vec<(String, PathBuf)>,
    /// A folder that has such a file for each table, under its name
    #[arg(long = "tables", value_name = "DIR", requires = "run")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    written: OutputOptions,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Check {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let agreement = Agreement::read(&self.file)?;
        if let Err(expired) = agreement.check_in_force() {
            notice(format_args!("warning: {expired}"));
        }
        if let Some(name) = &self.run {
            return self.rehearse(&agreement, name, settings);
        }
        let sections = review(&agreement).into_iter().map(|(heading, facts)| {
            let lines = facts.iter().map(|(kind, fact)| format!("\n  {kind:<10} {}", escape(fact)));
            heading + &String::from_iter(lines)
        });
        print_line(Vec::from_iter(sections).join("\n\n"))
    }

    fn rehearse(&self, agreement: &Agreement, name: &str, settings: &Settings) -> Result<()> {
        let statement = agreement.statement(name)?;
        let given = self
            .parameters
            .iter()
            .map(|(name, value)| (name.clone(), Literal::Text(value.clone())));
        let parameters = statement.conditions.values(&Vec::from_iter(given)).map_err(Error::msg)?;
        let mut named = BTreeSet::new();
        for (name, _) in &self.named {
            ensure!(
                named.insert(&agreement.table(name)?.info.name),
                "there is more than one table {}",
                quote(name)
            );
        }
        let mut files = self.named.clone();
        files
            .extend(self.folder.as_deref().map(folders::tables).transpose()?.into_iter().flatten());

        let (mut catalog, mut inputs) = (Catalog::new(ReadOptions::default()), vec![&self.file]);
        for table in agreement.tables_read_by(statement) {
            let name = &table.info.name;
            let (_, path) = files
                .iter()
                .find(|(own, _)| own.to_lowercase() == name.to_lowercase())
                .with_context(|| {
                    format!("{} needs a file; pass --table {name}=PATH, or --tables", quote(name))
                })?;
            let (batches, mut all) = (table.read(path, &self.reading)?, Vec::new());
            let schema = batches.schema()?;
            batches.stream(&mut |batch| {
                all.push(Ok(batch));
                Ok(())
            })?;
            catalog.add_batches(name, RecordBatchIterator::new(all, schema))?;
            catalog.rules.push((name.clone(), table.rules.clone()));
            inputs.push(path);
        }
        let (destination, runtime) = (self.written.destination(inputs)?, settings.start_runtime()?);
        agreement
            .threshold(statement)
            .inspect(|&people| announce_threshold(people, &Notices::printed()));
        let sql = Sql { text: statement.sql.clone(), parameters, now_micros: None };
        write_statement(&destination, |on_batch| {
            catalog.query(&sql, &runtime, on_batch, &|| Ok(()))
        })
    }
}
