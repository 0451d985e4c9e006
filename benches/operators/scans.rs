//! Scans of a column larger than the cache, on all cores, selecting a tenth of it.

use std::sync::LazyLock;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use sealstone_operators::generate::RandomWords;
use sealstone_operators::scan::{Packed, Value};
use sealstone_operators::{Buffer, Context, Isa, Scan, baseline};

const BYTES: usize = 256 << 20;

type Run<T> = fn(&Scan<'_, T>) -> usize;

static WORDS: LazyLock<Buffer<u64>> =
    LazyLock::new(|| crate::generate(RandomWords { rows: BYTES / 8, seed: 0 }));

pub(crate) fn bench(criterion: &mut Criterion) {
    bench_width(criterion, u8::MAX / 10);
    bench_width(criterion, u16::MAX / 10);
    bench_width(criterion, u32::MAX / 10);
    bench_width(criterion, u64::MAX / 10);

    let mut group = criterion.benchmark_group("scan packed");
    group.throughput(Throughput::Bytes(BYTES as u64)).sampling_mode(SamplingMode::Flat);
    for bits in [3, 12, 21, 31] {
        group.bench_function(BenchmarkId::new("count", bits), |bencher| {
            let column = Packed::new(bytemuck::cast_slice(&WORDS), bits, BYTES * 8 / bits as usize);
            let scan = Scan::packed(column.unwrap()).between(0, (1 << bits) / 10);
            bencher.iter(|| scan.count().unwrap());
        });
    }
    group.finish();
}

fn bench_width<T: Value>(criterion: &mut Criterion, high: T) {
    let mut group = criterion.benchmark_group(format!("scan {}", std::any::type_name::<T>()));
    group.throughput(Throughput::Bytes(BYTES as u64)).sampling_mode(SamplingMode::Flat);
    let column = || bytemuck::cast_slice::<_, T>(&WORDS);
    group.bench_function("bare read", |bencher| {
        let column = column();
        bencher.iter(|| baseline::read(column.into(), &Context::default()).unwrap());
    });
    for isa in Isa::available() {
        let context = Context::default().with_isa(isa);
        let outputs: [(_, Run<T>); 3] = [
            ("count", |scan| scan.count().unwrap() as usize),
            ("bitvector", |scan| scan.bitvector().unwrap().len()),
            ("rowids", |scan| scan.row_ids().unwrap().len()),
        ];
        for (output, run) in outputs {
            group.bench_function(BenchmarkId::new(output, isa.instruction_set()), |bencher| {
                let scan = Scan::new(column()).between(T::zeroed(), high).using(&context);
                bencher.iter(|| run(&scan));
            });
        }
    }
    group.finish();
}
