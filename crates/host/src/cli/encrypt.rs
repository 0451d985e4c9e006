//! `sealstone encrypt` and `sealstone decrypt`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use parquet::encryption::encrypt::FileEncryptionProperties;
use sealstone_files::input::{self, Batches, ReadOptions};
use sealstone_files::output::{Codec, Destination, Pages};
use sealstone_files::{check_output, key_file};
use sealstone_parquet::{MAX_FIELDS, MAX_NAME_BYTES};
use sealstone_protocol::Size;

use super::keys::KeyOptions;
use super::query::write_result;
use super::rows::OutputOptions;

/// The length of a key that the `parquet` crate lacks.
const MIDDLE_KEY_BYTES: usize = 24;

/// Write a table as encrypted Parquet; run this on a machine that you trust
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone encrypt patients.csv -o patients.parquet --key hospital.key"
)]
pub(super) struct Encrypt {
    /// A CSV or Parquet file, a folder of parts, or - for standard input
    input: PathBuf,
    /// The encrypted file, which is replaced only on success
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A file with a key of 128 or 256 bits, as keygen writes it
    #[arg(long, value_name = "KEYFILE")]
    key: PathBuf,
    /// Bind the file to this text, which a reader can then demand
    #[arg(long, value_name = "TEXT")]
    aad_prefix: Option<String>,
    /// How pages are compressed; none also does without dictionaries, and suits oblivious joins
    #[arg(long, value_enum, default_value_t = Codec::Snappy)]
    compression: Codec,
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
        check_output(&self.output, [&self.input])?;
        let mut encryption = FileEncryptionProperties::builder(key.bytes().into());
        if let Some(prefix) = self.aad_prefix {
            ensure!(
                (1..=500).contains(&prefix.len()),
                "an AAD prefix must have from 1 to 500 bytes"
            );
            encryption = encryption.with_aad_prefix(prefix.into()).with_aad_prefix_storage(true);
        }
        let pages = Pages { codec: self.compression, encryption: Some(encryption.build()?) };
        let destination = Destination::parquet(self.output, pages);
        let batches = Batches::open(&self.input, &self.reading)?;
        check_readable(batches.names())
            .with_context(|| format!("cannot encrypt {}", self.input.display()))?;
        write_result(&destination, |on_batch| batches.stream(on_batch))
    }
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

/// Write encrypted Parquet as plain CSV or Parquet; run this on a machine that you trust
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone decrypt patients.parquet -o patients.csv --key hospital.key"
)]
pub(super) struct Decrypt {
    /// An encrypted Parquet file, or a folder of parts
    input: PathBuf,
    #[command(flatten)]
    keys: KeyOptions,
    /// Read columns that are in the clear or under AES-CTR, which anyone could have altered
    #[arg(long)]
    allow_unauthenticated: bool,
    #[command(flatten)]
    written: OutputOptions,
}

impl Decrypt {
    pub(super) fn run(self) -> Result<()> {
        let keys = self.keys.read()?;
        let destination = self.written.destination([&self.input])?.private(true);
        write_result(&destination, |on_batch| {
            input::stream_encrypted(&self.input, &keys, self.allow_unauthenticated, on_batch)
        })
    }
}
