//! The experiments of TEEBench.

use std::path::Path;

use sealstone_operators::join::Method;
use sealstone_protocol::Size;

use super::super::declaration::{Axis, Case, Experiment, Label, Plan, Study, grid};
use super::super::metric::Metric;
use super::{GIB, KIB, MIB};

pub(super) const STUDY: Study = Study {
    name: "TEEBench",
    source: "Maliszewski et al., “What Is the Price for Joining Securely?”, PVLDB 2022",
    experiments: &[
        ALL_JOINS,
        CYCLES,
        COUNTERS,
        SELECTIVITY,
        SKEW,
        SORTED,
        BUILD_SIZE,
        PROBE_SIZE,
        JOIN_THREADS,
        WORKING_SET,
        SEALING,
        OBLIVIOUS,
    ],
};

/// Our default, and a join of each family: partitioned, unpartitioned and sorting.
const FAMILIES: [&str; 4] = ["auto", "rho", "pht", "mway"];

/// Each of those joins with the flags that `flags` makes of each of `xs`.
fn sweep<X: Copy + Into<Label>>(xs: &[X], flags: impl Fn(X) -> String) -> Vec<Case> {
    grid(&FAMILIES, xs, |join, x| {
        Case::new(join, x, format!("join --algorithm {join} {}", flags(x)))
    })
}

const ALL_JOINS: Experiment = Experiment {
    name: "all-joins",
    title: "All joins",
    about: "On both of the paper's datasets, and on your files if you have given any. A quick run has a fifth of \
        cache-fit and a tenth of cache-exceed. The nested loop is left out where it would take minutes.",
    x: Axis::Names("Join"),
    metric: Metric::Throughput,
    cases: |plan| {
        let case = |series: &str, flags| {
            Case::new(
                series,
                Label::Fields(&["algorithm"]),
                format!("join --algorithm all {flags}"),
            )
        };
        let mut cases = vec![
            // Any smaller, and the nested loop would take part, for longer than all the others.
            case("cache-fit", plan.pick("--dataset cache-fit", "--build 2MiB --probe 8MiB")),
            case(
                "cache-exceed",
                plan.pick("--dataset cache-exceed", "--build 10MiB --probe 40MiB"),
            ),
        ];
        if let Some(flags @ [_, left, right, on]) = &plan.files {
            let [left, right] = [left, right]
                .map(|path| Path::new(path).file_name().unwrap_or(path.as_ref()).display());
            let mut own = case(&format!("{left} with {right} on {}", &on["--on=".len()..]), "");
            own.arguments.extend_from_slice(flags);
            cases.push(own);
        }
        cases
    },
};

fn by_part(plan: &Plan, joins: &[&str], flags: &str) -> Vec<Case> {
    let case = |join| {
        Case::new(
            Label::Part,
            join,
            format!("join --algorithm {join} {} {flags}", plan.relations()),
        )
    };
    joins.iter().map(case).collect()
}

const CYCLES: Experiment = Experiment {
    name: "cycles",
    title: "Cycles per phase",
    about: "Cycles of the time-stamp counter, summed over the workers, for each row of both sides.",
    x: Axis::Names("Join"),
    metric: Metric::Cycles,
    cases: |plan| {
        if !cfg!(target_arch = "x86_64") {
            return vec![Case::absent("", "Only x86-64 has the time-stamp counter.")];
        }
        let joins = Method::ALL.iter().filter(|&&join| join != Method::NestedLoop);
        by_part(plan, &Vec::from_iter(joins.map(|join| join.name())), "")
    },
};

const COUNTERS: Experiment = Experiment {
    name: "counters",
    title: "Event counters",
    about: "Whatever the system can count in a warm run. Hardware counters do not see into an enclave that is closed to debuggers.",
    x: Axis::Names("Join"),
    metric: Metric::Events,
    cases: |plan| {
        let mut cases = by_part(plan, &FAMILIES, "--counters");
        let absent = Case::absent(
            "cycles, instructions and misses",
            "This machine has no hardware counters.",
        );
        cases.extend((!plan.has_hardware_counters).then_some(absent));
        cases
    },
};

const SELECTIVITY: Experiment = Experiment {
    name: "selectivity",
    title: "Selectivity",
    about: "The share of the probe rows that have a partner.",
    x: Axis::Numbers("Matching, %"),
    metric: Metric::Throughput,
    cases: |plan| {
        sweep(plan.pick(&[1, 10, 25, 50, 75, 100][..], &[1, 50, 100]), |percent| {
            format!("{} --selectivity {}", plan.relations(), f64::from(percent) / 100.0)
        })
    },
};

const SKEW: Experiment = Experiment {
    name: "skew",
    title: "Skew",
    about: "The probe keys follow Zipf's law. The published pht lost a fifth of its matches, so its figures are too high.",
    x: Axis::Numbers("Exponent"),
    metric: Metric::Throughput,
    cases: |plan| {
        let exponents = plan.pick(&[0.0, 0.5, 0.75, 1.0, 1.5][..], &[0.0, 0.5, 1.5]);
        sweep(exponents, |exponent| format!("{} --zipf {exponent}", plan.relations()))
    },
};

