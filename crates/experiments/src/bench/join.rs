//! `sealstone bench join`.

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::TypedValueParser;
use sealstone_crypto::sealed::Slots;
use sealstone_files::input::ReadOptions;
use sealstone_operators::join::{Method, Tuned};
use sealstone_operators::partition::Partitioning;
use sealstone_protocol::{JoinBench, JoinOutput, Queue, Sealing, Size, Span};
use sealstone_runtime::Runtime;
use sealstone_runtime::flags::{hopeless, method_parser, padding_parser, with_padding};
use sealstone_terminal::notice;
use serde_json::{Map, Value, json};

use super::workload::{JoinData, WorkloadOptions};
use super::{Common, KeyFiles, Named, Report, merge};

/// Time a join of generated tuples, beside one copy of its inputs
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone bench join --dataset cache-exceed --algorithm all")]
pub struct BenchJoin {
    /// The join to time; all leaves out the oblivious ones, and own is that of the --enclave
    #[arg(long, default_value = "auto", value_parser = parse_choice())]
    algorithm: Choice,
    /// Have the oblivious join work as if its result had this many rows
    #[arg(long, value_name = "ROWS", value_parser = padding_parser())]
    pad: Option<usize>,
    /// The bits of the first and of any second partitioning pass [default: from the cache's size]
    #[arg(long, value_name = "BITS[,BITS]", value_parser = parse_bits)]
    radix_bits: Option<(u32, u32)>,
    /// The most scratch memory for the radix joins, which then work in rounds; for oblidb, its private memory
    #[arg(long, value_name = "SIZE")]
    scratch: Option<Size>,
    /// How workers take their tasks; only the native runtime can sleep on a mutex
    #[arg(long, value_parser = Queue::parser(), default_value = "lock-free")]
    queue: Queue,
    /// What becomes of the matches
    #[arg(long, value_parser = JoinOutput::parser(), default_value = "checksum")]
    output: JoinOutput,
    /// Unseal both relations, and materialise and seal the matches
    #[arg(long, conflicts_with_all = ["output", "queue", "counters"])]
    sealed: bool,
    /// The length of a sealed chunk
    #[arg(long, value_name = "SIZE", default_value = "64KiB", requires = "sealed", value_parser = parse_chunk)]
    chunk_size: usize,
    /// Count events even where the system has no hardware counters
    #[arg(long)]
    counters: bool,
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    data: WorkloadOptions,
    #[command(flatten)]
    files: KeyFiles,
    #[command(flatten)]
    reading: ReadOptions,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    One(Method),
    All,
    Own,
}

fn parse_choice() -> impl TypedValueParser<Value = Choice> {
    method_parser(&["all", "own"]).map(|method| match method {
        Ok(method) => Choice::One(method),
        Err(word) if word == "all" => Choice::All,
        Err(_) => Choice::Own,
    })
}

fn parse_bits(text: &str) -> Result<(u32, u32), String> {
    let (first, second) = text.split_once(',').unwrap_or((text, "0"));
    let bits = |text: &str| text.parse().ok().filter(|&bits| bits <= Partitioning::MAX_BITS);
    let expected = || format!("expected one or two numbers up to {}", Partitioning::MAX_BITS);
    bits(first).zip(bits(second)).ok_or_else(expected)
}

fn parse_chunk(text: &str) -> Result<usize, String> {
    let fits = |&bytes: &usize| {
        (16..=Sealing::MAX_CHUNK_BYTES).contains(&bytes) && bytes.is_multiple_of(16)
    };
    let bytes = text.parse().ok().map(|Size(bytes)| bytes).filter(fits);
    bytes.ok_or_else(|| {
        format!("expected a multiple of 16 bytes, up to {}", Size(Sealing::MAX_CHUNK_BYTES))
    })
}

impl BenchJoin {
    pub(super) fn run(&self, runtime: &Runtime) -> Result<Vec<Report>> {
        let (data, origin) = match self.files.read(&self.reading)? {
            Some(data) => {
                let origin = json!({ "dataset": "files", "key_bits": data.key_bits() });
                (data, origin)
            }
            None => (self.data.generate(self.common.seed)?, self.data.fields()),
        };
        let methods = match &self.algorithm {
            Choice::One(method) => std::slice::from_ref(method),
            Choice::All => Method::ALL,
            Choice::Own => &[Method::Auto],
        };
        let mut reports = Vec::new();
        for &method in methods {
            match hopeless(method, data.rows()) {
                Some(warning) if self.algorithm == Choice::All => {
                    notice(format_args!("{warning}, and is left out"));
                    continue;
                }
                Some(warning) => notice(warning),
                None => {}
            }
            let report = self.measure(runtime, &data, with_padding(method, self.pad)?, &origin);
            reports.push(report.with_context(|| self.name(method))?);
        }
        Ok(reports)
    }

