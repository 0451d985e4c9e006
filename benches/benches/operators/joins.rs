//! Whole joins on all cores, each checked against the generator's answer.

use std::cell::LazyCell;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::RadixHash;
use sealstone_operators::{Context, Join, Source, Unroll};

use crate::generate;

pub(crate) fn bench(criterion: &mut Criterion) {
    let datasets = [("cache-fit", Workload::CACHE_FIT), ("cache-exceed", Workload::CACHE_EXCEED)];
    let rho = RadixHash::default();
    let algorithms = [("rho", rho), ("rho-factor-1", rho.with_unroll(Unroll::NONE))];

    for (dataset, workload) in datasets {
        let mut group = criterion.benchmark_group(format!("join {dataset}"));
        let rows = workload.build::<u32>().rows() + workload.probe::<u32>().rows();
        group.throughput(Throughput::Elements(rows as u64)).sampling_mode(SamplingMode::Flat);
        for (keys_name, keys) in [("dense", Keys::Dense), ("sparse", Keys::Sparse)] {
            let (workload, context) = (workload.with_keys(keys), Context::default());
            let data = LazyCell::new(|| {
                (generate(workload.build::<u32>()), generate(workload.probe()), workload.expected())
            });
            for (name, algorithm) in &algorithms {
                group.bench_function(BenchmarkId::new(*name, keys_name), |bencher| {
                    let (build, probe, expected) = &*data;
                    let join = Join::new(build, probe).algorithm(algorithm).using(&context);
                    bencher.iter(|| assert_eq!(join.summary(), Ok(*expected)));
                });
            }
        }
        group.finish();
    }
}