const SORTED: Experiment = Experiment {
    name: "sorted",
    title: "Sorted input",
    about: "Both sides in key order, or in none.",
    x: Axis::Names("Join"),
    metric: Metric::Throughput,
    cases: |plan| {
        let joins = ["auto", "rho", "pht", "mway", "psm"];
        grid(&[("shuffled", ""), ("sorted", "--sorted")], &joins, |(order, flag), join| {
            Case::new(order, join, format!("join --algorithm {join} {} {flag}", plan.relations()))
        })
    },
};

const BUILD_SIZE: Experiment = Experiment {
    name: "build-size",
    title: "The size of the build side",
    about: "The probe side stays the same. The published pht lost a fifth of its matches.",
    x: Axis::Bytes("Build side"),
    metric: Metric::Throughput,
    cases: |plan| {
        let sizes =
            plan.pick(&[MIB, 10 * MIB, 100 * MIB, 400 * MIB][..], &[128 * KIB, MIB, 8 * MIB]);
        sweep(sizes, |bytes| format!("--build {bytes}B --probe {}", plan.pick("400MiB", "8MiB")))
    },
};

const PROBE_SIZE: Experiment = Experiment {
    name: "probe-size",
    title: "The size of the probe side",
    about: "The build side stays the same.",
    x: Axis::Bytes("Probe side"),
    metric: Metric::Throughput,
    cases: |plan| {
        let sizes =
            plan.pick(&[10 * MIB, 40 * MIB, 160 * MIB, 640 * MIB][..], &[MIB, 4 * MIB, 16 * MIB]);
        sweep(sizes, |bytes| format!("--build {} --probe {bytes}B", plan.pick("10MiB", "1MiB")))
    },
};

const JOIN_THREADS: Experiment = Experiment {
    name: "join-threads",
    title: "Joins by threads",
    about: "Each thread is pinned to a core.",
    x: Axis::Numbers("Threads"),
    metric: Metric::Throughput,
    cases: |plan| {
        sweep(&plan.thread_counts(), |threads| format!("{} --threads {threads}", plan.relations()))
    },
};

const WORKING_SET: Experiment = Experiment {
    name: "working-set",
    title: "The working set, swept past the EPC",
    about: "The sides are equally long. A join works on twice their size, so it leaves the EPC when they have half of that. \
        The kernel then encrypts pages and swaps them out. The image needs a heap of three times the largest size.",
    x: Axis::Bytes("Both sides"),
    metric: Metric::Throughput,
    cases: |plan| {
        // Narrow tuples of that many bytes would be too many rows.
        let bits = if plan.epc_bytes > 80 * GIB { 64 } else { 32 };
        let case = |join: &str, bytes: usize| {
            let sides = format!("--key-bits {bits} --build {0}B --probe {0}B", bytes / 2);
            Case::new(join, bytes, format!("join --algorithm {join} {sides}"))
        };
        let mut sizes =
            plan.pick(vec![16 * MIB, 64 * MIB, 256 * MIB, GIB], vec![2 * MIB, 8 * MIB, 32 * MIB]);
        let (epc, largest) = (plan.epc_bytes, sizes[sizes.len() - 1]);
        let past_epc =
            [epc / 8, epc / 4, epc / 2, epc / 4 * 3].into_iter().filter(|&bytes| bytes > largest);
        let lack = match epc {
            0 => Some("This machine has no EPC.".into()),
            _ if plan.is_quick => {
                Some(format!("A quick run does not fill an EPC of {}.", Size(epc)))
            }
            _ => None,
        };
        sizes.extend(past_epc.filter(|_| lack.is_none()));
        let mut cases = grid(&FAMILIES[..3], &sizes, case);
        cases.extend(lack.map(|reason| Case::absent("past the EPC", reason)));
        cases
    },
};

const SEALING: Experiment = Experiment {
    name: "sealing",
    title: "Sealing by chunk size",
    about: "Both sides arrive sealed with AES-GCM, and the matches leave so.",
    x: Axis::Bytes("Chunk"),
    metric: Metric::Phases,
    cases: |plan| {
        let sizes = [64, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 32 * MIB];
        let relations = plan.pick("--dataset cache-fit", plan.relations());
        grid(&[()], plan.pick(&sizes[..], &sizes[..5]), |(), bytes| {
            Case::new(Label::Part, bytes, format!("join --sealed --chunk-size {bytes} {relations}"))
        })
    },
};

const OBLIVIOUS: Experiment = Experiment {
    name: "oblivious",
    title: "Oblivious joins",
    about: "What hiding the accesses costs, beside rho. The paper has 200,000 with 400,000 rows, and rho-oram a tenth of that here. \
        A quick run has a tenth of each.",
    x: Axis::Names("Join"),
    metric: Metric::Throughput,
    cases: |plan| {
        let case = |join: &Method| {
            let rows = plan.pick(200_000, 20_000) / if *join == Method::RadixOram { 10 } else { 1 };
            Case::new(
                "",
                join,
                format!("join --algorithm {join} --build {rows} --probe {}", 2 * rows),
            )
        };
        [Method::RadixHash].iter().chain(Method::OBLIVIOUS).map(case).collect()
    },
};
