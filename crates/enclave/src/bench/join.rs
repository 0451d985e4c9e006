//! Times a join, alternating with one copy of its inputs.

use sealstone_operators::join::{Algorithm, BTree, Method, Summary};
use sealstone_operators::{Join, Key, Memory, Tuple, baseline};
use sealstone_protocol::{Failure, JoinBench, JoinOutput, Queue, Response, Run};

use super::placed::Placed;
use super::sealed_join;
use super::stopwatch::Stopwatch;
use super::timing::{repeat, time};
use crate::OwnJoin;
use crate::job::Job;

pub(super) fn run(job: &Job<'_>, bench: JoinBench) -> Response {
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
    let (build, probe) =
        (Placed::<Tuple<K>>::new(bench.sides[0], job)?, Placed::new(bench.sides[1], job)?);
    let (build, probe) = (build.input(), probe.input());
    let stopwatch = Stopwatch::new(job.platform, context.threads());
    let observed = context.clone().with_observer(&stopwatch);

    // Rows that have been dropped leave their memory with the budget, touched and ready.
    let prepared = (bench.output == JoinOutput::Preallocated).then(|| spare_memory(job));
    if let Some(prepared) = &prepared {
        Join::new(build, probe)
            .using(&context.clone().with_memory(spare_memory(job)))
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
                let memory = prepared.clone().unwrap_or_else(|| spare_memory(job));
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

/// A budget of its own, as large as what is left of the job's.
fn spare_memory(job: &Job<'_>) -> Memory {
    let memory = job.platform.memory(job.context.memory().available_bytes());
    memory.with_huge_pages(job.settings.has_huge_pages)
}
