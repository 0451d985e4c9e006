//! `cargo xtask ci`.

use std::thread;

use anyhow::Result;

use crate::cargo::{self, cargo};
use crate::python;

const CHECKS: &[&str] = &[
    "fmt --all --check",
    "clippy --locked --workspace --all-targets --features rdma -- -D warnings",
    "clippy --package sealstone-operators --package sealstone-store --no-default-features -- -D warnings",
    r#"clippy --package sealstone-enclave --features own-join -- -D warnings
        -Cpanic=abort --cfg sealstone_image --cfg sealstone_image="emulated""#,
    r#"clippy --package sealstone-enclave --features sgx -- -D warnings
        -Cpanic=abort --cfg sealstone_image --cfg sealstone_image="sgx""#,
    // With the examples, the dependencies have the features with which clippy has checked them.
    "doc --workspace --no-deps --features rdma --lib --examples --bin xtask --bin peers",
];

const PYTHON_CHECKS: &[&str] = &[
    "ruff check --config pyproject.toml . ../../tests/python",
    "ruff format --check --config pyproject.toml . ../../tests/python",
    "mypy",
];

pub(crate) fn run() -> Result<()> {
    // The audit's image is mostly compiled on one core.
    thread::scope(|scope| {
        let audit = scope.spawn(crate::audit::run);
        lint().and(audit.join().expect("the audit does not panic"))
    })
}

fn lint() -> Result<()> {
    CHECKS.iter().try_for_each(|check| {
        eprintln!("$ cargo {}", check.split_whitespace().collect::<Vec<_>>().join(" "));
        cargo::run(cargo(check).env("RUSTDOCFLAGS", "-D warnings"))
    })?;
    let linters = python::Environment::install("checks")?;
    for check in PYTHON_CHECKS {
        eprintln!("$ {check}");
        cargo::run(linters.python().arg("-m").args(check.split(' ')))?;
    }
    Ok(())
}
