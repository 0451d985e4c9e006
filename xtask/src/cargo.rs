//! Runs Cargo and other programs on the workspace.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

pub(crate) fn cargo(arguments: &str) -> Command {
    let mut command = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace()).args(arguments.split_whitespace());
    command
}

/// For a `program` that may run Cargo.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // `cargo run` has set these for xtask. Some build scripts watch them, and would run again.
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in
        names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

pub(crate) fn target_dir() -> Result<PathBuf> {
    let metadata: Value =
        serde_json::from_str(&capture(&mut cargo("metadata --no-deps --format-version 1"))?)?;
    Ok(metadata["target_directory"].as_str().context("Cargo names no target folder")?.into())
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    capture(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs `command`, which must succeed, and returns its standard output.
pub(crate) fn capture(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds the optimised `sealstone` command, and returns its path.
pub(crate) fn build_host() -> Result<PathBuf> {
    // With the features of all default members, this shares its work with `cargo build --release`.
    let build = "build --release --bin sealstone --message-format json-render-diagnostics";
    let executable = |line: &str| {
        Some(PathBuf::from(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?))
    };
    capture(&mut cargo(build))?.lines().find_map(executable).context("Cargo built no executable")
}
