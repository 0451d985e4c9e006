//! `sealstone decrypt`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sealstone_files::input::{Batches, TableFile};
use sealstone_files::output::write_result;
use sealstone_terminal::Notices;

use super::keys::KeyOptions;
use super::rows::OutputOptions;

/// Write encrypted Parquet as plain CSV or Parquet; run this on a machine that you trust
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone decrypt patients.parquet -o patients.csv --key hospital.key"
)]
#[command(mut_arg("key", |key| key.required_unless_present("kms_command").conflicts_with("kms_command")))]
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
        let keys = self.keys.source()?;
        let destination = self.written.destination([&self.input])?.private(true);
        let file = TableFile::open_encrypted(
            &self.input,
            &keys,
            self.allow_unauthenticated,
            &Notices::printed(),
        )?;
        write_result(&destination, |on_batch| Batches::new(file)?.stream(on_batch))
    }
}
