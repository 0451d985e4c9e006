//! Times an operator, alternating with the copy or read that it is compared with.

use core::hint::black_box;

use sealstone_operators::join::Summary;
use sealstone_operators::scan::Value;
use sealstone_operators::{Join, Scan, Tuple, baseline};
use sealstone_protocol::{Algorithm, Answer, Failure, MAX_RUNS, Response, Run, ScanOutput, Span};

use crate::handler::Job;
use crate::stopwatch::Stopwatch;

pub(crate) fn join(job: &Job<'_>, sides: [Span; 2], algorithm: Algorithm, runs: u32) -> Response {
    let (build, probe) = (job.data::<Tuple<u32>>(sides[0])?, job.data(sides[1])?);
    let (build, probe, context) = (build.input(), probe.input(), &job.context);
    let algorithm = job.algorithm(algorithm);
    let stopwatch = Stopwatch::new(job.platform, context.threads());
    let observed = context.clone().with_observer(&stopwatch);
    let join = Join::new(build, probe).algorithm(&algorithm).using(&observed);

    repeat(runs, || {
        let (summary, ticks) = time(job, || join.summary())?;
        let copy = || Ok((baseline::copy(build, context)?, baseline::copy(probe, context)?));
        let (_, baseline_ticks) = time(job, copy)?;
        Ok(Run { summary, ticks, baseline_ticks, phases: stopwatch.take() })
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
        Ok(Run { summary, ticks, baseline_ticks, phases: alloc::vec::Vec::new() })
    })
}

fn repeat(runs: u32, run: impl Fn() -> Result<Run, Failure>) -> Response {
    if runs > MAX_RUNS {
        return Err(Failure::invalid("it asks for too many runs"));
    }
    (0..=runs).map(|_| run()).collect::<Result<_, _>>().map(Answer::Runs)
}

fn time<R>(
    job: &Job<'_>,
    work: impl FnOnce() -> sealstone_operators::Result<R>,
) -> Result<(R, u64), Failure> {
    let start = job.platform.ticks();
    let result = black_box(work())?;
    Ok((result, job.platform.ticks().wrapping_sub(start)))
}
