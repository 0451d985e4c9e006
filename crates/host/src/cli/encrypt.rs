//! `sealstone encrypt`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sealstone_files::input::ReadOptions;
use sealstone_files::key_file;
use sealstone_files::output::Codec;

use super::rows::print_rows;
use crate::inbox::Inbox;
use crate::{Encryption, InterruptHandle};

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
        let encryption = Encryption {
            input: self.input,
            output: self.output,
            key,
            agreed: self.agreement.zip(self.table),
            aad_prefix: self.aad_prefix,
            compression: self.compression,
            partition_by: self.partition_by,
            append: self.append,
            reading: self.reading,
            interrupt: InterruptHandle::new(),
            inbox: Inbox::default(),
        };
        print_rows(encryption.write()?)
    }
}
