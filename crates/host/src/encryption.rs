//! Writes a table as encrypted Parquet.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use clap::ValueEnum;
use parquet::encryption::encrypt::FileEncryptionProperties;
use sealstone_crypto::Key;
use sealstone_crypto::channel::Identity;
use sealstone_files::check_output;
use sealstone_files::input::{
    Batches, Description, KeySource, MIDDLE_KEY_BYTES, ReadOptions, TableFile, Widenings, folders,
};
use sealstone_files::output::{Codec, Destination, FolderWriter, Pages, write_result};
use sealstone_parquet::{MAX_FIELDS, MAX_NAME_BYTES};
use sealstone_protocol::Size;
use sealstone_protocol::sql::Keys;

use crate::agreement::Agreement;
use crate::config::key_of;
use crate::error::Unreadable;
use crate::inbox::Inbox;
use crate::{Error, InterruptHandle, Notice, Reading};

/// What `sealstone encrypt` does. Run it on a machine that you trust.
///
/// ```
/// use sealstone::Encryption;
///
/// # let folder = tempfile::tempdir()?;
/// # let (output, key) = (folder.path().join("claims.parquet"), [7; 32]);
/// let input = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/claims.csv");
/// let columns = Encryption::new(input, &output, &key)?.run()?;
/// assert!(columns.num_rows() > 1 && output.exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Encryption {
    pub(crate) input: PathBuf,
    pub(crate) output: PathBuf,
    pub(crate) key: Key,
    /// An agreement, and which of its tables this is.
    pub(crate) agreed: Option<(PathBuf, String)>,
    pub(crate) aad_prefix: Option<String>,
    pub(crate) compression: Codec,
    pub(crate) partition_by: Vec<String>,
    pub(crate) append: bool,
    pub(crate) reading: ReadOptions,
    pub(crate) interrupt: InterruptHandle,
    pub(crate) inbox: Inbox,
}

impl Encryption {
    /// From a CSV or Parquet file, or a folder of parts, to a file that is replaced only on success, or to a
    /// folder. `key` has 16 or 32 bytes.
    pub fn new(
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        key: &[u8],
    ) -> Result<Self, Error> {
        let inbox = Inbox::default();
        Ok(Self {
            input: input.as_ref().into(),
            output: output.as_ref().into(),
            key: key_of(key)?,
            agreed: None,
            aad_prefix: None,
            compression: Codec::Auto,
            partition_by: Vec::new(),
            append: false,
            reading: ReadOptions::default().with_notices(inbox.notices()),
            interrupt: InterruptHandle::new(),
            inbox,
        })
    }

    /// Writes just the columns that an `agreement` declares for its `table`, with their types.
    pub fn with_agreement(self, agreement: impl AsRef<Path>, table: &str) -> Self {
        Self { agreed: Some((agreement.as_ref().into(), table.into())), ..self }
    }

    /// Binds the files to this text, which a reader can then demand.
    pub fn with_aad_prefix(self, prefix: &str) -> Self {
        Self { aad_prefix: Some(prefix.into()), ..self }
    }

    /// Stores pages as `--compression` with this `name` does.
    pub fn with_compression(self, name: &str) -> Result<Self, Error> {
        let unknown = |_| {
            let all = Codec::value_variants().iter().filter_map(Codec::to_possible_value);
            let all = Vec::from_iter(all.map(|codec| codec.get_name().to_owned()));
            Error::invalid(format!("the compression must be one of {}", all.join(", ")))
        };
        Ok(Self { compression: Codec::from_str(name, true).map_err(unknown)?, ..self })
    }

    /// Writes a folder such as `year=2024` for each value of these `columns`, which is then **not secret**.
    pub fn with_partitions(self, columns: Vec<String>) -> Self {
        Self { partition_by: columns, ..self }
    }

    /// Adds the rows to the table in the output folder, as new parts.
    pub fn appending(self) -> Self {
        Self { append: true, ..self }
    }

    /// Reads the input in this way.
    pub fn with_reading(self, reading: Reading) -> Self {
        Self { reading: reading.0.with_notices(self.inbox.notices()), ..self }
    }

    /// A handle with which another thread can stop it, once the input's types have been found.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.interrupt.clone()
    }

    /// Returns the name and the type of each column that it has written, and any note on it.
    pub fn run(&self) -> Result<RecordBatch, Error> {
        self.write().map_err(Error::of_setup)
    }

    /// The notices since the last call, such as that a line was taken for the header.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.inbox.take()
    }

    pub(crate) fn write(&self) -> Result<RecordBatch> {
        ensure!(
            self.key.bytes().len() != MIDDLE_KEY_BYTES,
            "files with keys of 192 bits can be read, but not written"
        );
        check_output(&self.output, self.agreed.iter().map(|(path, _)| path).chain([&self.input]))?;
        let agreement = self.agreed.as_ref().map(|(path, _)| Agreement::read(path)).transpose()?;
        let agreed = agreement.as_ref().zip(self.agreed.as_ref().map(|(_, table)| table));
        let table = agreed
            .map(|(agreement, name)| agreement.table_of(Identity::of(&self.key).public(), name))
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
            footer: self.key.clone(),
            columns: Vec::new(),
            aad_prefix: self.aad_prefix.clone().map(Into::into),
        };
        let encryption = Some(properties(&keys)?);
        let old = self.old_table(keys)?;
        let reading =
            self.reading.expecting(old.iter().flat_map(TableFile::expected_kinds).collect());
        let batches = match table {
            Some(table) => table.read(&self.input, &reading),
            None => self.open(&reading).and_then(Batches::new),
        };
        let batches = batches.map_err(Unreadable)?;
        batches.review().map_err(Unreadable)?;

        let pages = Pages { codec, encryption, decisions: batches.file().decisions() };
        let columns = batches.describe();
        if self.writes_folder() {
            self.write_parts(batches, old.as_ref(), pages)?;
        } else {
            write_result(&Destination::parquet(self.output.clone(), pages), |on_batch| {
                batches.stream(&mut |batch| self.interrupt.check().and_then(|()| on_batch(batch)))
            })?;
        }
        Description::rows(&columns)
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
        batches.stream(&mut |batch| {
            self.interrupt.check()?;
            widenings.check(&batch).and_then(|()| writer.write(&batch))
        })?;
        writer.finish(&schema)?;
        if !keys.is_empty() {
            let names =
                Vec::from_iter(keys.iter().map(|&key| &**schema.field(key).name())).join(", ");
            self.reading.notices.give(format_args!(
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
