//! Runs the `sealstone` command as a user would.

mod benchmarks;
mod failures;
mod folder;
mod joins;
mod outside_data;
mod parquet_files;
mod queries;
mod scans;
#[path = "../../support/sdk.rs"]
mod sdk;
mod sgx;
mod streaming;
mod text_files;
mod tuning;
