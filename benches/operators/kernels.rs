//! The histogram and the scatter on one thread, by unroll factor.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::partition::Partitioning;
use sealstone_operators::{Context, Factor, InstructionSet, Isa, Observer, Serial, Unroll};

const ROWS: u32 = 1 << 22;
const BITS: u32 = 10;

/// Adds up the time of one phase.
struct PhaseTimer {
    phase: &'static str,
    began_and_total: Mutex<(Instant, Duration)>,
}

impl Observer for PhaseTimer {
    fn begin(&self, _worker: usize) {
        self.began_and_total.lock().unwrap().0 = Instant::now();
    }

    fn end(&self, _worker: usize, phase: &'static str) {
        let (began, total) = &mut *self.began_and_total.lock().unwrap();
        if phase == self.phase {
            *total += began.elapsed();
        }
    }
}

pub(crate) fn bench(criterion: &mut Criterion) {
    let workload = Workload::new(ROWS, 0).with_keys(Keys::Sparse);
    let tuples = LazyLock::new(|| crate::generate(workload.build::<u32>()));
    let context = Context::default().with_workers(&Serial);

    for phase in ["histogram", "scatter"] {
        let vector = Isa::new(InstructionSet::Avx512).filter(|_| phase == "histogram");
        let kernels =
            [("scalar", Isa::PORTABLE)].into_iter().chain(vector.map(|isa| ("avx512", isa)));
        let mut group = criterion.benchmark_group(phase);
        group.throughput(Throughput::Elements(ROWS.into())).sampling_mode(SamplingMode::Flat);
        for (name, isa) in kernels {
            for &factor in Factor::ALL {
                let partitioning = Partitioning::new(BITS).with_unroll(Unroll::uniform(factor));
                group.bench_function(BenchmarkId::new(name, factor), |bencher| {
                    bencher.iter_custom(|iterations| {
                        let began_and_total = Mutex::new((Instant::now(), Duration::ZERO));
                        let timer = PhaseTimer { phase, began_and_total };
                        let context = context.clone().with_isa(isa).with_observer(&timer);
                        for _ in 0..iterations {
                            partitioning.run(&*tuples, &context).unwrap();
                        }
                        timer.began_and_total.lock().unwrap().1
                    });
                });
            }
        }
        group.finish();
    }
}
