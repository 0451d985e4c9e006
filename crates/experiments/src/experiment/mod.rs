//! `sealstone experiment`: the papers' experiments, as declarations over `sealstone bench`.
//!
//! The [`catalogue`] declares them, the [`runner`] adds what each benchmark gives to a [`journal`],
//! and the [`report`] is made from journals alone.

mod catalogue;
mod chart;
mod declaration;
mod journal;
mod machine;
mod metric;
mod model;
mod published;
mod report;
mod results;
pub(crate) mod runner;
mod setting;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use sealstone_crypto::Public;
use sealstone_files::input::ReadOptions;
use sealstone_runtime::flags::Settings;
use sealstone_terminal::{Notices, escape, print_line};

use super::bench::KeyFiles;
use super::report::{Format, Report, print};
use declaration::Plan;
use journal::{Conditions, Header, Journal};
use machine::Machine;
use runner::Runner;

/// Run the papers' experiments, and write a report; the same command resumes an interrupted run
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true)]
#[command(after_help = "Example:\n  sealstone experiment all --quick -o results")]
pub struct Experiments {
    #[command(subcommand)]
    other: Option<Other>,
    /// The experiments, or all; `sealstone experiment list` shows them
    #[arg(required = true, value_name = "NAME", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(catalogue::all().map(|one| one.name).chain(["all"])))]
    names: Vec<String>,
    /// The folder for the results
    #[arg(short, long, value_name = "DIR", required = true)]
    output: Option<PathBuf>,
    /// Use small data and few runs
    #[arg(long)]
    quick: bool,
    /// What reports call this machine [default: its processor]
    #[arg(long, value_name = "TEXT", value_parser = parse_name)]
    name: Option<String>,
    #[command(flatten)]
    files: KeyFiles,
}

#[derive(Subcommand)]
enum Other {
    /// Show the experiments
    #[command(after_help = "Example:\n  sealstone experiment list")]
    List,
    /// Make one report from the results of several machines, or of one unfinished run
    #[command(after_help = "Example:\n  sealstone experiment merge laptop server -o both")]
    Merge {
        /// Folders that `sealstone experiment` has written
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        /// The folder for the report
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let fits = (1..=60).contains(&text.trim().chars().count());
    fits.then(|| text.trim().into()).ok_or("expected from 1 to 60 characters")
}

impl Experiments {
    /// Runs the command. `check_rdma` fails where the host cannot use that transport.
    pub fn run(self, settings: &Settings, check_rdma: fn() -> Result<()>) -> Result<()> {
        match &self.other {
            None => self.measure(settings, check_rdma),
            Some(Other::List) => list(),
            Some(Other::Merge { folders, output }) => {
                let journals = folders.iter().map(|folder| Journal::read(folder));
                let page = report::write(&journals.collect::<Result<Vec<_>>>()?, output)?;
                print_line(escape(&page.to_string_lossy()))
            }
        }
    }

    fn measure(&self, settings: &Settings, check_rdma: fn() -> Result<()>) -> Result<()> {
        let folder = self.output.as_deref().context("clap demands --output")?;
        let (mut flags, files) = (settings.inherited_flags()?, self.files.flags()?);
        // A fault in the files or the flags shows now, and not after an hour.
        let reading = ReadOptions::default().with_notices(Notices::printed());
        let files_answer = self.files.read(&reading)?.map(|data| data.expected);
        let runtime = settings.start_runtime()?;
        let (machine, threads) =
            (Machine::examine(&runtime, self.name.clone()), runtime.settings().threads);
        // An image may have fewer slots than the machine has cores, and plain must get no more.
        flags.insert(0, ["--threads".into(), threads.to_string()]);
        let conditions = Conditions {
            version: env!("CARGO_PKG_VERSION").into(),
            is_quick: self.quick,
            runtime: runtime.kind().to_string(),
            mrenclave: runtime.identify()?.map(|identity| Public(identity.measurement).to_string()),
            flags,
            files,
            files_answer,
        };
        drop(runtime);
        let header = Header::new(machine, conditions);

        let plan = Plan {
            is_quick: self.quick,
            threads,
            epc_bytes: header.machine.epc_bytes,
            has_hardware_counters: header.machine.has_hardware_counters,
            files: header.conditions.files.clone(),
            check_rdma,
        };
        let is_chosen = |name: &str| self.names.iter().any(|one| one == name || one == "all");
        let chosen: Vec<_> = catalogue::all().filter(|one| is_chosen(one.name)).collect();
        let (journal, failures) = Runner::open(folder, header)?.run(&chosen, &plan)?;
        let page = report::write(&[journal], folder)?;
        print_line(escape(&page.to_string_lossy()))?;
        ensure!(failures == 0, "{failures} of the runs failed; the report names them");
        Ok(())
    }
}

fn list() -> Result<()> {
    let row = |study: &declaration::Study, one: &declaration::Experiment| Report {
        fields: serde_json::Value::Null,
        summary: vec![
            ("name", one.name.into()),
            ("study", study.name.into()),
            ("shows", one.title.into()),
        ],
    };
    let studies = catalogue::STUDIES.iter();
    let rows = studies.flat_map(|study| study.experiments.iter().map(|one| row(study, one)));
    print(&rows.collect::<Vec<_>>(), Format::Table)
}
