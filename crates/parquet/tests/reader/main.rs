//! The reader against the `parquet` crate, and against damaged files.

mod damage;
#[path = "../../../../tests/support/data.rs"]
mod data;
mod generated;
mod oracle;
mod published;
mod statistics;
