//! Times an operator, alternating with the copy or read that it is compared with.

use core::hint::black_box;

use sealstone_operators::join::{Algorithm, BTree, Method, Summary};
use sealstone_operators::scan::Value;
use sealstone_operators::{Join, Key, Scan, Tuple, baseline};
use sealstone_protocol::{
    Answer, Failure, JoinBench, JoinOutput, MAX_RUNS, MemoryBench, Queue, Response, Run,
    ScanOutput, Span,
};

use crate::handler::Job;
use crate::stopwatch::Stopwatch;
use crate::{OwnJoin, sealed_join};

pub(crate) fn join(job: &Job<'_>, bench: JoinBench) -> Response {
    const NO_OWN_JOIN: &str =
        "it has no join of its own; build an image with `cargo xtask build-enclave --crate`";
    let own = || job.platform.own_join().ok_or_else(|| Failure::invalid(NO_OWN_JOIN));
    let tuned = job.tune(bench.algorithm);
    let algorithm: &dyn OwnJoin = if bench.is_own { own()? } else { &tuned };
    match (bench.sealing, bench.is_wide) {
        (None, false) => join_keys::<u32>(job, bench, algorithm),
        (None, true) => join_keys::<u64>(job, bench, algorithm),
        (Some(sealing), false) => sealed_join::run::<u32>(job, bench, algorithm, sealing),
        (Some(sealing), true) => sealed_join::run::<u64>(job, bench, algorithm, sealing),
    }
}

fn join_keys<K: Key>(job: &Job<'_>, bench: JoinBench, algorithm: &dyn Algorithm<K>) -> Response {
    let mut context = job.context.clone();
    if bench.queue == Queue::Mutex {
        const CANNOT_SLEEP: &str = "a mutex must sleep, which threads in an enclave image cannot";
        context = context.with_queue_lock(
            job.platform.sleeping_lock().ok_or_else(|| Failure::invalid(CANNOT_SLEEP))?,
        );
    }
    let (build, probe) = (job.data::<Tuple<K>>(bench.sides[0])?, job.data(bench.sides[1])?);
    let (build, probe) = (build.input(), probe.input());
    let stopwatch = Stopwatch::new(job.platform, context.threads());
    let observed = context.clone().with_observer(&stopwatch);

    // Rows that have been dropped leave their memory with the budget, touched and ready.
    let prepared = (bench.output == JoinOutput::Preallocated).then(|| job.spare_memory());
    if let Some(prepared) = &prepared {
        Join::new(build, probe)
            .using(&context.clone().with_memory(job.spare_memory()))
            .rows_in(prepared)?;
    }
    let input_bytes = context.memory().used_bytes();

    repeat(bench.runs, || {
        let has_index = bench.algorithm.method() == Method::IndexNestedLoop;
        let index = has_index.then(|| time(job, || BTree::new(build, &context))).transpose()?;
        let join = match &index {
            Some((tree, _)) => Join::new(tree.tuples(), probe).algorithm(tree),
            None => Join::new(build, probe).algorithm(algorithm),
        };
        let (summary, ticks) = match (join.using(&observed), bench.output) {
            (join, JoinOutput::Checksum) => time(job, || join.summary())?,
            (join, _) => {
                let memory = prepared.clone().unwrap_or_else(|| job.spare_memory());
                let (rows, ticks) = time(job, || join.rows_in(&memory))?;
                (rows.iter().map(|(l, r)| Summary::of_row(l.into(), r.map(K::into))).sum(), ticks)
            }
        };
        let (index_ticks, phases) = (index.map(|(_, ticks)| ticks), stopwatch.take());
        let scratch_bytes = context.memory().peak_bytes() - input_bytes;

        let copy =
            || Ok((baseline::copy(build, &job.context)?, baseline::copy(probe, &job.context)?));
        let baseline_ticks = if bench.has_baseline { time(job, copy)?.1 } else { 0 };
        let choice = stopwatch.choice.take();
        Ok(Run { summary, ticks, baseline_ticks, index_ticks, scratch_bytes, choice, phases })
    })
}

pub(crate) fn scan(
    job: &Job<'_>,
    column: Span,
    bits: u32,
    high: u64,
    output: ScanOutput,
    runs: u32,
) -> Response {
    match bits {
        8 => scan_values(job, column, high as u8, output, runs),
        16 => scan_values(job, column, high as u16, output, runs),
        32 => scan_values(job, column, high as u32, output, runs),
        64 => scan_values(job, column, high, output, runs),
        _ => Err(Failure::invalid("values must have 8, 16, 32 or 64 bits")),
    }
}

fn scan_values<T: Value>(
    job: &Job<'_>,
    column: Span,
    high: T,
    output: ScanOutput,
    runs: u32,
) -> Response {
    let column = job.data::<T>(column)?;
    let scan = Scan::new(column.input()).between(T::zeroed(), high).using(&job.context);
    repeat(runs, || {
        let (rows, ticks) = match output {
            ScanOutput::Count => time(job, || scan.count())?,
            ScanOutput::BitVector => {
                time(job, || scan.bitvector()).map(|(bits, t)| (bits.count_ones() as u64, t))?
            }
            ScanOutput::RowIds => {
                time(job, || scan.row_ids()).map(|(ids, t)| (ids.len() as u64, t))?
            }
        };
        let (_, baseline_ticks) = time(job, || baseline::read(column.input(), &job.context))?;
        let summary = Summary { rows, checksum: 0 };
        Ok(Run { summary, ticks, baseline_ticks, ..Run::default() })
    })
}

pub(crate) fn memory(job: &Job<'_>, bench: MemoryBench) -> Response {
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

pub(crate) fn repeat(runs: u32, mut run: impl FnMut() -> Result<Run, Failure>) -> Response {
    if runs > MAX_RUNS {
        return Err(Failure::invalid("it asks for too many runs"));
    }
    (0..=runs).map(|_| run()).collect::<Result<_, _>>().map(Answer::Runs)
}

pub(crate) fn time<R>(
    job: &Job<'_>,
    work: impl FnOnce() -> sealstone_operators::Result<R>,
) -> Result<(R, u64), Failure> {
    let start = job.platform.ticks();
    let result = black_box(work())?;
    Ok((result, job.platform.ticks().wrapping_sub(start)))
}
