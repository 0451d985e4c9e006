//! The `sealstone` command, and a statement timed from the start of its process to the end.

use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

use super::data::Encrypted;
use super::memory;
use crate::answer::{Answer, Expected, Rows};
use crate::contest::{Contestant, Role, Run};

#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub(super) path: &'a Path,
    pub(super) threads: usize,
}

impl Program<'_> {
    pub(super) fn command(self, subcommand: &str) -> Command {
        let mut command = Command::new(self.path);
        command.arg(subcommand);
        command
    }

    /// A command that starts an enclave, with the pages that real ones have.
    pub(super) fn with_enclave(self, subcommand: &str) -> Command {
        let mut command = self.command(subcommand);
        command.args(["--runtime", "emulated", "--no-huge-pages", "--threads"]);
        command.arg(self.threads.to_string());
        command
    }

    pub(super) fn query(self, sql: &str, folder: &Path) -> Query {
        let mut command = self.with_enclave("query");
        command.arg(sql).arg("--tables").arg(folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Query { command, samples_memory: false }
    }

    pub(super) fn query_encrypted(self, sql: &str, tables: &Encrypted) -> Query {
        let mut query = self.query(sql, &tables.folder);
        for name in &tables.tables {
            query.command.arg("--key").arg(format!("{name}={}", tables.key.display()));
        }
        query
    }
}

pub(super) struct Query {
    command: Command,
    samples_memory: bool,
}

impl Query {
    pub(super) fn within(mut self, memory: &str) -> Self {
        self.command.args(["--memory", memory]);
        self
    }

    pub(super) fn sampling_memory(self) -> Self {
        Self { samples_memory: true, ..self }
    }

    pub(super) fn contestant(
        mut self,
        name: &'static str,
        role: Role,
        expected: &Expected,
    ) -> Contestant<'static> {
        Contestant::new(name, role, expected.clone(), move || self.run())
    }

    fn run(&mut self) -> Result<Run> {
        let start = Instant::now();
        let child = self.command.spawn()?;
        let id = child.id();
        let wait = || (child.wait_with_output(), start.elapsed().as_secs_f64());
        let ((output, seconds), peak_bytes) =
            if self.samples_memory { memory::peak_bytes_during(id, wait) } else { (wait(), None) };
        let rows = parse_csv(&printed(output?)?)?;
        Ok(Run { seconds, answer: Answer::Rows(rows), peak_bytes })
    }
}

/// Runs `command`, which must succeed, and returns its standard output without the last line break.
pub(super) fn capture(command: &mut Command) -> Result<String> {
    Ok(printed(command.output()?)?.trim_end().into())
}

fn printed(Output { status, stdout, stderr }: Output) -> Result<String> {
    ensure!(status.success(), "{} ({status})", String::from_utf8_lossy(&stderr).trim_end());
    Ok(String::from_utf8(stdout)?)
}

fn parse_csv(text: &str) -> Result<Rows> {
    let records = csv::Reader::from_reader(text.as_bytes()).into_records();
    records.map(|record| Ok(record?.iter().map(String::from).collect())).collect()
}
