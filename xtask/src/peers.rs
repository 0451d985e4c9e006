//! `cargo xtask peers`.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;

use crate::cargo::{self, cargo};
use crate::python::Environment;

/// Time Sealstone beside DuckDB, Hyper, Polars, hashbrown and arrow-rs; `--help` lists the options
#[derive(Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Peers {
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Peers {
    pub(crate) fn run(self) -> Result<()> {
        let environment = Environment::install("peers")?;
        if self.arguments.iter().any(|filter| filter.to_string_lossy().contains("Spark")) {
            environment.install_package()?;
        }
        let python = environment.interpreter;
        let mut command = cargo("run --profile peers --package sealstone-peers --bin peers --");
        command.env("SEALSTONE_PYTHON", python).current_dir(std::env::current_dir()?);
        command.env("SEALSTONE_PROGRAM", cargo::build_host()?);
        cargo::run(command.args(self.arguments))
    }
}
