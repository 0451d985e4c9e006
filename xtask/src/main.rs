//! Commands for working on Sealstone: `cargo xtask --help`.

#[path = "../../crates/runtime/build/archive.rs"]
mod archive;
mod audit;
mod cargo;
mod ci;
mod dist;
mod enclave;
mod peers;
mod python;
mod run_enclave;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    RunEnclave(run_enclave::RunEnclave),
    BuildEnclave(enclave::BuildEnclave),
    Peers(peers::Peers),
    Dist(dist::Dist),
    /// Inspect the machine code of the image for hardware; needs no SDK
    Audit,
    /// Run every check but the tests: formatting, lints, documentation and the audit
    Ci,
    /// Build the Python wheel, and test it in a new environment
    TestPython,
}

fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Task::parse() {
        Task::RunEnclave(task) => task.run(),
        Task::BuildEnclave(task) => task.run().map(succeeded),
        Task::Peers(task) => task.run().map(succeeded),
        Task::Dist(task) => task.run().map(succeeded),
        Task::Audit => audit::run().map(succeeded),
        Task::Ci => ci::run().map(succeeded),
        Task::TestPython => python::test().map(succeeded),
    };
    result.unwrap_or_else(|error| {
        eprintln!("xtask: error: {error:#}");
        ExitCode::FAILURE
    })
}
