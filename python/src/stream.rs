//! A result, which is read as rows or through Arrow's C stream interface while its statement runs.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};
use sealstone::Error;

use crate::actor::{Cancellation, panicked};
use crate::errors::{InterfaceError, OperationalError, ProgrammingError, exception};
use crate::exclusive::Exclusive;
use crate::rows;

pub(crate) const CAPSULE_NAME: &CStr = c"arrow_array_stream";
/// What is kept of a result that is still unread when its connection is needed for something else.
const MAX_KEPT_BYTES: usize = 256 << 20;

/// The next batch, or `None` after the last.
pub(crate) type Next = Option<Result<RecordBatch, Error>>;

/// A statement that has not ended. To drop this stops it.
pub(crate) struct Running {
    pub(crate) batches: Receiver<Next>,
    pub(crate) cancellation: Arc<Cancellation>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.cancellation.request();
    }
}

#[derive(Default)]
struct State {
    unread: VecDeque<RecordBatch>,
    /// The rows of the first of those that have been read.
    skipped: usize,
    running: Option<Running>,
    /// What follows the unread batches in place of the rest, however often that is asked for.
    failure: Option<PyErr>,
    /// Whether a reader of the Arrow stream has begun. A second would take the rest for the whole.
    has_reader: bool,
}

impl State {
    /// Waits for another batch, and returns its size, unless the statement has ended.
    fn receive(&mut self, py: Python<'_>) -> PyResult<Option<usize>> {
        let Some(mut running) = self.running.take() else {
            return self.failure.as_ref().map_or(Ok(None), |failure| Err(failure.clone_ref(py)));
        };
        let Running { batches, cancellation } = &mut running;
        let next = py.check_signals().and_then(|()| cancellation.wait(py, batches));
        let next = next.inspect_err(|_| {
            self.fail(OperationalError::new_err(("interrupted", "Interrupted")))
        })?;
        match next.ok_or_else(panicked).and_then(|next| next.transpose().map_err(exception)) {
            Ok(None) => Ok(None),
            Ok(Some(batch)) => {
                let bytes = batch.get_array_memory_size();
                self.unread.push_back(batch);
                self.running = Some(running);
                Ok(Some(bytes))
            }
            Err(failure) => {
                self.fail(failure.clone_ref(py));
                Err(failure)
            }
        }
    }

    fn fail(&mut self, failure: PyErr) {
        (self.running, self.failure) = (None, Some(failure));
    }

    /// Whether there is an unread batch, once one has come.
    fn fill(&mut self, py: Python<'_>) -> PyResult<bool> {
        Ok(!self.unread.is_empty() || self.receive(py)?.is_some())
    }

    fn check_no_reader(&self) -> PyResult<()> {
        let message = "this result has been read already; run its statement again";
        if self.has_reader { Err(ProgrammingError::new_err(message)) } else { Ok(()) }
    }

    fn next_batch(&mut self, py: Python<'_>, is_first: bool) -> PyResult<Option<RecordBatch>> {
        if is_first {
            self.check_no_reader()?;
            self.has_reader = true;
        }
        self.fill(py)?;
        let skipped = std::mem::take(&mut self.skipped);
        Ok(self.unread.pop_front().map(|batch| batch.slice(skipped, batch.num_rows() - skipped)))
    }
}

/// A connection's way to its latest result.
#[derive(Clone, Default)]
pub(crate) struct Latest(Weak<Exclusive<State>>);

impl Latest {
    /// Lets its statement end, and keeps the rows, unless they are too many.
    pub(crate) fn set_aside(&self, py: Python<'_>) -> PyResult<()> {
        let Some(state) = self.0.upgrade() else { return Ok(()) };
        let (mut state, mut kept_bytes) = (state.lock(py)?, 0);
        while state.running.is_some() {
            match state.receive(py) {
                Ok(bytes) => kept_bytes += bytes.unwrap_or(0),
                // It is for that result's reader, unless it is Ctrl-C.
                Err(failure)
                    if state
                        .failure
                        .as_ref()
                        .is_some_and(|own| own.value(py).is(failure.value(py))) => {}
                Err(signal) => return Err(signal),
            }
            if kept_bytes > MAX_KEPT_BYTES {
                state.fail(OperationalError::new_err(
                    "the connection was used again while over 256 MiB of this result were unread; \
                     read it first, or use another connection",
                ));
            }
        }
        Ok(())
    }

