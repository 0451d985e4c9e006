//! `sealstone bench memory`.

use anyhow::{Result, ensure};
use clap::Args;
use sealstone_operators::join::Summary;
use sealstone_protocol::{Benchmark, MemoryBench, Size, Task};
use sealstone_runtime::Runtime;
use serde_json::json;

use super::{Common, Report, Timings};

/// Time one thread's independent reads or writes at random places of an array in the enclave
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone bench memory --size 1GiB --access write")]
pub struct BenchMemory {
    /// The size of the array
    #[arg(long, default_value = "256MiB")]
    size: Size,
    /// What is done to a word of 64 bits
    #[arg(long, value_parser = ["read", "write"], default_value = "read")]
    access: String,
    #[command(flatten)]
    pub(super) common: Common,
}

impl BenchMemory {
    pub(super) fn run(&self, runtime: &Runtime) -> Result<Report> {
        ensure!(self.size.0 >= 8, "--size must be at least 8 bytes");
        let Common { seed, runs, .. } = self.common;
        let bench =
            MemoryBench { words: self.size.0 / 8, is_write: self.access == "write", seed, runs };
        let checksum = bench.positions().fold(0_u64, |sum, at| sum.wrapping_add(at as u64));
        let expected = Summary { rows: MemoryBench::ACCESSES, checksum };
        // SAFETY: the task points to nothing.
        let timings =
            unsafe { Timings::measure(runtime, Task::Bench(Benchmark::Memory(bench)), expected) }?;

        let fields = json!({
            "access": self.access,
            "bytes": 8 * bench.words,
            "accesses": MemoryBench::ACCESSES,
            "checksum": checksum,
        });
        let nanoseconds = timings.seconds() * 1e9 / MemoryBench::ACCESSES as f64;
        let summary = [
            ("access", self.access.clone()),
            ("size", self.size.to_string()),
            ("ns each", format!("{nanoseconds:.2}")),
        ];
        Ok(timings.report(runtime, fields, summary))
    }
}
