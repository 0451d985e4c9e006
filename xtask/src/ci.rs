//! `cargo xtask ci`.

use std::thread;

use anyhow::Result;

use crate::archive::Root;
use crate::cargo::{self, cargo};
use crate::{audit, enclave, python};

const CHECKS: &[&str] = &[
    "fmt --all --check",
    "fmt --manifest-path examples/datafusion/Cargo.toml --check",
    "clippy --package sealstone-operators --package sealstone-store --no-default-features -- -D warnings",
    r#"clippy --package sealstone-enclave --features own-join -- -D warnings
        -Cpanic=abort --cfg sealstone_image --cfg sealstone_image="emulated""#,
    r#"clippy --package sealstone-enclave --features sgx -- -D warnings
        -Cpanic=abort --cfg sealstone_image --cfg sealstone_image="sgx""#,
    // These come last, since they wait for the emulated image.
    "clippy --package sealstone --no-default-features -- -D warnings",
    "clippy --locked --workspace --all-targets --features rdma,sealstone-operators/arrow -- -D warnings",
    // With the examples, the dependencies have the features with which clippy has checked them.
    "doc --workspace --no-deps --features rdma,sealstone-operators/arrow --lib --examples --bin xtask --bin peers",
];

/// Each with the folder that it runs in.
const PYTHON_CHECKS: &[(&str, &str)] = &[
    ("benches/python", "ruff check --config pyproject.toml . ../../tests/python"),
    ("benches/python", "ruff format --check --config pyproject.toml . ../../tests/python"),
    ("benches/python", "mypy"),
    ("python", "ruff check"),
    ("python", "ruff format --check"),
    ("python", "mypy"),
];

pub(crate) fn run() -> Result<()> {
    // An image is mostly compiled on one core, so both start at once, beside the other checks.
    let tasks: [fn() -> Result<()>; 4] = [lint_rust, lint_python, audit::run, prepare_emulated];
    let outcomes = thread::scope(|scope| {
        tasks.map(|task| scope.spawn(task)).map(|task| task.join().expect("no check panics"))
    });
    outcomes.into_iter().collect()
}

/// Compiles what the runtime's build script would otherwise start late.
fn prepare_emulated() -> Result<()> {
    enclave::compile_emulated(&Root::enclave(cargo::workspace())).map(drop)
}

fn lint_rust() -> Result<()> {
    CHECKS.iter().try_for_each(|check| {
        eprintln!("$ cargo {}", check.split_whitespace().collect::<Vec<_>>().join(" "));
        cargo::run(cargo(check).env("RUSTDOCFLAGS", "-D warnings"))
    })
}

fn lint_python() -> Result<()> {
    let linters = python::Environment::install("checks")?;
    PYTHON_CHECKS.iter().try_for_each(|(folder, check)| {
        eprintln!("{folder}$ {check}");
        let folder = cargo::workspace().join(folder);
        cargo::run(linters.python().current_dir(folder).arg("-m").args(check.split(' ')))
    })
}
