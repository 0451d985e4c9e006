//! `cargo bench`: the kernels by unroll factor, whole joins, and scans.

mod joins;
mod kernels;
mod scans;

use std::time::Duration;

use criterion::Criterion;
use sealstone_operators::{Buffer, Context, Input, Source};

fn main() {
    // Short by default, so that the whole suite takes minutes. Criterion's flags override this.
    let mut criterion = Criterion::default()
        .sample_size(10)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    kernels::bench(&mut criterion);
    joins::bench(&mut criterion);
    scans::bench(&mut criterion);
    criterion.final_summary();
}

fn generate<S: Source<Item: bytemuck::Pod + Send + Sync>>(source: S) -> Buffer<S::Item> {
    Input::from(&source).to_buffer(&Context::default()).expect("the data fits in memory")
}