    fn name(&self, method: Method) -> &'static str {
        if self.algorithm == Choice::Own { "own" } else { method.name() }
    }

    fn describe(&self, sides: [Span; 2], mut algorithm: Tuned) -> JoinBench {
        if let Some((first, second)) = self.radix_bits {
            algorithm = algorithm.with_radix_bits(first, second);
        }
        if let Some(Size(bytes)) = self.scratch {
            algorithm = algorithm.with_scratch_bytes(bytes);
        }
        let (output, queue, runs) = (self.output, self.queue, self.common.runs);
        let is_own = self.algorithm == Choice::Own;
        JoinBench { is_own, output, queue, runs, ..JoinBench::new(sides, algorithm) }
    }

    fn measure(
        &self,
        runtime: &Runtime,
        data: &JoinData,
        algorithm: Tuned,
        origin: &Value,
    ) -> Result<Report> {
        let describe = |sides| self.describe(sides, algorithm);
        let timings = match self.sealed {
            true => {
                data.measure_sealed(runtime, Slots { chunk_bytes: self.chunk_size }, describe)?
            }
            false => data.measure(runtime, describe)?,
        };
        let [build_rows, probe_rows] = data.rows();
        let rows_per_second = (build_rows + probe_rows) as f64 / timings.seconds();
        let index_seconds = timings
            .cold
            .index_ticks
            .map(|_| timings.median_seconds(|run| run.index_ticks.unwrap_or(0)));
        let fields = json!({
            "algorithm": self.name(algorithm.method()),
            "choice": timings.cold.choice,
            "queue": self.queue.word(),
            "output": if self.sealed { "sealed" } else { self.output.word() },
            "chunk_bytes": self.sealed.then_some(self.chunk_size),
            "build_rows": build_rows,
            "probe_rows": probe_rows,
            "matches": timings.cold.summary.rows,
            "checksum": timings.cold.summary.checksum,
            "rows_per_second": rows_per_second,
            "copy_seconds": timings.baseline_seconds(),
            "index_seconds": index_seconds,
            "scratch_bytes": timings.cold.scratch_bytes,
            "phases": timings.phases(1.0),
            "phase_cycles": timings.phases(timings.ticks_per_second),
            "counters": self.count_events(runtime, data, algorithm)?,
        });
        let milliseconds = |seconds: f64| format!("{:.1}", seconds * 1e3);
        let phases = timings
            .cold
            .phases
            .iter()
            .map(|(name, _)| format!("{name} {}", milliseconds(timings.phase_seconds(name))));
        let index = index_seconds.map(|seconds| format!("(index {})", milliseconds(seconds)));
        let phases = index.into_iter().chain(phases).collect::<Vec<_>>().join(", ");
        let summary = [
            ("algorithm", self.name(algorithm.method()).into()),
            ("M rows/s", format!("{:.0}", rows_per_second / 1e6)),
            ("x copy", format!("{:.1}", timings.seconds() / timings.baseline_seconds())),
            ("scratch", Size(timings.cold.scratch_bytes).to_string()),
        ];
        let mut report = timings.report(runtime, merge(origin.clone(), fields), summary);
        report.summary.push(("phases, ms", phases));
        report.summary.extend(timings.cold.choice.map(|choice| ("choice", choice)));
        Ok(report)
    }

    /// The events of one warm run. The host can read counters only around a whole job, so this is
    /// the difference between two jobs that differ only in their number of runs.
    fn count_events(
        &self,
        runtime: &Runtime,
        data: &JoinData,
        algorithm: Tuned,
    ) -> Result<Map<String, Value>> {
        let mut counters = runtime.counters();
        if self.sealed
            || !self.counters && !counters.read().iter().any(|&(name, _)| name == "cycles")
        {
            return Ok(Map::new());
        }
        let mut after_job = |runs| {
            data.measure(runtime, |sides| JoinBench {
                runs,
                has_baseline: false,
                ..self.describe(sides, algorithm)
            })?;
            anyhow::Ok(counters.read())
        };
        let runs = self.common.runs.min(3);
        let (start, short, long) = (after_job(1)?, after_job(1)?, after_job(1 + runs)?);
        let mut events = Map::new();
        for ((&(name, start), &(_, short)), &(_, long)) in start.iter().zip(&short).zip(&long) {
            let per_run = ((long - short) - (short - start)) / f64::from(runs);
            events.insert(name.into(), (per_run.max(0.0) as u64).into());
        }
        Ok(events)
    }
}
