//! Runs the `sealstone` command as a user would.

mod benchmarks;
mod failures;
mod folder;
mod joins;
mod outside_data;
mod parquet_files;
mod scans;
mod streaming;
mod text_files;
