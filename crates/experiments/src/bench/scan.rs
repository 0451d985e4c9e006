//! `sealstone bench scan`.

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rayon::prelude::*;
use sealstone_operators::generate::RandomWords;
use sealstone_operators::join::Summary;
use sealstone_operators::{Context, Input};
use sealstone_protocol::{Benchmark, ScanBench, ScanOutput, Size, Span, Task};
use sealstone_runtime::{NoRoom, Runtime, default_memory_bytes};
use serde_json::json;

use super::{Common, Named, Report, Timings};

/// Time a range scan of random integers, beside a bare read of them
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone bench scan --size 1GiB --output bitvector")]
pub struct BenchScan {
    /// The size of the column
    #[arg(long, default_value = "256MiB")]
    size: Size,
    /// The width of its values
    #[arg(long, default_value = "8")]
    #[arg(value_parser = PossibleValuesParser::new(["8", "16", "32", "64"]).try_map(|bits| bits.parse::<u32>()))]
    bits: u32,
    /// The share of the possible values to select, above 0 and up to 1
    #[arg(long, default_value_t = 0.1, value_parser = parse_share)]
    selectivity: f64,
    /// What the scan produces
    #[arg(long, value_parser = ScanOutput::parser(), default_value = "bitvector")]
    output: ScanOutput,
    #[command(flatten)]
    pub(super) common: Common,
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|&share| 0.0 < share && share <= 1.0);
    share.ok_or("expected a number above 0 and up to 1")
}

impl BenchScan {
    pub(super) fn run(&self, runtime: &Runtime) -> Result<Report> {
        let (Size(bytes), bits) = (self.size, self.bits);
        ensure!(bytes >= 8, "--size must be at least 8 bytes");
        // With `--data inside` the column exists twice.
        let room = Size(default_memory_bytes() / 2);
        ensure!(
            bytes <= room.0,
            NoRoom(format!("--size is {}, but this machine has room for {room}", self.size))
        );
        let source = RandomWords { rows: bytes / 8, seed: self.common.seed };
        let words = Input::from(&source).to_buffer(&Context::default())?;

        let max = u64::MAX >> (64 - bits);
        let high = ((self.selectivity * 2_f64.powi(bits as i32)).round() as u128).max(1) - 1;
        let high = high as u64;
        let selected_in = |word: &u64| {
            (0..64).step_by(bits as usize).filter(|shift| word >> shift & max <= high).count()
                as u64
        };
        let expected = Summary { rows: words.par_iter().map(selected_in).sum(), checksum: 0 };
        let (column, runs) = (Span::of(&words), self.common.runs);
        let task = Task::Bench(Benchmark::Scan(ScanBench {
            column,
            bits,
            high,
            output: self.output,
            runs,
        }));
        // SAFETY: `words` lives until the end of this function.
        let timings = unsafe { Timings::measure(runtime, task, expected) }?;

        let rate = column.bytes as f64 / timings.seconds();
        let read_rate = column.bytes as f64 / timings.baseline_seconds();
        let fields = json!({
            "output": self.output.word(),
            "bits": bits,
            "bytes": column.bytes,
            "matches": timings.cold.summary.rows,
            "bytes_per_second": rate,
            "read_bytes_per_second": read_rate,
        });
        let summary = [
            ("output", self.output.word().into()),
            ("matches", timings.cold.summary.rows.to_string()),
            ("GB/s", format!("{:.1}", rate / 1e9)),
            ("% of read", format!("{:.0}", 100.0 * rate / read_rate)),
        ];
        Ok(timings.report(runtime, fields, summary))
    }
}
