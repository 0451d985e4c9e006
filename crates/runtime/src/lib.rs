//! The runtimes: where a request runs, and how it gets there and back.
//!
//! A [`Runtime`] is a loaded image, or under `native` the request handler itself, with the
//! threads that enter it. The build script compiles the `emulated` image, which this crate embeds.
//!
//! ```
//! use sealstone_runtime::{Kind, Options, Runtime};
//!
//! let runtime = Runtime::start(&Options::new(Kind::Native))?;
//! assert_eq!(runtime.identify()?, None, "only a signed image has an identity");
//! # anyhow::Ok(())
//! ```
//!
//! This crate is part of `sealstone`, not a stable interface.

mod abort;
mod backend;
#[cfg(all(test, has_images))]
mod boundary_tests;
mod counters;
mod disk;
#[cfg(has_images)]
mod emulated;
#[cfg(has_images)]
mod enclave;
#[cfg(feature = "cli")]
pub mod flags;
#[cfg(has_images)]
mod loader;
mod machine;
mod mailbox;
mod native;
pub mod numa;
mod on_drop;
mod options;
#[cfg(has_images)]
mod processor;
pub mod profile;
mod results;
mod runtime;
#[cfg(has_images)]
pub mod sgx;
mod sleep_signal;
#[cfg(has_images)]
mod status;
pub mod store_bypass;
mod suspension;
pub mod switchless;
pub mod truncation;

pub use abort::has_aborted;
pub use backend::Crossings;
pub use counters::Counters;
pub use machine::{
    NoRoom, STACK_BYTES, default_memory_bytes, default_threads, epc_bytes, random_bytes,
    total_memory_bytes,
};
pub use mailbox::{OnRows, Watch, bytes_of};
pub use options::{Kind, Options};
pub use results::{Decoder, OnBatch, data_type};
pub use runtime::{Outcome, Runtime};
