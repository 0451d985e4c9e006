//! `sealstone bench join`.

use anyhow::Result;
use clap::Args;
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Summary;
use sealstone_operators::{Buffer, Context, Input, Tuple};
use sealstone_protocol::{Algorithm, Span, Task};
use serde_json::json;

use super::{Common, Named, Report, Timings};
use crate::runtime::Runtime;

/// Time a join of 8-byte tuples, beside one copy of its inputs
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone bench join --dataset cache-exceed --keys sparse --format json"
)]
pub(in crate::cli) struct BenchJoin {
    /// 10 MiB with 40 MiB, or 100 MiB with 400 MiB
    #[arg(long, value_parser = Dataset::parser(), default_value = "cache-fit")]
    dataset: Dataset,
    /// 1 to n, or spread over all 32 bits
    #[arg(long, value_parser = Keys::parser(), default_value = "dense")]
    keys: Keys,
    /// The join to time
    #[arg(long, value_parser = Algorithm::parser(), default_value = "rho")]
    algorithm: Algorithm,
    #[command(flatten)]
    pub(super) common: Common,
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

/// Both sides of a workload, and what their join must give.
pub(super) struct JoinData {
    build: Buffer<Tuple<u32>>,
    probe: Buffer<Tuple<u32>>,
    expected: Summary,
}

impl JoinData {
    pub(super) fn generate(workload: Workload) -> Result<Self> {
        Ok(Self {
            build: Input::from(&workload.build()).to_buffer(&Context::default())?,
            probe: Input::from(&workload.probe()).to_buffer(&Context::default())?,
            expected: workload.expected(),
        })
    }

    pub(super) fn measure(
        &self,
        runtime: &Runtime,
        algorithm: Algorithm,
        runs: u32,
    ) -> Result<Timings> {
        let (build, probe) = (Span::of(&self.build), Span::of(&self.probe));
        let task = Task::BenchJoin { build, probe, algorithm, runs };
        // SAFETY: both sides are borrowed for the whole call.
        unsafe { Timings::measure(runtime, task, self.expected) }
    }
}

impl BenchJoin {
    pub(super) fn run(&self, runtime: &Runtime) -> Result<Report> {
        let workload = match self.dataset {
            Dataset::CacheFit => Workload::CACHE_FIT,
            Dataset::CacheExceed => Workload::CACHE_EXCEED,
        };
        let data = JoinData::generate(workload.with_keys(self.keys).with_seed(self.common.seed))?;
        let timings = data.measure(runtime, self.algorithm, self.common.runs)?;

        let JoinData { build, probe, .. } = &data;
        let rows_per_second = (build.len() + probe.len()) as f64 / timings.seconds();
        let fields = json!({
            "algorithm": self.algorithm.word(),
            "dataset": self.dataset.word(),
            "keys": self.keys.word(),
            "build_rows": build.len(),
            "probe_rows": probe.len(),
            "matches": timings.cold.summary.rows,
            "checksum": timings.cold.summary.checksum,
            "rows_per_second": rows_per_second,
            "copy_seconds": timings.baseline_seconds(),
            "phases": timings.phases(),
        });
        let summary = [
            ("algorithm", self.algorithm.word().into()),
            ("matches", timings.cold.summary.rows.to_string()),
            ("M rows/s", format!("{:.0}", rows_per_second / 1e6)),
            ("x copy", format!("{:.1}", timings.seconds() / timings.baseline_seconds())),
        ];
        Ok(timings.report(runtime, fields, summary))
    }
}
