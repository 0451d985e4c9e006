//! Times a scan, alternating with a bare read of its column.

use sealstone_operators::join::Summary;
use sealstone_operators::scan::Value;
use sealstone_operators::{Scan, baseline};
use sealstone_protocol::{Failure, Response, Run, ScanBench, ScanOutput};

use super::placed::Placed;
use super::timing::{repeat, time};
use crate::job::Job;

pub(super) fn run(job: &Job<'_>, bench: ScanBench) -> Response {
    match bench.bits {
        8 => scan_values(job, bench, bench.high as u8),
        16 => scan_values(job, bench, bench.high as u16),
        32 => scan_values(job, bench, bench.high as u32),
        64 => scan_values(job, bench, bench.high),
        _ => Err(Failure::invalid("values must have 8, 16, 32 or 64 bits")),
    }
}

fn scan_values<T: Value>(job: &Job<'_>, bench: ScanBench, high: T) -> Response {
    let ScanBench { column, output, runs, .. } = bench;
    let column = Placed::<T>::new(column, job)?;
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
