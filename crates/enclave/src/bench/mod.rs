//! The benchmarks of the operators and of statements. An image for owners is built without them.

mod join;
mod memory;
mod placed;
mod scan;
mod sealed_join;
pub(crate) mod statement;
mod stopwatch;
mod timing;

use sealstone_protocol::{Benchmark, Response};

use crate::job::Job;

pub(crate) fn run(job: &Job<'_>, benchmark: &Benchmark) -> Response {
    match *benchmark {
        Benchmark::Join(bench) => join::run(job, bench),
        Benchmark::Scan(bench) => scan::run(job, bench),
        Benchmark::Memory(bench) => memory::run(job, bench),
    }
}