    /// Stops its statement, if that has not ended.
    pub(crate) fn cut_off(&self, py: Python<'_>, failure: PyErr) -> PyResult<()> {
        let Some(state) = self.0.upgrade() else { return Ok(()) };
        let mut state = state.lock(py)?;
        if state.running.is_some() {
            state.fail(failure);
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "sealstone._native")]
pub(crate) struct Stream {
    schema: SchemaRef,
    state: Arc<Exclusive<State>>,
}

impl Stream {
    pub(crate) fn of_running(schema: SchemaRef, running: Running) -> Self {
        Self {
            schema,
            state: Arc::new(State { running: Some(running), ..State::default() }.into()),
        }
    }

    /// There is at least one of `batches`.
    pub(crate) fn of(batches: Vec<RecordBatch>) -> Self {
        let schema = batches[0].schema();
        Self {
            schema,
            state: Arc::new(State { unread: batches.into(), ..State::default() }.into()),
        }
    }

    pub(crate) fn as_latest(&self) -> Latest {
        Latest(Arc::downgrade(&self.state))
    }
}

#[pymethods]
impl Stream {
    fn columns(&self) -> Vec<(&str, &str)> {
        let fields = self.schema.fields().iter();
        fields.map(|field| (field.name().as_str(), rows::type_name(field.data_type()))).collect()
    }

    fn fetch<'py>(&self, py: Python<'py>, count: Option<usize>) -> PyResult<Bound<'py, PyList>> {
        let (mut state, all) = (self.state.lock(py)?, PyList::empty(py));
        let mut fetch = || {
            while let wanted @ 1.. = count.map_or(usize::MAX, |count| count - all.len())
                && state.fill(py)?
            {
                py.check_signals()?;
                let (batch, start) = (&state.unread[0], state.skipped);
                let end = batch.num_rows().min(start.saturating_add(wanted));
                rows::append(batch, start..end, &all)?;
                state.skipped = if end < batch.num_rows() { end } else { 0 };
                if state.skipped == 0 {
                    state.unread.pop_front();
                }
            }
            Ok(())
        };
        // The rows so far go with the error, so none may follow them.
        if let Err(failure) = fetch() {
            let earlier = state.failure.take();
            let lost = || OperationalError::new_err("an earlier fetch of this result has failed");
            *state = State { failure: Some(earlier.unwrap_or_else(lost)), ..State::default() };
            return Err(failure);
        }
        Ok(all)
    }

    fn wait_for_all(&self, py: Python<'_>) -> PyResult<()> {
        let mut state = self.state.lock(py)?;
        while state.receive(py)?.is_some() {}
        Ok(())
    }

    fn export<'py>(&self, py: Python<'py>, owner: Py<PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
        self.state.lock(py)?.check_no_reader()?;
        let (state, mut is_first) = (self.state.clone(), true);
        let batches = std::iter::from_fn(move || {
            let _connection_stays_open = &owner;
            // The interface ends a message at a zero byte.
            let text = |failure: PyErr| failure.to_string().replace('\0', " ");
            let next = Python::try_attach(|py| {
                state.lock(py).and_then(|mut state| state.next_batch(py, is_first)).map_err(text)
            });
            let next = next.unwrap_or_else(|| Err("the interpreter is ending".into()));
            is_first &= next.is_err();
            next.map_err(|text| ArrowError::ExternalError(text.into())).transpose()
        });
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE_NAME)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let failure = Some(InterfaceError::new_err("the cursor has been closed, or used again"));
        *self.state.lock(py)? = State { failure, ..State::default() };
        Ok(())
    }
}
