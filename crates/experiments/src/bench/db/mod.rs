//! `sealstone bench db`.

mod contestant;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use sealstone_protocol::store::bench::{Step, Workload};
use sealstone_protocol::store::{Mode, Protection, Value as Field};
use sealstone_protocol::{MAX_RUNS, Size};
use sealstone_runtime::flags::{Named, Settings};
use sealstone_runtime::switchless::Terms;
use sealstone_runtime::{NoRoom, Runtime, default_memory_bytes};
use sealstone_store::sqlite::Connection;
use sealstone_store::workloads;
use sealstone_terminal::Notices;
use serde_json::{Map, Value, json};

use super::{conditions, median, merge, word};
use crate::report::{Format, Report};
pub use contestant::{Contestant, Route, StartContestant};

/// Both databases, a copy of each during `VACUUM`, and journals.
const MEMORY_PER_BYTE: usize = 6;

/// Time SQLite on protected pages, beside plain SQLite in memory; each list is tried in full
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone bench db --workload tpcc --transport tcp,polled --size 200MiB"
)]
pub struct BenchDb {
    /// Random reads, speedtest1's kinds of statement, or TPC-C's transactions
    #[arg(long, value_delimiter = ',', value_parser = Workload::parser(), default_value = "reads,mixed,tpcc")]
    workload: Vec<Workload>,
    /// About how large the database gets
    #[arg(long, value_name = "SIZE", value_delimiter = ',', default_value = "50MiB")]
    size: Vec<Size>,
    /// How the cache inside the enclave is used
    #[arg(long, value_delimiter = ',', value_parser = Mode::parser(), default_value = "direct,cache,pinning")]
    warm_mode: Vec<Mode>,
    /// The size of that cache [default: 70MiB, or half of --memory]
    #[arg(long, value_name = "SIZE")]
    warm_size: Option<Size>,
    /// What is done to pages that leave it
    #[arg(long, value_delimiter = ',', value_parser = Protection::parser(), default_value = "encrypted")]
    protection: Vec<Protection>,
    /// How statements reach the enclave
    #[arg(long, value_delimiter = ',', value_enum, default_value = "inside")]
    transport: Vec<Route>,
    /// Runs, each on a new database; each phase's median is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=MAX_RUNS.into()))]
    runs: u32,
    /// Chooses the data
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(super) format: Format,
}

#[derive(Clone, Copy)]
struct Case {
    workload: Workload,
    size: Size,
    mode: Mode,
    protection: Protection,
    route: Route,
}

/// One run.
struct Lap {
    /// Ours and the plain one's, for each phase.
    seconds: Vec<[f64; 2]>,
    database_bytes: i64,
    fields: Value,
}

impl BenchDb {
    /// An enclave holds one database in its life, so each run starts its own.
    pub(super) fn run(
        &self,
        settings: &Settings,
        start_contestant: StartContestant,
    ) -> Result<Vec<Report>> {
        for size in &self.size {
            ensure!(
                size.0 <= default_memory_bytes() / MEMORY_PER_BYTE,
                NoRoom(format!(
                    "--size {size} needs about {MEMORY_PER_BYTE} times as much memory, which this machine lacks"
                ))
            );
        }
        Connection::spare_statistics();
        let mut cases = Vec::new();
        for (&workload, &size) in
            self.workload.iter().flat_map(|one| self.size.iter().map(move |size| (one, size)))
        {
            for (&route, &protection) in self
                .transport
                .iter()
                .flat_map(|one| self.protection.iter().map(move |other| (one, other)))
            {
                cases.extend(self.warm_mode.iter().map(|&mode| Case {
                    workload,
                    size,
                    mode,
                    protection,
                    route,
                }));
            }
        }
        let mut first = Some(settings.start_runtime()?);
        let mut start =
            || first.take().map_or_else(|| settings.start_runtime_with(Notices::default()), Ok);
        let mut measure = |case| {
            let laps = (0..self.runs)
                .map(|_| self.lap(case, start()?, start_contestant))
                .collect::<Result<Vec<_>>>()?;
            Ok(report(case, &laps))
        };
        cases.into_iter().map(&mut measure).collect()
    }

