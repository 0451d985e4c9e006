//! `sealstone describe`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sealstone_files::input::{Batches, Description, ReadOptions, TableFile};
use sealstone_terminal::{Notices, notice};

use super::keys::KeyOptions;
use super::rows::print_rows;

/// Print the names and types of a table's columns, and whatever has been decided about them
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone describe patients.csv")]
#[command(mut_arg("key", |key| key.conflicts_with("kms_command")))]
#[command(mut_group("KeyOptions", |group| group.conflicts_with("ReadOptions")))]
pub(super) struct Describe {
    /// A CSV or Parquet file, which may be encrypted, a folder of parts, or - for standard input
    path: PathBuf,
    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Describe {
    pub(super) fn run(self) -> Result<()> {
        // They are among the decisions.
        let quiet = Notices::default();
        let file = match self.keys.are_given() {
            // No value is read, so none can have been altered.
            true => TableFile::open_encrypted(&self.path, &self.keys.source()?, true, &quiet)?,
            false => TableFile::open_alone(&self.path, &self.reading.with_notices(quiet))?,
        };
        let batches = Batches::new(file)?;
        batches.file().decisions().iter().for_each(notice);
        print_rows(Description::rows(&batches.describe())?)
    }
}
