//! Each peer runs in a process of its own, with its own allocator, started anew for each workload.
//!
//! It is given its [`Task`] as a JSON argument, loads the data, and prints the names of its variants
//! as a JSON list. For each name that it then reads, it prints one [`Run`].

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::de::DeserializeOwned;

use crate::Options;
use crate::contest::{Contestant, Role, Run};
use crate::task::Task;

/// Gives the peers what Sealstone's budget gives it: huge pages, and memory that stays mapped from
/// one run to the next.
const ALLOCATOR_SETTINGS: [(&str, &str); 2] = [
    (
        "GLIBC_TUNABLES",
        "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:\
         glibc.malloc.trim_threshold=17179869184:glibc.malloc.top_pad=67108864",
    ),
    // The jemalloc of Polars.
    ("_RJEM_MALLOC_CONF", "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1"),
];

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Peer {
    Duckdb,
    Polars,
    Hashbrown,
    Arrow,
}

impl Peer {
    fn name(self) -> &'static str {
        match self {
            Self::Duckdb => "DuckDB",
            Self::Polars => "Polars",
            Self::Hashbrown => "hashbrown",
            Self::Arrow => "arrow-rs",
        }
    }

    /// `None` for a Python peer, if there is no interpreter.
    fn command(self, options: &Options) -> Result<Option<Command>> {
        let word = self.to_possible_value().expect("no peer is hidden");
        let with = |program: &Path, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        };
        let script =
            format!("{}/../python/peer_{}.py", env!("CARGO_MANIFEST_DIR"), word.get_name());
        Ok(match self {
            Self::Duckdb | Self::Polars => {
                options.python.as_ref().map(|python| with(python, &["-B", &script]))
            }
            _ => Some(with(&env::current_exe()?, &["--serve", word.get_name()])),
        })
    }
}

/// Starts those of `peers` that are installed.
pub(crate) fn start(
    peers: &[Peer],
    task: &Task,
    expected: &[u64],
    options: &Options,
) -> Result<Vec<Contestant<'static>>> {
    let mut contestants = Vec::new();
    for peer in peers {
        let Some(mut command) = peer.command(options)? else { continue };
        command.arg(serde_json::to_string(task)?).envs(ALLOCATOR_SETTINGS);
        command.env("POLARS_MAX_THREADS", task.threads.to_string());
        let mut process = Process::spawn(command).context(peer.name())?;
        contestants.push(Contestant {
            name: peer.name(),
            role: Role::Peer,
            variants: process.receive().context(peer.name())?,
            run: Box::new(move |variant| process.run(variant)),
            expected: expected.to_vec(),
        });
    }
    Ok(contestants)
}

struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    fn spawn(mut command: Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { output: BufReader::new(child.stdout.take().expect("it is piped")), child })
    }

    fn run(&mut self, variant: &str) -> Result<Run> {
        writeln!(self.child.stdin.as_ref().expect("it is piped"), "{variant}")?;
        self.receive()
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "it has ended ({})", self.child.wait()?);
        serde_json::from_str(&line).with_context(|| format!("it printed {line:?}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