    /// The two take turns, a phase at a time, and must read the same rows.
    fn lap(
        &self,
        Case { workload, size, mode, protection, route }: Case,
        runtime: Runtime,
        start_contestant: StartContestant,
    ) -> Result<Lap> {
        let terms =
            Terms { mode, warm_bytes: self.warm_size.map(|size| size.0), ..Terms::default() };
        let (mut ours, mut plain) =
            (start_contestant(runtime, terms, protection, route)?, Connection::plain()?);
        let (mut seconds, mut database_bytes, before) =
            (Vec::new(), 0, ours.call_area().lock().runtime().crossings());
        for (phase, about) in workloads::phases(workload).iter().enumerate() {
            let (step, start) =
                (Step { workload, bytes: size.0 as u64, seed: self.seed, phase }, Instant::now());
            let (found, middle) = (ours.run(step)?, Instant::now());
            let (expected, end) = (workloads::run(step, &mut plain)?, Instant::now());
            ensure!(found == expected, "wrong answer in the phase {}", about.name);
            seconds.push([middle - start, end - middle].map(|time| time.as_secs_f64()));
            plain.run(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                &[],
                &mut |bytes| {
                    database_bytes = if let Field::Integer(bytes) = bytes {
                        bytes.max(database_bytes)
                    } else {
                        database_bytes
                    };
                },
            )?;
        }
        let (call_area, usage) = (ours.call_area().lock(), ours.usage().map(|(usage, _)| usage));
        let after = call_area.runtime().crossings();
        let fields = json!({
            "threads": 1,
            "warm_bytes": call_area.warm_bytes,
            "enclave_entries": after.entries - before.entries,
            "enclave_exits": after.exits - before.exits,
            "enclave_bytes": ours.usage().and_then(|(_, heap_bytes)| heap_bytes),
            "cold_reads": usage.map(|usage| usage.cold_reads),
            "cold_writes": usage.map(|usage| usage.cold_writes),
        });
        Ok(Lap { seconds, database_bytes, fields: merge(conditions(call_area.runtime()), fields) })
    }
}

fn report(Case { workload, size, mode, protection, route }: Case, laps: &[Lap]) -> Report {
    let timed =
        || workloads::phases(workload).iter().enumerate().filter(|(_, phase)| phase.is_timed);
    let [(phases, seconds), (plain_phases, plain_seconds)] = [0, 1].map(|side| {
        let (mut phases, mut all) = (Map::new(), 0.0);
        for (index, phase) in timed() {
            let seconds = median(laps.iter().map(|lap| lap.seconds[index][side]).collect());
            let sum = phases.entry(phase.name).or_insert(0.into());
            (*sum, all) = ((sum.as_f64().unwrap_or(0.0) + seconds).into(), all + seconds);
        }
        (phases, all)
    });
    let (first, transport) = (&laps[0], word(route));
    let sample = |lap: &Lap| {
        let total = |side: usize| timed().map(|(index, _)| lap.seconds[index][side]).sum::<f64>();
        json!({ "seconds": total(0), "plain_seconds": total(1) })
    };
    let fields = json!({
        "workload": workload.word(),
        "size_bytes": size.0,
        "database_bytes": first.database_bytes,
        "warm_mode": mode.word(),
        "protection": protection.word(),
        "transport": transport,
        "runs": laps.len(),
        "seconds": seconds,
        "cold_seconds": sample(first)["seconds"],
        "plain_seconds": plain_seconds,
        "transactions_per_second": workloads::transactions(workload, size.0 as u64).map(|count| count as f64 / seconds),
        "phases": phases,
        "plain_phases": plain_phases,
        "samples": Value::from_iter(laps.iter().map(sample)),
    });
    let summary = vec![
        ("runtime", first.fields["runtime"].as_str().unwrap_or_default().into()),
        ("workload", workload.word().into()),
        ("size", Size(first.database_bytes as usize).to_string()),
        ("mode", mode.word().into()),
        ("protection", protection.word().into()),
        ("transport", transport),
        ("ms", format!("{:.1}", seconds * 1e3)),
        ("plain ms", format!("{:.1}", plain_seconds * 1e3)),
        ("× plain", format!("{:.2}", seconds / plain_seconds)),
        ("entries", first.fields["enclave_entries"].to_string()),
    ];
    Report { fields: merge(first.fields.clone(), fields), summary }
}
