//! What a command does with its rows.

use anyhow::{Result, bail};
use clap::Args;
use sealstone_protocol::{Answer, Query, Task};

use crate::output::{Destination, Format, Gatherer, Pick, print_line};
use crate::progress::Progress;
use crate::runtime::Runtime;
use crate::terminal::notice;

#[derive(Args)]
pub(super) struct OutputOptions {
    /// Write to a .csv or .parquet file, which is replaced only on success
    #[arg(short, long, value_name = "FILE")]
    output: Option<Destination>,
    /// In CSV, put ' before any field that a spreadsheet would run as a formula
    #[arg(long)]
    excel_safe: bool,
}

impl OutputOptions {
    pub(super) fn destination(&self) -> Destination {
        let mut destination = self.output.clone().unwrap_or_default();
        if let Format::Csv(csv) = &mut destination.format {
            csv.is_for_spreadsheet = self.excel_safe;
        }
        destination
    }
}

#[derive(Args)]
pub(super) struct RowOptions {
    /// Print only the number of rows
    #[arg(long, conflicts_with = "output")]
    pub(super) count: bool,
    #[command(flatten)]
    written: OutputOptions,
}

impl RowOptions {
    /// Runs `query`, and prints its count or the columns `picks` of its rows, which have an id in
    /// each of some tables of `table_rows`.
    ///
    /// # Safety
    ///
    /// The columns that `query` points to must be alive.
    pub(super) unsafe fn deliver(
        &self,
        runtime: &Runtime,
        query: Query,
        table_rows: &[usize],
        picks: &[Pick<'_>],
    ) -> Result<()> {
        let new_gatherer = || Gatherer::new(table_rows, picks, &self.written.destination());
        let mut gatherer = (!self.count).then(new_gatherer).transpose()?;
        let progress = Progress::of_time("finding the rows");
        let mut on_rows = |ids: &[u32]| gatherer.as_mut().map_or(Ok(()), |rows| rows.push(ids));
        // SAFETY: the caller vouches for the columns.
        let outcome =
            unsafe { runtime.run(Task::Query { query, count_only: self.count }, &mut on_rows) }?;
        drop(progress);
        let Answer::Rows { count, choice } = outcome.answer else {
            bail!("the enclave answered another question");
        };
        gatherer.map_or_else(|| print_line(count), Gatherer::finish)?;
        choice.inspect(|choice| notice(format_args!("auto chose {choice}")));
        Ok(())
    }
}
