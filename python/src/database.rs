//! SQL on files and on Arrow data, in this process.

use std::path::PathBuf;
use std::sync::{Mutex, mpsc};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatchIterator, RecordBatchReader};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sealstone::{Error, Reading, RuntimeKind};

use crate::actor::{Actor, closed, lock, panicked};
use crate::errors::{DataError, ProgrammingError, exception, log};
use crate::keys::TableKeys;
use crate::rows::{self, Named};
use crate::stream::{CAPSULE_NAME, Latest, Running, Stream};

const RUNTIMES: [RuntimeKind; 5] = {
    use RuntimeKind::{Auto, Emulated, Hw, Native, Sim};
    [Auto, Hw, Sim, Emulated, Native]
};

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Config(pub(crate) sealstone::Config);

#[pymethods]
impl Config {
    #[new]
    fn new(
        runtime: &str,
        threads: Option<usize>,
        memory: Option<usize>,
        enclave: Option<PathBuf>,
    ) -> PyResult<Self> {
        let names = RUNTIMES.map(|kind| kind.to_string());
        let position = names.iter().position(|name| name == runtime).ok_or_else(|| {
            ProgrammingError::new_err(format!("the runtime must be one of {}", names.join(", ")))
        })?;
        let config = sealstone::Config::default().with_runtime(RUNTIMES[position]);
        let config = threads.into_iter().fold(config, sealstone::Config::with_threads);
        let config = memory.into_iter().fold(config, sealstone::Config::with_memory_bytes);
        Ok(Self(enclave.into_iter().fold(config, sealstone::Config::with_enclave)))
    }
}

/// The package lets only one thread at a time start anything.
#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Database {
    actor: Actor<sealstone::Database>,
    latest: Mutex<Latest>,
}

impl Database {
    fn latest(&self) -> Latest {
        lock(&self.latest).clone()
    }

    fn call<R: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut sealstone::Database) -> Result<R, Error> + Send + 'static,
    ) -> PyResult<R> {
        self.latest().set_aside(py)?;
        self.actor.call(py, job)
    }

    /// Any table of this `name` stays, unless `add` has succeeded under another.
    fn replace(
        &self,
        py: Python<'_>,
        name: String,
        add: impl Fn(&mut sealstone::Database, &str) -> Result<(), Error> + Send + 'static,
    ) -> PyResult<()> {
        const TRIAL: &str = "\0";
        self.call(py, move |database| {
            add(database, TRIAL)?;
            database.remove_table(TRIAL);
            database.remove_table(&name);
            add(database, &name)
        })
    }
}

#[pymethods]
impl Database {
    #[new]
    fn new(py: Python<'_>, config: &Config, allows_unauthenticated: bool) -> PyResult<Self> {
        let config = config.0.clone();
        let actor = Actor::start(py, move || {
            let mut database = sealstone::Database::new(&config)?;
            if allows_unauthenticated {
                database.allow_unauthenticated();
            }
            Ok(database)
        })?;
        Ok(Self { actor, latest: Mutex::default() })
    }

    fn runtime(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, |database| Ok(database.runtime().to_string()))
    }

    fn add_path(
        &self,
        py: Python<'_>,
        name: String,
        path: PathBuf,
        flags: Vec<String>,
    ) -> PyResult<()> {
        let reading = Reading::of_flags(flags).map_err(exception)?;
        self.replace(py, name, move |all, name| all.add_path_with(name, &path, reading.clone()))
    }

    fn add_encrypted(
        &self,
        py: Python<'_>,
        name: String,
        path: PathBuf,
        keys: &TableKeys,
    ) -> PyResult<()> {
        let keys = keys.0.clone();
        self.replace(py, name, move |all, name| {
            all.add_encrypted_path_with(name, &path, keys.clone())
        })
    }

    fn add_arrow(
        &self,
        py: Python<'_>,
        name: String,
        capsule: &Bound<'_, PyCapsule>,
    ) -> PyResult<()> {
        let unreadable =
            |error| DataError::new_err(format!("cannot read the table {name:?}: {error}"));
        let pointer = capsule.pointer_checked(Some(CAPSULE_NAME))?.cast().as_ptr();
        // SAFETY: a capsule of that name holds such a stream, which is left marked as released.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer) };
        let mut reader = RecordBatchStreamReader::try_new(stream).map_err(unreadable)?;
        let mut batches = Vec::new();
        while let Some(batch) = py.detach(|| reader.next()) {
            py.check_signals()?;
            batches.push(Ok(batch.map_err(unreadable)?));
        }
        let batches = RecordBatchIterator::new(batches, reader.schema());
        self.call(py, move |database| {
            database.remove_table(&name);
            database.add_batches(&name, batches)
        })
    }

    fn add_folder(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        self.call(py, move |database| database.add_folder(folder))
    }

    fn remove(&self, py: Python<'_>, name: String) -> PyResult<bool> {
        self.call(py, move |database| Ok(database.remove_table(&name)))
    }

    fn execute(&self, py: Python<'_>, sql: String, parameters: Named) -> PyResult<Stream> {
        self.latest().set_aside(py)?;
        let ((report, mut start), (sender, batches)) = (mpsc::channel(), mpsc::sync_channel(1));
        let cancellation = self.actor.submit(move |database| {
            let failure = match database.stream_with(&sql, &rows::parameters(&parameters)) {
                Ok(mut batches) => {
                    _ = report.send((Ok(batches.schema()), batches.take_notices()));
                    _ = batches.map(Some).chain([None]).try_for_each(|next| sender.send(next));
                    return;
                }
                Err(failure) => failure,
            };
            _ = report.send((Err(failure), database.take_notices()));
        })?;
        let running = Running { batches, cancellation };
        let (schema, notices) = running.cancellation.wait(py, &mut start)?.ok_or_else(panicked)?;
        log(py, notices)?;
        let stream = Stream::of_running(schema.map_err(exception)?, running);
        *lock(&self.latest) = stream.as_latest();
        Ok(stream)
    }

    fn interrupt(&self) {
        self.actor.interrupt();
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.actor.interrupt();
        // Within a fetch, the statement cannot end until this has returned.
        if self.latest().cut_off(py, closed()).is_err() {
            self.actor.abandon();
        }
        self.actor.close(py)
    }
}
