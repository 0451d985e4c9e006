//! `sealstone encrypt` and `sealstone decrypt`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use parquet::encryption::encrypt::FileEncryptionProperties;

use super::keys::KeyOptions;
use super::query::write_result;
use super::rows::OutputOptions;
use crate::input::{self, ReadOptions};
use crate::key_file;
use crate::output::{Codec, Destination, Pages};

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
        ensure!(
            key.bytes().len() != MIDDLE_KEY_BYTES,
            "files with keys of 192 bits can be read, but not written"
        );
        key_file::spare(Some(&self.output), [&self.key])?;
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
        write_result(&destination, |on_batch| input::stream(&self.input, &self.reading, on_batch))
    }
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
    #[command(flatten)]
    written: OutputOptions,
}

impl Decrypt {
    pub(super) fn run(self) -> Result<()> {
        let (keys, destination) = (self.keys.read()?, self.written.destination());
        let column_keys = self.keys.column_key.iter().map(|(_, path)| path);
        key_file::spare(destination.path(), column_keys.chain([&self.keys.key]))?;
        write_result(&destination, |on_batch| input::stream_encrypted(&self.input, &keys, on_batch))
    }
}
