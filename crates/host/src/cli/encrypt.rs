//! `sealstone encrypt`.

use std::path::{self, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use parquet::encryption::encrypt::FileEncryptionProperties;
use sealstone_crypto::channel::Identity;
use sealstone_files::input::{
    Batches, KeySource, MIDDLE_KEY_BYTES, ReadOptions, TableFile, Widenings, folders,
};
use sealstone_files::output::{Codec, Destination, FolderWriter, Pages};
use sealstone_files::{check_output, key_file};
use sealstone_parquet::{MAX_FIELDS, MAX_NAME_BYTES};
use sealstone_protocol::Size;
use sealstone_protocol::sql::Keys;
use sealstone_terminal::notice;

use super::describe::print_columns;
use super::rows::write_result;
use crate::agreement::Agreement;

/// Write a table as encrypted Parquet, and print its columns; run this on a machine that you trust
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone encrypt patients.csv -o patients.parquet --key hospital.key"
)]
pub(super) struct Encrypt {
    /// A CSV or Parquet file, a folder of parts, or - for standard input
    input: PathBuf,
    /// The encrypted file, which is replaced only on success, or a folder for its parts
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// A file with a key of 128 or 256 bits, as keygen writes it
    #[arg(long, value_name = "KEYFILE")]
    key: PathBuf,
    /// Write just the columns that this agreement declares, with their types
    #[arg(long, value_name = "FILE", requires = "table")]
    agreement: Option<PathBuf>,
    /// Which of its tables this is
    #[arg(long = "as", value_name = "TABLE", requires = "agreement")]
    table: Option<String>,
    /// Bind the file to this text, which a reader can then demand
    #[arg(long, value_name = "TEXT")]
    aad_prefix: Option<String>,
    /// How pages are stored: auto is the fastest to query, and none, which is plain, suits oblivious joins
    #[arg(long, value_enum, default_value_t = Codec::Auto)]
    compression: Codec,
    /// Write a folder such as year=2024 for each value of these columns, which is then not secret
    #[arg(long, value_name = "COL[,...]", value_delimiter = ',')]
    partition_by: Vec<String>,
    /// Add the rows to the table in the output folder, as new parts
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Encrypt {
    pub(super) fn run(self) -> Result<()> {
        let key = key_file::read(&self.key)?;
        key_file::check_name(&self.key)?;
        ensure!(
            key.bytes().len() != MIDDLE_KEY_BYTES,
            "files with keys of 192 bits can be read, but not written"
        );
        check_output(&self.output, self.agreement.iter().chain([&self.input]))?;
        let agreement = self.agreement.as_deref().map(Agreement::read).transpose()?;
        let agreed = agreement.as_ref().zip(self.table.as_ref());
        let table = agreed
            .map(|(agreement, name)| agreement.table_of(Identity::of(&key).public(), name))
            .transpose()?;
        let is_oblivious = agreement
            .as_ref()
            .zip(table)
            .is_some_and(|(agreement, table)| agreement.is_read_obliviously(table));
        ensure!(
            !is_oblivious || matches!(self.compression, Codec::Auto | Codec::None),
            "the agreement has it read obliviously, for which it must not be compressed"
        );
        let codec = if is_oblivious { Codec::None } else { self.compression };
        let keys = Keys {
            footer: key,
            columns: Vec::new(),
            aad_prefix: self.aad_prefix.clone().map(Into::into),
        };
        let encryption = Some(properties(&keys)?);
        let old = self.old_table(keys)?;
        let reading =
            self.reading.expecting(old.iter().flat_map(TableFile::expected_kinds).collect());
        let batches = match table {
            Some(table) => table.read(&self.input, &reading)?,
            None => Batches::new(self.open(&reading)?)?,
        };
        batches.review()?;

        let pages = Pages { codec, encryption, decisions: batches.file().decisions() };
        let columns = batches.describe();
        if self.writes_folder() {
            self.write_parts(batches, old.as_ref(), pages)?;
        } else {
            write_result(&Destination::parquet(self.output, pages), |on_batch| {
                batches.stream(on_batch)
            })?;
        }
        print_columns(&columns)
    }

    fn open(&self, reading: &ReadOptions) -> Result<TableFile> {
        let file = TableFile::open_alone(&self.input, reading)?;
        check_readable(file.names().all())
            .with_context(|| format!("cannot encrypt {}", self.input.display()))?;
        Ok(file)
    }

    fn writes_folder(&self) -> bool {
        let ends_in_slash = self.output.to_string_lossy().ends_with(path::is_separator);
        self.append || !self.partition_by.is_empty() || self.output.is_dir() || ends_in_slash
    }

    /// The table that is in the output folder already, and that `keys` must open.
    fn old_table(&self, keys: Keys) -> Result<Option<TableFile>> {
        if !folders::has_entries(&self.output) {
            return Ok(None);
        }
        ensure!(
            self.append,
            "the folder {} is not empty; --append adds to the table in it, and to replace that, remove it first",
            self.output.display()
        );
        TableFile::open_encrypted(
            &self.output,
            &KeySource::Shared(keys),
            false,
            &Default::default(),
        )
        .map(Some)
    }

    fn write_parts(&self, batches: Batches, old: Option<&TableFile>, pages: Pages) -> Result<()> {
        let schema = batches.schema()?;
        let position = |name: &str| {
            let file = batches.file();
            anyhow::Ok(schema.index_of(&file.names().all()[file.find(name)?])?)
        };
        let mut keys =
            self.partition_by.iter().map(|name| position(name)).collect::<Result<Vec<_>>>()?;
        let mut widenings = Widenings::default();
        if let Some(old) = old {
            let mut check = || {
                let names = old.partition_columns()?;
                let its = names.iter().map(|name| position(name)).collect::<Result<Vec<_>>>()?;
                ensure!(
                    keys.is_empty() || keys == its,
                    "it is partitioned otherwise; leave out --partition-by"
                );
                let is_spelt_alike =
                    its.iter().zip(&names).all(|(&key, name)| schema.field(key).name() == name);
                ensure!(
                    is_spelt_alike,
                    "its folders have the names {}, in that very spelling",
                    names.join(", ")
                );
                keys = its;
                old.check_addable(&schema, &self.reading.notices)
            };
            widenings =
                check().with_context(|| format!("cannot add to {}", self.output.display()))?;
        }
        let mut writer = FolderWriter::create(&self.output, &schema, &keys, pages)?;
        batches.stream(&mut |batch| widenings.check(&batch).and_then(|()| writer.write(&batch)))?;
        writer.finish(&schema)?;
        if !keys.is_empty() {
            let names =
                Vec::from_iter(keys.iter().map(|&key| &**schema.field(key).name())).join(", ");
            notice(format_args!(
                "the values of {names} are in the names of folders, which are not encrypted"
            ));
        }
        Ok(())
    }
}

fn properties(keys: &Keys) -> Result<Arc<FileEncryptionProperties>> {
    let mut encryption = FileEncryptionProperties::builder(keys.footer.bytes().into());
    if let Some(prefix) = &keys.aad_prefix {
        ensure!((1..=500).contains(&prefix.len()), "an AAD prefix must have from 1 to 500 bytes");
        encryption = encryption.with_aad_prefix(prefix.clone()).with_aad_prefix_storage(true);
    }
    Ok(encryption.build()?)
}

/// Fails unless an enclave could read a file with columns of these `names`.
fn check_readable(names: &[String]) -> Result<()> {
    ensure!(
        names.len() <= MAX_FIELDS,
        "it has {} columns, and the limit of an encrypted table is {MAX_FIELDS}",
        names.len()
    );
    ensure!(
        names.iter().map(String::len).sum::<usize>() <= MAX_NAME_BYTES,
        "the names of its columns are together longer than the limit of {}",
        Size(MAX_NAME_BYTES)
    );
    Ok(())
}
