//! Sealstone's host: the command line, the files, and the runtimes that drive the enclave.
//!
//! To call the joins and scans from your own program, depend on `sealstone-operators`.

mod cli;
mod input;
mod output;
mod panics;
mod profile;
mod runtime;
mod terminal;

pub use cli::main;
