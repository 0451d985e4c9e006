//! The experiments of Lutsch et al.

use sealstone_operators::{Factor, InstructionSet, Isa};
use sealstone_runtime::numa;

use super::super::declaration::{Axis, Case, Experiment, Label, Plan, Study, grid};
use super::super::metric::Metric;
use super::super::setting::Setting;
use super::{GIB, KIB, MIB};

pub(super) const STUDY: Study = Study {
    name: "SGXv2",
    source: "Lutsch et al., “Benchmarking Analytical Query Processing in Intel SGXv2”, EDBT 2025",
    experiments: &[
        JOIN_OVERVIEW,
        SHARED_HASH,
        SHARED_HASH_PHASES,
        RANDOM_ACCESS,
        RADIX_PHASES,
        HISTOGRAM,
        QUEUE,
        MEMORY_GROWTH,
        NUMA_JOIN,
        SCAN_SIZE,
        SCAN_THREADS,
        SCAN_WRITE_RATE,
        NUMA_SCAN,
        TPCH,
    ],
};

/// The paper's loops before and after its optimisation, each with its flags.
const LOOPS: [(&str, &str); 2] = [("factor 1", "--unroll 1"), ("unrolled", "")];

const JOIN_OVERVIEW: Experiment = Experiment {
    name: "join-overview",
    title: "Five joins, and our default",
    about: "Hash joins lose most in an enclave, unless their loops are unrolled. The published \
        crk used too few radix bits, which made it slower than it need be.",
    x: Axis::Names("Join"),
    metric: Metric::Throughput,
    cases: |plan| {
        let case = |(loops, unroll), join| {
            Case::new(loops, join, format!("join --algorithm {join} {unroll} {}", plan.relations()))
        };
        let mut cases = grid(&LOOPS, &["pht", "rho"], case);
        cases.extend(grid(&LOOPS[..1], &["mway", "inl", "crk"], case));
        cases.push(case(LOOPS[1], "auto"));
        cases
    },
};

const SHARED_HASH: Experiment = Experiment {
    name: "shared-hash",
    title: "The shared hash join by build size",
    about: "pht on one thread. Once its table leaves the cache, each access meets encrypted memory.",
    x: Axis::Bytes("Build side"),
    metric: Metric::Throughput,
    cases: |plan| {
        let sizes =
            plan.pick(&[MIB, 10 * MIB, 50 * MIB, 100 * MIB][..], &[256 * KIB, MIB, 8 * MIB]);
        grid(&LOOPS, sizes, |(loops, unroll), bytes| {
            Case::new(loops, bytes, shared_hash(plan, bytes, unroll))
        })
    },
};

const SHARED_HASH_PHASES: Experiment = Experiment {
    name: "shared-hash-phases",
    title: "The phases of the shared hash join",
    about: "pht on one thread, with the largest of those tables. Building writes where the data says; probing only reads.",
    x: Axis::Names("Phase"),
    metric: Metric::Phases,
    cases: |plan| {
        let bytes = plan.pick(100 * MIB, 8 * MIB);
        LOOPS
            .map(|(loops, unroll)| Case::new(loops, Label::Part, shared_hash(plan, bytes, unroll)))
            .into()
    },
};

fn shared_hash(plan: &Plan, build_bytes: usize, unroll: &str) -> String {
    let probe = plan.pick("1000MiB", "4MiB");
    format!("join --algorithm pht --threads 1 --build {build_bytes}B --probe {probe} {unroll}")
}

const RANDOM_ACCESS: Experiment = Experiment {
    name: "random-access",
    title: "Random reads and writes by array size",
    about: "One thread's independent accesses to words of 64 bits.",
    x: Axis::Bytes("Array"),
    metric: Metric::AccessTime,
    cases: |plan| {
        let sizes = [MIB, 16 * MIB, 64 * MIB, 256 * MIB, GIB, 8 * GIB, 16 * GIB];
        grid(&["read", "write"], plan.pick(&sizes[..], &sizes[..3]), |access, bytes| {
            Case::new(access, bytes, format!("memory --access {access} --size {bytes}"))
                .without_input()
        })
    },
};

