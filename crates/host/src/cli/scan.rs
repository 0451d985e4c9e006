//! `sealstone scan`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sealstone_files::input::{ReadOptions, TableFile, scan_column};
use sealstone_files::output::Pick;
use sealstone_protocol::Query;
use sealstone_runtime::flags::Settings;

use super::rows::{RowOptions, within_budget};

/// Select the rows of a file whose value is in a range
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone scan orders.csv --column placed --min 2025-01-01 -o recent.parquet"
)]
pub(super) struct Scan {
    /// A CSV or Parquet file, a folder of parts, or - for standard input
    file: PathBuf,
    /// A column of numbers, dates or times
    #[arg(long, value_name = "COL")]
    column: String,
    /// The lowest value to select
    #[arg(long, value_name = "A", allow_hyphen_values = true)]
    min: Option<String>,
    /// The highest value to select
    #[arg(long, value_name = "B", allow_hyphen_values = true)]
    max: Option<String>,
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Scan {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let destination = self.rows.written.destination([&self.file])?;
        let file = TableFile::open_alone(&self.file, &within_budget(&self.reading, settings))?;
        let scanned = file.find(&self.column)?;
        let table = file.read(|index| index == scanned || !self.rows.count)?;
        let limits = [self.min.as_deref(), self.max.as_deref()];
        let (shared, bounds) = scan_column(table.column(scanned), limits)?;
        let picks: Vec<_> = table
            .columns()
            .filter_map(|(.., column)| Some(Pick { side: 0, column: column? }))
            .collect();
        let query = Query::Scan { column: shared.data(), bounds };
        // SAFETY: `shared` lives until the end of this function.
        unsafe {
            self.rows.deliver(
                &settings.start_runtime()?,
                query,
                &[table.rows],
                &picks,
                &destination,
            )
        }
    }
}
