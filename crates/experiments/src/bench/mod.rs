//! `sealstone bench`, and `sealstone tune` on top of it.

mod db;
mod files;
mod join;
mod memory;
mod scan;
mod sealed;
mod tpch;
mod tune;
mod workload;

use std::env;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum, value_parser};
use sealstone_operators::join::Summary;
use sealstone_protocol::{Answer, MAX_RUNS, Run, Task};
use sealstone_runtime::flags::{Named, Settings};
use sealstone_runtime::{Crossings, Outcome, Runtime};
use sealstone_terminal::{Progress, print_line};
use serde_json::{Map, Value, json};

use super::report::{self, Format, Report};
use crate::too_large::{self, TooLarge};
pub use db::{Contestant, Route, StartContestant};
pub(crate) use files::KeyFiles;
pub use tune::Tune;

/// The benchmarks.
#[derive(Subcommand)]
#[expect(missing_docs, reason = "a comment here would replace that of the arguments in the help")]
pub enum Bench {
    Join(Box<join::BenchJoin>),
    Scan(scan::BenchScan),
    Memory(memory::BenchMemory),
    Tpch(tpch::BenchTpch),
    Db(db::BenchDb),
}

#[derive(Args)]
struct Common {
    /// Timed runs after the first; their median is reported
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u32).range(1..=MAX_RUNS.into()))]
    runs: u32,
    /// Chooses the data
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

impl Bench {
    /// Runs it, and prints its result.
    pub fn run(self, settings: &Settings, start_contestant: StartContestant) -> Result<()> {
        let Err(error) = self.measure(settings, start_contestant) else { return Ok(()) };
        match TooLarge::of(&error).filter(|_| env::var_os(too_large::VARIABLE).is_some()) {
            Some(result) => print_line(serde_json::to_string(&result)?),
            None => Err(error),
        }
    }

    fn measure(self, settings: &Settings, start_contestant: StartContestant) -> Result<()> {
        let (start, _progress) = (|| settings.start_runtime(), Progress::of_time("measuring"));
        match self {
            Self::Join(join) => report::print(&join.run(&start()?)?, join.common.format),
            Self::Scan(scan) => report::print(&[scan.run(&start()?)?], scan.common.format),
            Self::Memory(memory) => report::print(&[memory.run(&start()?)?], memory.common.format),
            Self::Tpch(tpch) => report::print(&tpch.run(&mut start()?)?, tpch.format),
            Self::Db(db) => report::print(&db.run(settings, start_contestant)?, db.format),
        }
    }
}

/// The runs of one benchmark, all of which gave the right answer.
struct Timings {
    cold: Run,
    warm: Vec<Run>,
    ticks_per_second: f64,
    /// Of the one job that held all the runs.
    crossings: Crossings,
}

impl Timings {
    /// # Safety
    ///
    /// The memory that `task` points to must be alive.
    unsafe fn measure(runtime: &Runtime, task: Task, expected: Summary) -> Result<Self> {
        // SAFETY: the caller vouches for the task.
        Self::of(unsafe { runtime.run(task, &mut |_| Ok(())) }?, expected)
    }

    fn of(outcome: Outcome, expected: Summary) -> Result<Self> {
        let Answer::Runs(mut warm) = outcome.answer else { bail!("the enclave sent no timings") };
        ensure!(warm.len() >= 2, "the enclave sent too few timings");
        for Run { summary, .. } in &warm {
            ensure!(*summary == expected, "wrong answer: {summary:?} instead of {expected:?}");
        }
        Ok(Self {
            cold: warm.remove(0),
            warm,
            ticks_per_second: outcome.ticks_per_second,
            crossings: outcome.crossings,
        })
    }

    fn median_seconds(&self, ticks: impl Fn(&Run) -> u64) -> f64 {
        median(self.warm.iter().map(|run| ticks(run) as f64).collect()) / self.ticks_per_second
    }

    fn seconds(&self) -> f64 {
        self.median_seconds(|run| run.ticks)
    }

    fn baseline_seconds(&self) -> f64 {
        self.median_seconds(|run| run.baseline_ticks)
    }

    fn phase_seconds(&self, name: &str) -> f64 {
        self.median_seconds(|run| run.phases.iter().find(|p| p.0 == name).map_or(0, |p| p.1))
    }

    /// Each phase's seconds, times `scale`.
    fn phases(&self, scale: f64) -> Map<String, Value> {
        let entry =
            |(name, _): &(String, u64)| (name.clone(), (self.phase_seconds(name) * scale).into());
        self.cold.phases.iter().map(entry).collect()
    }

    fn sample(&self, run: &Run) -> Value {
        let seconds = |ticks: u64| Value::from(ticks as f64 / self.ticks_per_second);
        let phases = run.phases.iter().map(|(name, ticks)| (name.clone(), seconds(*ticks)));
        json!({ "seconds": seconds(run.ticks), "phases": Map::from_iter(phases) })
    }

    /// Puts what every benchmark reports around `fields` and `summary`.
    fn report(
        &self,
        runtime: &Runtime,
        fields: Value,
        summary: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Report {
        let settings = runtime.settings();
        let cold_seconds = self.cold.ticks as f64 / self.ticks_per_second;
        let all = json!({
            "data": settings.placement.word(),
            "unroll": settings.unroll,
            "enclave_entries": self.crossings.entries,
            "enclave_exits": self.crossings.exits,
            "runs": self.warm.len(),
            "seconds": self.seconds(),
            "cold_seconds": cold_seconds,
            "ticks_per_second": self.ticks_per_second,
            "samples": Value::from_iter(self.warm.iter().map(|run| self.sample(run))),
        });
        let head = [
            ("runtime", runtime.kind().to_string()),
            ("isa", settings.instruction_set.to_string()),
            ("threads", settings.threads.to_string()),
        ];
        let times = [("ms", self.seconds()), ("cold ms", cold_seconds)];
        let times = times.map(|(name, seconds)| (name, format!("{:.2}", seconds * 1e3)));
        let Crossings { entries, exits } = self.crossings;
        let crossings = [("entries", entries.to_string()), ("exits", exits.to_string())];
        let summary = head.into_iter().chain(summary).chain(times).chain(crossings).collect();
        Report { fields: merge(merge(conditions(runtime), all), fields), summary }
    }
}

/// What every benchmark says of how it ran.
fn conditions(runtime: &Runtime) -> Value {
    let settings = runtime.settings();
    json!({
        "runtime": runtime.kind().to_string(),
        "isa": settings.instruction_set.word(),
        "threads": settings.threads,
        "mitigation": runtime.has_mitigation(),
        "huge_pages": settings.has_huge_pages,
    })
}

/// As the command line spells it.
fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("none is hidden").get_name().into()
}

fn median(mut all: Vec<f64>) -> f64 {
    all.sort_unstable_by(f64::total_cmp);
    all[(all.len() - 1) / 2].midpoint(all[all.len() / 2])
}

/// The fields of two objects.
fn merge(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
