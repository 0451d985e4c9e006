//! The workloads that are SQL statements on Parquet files. They need Python and the `sealstone` command.

mod data;
mod memory;
mod program;
#[path = "../../../../crates/experiments/src/bench/tpch/published.rs"]
pub(crate) mod published;
#[path = "../../../../crates/experiments/src/bench/tpch/queries.rs"]
mod queries;
pub(crate) mod rules;
mod server;
pub(crate) mod shapes;
mod statement;
pub(crate) mod tpcds;
pub(crate) mod tpch;
