//! SQL inside an Intel SGX enclave, for Rust programs.
//!
//! A [`Database`] queries Arrow record batches and CSV and Parquet files. A [`store::Store`] is SQLite
//! inside the enclave. To call the joins and scans themselves, depend on `sealstone-operators`.
//!
//! The library prints nothing, and installs no panic hook or signal handler. What the command would
//! print as a remark reaches the caller as a [`Notice`], and each [`Error`] has an [`ErrorKind`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli`, on by default | The `sealstone` command, with its server and its benchmarks. A program that only uses the library builds faster with `default-features = false` |
//! | `rdma` | RDMA for served databases |

#![cfg_attr(
    not(feature = "cli"),
    expect(dead_code, reason = "the command uses more of the same modules")
)]

#[cfg(feature = "cli")]
mod agreement;
#[cfg(feature = "cli")]
mod audit;
#[cfg(feature = "cli")]
mod cli;
mod clock;
mod config;
mod database;
mod error;
mod inbox;
#[cfg(feature = "cli")]
mod serving;
mod state;
pub mod store;
#[cfg(feature = "cli")]
mod text_file;

#[cfg(feature = "cli")]
pub use cli::main;
pub use config::Config;
pub use database::{Batches, Database, InterruptHandle, Parameter};
pub use error::{Error, ErrorKind};
pub use sealstone_runtime::Kind as RuntimeKind;
pub use sealstone_terminal::Notice;
// The version of Arrow that the library takes and returns.
pub use {arrow_array, arrow_schema};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
