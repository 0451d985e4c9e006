//! SQL for Rust programs.

mod catalog;
mod results;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use arrow_array::{RecordBatch, RecordBatchReader};
use sealstone_crypto::Key;
use sealstone_protocol::sql::{Keys, Statement};
use sealstone_protocol::{MAX_THREADS, Task};

use crate::runtime::{Kind, Options, Outcome, Runtime, bytes_of};
pub(crate) use catalog::Catalog;
pub(crate) use results::Decoder;

/// Named tables, and a runtime that queries them.
///
/// ```
/// use std::sync::Arc;
///
/// use sealstone::arrow_array::cast::AsArray;
/// use sealstone::arrow_array::types::Float64Type;
/// use sealstone::arrow_array::{Int32Array, RecordBatch, RecordBatchIterator};
/// use sealstone::{Config, Database};
///
/// let people = RecordBatch::try_from_iter([("age", Arc::new(Int32Array::from(vec![12, 40, 65])) as _)])?;
/// let mut database = Database::new(&Config::default())?;
/// database.add_batches("people", RecordBatchIterator::new([Ok(people.clone())], people.schema()))?;
///
/// let result = database.query("SELECT avg(age) FROM people WHERE age >= 18")?;
/// assert_eq!(result[0].column(0).as_primitive::<Float64Type>().value(0), 52.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Database {
    runtime: Runtime,
    catalog: Catalog,
}

/// How a [`Database`] runs. The defaults are those of the command line.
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

    pub(crate) fn start(&self) -> Result<Runtime, Error> {
        let start = || {
            let has_threads =
                self.0.threads.is_none_or(|threads| (1..=MAX_THREADS).contains(&threads));
            ensure!(has_threads, "there must be from 1 to {MAX_THREADS} threads");
            Runtime::start(&self.0)
        };
        start().map_err(Error)
    }
}

/// Why something could not be done. Its message names the cause.
#[derive(Debug)]
pub struct Error(pub(crate) anyhow::Error);

impl Error {
    /// Whether a [`Store`](crate::store::Store)'s commit has failed midway, and may have been done after all.
    pub fn is_outcome_unknown(&self) -> bool {
        self.0.is::<crate::store::session::OutcomeUnknown>()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Error {}

impl Database {
    /// Starts the runtime.
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self { runtime: config.start()?, catalog: Catalog::default() })
    }

    /// The runtime that was started, which is never `Auto`. Only `Hw` protects data.
    pub fn runtime(&self) -> Kind {
        self.runtime.kind()
    }

    /// Makes `batches` the table `name`.
    pub fn add_batches(
        &mut self,
        name: &str,
        batches: impl RecordBatchReader,
    ) -> Result<(), Error> {
        self.catalog.add_batches(name, batches).map_err(Error)
    }

    /// Makes a CSV or Parquet file, or a folder of such parts, the table `name`. Each query reads
    /// from it the columns that it uses.
    pub fn add_path(&mut self, name: &str, path: impl AsRef<Path>) -> Result<(), Error> {
        self.catalog.add_path(name, path.as_ref()).map_err(Error)
    }

    /// As [`add_path`](Self::add_path), for encrypted Parquet whose `key` has 16, 24 or 32 bytes.
    ///
    /// Only the enclave decrypts it, but this process sees the key and the results.
    pub fn add_encrypted_path(
        &mut self,
        name: &str,
        path: impl AsRef<Path>,
        key: &[u8],
    ) -> Result<(), Error> {
        let footer =
            Key::new(key).ok().context("a key must have 16, 24 or 32 bytes").map_err(Error)?;
        self.add_path(name, path)?;
        self.catalog
            .set_keys(name, Keys { footer, columns: Vec::new(), aad_prefix: None })
            .map_err(Error)
    }

    /// Lets queries read columns of encrypted files that are in the clear or under AES-CTR. Anyone
    /// could have altered those, so by default that is an error.
    pub fn allow_unauthenticated(&mut self) {
        self.catalog.allows_unauthenticated = true;
    }

    /// Makes each CSV file, Parquet file and folder in `folder` a table of its name.
    pub fn add_folder(&mut self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.catalog.add_folder(folder.as_ref()).map_err(Error)
    }

    /// Runs a statement. There is at least one batch, which has the schema even if it has no rows.
    pub fn query(&mut self, sql: &str) -> Result<Vec<RecordBatch>, Error> {
        let mut batches = Vec::new();
        let mut keep = |batch| {
            batches.push(batch);
            Ok(())
        };
        self.catalog.query(sql, &self.runtime, &mut keep).map_err(Error)?;
        Ok(batches)
    }
}

/// Takes a result, one batch or more.
pub(crate) type OnBatch<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// Runs `statement`, and passes its result on.
///
/// # Safety
///
/// The columns and the files that it points to must be alive.
pub(crate) unsafe fn run(
    runtime: &Runtime,
    statement: Statement,
    on_batch: OnBatch<'_>,
) -> Result<Outcome> {
    let mut decoder = Decoder::new(on_batch);
    // SAFETY: the caller vouches for the columns.
    let outcome = unsafe {
        runtime.run(Task::Sql(statement), &mut |message| decoder.push(bytes_of(message)?))
    }?;
    decoder.finish().map(|()| outcome)
}
