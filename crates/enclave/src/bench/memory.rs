//! Times reads or writes at random places of an array.

use core::hint::black_box;

use sealstone_operators::join::Summary;
use sealstone_protocol::{Failure, MemoryBench, Response, Run};

use super::timing::{repeat, time};
use crate::job::Job;

pub(super) fn run(job: &Job<'_>, bench: MemoryBench) -> Response {
    if bench.words == 0 {
        return Err(Failure::invalid("its array is empty"));
    }
    // Each word holds its position plus `offset`, once it has been written.
    let (array, mut offset) = (&mut *job.context.memory().buffer::<u64>(bench.words)?, 0);
    array.iter_mut().zip(0..).for_each(|(word, position)| *word = position);
    let read = |array: &[u64], offset: u64| {
        bench.positions().fold(0_u64, |sum, at| sum.wrapping_add(array[at].wrapping_sub(offset)))
    };
    repeat(bench.runs, || {
        let (checksum, ticks) = if bench.is_write {
            offset += 1;
            let write = || {
                bench.positions().for_each(|at| array[at] = at as u64 + offset);
                Ok(())
            };
            let ((), ticks) = time(job, write)?;
            (read(array, offset), ticks)
        } else {
            time(job, || Ok(read(black_box(array), offset)))?
        };
        let summary = Summary { rows: MemoryBench::ACCESSES, checksum };
        Ok(Run { summary, ticks, ..Run::default() })
    })
}
