//! Commands for working on Sealstone: `cargo xtask --help`.

mod cargo;
mod ci;
mod run_enclave;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    RunEnclave(run_enclave::RunEnclave),
    /// Run every check but the tests: formatting, lints and documentation
    Ci,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::RunEnclave(task) => task.run(),
        Task::Ci => ci::run().map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        eprintln!("xtask: error: {error:#}");
        ExitCode::FAILURE
    })
}
