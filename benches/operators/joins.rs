//! Whole joins on all cores, each checked against the generator's answer.

use std::cell::LazyCell;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use sealstone_operators::generate::{Keys, Workload};
use sealstone_operators::join::Method;
use sealstone_operators::{Context, Join, Source, Unroll};

use crate::generate;

pub(crate) fn bench(criterion: &mut Criterion) {
    let datasets = [("cache-fit", Workload::CACHE_FIT), ("cache-exceed", Workload::CACHE_EXCEED)];
    let methods = Method::ALL.iter().filter(|&&method| method != Method::NestedLoop);
    let mut algorithms: Vec<_> = methods.map(|method| (method.name(), method.tuned())).collect();
    algorithms.insert(2, ("rho-factor-1", Method::RadixHash.tuned().with_unroll(Unroll::NONE)));

    for (dataset, workload) in datasets {
        let mut group = criterion.benchmark_group(format!("join {dataset}"));
        let rows = workload.build::<u32>().rows() + workload.probe::<u32>().rows();
        group.throughput(Throughput::Elements(rows as u64)).sampling_mode(SamplingMode::Flat);
        for (keys_name, keys) in [("dense", Keys::Dense), ("sparse", Keys::Sparse)] {
            let (workload, context) = (workload.with_keys(keys), Context::default());
            let data = LazyCell::new(|| {
                (generate(workload.build::<u32>()), generate(workload.probe()), workload.expected())
            });
            // All but `auto` and the two forms of `rho` would take minutes more on the larger dataset.
            let count = if dataset == "cache-fit" { algorithms.len() } else { 3 };
            for (name, algorithm) in &algorithms[..count] {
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
