//! A join of two CSV files by the `sealstone` command, from the start of its process to the end.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sealstone_operators::generate::Workload;
use sealstone_operators::{Input, Tuple};

use crate::Options;
use crate::answer::Answer;
use crate::contest::{Contestant, Outcome, Role, Run};
use crate::process::{self, Peer};
use crate::task::{Kind, Task};

const ROWS: [u32; 2] = [1_000_000, 10_000_000];

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let workloads = [("CSV files: counted", false), ("CSV files: written out", true)];
    let workloads: Vec<_> = workloads.into_iter().filter(|(name, _)| options.wants(name)).collect();
    let (Some(program), [_, ..]) = (&options.program, &workloads[..]) else {
        return Ok(Vec::new());
    };
    let (folder, rows) = (tempfile::tempdir()?, ROWS.map(|rows| rows / options.shrink));
    let byte_sum = write_files(folder.path(), rows)?;

    let contest = |(name, writes): (&str, bool)| {
        let expected = [rows[1].into(), if writes { byte_sum } else { 0 }];
        let (threads, kind) = (options.threads(), Kind::Files { writes });
        let task = Task { threads, folder: folder.path().into(), bits: 8, kind };
        let ours = || join(program, &task, writes);
        let mut contestants = vec![Contestant::new("Sealstone", Role::Ours, &expected[..], ours)];
        contestants.extend(process::start(
            &[Peer::Duckdb, Peer::Polars],
            &task,
            &expected,
            options,
        )?);
        Ok(Outcome::of(name, &mut contestants, options.runs))
    };
    workloads.into_iter().map(contest).collect()
}

fn join(program: &Path, task: &Task, writes: bool) -> Result<Run> {
    let mut command = Command::new(program);
    command.current_dir(&task.folder).args([
        "join",
        "orders.csv",
        "customers.csv",
        "--on",
        "customer",
    ]);
    command.args(["--threads", &task.threads.to_string()]);
    command.args(if writes { &["-o", "joined.csv"][..] } else { &["--count"] });
    let mut printed = Vec::new();
    let work = || {
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        printed = output.stdout;
        Ok(())
    };
    let run = Run::of(work, |()| Vec::new())?;
    if !writes {
        let rows = str::from_utf8(&printed)?.trim().parse()?;
        return Ok(Run { answer: Answer::Totals(vec![rows, 0]), ..run });
    }
    let path = task.folder.join("joined.csv");
    let text = fs::read(&path)?;
    fs::remove_file(path)?;
    let body = text.splitn(2, |&byte| byte == b'\n').nth(1).context("there is no header")?;
    let rows = body.iter().filter(|&&byte| byte == b'\n').count() as u64;
    Ok(Run { answer: Answer::Totals(vec![rows, sum(body)]), ..run })
}

fn sum(bytes: &[u8]) -> u64 {
    bytes.iter().map(|&byte| u64::from(byte)).sum()
}

/// Writes both files, with keys in random order, and returns the sum of the bytes of their join.
/// No number ends in a zero after its point, which a peer would drop.
fn write_files(folder: &Path, [customers, orders]: [u32; 2]) -> Result<u64> {
    const SEGMENTS: [&str; 4] = ["automobile", "building", "furniture", "household"];
    let about = |key: u32| format!(",Customer {key},{}", SEGMENTS[key as usize % 4]);
    let write =
        |name, header, keys: Input<'_, Tuple<u32>>, line: &mut dyn FnMut(u32, u32) -> String| {
            let mut file = BufWriter::new(File::create(folder.join(name))?);
            writeln!(file, "{header}")?;
            for (row, tuple) in (1..).zip(keys.to_buffer(&Default::default())?.iter()) {
                writeln!(file, "{}", line(row, tuple.key))?;
            }
            anyhow::Ok(file.into_inner()?.sync_all()?)
        };
    let (workload, mut total) = (Workload::new(customers, orders), 0);
    write("customers.csv", "customer,name,segment", (&workload.build()).into(), &mut |_, key| {
        format!("{key}{}", about(key))
    })?;
    write(
        "orders.csv",
        "id,customer,placed,amount",
        (&workload.probe()).into(),
        &mut |row, key| {
            let (month, day, cents) = (1 + key % 12, 1 + row % 28, key % 50_000 * 2 + 1);
            let line =
                format!("{row},{key},2025-{month:02}-{day:02},{}.{:02}", cents / 100, cents % 100);
            total += sum(line.as_bytes()) + sum(about(key).as_bytes()) + sum(b"\n");
            line
        },
    )?;
    Ok(total)
}
