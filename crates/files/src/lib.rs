//! Users' files: tables in CSV and Parquet, and keys.
//!
//! ```
//! use sealstone_files::input::{ReadOptions, TableFile};
//!
//! let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/claims.csv");
//! let file = TableFile::open(path.as_ref(), &ReadOptions::default())?;
//! let amount = file.find("Amount")?;
//! assert_eq!(file.read(|column| column == amount)?.column(amount).name(), "amount");
//! # anyhow::Ok(())
//! ```
//!
//! This crate is part of `sealstone`, not a stable interface.

#![cfg_attr(
    not(feature = "cli"),
    expect(dead_code, reason = "`output` uses more of the same modules")
)]

mod arrays;
mod dictionary;
mod field_metadata;
mod guard;
pub mod input;
pub mod key_file;
#[cfg(feature = "cli")]
pub mod output;
pub mod panics;
mod replacement;
mod slices;
mod spill;
mod spreadsheet;
mod staging;

pub use guard::{check_output, resolve};
pub use replacement::Replacement;
#[cfg(unix)]
pub use replacement::discard_all;
