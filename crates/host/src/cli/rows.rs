//! What a command does with its rows.

use std::path::Path;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use clap::Args;
use sealstone_files::check_output;
use sealstone_files::input::ReadOptions;
use sealstone_files::output::{Destination, Format, Formulas, Gatherer, Pick, write_result};
use sealstone_protocol::{Answer, Query, Task};
use sealstone_runtime::flags::Settings;
use sealstone_runtime::{Runtime, default_memory_bytes};
use sealstone_terminal::{Progress, notice, print_line};

#[derive(Args)]
pub(super) struct OutputOptions {
    /// Write to a .csv or .parquet file, which is replaced only on success
    #[arg(short, long, value_name = "FILE")]
    output: Option<Destination>,
    /// In CSV, put ' before any field that a spreadsheet would run as a formula
    #[arg(long)]
    excel_safe: bool,
    /// Write such a field to a .csv file as it is, which is otherwise an error
    #[arg(long, conflicts_with = "excel_safe")]
    verbatim: bool,
}

impl OutputOptions {
    /// Fails if writing there would change one of the command's `inputs`.
    pub(super) fn destination(
        &self,
        inputs: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<Destination> {
        let mut destination = self.output.clone().unwrap_or_default();
        if let Some(path) = destination.path() {
            check_output(path, inputs)?;
        }
        match &mut destination.format {
            Format::Csv(csv) if self.excel_safe => csv.formulas = Formulas::Escape,
            Format::Csv(csv) if self.verbatim => csv.formulas = Formulas::Keep,
            _ => {}
        }
        Ok(destination)
    }
}

/// `reading`, for tables that must leave the memory to the operators.
pub(super) fn within_budget(reading: &ReadOptions, settings: &Settings) -> ReadOptions {
    reading.within(settings.options().memory_bytes.unwrap_or_else(default_memory_bytes))
}

#[derive(Args)]
pub(super) struct RowOptions {
    /// Print only the number of rows
    #[arg(long, conflicts_with = "output")]
    pub(super) count: bool,
    #[command(flatten)]
    pub(super) written: OutputOptions,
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
        destination: &Destination,
    ) -> Result<()> {
        let new_gatherer = || Gatherer::new(table_rows, picks, destination);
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

/// Prints a result that is one batch.
pub(super) fn print_rows(batch: RecordBatch) -> Result<()> {
    write_result(&Destination::default(), |on_batch| on_batch(batch))
}
