//! The scan workloads: the ids of the rows in a range, among random integers.

use anyhow::Result;
use rayon::prelude::*;
use sealstone_operators::generate::RandomWords;
use sealstone_operators::scan::Value;
use sealstone_operators::{Context, Input, Memory, Scan};

use crate::Options;
use crate::contest::{Contestant, Outcome, Role, Run};
use crate::process::{self, Peer};
use crate::task::{Kind, Task};

/// 1 GiB at 64 bits. With 1 GiB of bytes, the peers' results would not fit in memory together.
const ROWS: usize = 1 << 27;

pub(crate) fn run(options: &Options) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for contest in [contest::<u8>, contest::<u16>, contest::<u32>, contest::<u64>] {
        for percent in [1, 10, 50] {
            outcomes.extend(contest(percent, options)?);
        }
    }
    Ok(outcomes)
}

fn contest<T: Value + Into<u64>>(percent: u128, options: &Options) -> Result<Option<Outcome>> {
    let bits = 8 * size_of::<T>();
    let name = format!("row ids: {bits} bits, {percent}%");
    if !options.wants(&name) {
        return Ok(None);
    }
    let source = RandomWords { rows: ROWS * bits / 64 / options.shrink as usize, seed: 0 };
    let words = Input::from(&source).to_buffer(&Context::default())?;
    let values: &[T] = bytemuck::cast_slice(&words);
    let high = (((percent << bits) + 50) / 100 - 1) as u64;
    let selected = values.par_iter().enumerate().filter(|&(_, &value)| value.into() <= high);
    let expected = selected
        .map(|(row, _)| [1, row as u64])
        .reduce(|| [0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);

    let bound = bytemuck::pod_read_unaligned(&high.to_le_bytes()[..size_of::<T>()]);
    let ours = |name, role, has_huge_pages| {
        let memory = Memory::unlimited().with_huge_pages(has_huge_pages);
        let scan = Scan::new(values)
            .between(T::zeroed(), bound)
            .using(&Context::default().with_memory(memory));
        Contestant::new(name, role, &expected[..], move || {
            Run::of(
                || Ok(scan.row_ids()?),
                |ids| vec![ids.len() as u64, ids.par_iter().map(|&id| u64::from(id)).sum()],
            )
        })
    };
    let mut contestants =
        vec![ours("Sealstone", Role::Ours, true), ours("Small pages", Role::Alternative, false)];

    let folder = tempfile::tempdir()?;
    let task = Task {
        threads: options.threads(),
        folder: folder.path().into(),
        bits,
        kind: Kind::Scan { high },
    };
    task.write("scanned.value", values)?;
    let peers = [Peer::Duckdb, Peer::Polars, Peer::Arrow];
    contestants.extend(process::start(&peers, &task, &expected, options)?);
    drop(folder);
    Ok(Some(Outcome::of(&name, &mut contestants, options.runs)))
}
