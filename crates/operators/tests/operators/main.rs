//! Compares the operators, through their public interface, with naive versions.

#[cfg(feature = "arrow")]
mod arrow;
mod batch;
mod generator;
mod join_auto;
mod join_cases;
mod join_failures;
mod join_properties;
mod naive;
mod oblivious;
mod scans;

use proptest::test_runner::{Config, RngSeed};
use sealstone_operators::Workers;

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A thread for each job.
struct Threads(usize);

impl Workers for Threads {
    fn count(&self) -> usize {
        self.0
    }

    fn run(&self, jobs: usize, job: &(dyn Fn(usize) + Sync)) {
        std::thread::scope(|scope| (0..jobs).for_each(|i| drop(scope.spawn(move || job(i)))));
    }
}
