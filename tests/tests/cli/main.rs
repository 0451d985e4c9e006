//! Runs the `sealstone` command as a user would.

mod ambiguity;
mod analysts;
mod benchmarks;
#[cfg(unix)]
mod changing_files;
#[path = "../../support/data.rs"]
mod data;
#[cfg(unix)]
mod db;
mod encodings;
mod encryption;
mod experiments;
mod failures;
mod folder;
mod joins;
mod lakes;
mod layouts;
mod library;
mod memory;
#[cfg(unix)]
mod outputs;
mod outside_data;
mod parquet_files;
mod parts;
mod queries;
mod round_trips;
mod saved_forms;
mod scans;
#[path = "../../support/sdk.rs"]
mod sdk;
mod serving;
mod sgx;
#[cfg(unix)]
mod spilling;
mod streaming;
#[cfg(unix)]
mod terminals;
mod text_files;
mod tuning;
mod types;
