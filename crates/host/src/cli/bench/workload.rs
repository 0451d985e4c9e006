//! The data of a benchmarked join.

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Summary;
use sealstone_operators::{Buffer, Context, Input, Tuple};
use sealstone_protocol::{JoinBench, Size, Span, Task};
use serde_json::{Value, json};

use super::{Named, Timings};
use crate::runtime::{Runtime, default_memory_bytes};

const TUPLE_BYTES: usize = size_of::<Tuple<u32>>();

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub(super) struct WorkloadOptions {
    /// 10 MiB with 40 MiB, or 100 MiB with 400 MiB
    #[arg(long, value_parser = Dataset::parser(), default_value = "cache-fit")]
    dataset: Dataset,
    /// Another build side: a number of rows, or a size with its unit
    #[arg(long, value_name = "ROWS|SIZE", value_parser = parse_rows)]
    build: Option<u32>,
    /// Another probe side
    #[arg(long, value_name = "ROWS|SIZE", value_parser = parse_rows)]
    probe: Option<u32>,
    /// 1 to n, or spread over all 32 bits
    #[arg(long, value_parser = Keys::parser(), default_value = "dense")]
    keys: Keys,
    /// The exponent of Zipf's law for the probe keys; 0 is uniform
    #[arg(long, value_name = "EXPONENT", default_value_t = 0.0, value_parser = up_to(10.0))]
    zipf: f64,
    /// The share of the probe rows that have a partner
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = up_to(1.0))]
    selectivity: f64,
    /// How often each build key occurs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    duplicates: u32,
    /// Put both sides in key order
    #[arg(long)]
    sorted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Dataset {
    CacheFit,
    CacheExceed,
}

impl Named for Dataset {
    const NAMES: &[(&str, Self)] =
        &[("cache-fit", Self::CacheFit), ("cache-exceed", Self::CacheExceed)];
}

fn parse_rows(text: &str) -> Result<u32, &'static str> {
    if text.ends_with(['K', 'k', 'M', 'm', 'G', 'g']) {
        return Err("that could be rows or bytes: write the number out, or end it in B");
    }
    let rows = text.parse().or_else(|_| {
        text.parse()
            .map(|Size(bytes)| bytes / TUPLE_BYTES)
            .ok()
            .filter(|_| text.ends_with(['B', 'b']))
            .ok_or("expected a number of rows, or a size such as 100MiB")
    })?;
    u32::try_from(rows).map_err(|_| "a side can have at most 4294967295 rows")
}

fn up_to(limit: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (0.0..=limit).contains(number));
        number.ok_or_else(|| format!("expected a number from 0 to {limit}"))
    }
}

impl WorkloadOptions {
    pub(super) fn workload(&self, seed: u64) -> Workload {
        let [build_rows, probe_rows] = match self.dataset {
            Dataset::CacheFit => Workload::CACHE_FIT.rows(),
            Dataset::CacheExceed => Workload::CACHE_EXCEED.rows(),
        };
        Workload::new(self.build.unwrap_or(build_rows), self.probe.unwrap_or(probe_rows))
            .with_keys(self.keys)
            .with_skew(self.zipf)
            .with_selectivity(self.selectivity)
            .with_duplicates(self.duplicates)
            .with_sorted(self.sorted)
            .with_seed(seed)
    }

    pub(super) fn fields(&self) -> Value {
        json!({
            "dataset": if self.build.or(self.probe).is_some() { "custom" } else { self.dataset.word() },
            "keys": self.keys.word(),
            "zipf": self.zipf,
            "selectivity": self.selectivity,
            "duplicates": self.duplicates,
            "sorted": self.sorted,
        })
    }
}

/// Both sides of a workload, and what their join must give.
pub(super) struct JoinData {
    sides: [Buffer<Tuple<u32>>; 2],
    expected: Summary,
}

impl JoinData {
    pub(super) fn generate(workload: Workload) -> Result<Self> {
        // The host has the data, and the enclave its own copy and as much again for scratch.
        let size = Size(workload.rows().iter().map(|&rows| rows as usize * TUPLE_BYTES).sum());
        let room = Size(default_memory_bytes() / 3);
        ensure!(
            size.0 <= room.0,
            "the data would take {size}, but this machine has room for {room}"
        );
        let build = Input::from(&workload.build()).to_buffer(&Context::default())?;
        let probe = Input::from(&workload.probe()).to_buffer(&Context::default())?;
        Ok(Self { sides: [build, probe], expected: workload.expected() })
    }

    pub(super) fn rows(&self) -> [usize; 2] {
        self.sides.each_ref().map(|side| side.len())
    }

    /// Runs the benchmark that `describe` makes for the two sides.
    pub(super) fn measure(
        &self,
        runtime: &Runtime,
        describe: impl FnOnce([Span; 2]) -> JoinBench,
    ) -> Result<Timings> {
        let sides = self.sides.each_ref().map(|side| Span::of(side));
        let task = Task::BenchJoin(JoinBench { sides, ..describe(sides) });
        // SAFETY: both sides are borrowed for the whole call.
        unsafe { Timings::measure(runtime, task, self.expected) }
    }
}
