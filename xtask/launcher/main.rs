//! Builds and runs xtask as `cargo build --release` would build it.
//!
//! Its dependencies are then the very ones that the `sealstone` command needs, and are compiled once.
//! That takes the features of the whole workspace, and so the path of the root's manifest, which an
//! alias cannot give.

use std::process::{Command, ExitCode};
use std::{env, io};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../Cargo.toml");

fn main() -> io::Result<ExitCode> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args([
        "run",
        "--quiet",
        "--release",
        "--bin",
        "xtask",
        "--manifest-path",
        MANIFEST,
        "--",
    ]);
    let status = cargo.args(env::args_os().skip(1)).status()?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