const RADIX_PHASES: Experiment = Experiment {
    name: "radix-phases",
    title: "The phases of the radix join, with and without unrolling",
    about: "rho on one thread, in two passes. All its phases but the probe write where the data says.",
    x: Axis::Names("Phase"),
    metric: Metric::Phases,
    cases: |plan| {
        let bits = plan.pick("5,5", "3,3");
        let join =
            format!("join --algorithm rho --threads 1 --radix-bits {bits} {}", plan.relations());
        LOOPS
            .map(|(loops, unroll)| Case::new(loops, Label::Part, format!("{join} {unroll}")))
            .into()
    },
};

const HISTOGRAM: Experiment = Experiment {
    name: "histogram",
    title: "The histogram by unroll factor",
    about: "One thread counts tuples into 32 bins. It finds the bins of a group of keys before it writes to any.",
    x: Axis::Numbers("Keys in a group"),
    metric: Metric::Phase("histogram"),
    cases: |plan| {
        let probe = plan.pick("499MiB", "3MiB");
        let case = |series, keys: usize, isa, factor| {
            let join = format!(
                "join --algorithm rho --threads 1 --radix-bits 5 --build 1MiB --probe {probe}"
            );
            Case::new(series, keys, format!("{join} --isa {isa} --unroll {factor}"))
        };
        let scalar =
            Factor::ALL.iter().map(|factor| case("scalar", factor.get(), "portable", factor.get()));
        let lack =
            Isa::new(InstructionSet::Avx512).is_none().then_some("This processor has no AVX-512.");
        let vector =
            (2..=6).map(|factor| case("AVX-512", 8 * factor, "avx512", factor).unless(lack));
        scalar.chain(vector).collect()
    },
};

const QUEUE: Experiment = Experiment {
    name: "queue",
    title: "A mutex against the lock-free queue",
    about: "rho with 16,384 small partitions, for which its workers contend. To sleep on a mutex, a thread must leave the enclave.",
    x: Axis::Names("Queue"),
    metric: Metric::Throughput,
    cases: |plan| {
        let case = |queue| {
            let join = format!("join --algorithm rho --radix-bits 7,7 {}", plan.relations());
            Case::new("", queue, format!("{join} --queue {queue}"))
        };
        let reason = "Our image makes no OCALL, so that its threads cannot sleep on a mutex.";
        vec![case("lock-free"), case("mutex").not_in(&Setting::ENCLAVE, reason)]
    },
};

const MEMORY_GROWTH: Experiment = Experiment {
    name: "memory-growth",
    title: "Preallocated against growing memory",
    about: "rho writes out its matches. To measure an enclave that adds pages as it goes, run this with an image built with --edmm.",
    x: Axis::Names("Memory for the result"),
    metric: Metric::Throughput,
    cases: |plan| {
        let join = format!("join --algorithm rho {}", plan.relations());
        ["preallocated", "growing"]
            .map(|output| Case::new("", output, format!("{join} --output {output}")))
            .into()
    },
};

/// The first two NUMA nodes, and why they cannot be used.
fn two_nodes() -> ([usize; 2], Option<String>) {
    match numa::nodes()[..] {
        [near, far, ..] => {
            ([near, far], numa::try_out(near, &[near, far]).err().map(|error| format!("{error:#}")))
        }
        _ => ([0, 1], Some("This machine has one NUMA node.".into())),
    }
}

