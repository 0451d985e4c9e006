//! SQL inside an Intel SGX enclave, for Rust programs.
//!
//! A [`Database`] queries Arrow record batches and CSV and Parquet files. A [`store::Store`] is SQLite
//! inside the enclave. A `remote::Study` asks a server that is trusted with neither keys nor rows. To call the joins and scans themselves, depend on `sealstone-operators`.
//!
//! The library prints nothing, and installs no panic hook or signal handler. What the command would
//! print as a remark reaches the caller as a [`Notice`], and each [`Error`] has an [`ErrorKind`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli`, on by default | The `sealstone` command, with its server and its benchmarks, and `remote`, `Encryption` and `Reading`, which share its code. A program that needs none of those builds faster with `default-features = false` |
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
#[cfg(feature = "cli")]
mod encryption;
mod error;
pub mod faults;
mod inbox;
pub mod keys;
#[cfg(feature = "cli")]
mod reading;
#[cfg(feature = "cli")]
pub mod remote;
#[cfg(feature = "cli")]
mod serving;
mod state;
pub mod store;
#[cfg(feature = "cli")]
mod text_file;

#[cfg(feature = "cli")]
pub use cli::{main, main_in};
pub use config::Config;
pub use database::{Batches, Database, InterruptHandle, Parameter};
#[cfg(feature = "cli")]
pub use encryption::Encryption;
pub use error::{Error, ErrorKind};
#[cfg(feature = "cli")]
pub use reading::Reading;
pub use sealstone_runtime::Kind as RuntimeKind;
pub use sealstone_terminal::Notice;
// The version of Arrow that the library takes and returns.
pub use {arrow_array, arrow_schema};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
