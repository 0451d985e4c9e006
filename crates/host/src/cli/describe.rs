//! `sealstone describe`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use clap::Args;
use sealstone_files::input::{Batches, Description, ReadOptions, TableFile};
use sealstone_files::output::Destination;
use sealstone_terminal::{Notices, notice};

use super::keys::KeyOptions;
use super::rows::write_result;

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
        print_columns(&batches.describe())
    }
}

pub(super) fn print_columns(columns: &[Description]) -> Result<()> {
    let array = |cell: fn(&Description) -> Option<&str>| {
        Arc::new(columns.iter().map(cell).collect::<LargeStringArray>()) as ArrayRef
    };
    let batch = RecordBatch::try_from_iter([
        ("column", array(|column| Some(&column.name))),
        ("type", array(|column| column.type_name.as_deref())),
        ("note", array(|column| column.note.as_deref())),
    ])?;
    write_result(&Destination::default(), |on_batch| on_batch(batch))
}
