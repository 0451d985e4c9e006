//! The experiments of STANlite and of DuckDB-SGX2.

use super::super::declaration::{Axis, Case, Experiment, Label, Study};
use super::super::metric::Metric;
use super::MIB;

pub(super) const STANLITE: Study = Study {
    name: "STANlite",
    source: "Sartakov et al., “STANlite”, IC2E 2018",
    experiments: &[DB_MODES, DB_TRANSPORTS],
};

pub(super) const DUCKDB_SGX2: Study = Study {
    name: "DuckDB-SGX2",
    source: "Battiston et al., “DuckDB-SGX2: The Good, The Bad and The Ugly within Confidential Analytical Query Processing”",
    experiments: &[TPCH_FILES],
};

const DB_MODES: Experiment = Experiment {
    name: "db-modes",
    title: "The database's modes by size",
    about: "Random reads through a cache of 70 MiB, or of 2 MiB in a quick run, beside plain SQLite in memory.",
    x: Axis::Bytes("Database"),
    metric: Metric::TimesPlain,
    cases: |plan| {
        let (sizes, cache) = plan.pick((&[10, 50, 100, 250, 500][..], "70MiB"), (&[1, 3], "2MiB"));
        let case = |mib: &usize| {
            let modes = format!("--warm-size {cache} --protection encrypted,integrity-only");
            let series = Label::Fields(&["warm_mode", "protection"]);
            Case::new(series, mib * MIB, format!("db --workload reads --size {mib}MiB {modes}"))
                .without_input()
        };
        sizes.iter().map(case).collect()
    },
};

const DB_TRANSPORTS: Experiment = Experiment {
    name: "db-transports",
    title: "The database's transports",
    about: "TPC-C's transactions from one terminal, over loopback. These are not comparable to official TPC-C results.",
    x: Axis::Names("Transport"),
    metric: Metric::Transactions,
    cases: |plan| {
        let tpcc = format!(
            "db --workload tpcc --warm-mode pinning --size {}",
            plan.pick("8MiB", "512KiB")
        );
        let case =
            |route| Case::new("", route, format!("{tpcc} --transport {route}")).without_input();
        let mut cases = Vec::from(["inside", "call", "tcp", "polled"].map(case));
        cases.push(case("rdma").unless((plan.check_rdma)().err()));
        cases
    },
};

const TPCH_FILES: Experiment = Experiment {
    name: "tpch-files",
    title: "TPC-H by compression and encryption",
    about: "The total of the 22 queries, each of which decodes its Parquet files anew. The paper reports 1.5 to 2 times \
        the plain time for encrypted files in SGX, at scale 30. These are not comparable to official TPC-H results.",
    x: Axis::Names("Compression"),
    metric: Metric::Time,
    cases: |plan| {
        let files = "--storage plain,encrypted --compression none,snappy,lz4,zstd,gzip";
        let arguments = format!("tpch --scale {} {files}", plan.pick(1.0, 0.01));
        vec![Case::new(Label::Fields(&["storage"]), Label::Fields(&["compression"]), arguments)]
    },
};
