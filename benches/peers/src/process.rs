//! Each peer runs in a process of its own, with its own allocator, started anew for each workload.
//!
//! It is given its [`Task`] as a JSON argument, loads the data, and prints the names of its variants
//! as a JSON list. Each line that it then reads is a JSON list that starts with such a name. For each,
//! it prints one [`Run`], or an object with an `error`.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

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

/// How long a peer gets to stop its own processes and remove its files, once its input has ended.
const TIME_TO_END: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Peer {
    Duckdb,
    Hyper,
    Polars,
    Spark,
    Hashbrown,
    Arrow,
}

impl Peer {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Duckdb => "DuckDB",
            Self::Hyper => "Hyper",
            Self::Polars => "Polars",
            Self::Spark => "Spark SQL",
            Self::Hashbrown => "hashbrown",
            Self::Arrow => "arrow-rs",
        }
    }

    /// `None` for a Python peer, if there is no interpreter.
    fn command(self, options: &Options) -> Result<Option<Command>> {
        let word = self.to_possible_value().expect("no peer is hidden");
        Ok(match self {
            Self::Duckdb | Self::Hyper | Self::Polars | Self::Spark => {
                let name = format!("peer_{}", word.get_name());
                options.python.as_ref().map(|python| script(python, &name))
            }
            Self::Hashbrown | Self::Arrow => {
                let mut command = Command::new(env::current_exe()?);
                command.args(["--serve", word.get_name()]);
                Some(command)
            }
        })
    }

    /// Its process and its variants, if it is installed.
    pub(crate) fn start(
        self,
        task: &Task,
        options: &Options,
    ) -> Result<Option<(Process, Vec<String>)>> {
        let Some(mut command) = self.command(options)? else { return Ok(None) };
        command.arg(serde_json::to_string(task)?);
        // Spark's JVMs have heaps of their own, and Sealstone's servers would inherit these too.
        command.envs(ALLOCATOR_SETTINGS.into_iter().filter(|_| !matches!(self, Self::Spark)));
        command.env("POLARS_MAX_THREADS", task.threads.to_string());
        let mut process = Process::spawn(command).context(self.name())?;
        process.time_to_end = TIME_TO_END;
        let variants = process.receive().context(self.name())?;
        Ok(Some((process, variants)))
    }
}

/// Runs `benches/python/<name>.py`.
pub(crate) fn script(python: &Path, name: &str) -> Command {
    let mut command = Command::new(python);
    command.arg("-B").arg(format!("{}/../python/{name}.py", env!("CARGO_MANIFEST_DIR")));
    command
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
        let Some((mut process, variants)) = peer.start(task, options)? else { continue };
        contestants.push(Contestant {
            name: peer.name(),
            role: Role::Peer,
            variants,
            run: Box::new(move |variant| process.run(&[variant])),
            expected: expected.into(),
        });
    }
    Ok(contestants)
}

/// It ends when this is dropped.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
    time_to_end: Duration,
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { child, output, time_to_end: Duration::ZERO })
    }

    pub(crate) fn run(&mut self, request: &impl Serialize) -> Result<Run> {
        // Waiting for a child closes its input.
        let mut input = self.child.stdin.as_ref().context("it has ended")?;
        input.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
        let reply: Value = self.receive()?;
        if let Some(error) = reply["error"].as_str() {
            bail!("{error}");
        }
        Ok(serde_json::from_value(reply)?)
    }

    pub(crate) fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "it has ended ({})", self.child.wait()?);
        Ok(line)
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.read_line()?;
        serde_json::from_str(&line).with_context(|| format!("it printed {line:?}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < self.time_to_end {
            thread::sleep(Duration::from_millis(5));
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
