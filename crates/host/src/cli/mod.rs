//! The command line.

mod bench;
mod doctor;
mod join;
mod names;
mod query;
mod report;
mod scan;
mod settings;

use std::io;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};
use sealstone_protocol::{Answer, Query, Task};

use crate::output::{Destination, Gatherer, Pick, print_line};
use crate::runtime::Runtime;
use crate::terminal::notice;
use settings::Settings;

/// Joins, scans and queries CSV and Parquet files inside an Intel SGX enclave.
#[derive(Parser)]
#[command(name = "sealstone", bin_name = "sealstone", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    Join(join::Join),
    Scan(scan::Scan),
    Query(query::Query),
    /// Time an operator on generated data
    #[command(subcommand)]
    Bench(bench::Bench),
    Tune(bench::Tune),
    /// Report what this machine offers, and what to do about whatever is missing
    Doctor,
}

/// Runs the `sealstone` command with the arguments of this process.
///
/// The status is 0 on success and 1 on failure. Wrong usage ends the process with status 2.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     sealstone::main()
/// }
/// ```
pub fn main() -> ExitCode {
    let Cli { command, settings } = Cli::parse();
    let result = match command {
        Command::Join(join) => join.run(&settings),
        Command::Scan(scan) => scan.run(&settings),
        Command::Query(query) => query.run(&settings),
        Command::Bench(bench) => bench.run(&settings),
        Command::Tune(tune) => tune.run(&settings),
        Command::Doctor => doctor::run(&settings),
    };
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            notice(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// What a command does with its rows.
#[derive(Args)]
struct RowOptions {
    /// Print only the number of rows
    #[arg(long, conflicts_with = "output")]
    count: bool,
    /// Write to a .csv or .parquet file, which is replaced only on success
    #[arg(short, long, value_name = "FILE")]
    output: Option<Destination>,
}

impl RowOptions {
    /// Runs `query`, and prints its count or the columns `picks` of its rows.
    ///
    /// # Safety
    ///
    /// The columns that `query` points to must be alive.
    unsafe fn deliver(&self, runtime: &Runtime, query: Query, picks: &[Pick<'_>]) -> Result<()> {
        let sides =
            if matches!(query, Query::Join { kind, .. } if kind.keeps_right()) { 2 } else { 1 };
        let destination = self.output.clone().unwrap_or_default();
        let mut gatherer =
            (!self.count).then(|| Gatherer::new(sides, picks, &destination)).transpose()?;
        let mut on_rows = |ids: &[u32]| gatherer.as_mut().map_or(Ok(()), |rows| rows.push(ids));
        // SAFETY: the caller vouches for the columns.
        let outcome =
            unsafe { runtime.run(Task::Query { query, count_only: self.count }, &mut on_rows) }?;
        let Answer::Rows { count, choice } = outcome.answer else {
            bail!("the enclave answered another question");
        };
        gatherer.map_or_else(|| print_line(count), Gatherer::finish)?;
        choice.inspect(|choice| notice(format_args!("auto chose {choice}")));
        Ok(())
    }
}
