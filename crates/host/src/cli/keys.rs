//! `sealstone keygen` and `sealstone identity`, and the flags that give the keys of one table.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, digest};
use sealstone_files::input::Mapped;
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
pub(super) struct ShowIdentity {
    /// An encrypted Parquet file, a folder of parts, or a database
    file: Option<PathBuf>,
    #[command(flatten)]
    keys: KeyOptions,
}

impl ShowIdentity {
    pub(super) fn run(self) -> Result<()> {
        let keys = self.keys.read()?;
        let owner = Identity::of(&keys.footer).public();
        let Some(path) = self.file else { return print_line(IdKind::Identity.format(owner)) };
        if let Some(id) = local::id_of(&path, &keys.footer)? {
            return print_line(IdKind::Database.format(id));
        }
        let table = Mapped::open(&path)?;
        let digest = table.with_table(&keys, |_| Ok(table.digest()))?;
        print_line(IdKind::Table.format(digest::table_id(owner, digest)))
    }
}

#[derive(Args)]
pub(super) struct KeyOptions {
    /// A file with the key in hexadecimal
    #[arg(long, value_name = "KEYFILE")]
    pub(super) key: PathBuf,
    /// The key of a column that has its own
    #[arg(long, value_name = "COL=KEYFILE", value_parser = pair::<PathBuf>)]
    pub(super) column_key: Vec<(String, PathBuf)>,
    /// The text to which the file is bound
    #[arg(long, value_name = "TEXT")]
    pub(super) aad_prefix: Option<String>,
}

impl KeyOptions {
    pub(super) fn read(&self) -> Result<Keys> {
        let columns =
            self.column_key.iter().map(|(name, path)| Ok((name.clone(), key_file::read(path)?)));
        Ok(Keys {
            footer: key_file::read(&self.key)?,
            columns: columns.collect::<Result<_>>()?,
            aad_prefix: self.aad_prefix.clone().map(Into::into),
        })
    }
}
