//! Repeats and times the work of a benchmark.

use core::hint::black_box;

use sealstone_protocol::{Answer, Failure, MAX_RUNS, Response, Run};

use crate::job::Job;

pub(super) fn repeat(runs: u32, mut run: impl FnMut() -> Result<Run, Failure>) -> Response {
    if runs > MAX_RUNS {
        return Err(Failure::invalid("it asks for too many runs"));
    }
    (0..=runs).map(|_| run()).collect::<Result<_, _>>().map(Answer::Runs)
}

pub(super) fn time<R>(
    job: &Job<'_>,
    work: impl FnOnce() -> sealstone_operators::Result<R>,
) -> Result<(R, u64), Failure> {
    let start = job.platform.ticks();
    let result = black_box(work())?;
    Ok((result, job.platform.ticks().wrapping_sub(start)))
}
