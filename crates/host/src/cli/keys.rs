//! `sealstone keygen` and `sealstone identity`, and the flags that give the keys of one table.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, digest};
use sealstone_files::input::{KeySource, Kms, Mapped};
use sealstone_files::key_file;
use sealstone_protocol::sql::Keys;
use sealstone_terminal::print_line;

use super::pairs::pair;
use crate::store::local;

/// Make a key of 256 bits, for a table or for an analyst
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone keygen -o hospital.key")]
pub(super) struct Keygen {
    /// A new file, which only you can read
    #[arg(short, long, value_name = "KEYFILE")]
    output: PathBuf,
}

impl Keygen {
    pub(super) fn run(self) -> Result<()> {
        key_file::create(&self.output, &Key::of(&*sealstone_runtime::random_bytes()?))
    }
}

/// Print what others know a key's holder by, or the id of a table or a database; none is secret
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone identity patients.parquet --key hospital.key")]
#[command(mut_arg("key", |key| key.required(true)))]
pub(super) struct ShowIdentity {
    /// An encrypted Parquet file, a folder of parts, or a database
    file: Option<PathBuf>,
    #[command(flatten)]
    keys: KeyOptions,
}

impl ShowIdentity {
    pub(super) fn run(self) -> Result<()> {
        let key = self.keys.own_key()?;
        let owner = Identity::of(&key).public();
        let Some(path) = self.file else { return print_line(IdKind::Identity.format(owner)) };
        if let Some(id) = local::id_of(&path, &key)? {
            return print_line(IdKind::Database.format(id));
        }
        let table = Mapped::open(&path)?;
        table.describe(&path.to_string_lossy(), &table.keys(&self.keys.source_with(key)?)?)?;
        let digest = table.digest();
        table.check_unchanged()?;
        print_line(IdKind::Table.format(digest::table_id(owner, digest)))
    }
}

#[derive(Args)]
pub(super) struct KeyOptions {
    /// A file with the key in hexadecimal
    #[arg(long, value_name = "KEYFILE")]
    pub(super) key: Option<PathBuf>,
    /// The key of a column that has its own
    #[arg(long, value_name = "COL=KEYFILE", value_parser = pair::<PathBuf>, conflicts_with = "kms_command")]
    pub(super) column_key: Vec<(String, PathBuf)>,
    /// A program, with any arguments, that has a KMS unwrap the keys in the table's files
    #[arg(long, value_name = "COMMAND", value_parser = |text: &str| text.parse().map(Arc::<Kms>::new))]
    pub(super) kms_command: Option<Arc<Kms>>,
    /// The text to which the file is bound
    #[arg(long, value_name = "TEXT")]
    pub(super) aad_prefix: Option<String>,
}

impl KeyOptions {
    pub(super) fn are_given(&self) -> bool {
        self.key.is_some()
            || self.kms_command.is_some()
            || !self.column_key.is_empty()
            || self.aad_prefix.is_some()
    }

    /// That of `--key`. Its holder is the owner, whichever keys the files have.
    pub(super) fn own_key(&self) -> Result<Key> {
        key_file::read(self.key.as_ref().context("--key is needed")?)
    }

    /// Where the keys of the table's files come from.
    pub(super) fn source(&self) -> Result<KeySource> {
        self.wrapped().map_or_else(|| self.source_with(self.own_key()?), Ok)
    }

    /// The same, once the [own key](Self::own_key) has been read, which may have come through a pipe.
    pub(super) fn source_with(&self, footer: Key) -> Result<KeySource> {
        let columns =
            self.column_key.iter().map(|(name, path)| Ok((name.clone(), key_file::read(path)?)));
        let (columns, aad_prefix) =
            (columns.collect::<Result<_>>()?, self.aad_prefix.clone().map(Into::into));
        Ok(self.wrapped().unwrap_or(KeySource::Shared(Keys { footer, columns, aad_prefix })))
    }

    fn wrapped(&self) -> Option<KeySource> {
        Some(KeySource::Wrapped(self.kms_command.clone()?, self.aad_prefix.clone().map(Into::into)))
    }
}