const NUMA_JOIN: Experiment = Experiment {
    name: "numa-join",
    title: "NUMA placement of a join",
    about: "rho with all its memory on one node, and a thread on each core of the same node, of another, or of both.",
    x: Axis::Names("Threads"),
    metric: Metric::Throughput,
    cases: |plan| {
        let ([near, far], lack) = two_nodes();
        let case = |name, nodes: &[usize]| {
            let threads: usize =
                nodes.iter().map(|&node| numa::cores(node).map_or(1, |all| all.len())).sum();
            let nodes = Vec::from_iter(nodes.iter().map(usize::to_string)).join(",");
            let place = format!("--data-node {near} --worker-node {nodes} --threads {threads}");
            Case::new("", name, format!("join --algorithm rho {} {place}", plan.relations()))
                .unless(lack.as_ref())
        };
        vec![case("local", &[near]), case("remote", &[far]), case("both", &[near, far])]
    },
};

const SCAN_SIZE: Experiment = Experiment {
    name: "scan-size",
    title: "Scans by size",
    about: "One thread compares bytes, and writes a bit for each.",
    x: Axis::Bytes("Column"),
    metric: Metric::Bandwidth,
    cases: |plan| {
        let sizes = [32 * KIB, MIB, 16 * MIB, 64 * MIB, GIB, 16 * GIB];
        let case =
            |series, bytes| Case::new(series, bytes, format!("scan --threads 1 --size {bytes}"));
        grid(&[""], plan.pick(&sizes[..], &sizes[..4]), case)
    },
};

fn large_scan(plan: &Plan) -> &'static str {
    plan.pick("scan --size 1GiB", "scan --size 64MiB")
}

const SCAN_THREADS: Experiment = Experiment {
    name: "scan-threads",
    title: "Scans by threads",
    about: "The same scan, of a column that exceeds the cache.",
    x: Axis::Numbers("Threads"),
    metric: Metric::Bandwidth,
    cases: |plan| {
        grid(&[""], &plan.thread_counts(), |series, threads| {
            Case::new(series, threads, format!("{} --threads {threads}", large_scan(plan)))
        })
    },
};

const SCAN_WRITE_RATE: Experiment = Experiment {
    name: "scan-write-rate",
    title: "Scans by write rate",
    about: "The scan writes the id of each selected row. Our ids have 32 bits, and the paper's 64.",
    x: Axis::Numbers("Selected, %"),
    metric: Metric::Bandwidth,
    cases: |plan| {
        let scan =
            plan.pick("scan --size 256MiB --output rowids", "scan --size 16MiB --output rowids");
        grid(&[""], &[1, 10, 20, 50, 100], |series, percent| {
            Case::new(
                series,
                percent,
                format!("{scan} --selectivity {}", f64::from(percent) / 100.0),
            )
        })
    },
};

const NUMA_SCAN: Experiment = Experiment {
    name: "numa-scan",
    title: "NUMA placement of a scan",
    about: "The threads are on the column's node, or on another. An enclave encrypts the link between them.",
    x: Axis::Numbers("Threads"),
    metric: Metric::Bandwidth,
    cases: |plan| {
        let ([near, far], lack) = two_nodes();
        let mut counts = plan.thread_counts();
        counts.retain(|&threads| threads <= numa::cores(far).map_or(1, |cores| cores.len()));
        grid(&[("local", near), ("remote", far)], &counts, |(series, node), threads| {
            let place = format!("--data-node {near} --worker-node {node} --threads {threads}");
            Case::new(series, threads, format!("{} {place}", large_scan(plan)))
                .unless(lack.as_ref())
        })
    },
};

const TPCH: Experiment = Experiment {
    name: "tpch",
    title: "TPC-H",
    about: "The 22 queries, and the paper's four that are reduced to counts, which it ran at scale 10. \
        These are not comparable to official TPC-H results.",
    x: Axis::Names("Query"),
    metric: Metric::Time,
    cases: |plan| {
        let arguments = format!("tpch --scale {}", plan.pick(1.0, 0.05));
        vec![Case::new(Label::Fields(&["kernels"]), Label::Fields(&["query", "form"]), arguments)]
    },
};
