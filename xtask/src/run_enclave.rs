//! `cargo xtask run-enclave`.

use std::env;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use sealstone_protocol::Size;
use serde_json::Value;

use crate::archive::Root;
use crate::cargo::{self, target_dir, workspace};
use crate::enclave::{self, Mode, Shape, Signing};

const IMAGE_VARIABLE: &str = "SEALSTONE_ENCLAVE";

/// Build Sealstone and run it in the enclave
#[derive(Args)]
pub(crate) struct RunEnclave {
    /// The runtime to build for and use [default: the best that works here]
    #[arg(long, value_parser = ["auto", "hw", "sim", "emulated", "native"])]
    runtime: Option<String>,
    /// A `sealstone` command to run instead of the demonstration
    #[arg(last = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    shape: Shape,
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

/// Enough for the demonstration, and quick to load.
const DEMONSTRATION_HEAP: Size = Size(512 << 20);

impl RunEnclave {
    pub(crate) fn run(mut self) -> Result<ExitCode> {
        let host = cargo::build_host()?;
        let passed = self.passed("--runtime");
        let named = passed.clone().or(self.runtime.take()).filter(|runtime| runtime != "auto");
        let runtime = named.unwrap_or_else(|| best_runtime().into());
        if self.arguments.is_empty() {
            self.shape.heap.get_or_insert(DEMONSTRATION_HEAP);
        }

        let has_image = self.passed("--enclave").is_some() || env::var_os(IMAGE_VARIABLE).is_some();
        let mut image = None;
        if let (Ok(mode @ (Mode::Hw | Mode::Sim)), false) =
            (Mode::from_str(&runtime, false), has_image)
        {
            let path = target_dir()?.join(format!("images/run-enclave-{}.signed.so", mode.name()));
            eprintln!(
                "MRENCLAVE {}",
                enclave::build(
                    &Root::enclave(workspace()),
                    mode,
                    &self.shape,
                    &Signing::default(),
                    &path
                )?
            );
            image = Some((IMAGE_VARIABLE, path));
        }
        let sealstone = || {
            let mut command = Command::new(&host);
            command.envs(image.clone());
            command
        };
        if self.arguments.is_empty() {
            return demonstrate(&sealstone, &runtime).map(|()| ExitCode::SUCCESS);
        }
        let mut command = sealstone();
        if passed.is_none() {
            eprintln!("Using the {runtime} runtime, {}", protection(&runtime));
            command.args(["--runtime", &runtime]);
        }
        let status = command.args(self.arguments).status()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }

    /// The value of `flag` in the command that is passed on.
    fn passed(&self, flag: &str) -> Option<String> {
        let words = self.arguments.iter().map(|word| word.to_string_lossy());
        let words: Vec<String> = words
            .flat_map(|word| word.splitn(2, '=').map(Into::into).collect::<Vec<_>>())
            .collect();
        words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].clone())
    }
}

fn best_runtime() -> &'static str {
    const DEVICE: &str = "/dev/sgx_enclave";
    let is_usable = OpenOptions::new().read(true).write(true).open(DEVICE).is_ok();
    let runtime = match enclave::sdk() {
        _ if !cfg!(all(target_arch = "x86_64", target_os = "linux")) => "native",
        Ok(_) if is_usable => "hw",
        Ok(_) => "sim",
        Err(_) => "emulated",
    };
    if runtime != "hw" && Path::new(DEVICE).exists() {
        eprintln!("SGX is here but not ready: see `cargo xtask run-enclave -- doctor`");
    }
    runtime
}

fn protection(runtime: &str) -> &'static str {
    if runtime == "hw" {
        "with an image that is open to debuggers"
    } else {
        "which does not protect data"
    }
}

fn demonstrate(host: &dyn Fn() -> Command, runtime: &str) -> Result<()> {
    let sealstone = |arguments: &str, runtime: &str| {
        let mut command = host();
        command.current_dir(workspace()).args(arguments.split(' ')).args(["--runtime", runtime]);
        command
    };
    println!("\nUsing the {runtime} runtime, {}.", protection(runtime));
    for example in EXAMPLES {
        println!("\n$ sealstone {example}");
        cargo::run(&mut sealstone(example, runtime))?;
    }

    println!("\nTiming the cache-fit join and a 256 MiB scan, natively and in the enclave...");
    let mut results = Vec::new();
    for runtime in ["native", runtime] {
        let measure = |(benchmark, ..): (&str, _, _, _)| -> Result<Value> {
            let arguments = format!("{benchmark} --format json");
            Ok(serde_json::from_str(&cargo::capture(&mut sealstone(&arguments, runtime))?)?)
        };
        results.push(BENCHMARKS.into_iter().map(measure).collect::<Result<Vec<_>>>()?);
    }

    let (native, enclave) = (&results[0], &results[1]);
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
