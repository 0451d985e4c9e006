//! `cargo xtask peers`: Sealstone and its peers on the same data and threads, in turn, with every
//! answer checked.

mod answer;
mod chart;
mod contest;
mod files;
mod joins;
mod peers;
mod process;
mod report;
mod scans;
mod sql;
mod task;

use std::path::PathBuf;
use std::thread;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};

use contest::{Outcome, Role};
use process::Peer;
use report::Ratio;
use sql::{rules, shapes, tpcds, tpch};

/// Runs those workloads of a group that the options select.
type Group = fn(&Options) -> Result<Vec<Outcome>>;

const GROUPS: [(Group, &[Ratio]); 11] = [
    (joins::run, &[]),
    (scans::run, &[]),
    (tpch::from_files, tpch::FILES_RATIOS),
    (tpch::on_server, tpch::SERVER_RATIOS),
    (tpch::on_spark, tpch::SPARK_RATIOS),
    (tpch::at_large_scale, tpch::LARGE_RATIOS),
    (tpcds::run, tpcds::RATIOS),
    (shapes::run, shapes::RATIOS),
    (rules::thresholds, rules::THRESHOLD_RATIOS),
    (rules::oblivious, rules::OBLIVIOUS_RATIOS),
    (files::run, &[]),
];

/// Time Sealstone beside DuckDB, Hyper, Polars, hashbrown and arrow-rs
#[derive(Parser)]
#[command(bin_name = "cargo xtask peers")]
#[command(after_help = "Example:\n  cargo xtask peers cache-exceed --chart peers.svg")]
struct Options {
    /// Run only the workloads whose name contains one of these. Names start with "join", "row ids",
    /// "TPC-H files", "TPC-H server", "Spark", "Scale 10", "TPC-DS", "Shapes", "Threshold", "Oblivious" or "CSV files" [default: all but "Spark" and "Scale 10"]
    filters: Vec<String>,
    /// Threads for every contestant [default: one per core]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Timed rounds; their median is reported
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// Divide the size of every input by this, for a quick check
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    shrink: u32,
    /// Draw the results in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Keep the generated and encrypted Parquet files here, and reuse those that are here already
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A folder with a .sql file for each query of TPC-DS, without which those do not run
    #[arg(long, value_name = "DIR")]
    tpcds: Option<PathBuf>,
    /// An interpreter with the packages of benches/python/peers.txt, without which no SQL runs, nor Polars
    #[arg(long, env = "SEALSTONE_PYTHON", hide_env_values = true)]
    python: Option<PathBuf>,
    /// The sealstone command, without which no files are read
    #[arg(long, env = "SEALSTONE_PROGRAM", hide_env_values = true)]
    program: Option<PathBuf>,
    /// Be this peer, for the task in the first argument
    #[arg(long, hide = true)]
    serve: Option<Peer>,
}

impl Options {
    fn threads(&self) -> usize {
        self.threads
            .map_or_else(|| thread::available_parallelism().map_or(1, usize::from), usize::from)
    }

    fn wants(&self, workload: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| workload.contains(filter))
    }

    /// For a workload that runs only if a filter names its `group`.
    fn asks_for(&self, group: &str, workload: &str) -> bool {
        self.filters.iter().any(|filter| filter.contains(group) && workload.contains(filter))
    }
}

/// Pinned, as the command's are: after a pause, the kernel can wake them all on one core.
fn start_threads(threads: usize) -> Result<()> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let pin = move |index| {
        _ = cores.iter().cycle().nth(index).map(|&core| core_affinity::set_for_current(core))
    };
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(pin).build_global()?)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(peer) = options.serve {
        return peers::serve(peer, &serde_json::from_str(&options.filters.concat())?);
    }
    start_threads(options.threads())?;
    let mut all: Vec<Outcome> = Vec::new();
    for (group, ratios) in GROUPS {
        let outcomes = group(&options)?;
        print!("{}", report::tables(&outcomes, ratios));
        all.extend(outcomes);
    }
    ensure!(!all.is_empty(), "no workload has {} in its name", options.filters.join(" or "));
    let failures = all.iter().filter(|outcome| outcome.has_failure()).count();
    if let Some(path) = &options.chart {
        all.retain(|outcome| outcome.with_role(Role::Peer).next().is_some());
        chart::draw(&all, path)?;
    }
    ensure!(failures == 0, "a contestant has failed in {failures} of the workloads");
    Ok(())
}
