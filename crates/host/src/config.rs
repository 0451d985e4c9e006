//! The library's choice of a runtime, and the keys that it is given.

use std::path::Path;

use sealstone_crypto::Key;
use sealstone_protocol::MAX_THREADS;
use sealstone_runtime::{Kind, Options, Runtime};
use sealstone_terminal::Notices;

use crate::error::{Error, ErrorKind};

/// How a [`Database`](crate::Database) or a [`Store`](crate::store::Store) runs. The defaults are those of the command line.
#[derive(Clone, Debug)]
#[must_use]
pub struct Config(Options);

impl Default for Config {
    fn default() -> Self {
        Self(Options::new(Kind::Auto))
    }
}

impl Config {
    /// Runs in this runtime, and never falls back to another.
    pub fn with_runtime(self, kind: Kind) -> Self {
        Self(Options { kind, ..self.0 })
    }

    /// Uses this many workers, from 1 to 1,024.
    pub fn with_threads(self, threads: usize) -> Self {
        Self(Options { threads: Some(threads), ..self.0 })
    }

    /// Lets a query use this much memory, beside that of the tables as they were given.
    pub fn with_memory_bytes(self, bytes: usize) -> Self {
        Self(Options { memory_bytes: Some(bytes), ..self.0 })
    }

    /// Loads this image, which `cargo xtask build-enclave` has made for the runtime.
    pub fn with_enclave(self, image: impl AsRef<Path>) -> Self {
        Self(Options { image: Some(image.as_ref().into()), ..self.0 })
    }

    pub(crate) fn start(&self, notices: Notices) -> Result<Runtime, Error> {
        if self.0.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            return Err(Error::invalid(format!("there must be from 1 to {MAX_THREADS} threads")));
        }
        let options = Options { notices, ..self.0.clone() };
        Runtime::start(&options).map_err(|error| Error::new(ErrorKind::Runtime, error))
    }
}

pub(crate) fn key_of(bytes: &[u8]) -> Result<Key, Error> {
    Key::new(bytes).map_err(|_| Error::invalid("a key must have 16, 24 or 32 bytes"))
}
