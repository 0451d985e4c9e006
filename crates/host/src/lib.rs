//! Sealstone's host: the command line, the files, and the runtimes that drive the enclave.
//!
//! A [`Database`] runs SQL on Arrow record batches and on files. A [`store::Store`] is SQLite inside
//! the enclave. To call the joins and scans
//! themselves, depend on `sealstone-operators`.

mod cli;
mod database;
mod input;
mod key_file;
mod output;
mod panics;
mod profile;
mod progress;
mod runtime;
mod sealed;
mod serving;
mod spreadsheet;
mod state;
pub mod store;
mod terminal;

pub use cli::main;
pub use database::{Config, Database, Error};
pub use runtime::Kind as RuntimeKind;
// The version of Arrow that the library takes and returns.
pub use {arrow_array, arrow_schema};
