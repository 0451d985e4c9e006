//! A running `sealstone serve` that has been granted some tables, and one connection to it.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::data::{Encrypted, file_of};
use super::program::{Program, capture};
use crate::contest::Run;
use crate::process::Process;

/// The connection is idle while the peers load their tables and take their turns.
const MAX_IDLE_SECONDS: &str = "86400";

/// The fields are dropped in this order.
pub(super) struct Server {
    client: Process,
    _server: Process,
    /// Takes the records and the audit log that would otherwise be kept in the user's home.
    _state: TempDir,
}

impl Server {
    /// `policy` gives the flags with which a table is granted.
    pub(super) fn start(
        program: Program<'_>,
        tables: &Encrypted,
        policy: &dyn Fn(&str) -> Vec<String>,
    ) -> Result<Self> {
        let (mut serve, state) = (program.with_enclave("serve"), tempfile::tempdir()?);
        serve.env("XDG_STATE_HOME", state.path()).stderr(Stdio::null());
        serve.args(["--listen", "127.0.0.1:0", "--max-idle", MAX_IDLE_SECONDS]);
        serve.arg("--tables").arg(&tables.folder);
        let mut server = Process::spawn(serve)?;
        let line = server.read_line().context("the server")?;
        let address = line.trim().strip_prefix("listening on ");
        let address = address.with_context(|| format!("the server printed {line:?}"))?;

        let connected = |subcommand| -> Command {
            let mut command = program.command(subcommand);
            command.args(["--connect", address, "--insecure-simulation"]);
            command.env("XDG_STATE_HOME", state.path());
            command
        };
        // The owner is also the analyst.
        let identity = || {
            let mut command = program.command("identity");
            command.arg("--key").arg(&tables.key);
            command
        };
        let analyst = capture(&mut identity())?;
        let mut pins = Vec::new();
        for name in &tables.tables {
            let id = capture(identity().arg(file_of(name, &tables.folder)))?;
            pins.push(format!("{name}={id}"));
        }
        for (name, own_pin) in tables.tables.iter().zip(&pins) {
            let mut grant = connected("grant");
            grant.arg("--table").arg(format!("{name}={}", file_of(name, &tables.folder).display()));
            grant.arg("--key").arg(&tables.key).args(["--analyst", &analyst]).args(policy(name));
            grant.args(pins.iter().filter(|&pin| pin != own_pin).flat_map(|pin| ["--with", pin]));
            capture(&mut grant).with_context(|| format!("cannot grant {name}"))?;
        }

        let mut client = connected("time-statements");
        client.arg("--identity").arg(&tables.key);
        client.args(pins.iter().flat_map(|pin| ["--table", pin]));
        Ok(Self { client: Process::spawn(client)?, _server: server, _state: state })
    }

    pub(super) fn run(&mut self, sql: &str) -> Result<Run> {
        self.client.run(&sql)
    }
}
