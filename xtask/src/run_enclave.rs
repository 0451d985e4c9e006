//! `cargo xtask run-enclave`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::Value;

use crate::cargo::{self, workspace};

/// Build Sealstone and run it in the enclave
#[derive(Args)]
pub(crate) struct RunEnclave {
    /// A `sealstone` command to run instead of the demonstration
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

const EXAMPLES: [&str; 2] = [
    "join samples/patients.csv samples/claims.csv --on patient",
    "scan samples/claims.csv --column amount --min 100 --max 2500",
];

/// Each benchmark, the field with its rate, and how that is shown.
const BENCHMARKS: [(&str, &str, &str, f64); 2] = [
    ("bench join --dataset cache-fit --runs 15", "rows_per_second", "join, M rows/s", 1e6),
    ("bench scan --size 256MiB --runs 15", "bytes_per_second", "scan, GB/s", 1e9),
];

impl RunEnclave {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let host = cargo::build_host()?;
        if self.arguments.is_empty() {
            return demonstrate(&host).map(|()| ExitCode::SUCCESS);
        }
        let status = Command::new(host).args(self.arguments).status()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}

fn demonstrate(host: &Path) -> Result<()> {
    let sealstone = |arguments: &str| {
        let mut command = Command::new(host);
        command.current_dir(workspace()).args(arguments.split(' '));
        command
    };
    for example in EXAMPLES {
        println!("\n$ sealstone {example}");
        cargo::run(&mut sealstone(example))?;
    }

    println!("\nTiming the cache-fit join and a 256 MiB scan, natively and in the enclave...");
    let mut results = Vec::new();
    for runtime in ["native", "auto"] {
        let measure = |(benchmark, ..): (&str, _, _, _)| -> Result<Value> {
            let arguments = format!("{benchmark} --runtime {runtime} --format json");
            Ok(serde_json::from_str(&cargo::capture(&mut sealstone(&arguments))?)?)
        };
        results.push(BENCHMARKS.into_iter().map(measure).collect::<Result<Vec<_>>>()?);
    }

    let (native, enclave) = (&results[0], &results[1]);
    let runtime = enclave[0]["runtime"].as_str().context("a result names no runtime")?;
    println!("\n{:16}{:>10}{runtime:>10}{:>8}", "", "native", "ratio");
    for (index, (_, field, label, unit)) in BENCHMARKS.into_iter().enumerate() {
        let rate =
            |results: &[Value]| results[index][field].as_f64().context("a result has no rate");
        let (native, enclave) = (rate(native)? / unit, rate(enclave)? / unit);
        println!("{label:16}{native:10.1}{enclave:10.1}{:8.2}", enclave / native);
    }
    let (isa, threads) = (enclave[0]["isa"].as_str().unwrap_or_default(), &enclave[0]["threads"]);
    println!("\nKernels: {isa}. Threads: {threads}.");
    if runtime != "hw" {
        println!("No SGX hardware was used, so the ratio is not the cost of SGX.");
    }
    println!("For your own files: cargo xtask run-enclave -- join A.csv B.parquet --on COLUMN");
    Ok(())
}
