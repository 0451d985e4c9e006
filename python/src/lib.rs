//! `sealstone._native`, which the Python package wraps. `sealstone/_native.pyi` describes it.
//!
//! It adds only what an interpreter needs of the library: no call holds the GIL while it waits, Ctrl-C
//! cancels any, and no fault ends the process.

mod actor;
mod database;
mod errors;
mod exclusive;
mod keys;
mod rows;
mod store;
mod stream;
mod study;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the command, and returns its status.
#[pyfunction]
fn main(py: Python<'_>, interpreter: PathBuf, arguments: Vec<OsString>) -> u8 {
    let first = ["-m", "sealstone"].map(OsString::from).into();
    py.detach(|| u8::from(sealstone::main_in(interpreter, first, arguments) != ExitCode::SUCCESS))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        database::{Config, Database},
        keys::{Key, TableKeys, encrypt, keygen},
        main,
        store::{Statement, Store},
        stream::Stream,
        study::{Run, Study, Task, Trust},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
