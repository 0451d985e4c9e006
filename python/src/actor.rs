//! An object of the library on a thread of its own, so that Python's threads only ever wait for it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{process, thread};

use pyo3::prelude::*;
use sealstone::{Error, InterruptHandle, Notice, faults};

use crate::errors::{InterfaceError, InternalError, OperationalError, exception, log};

/// How soon Ctrl-C is seen.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);
/// A store's enclave runs on its caller's stack.
const STACK_BYTES: usize = 16 << 20;

pub(crate) trait Hosted: 'static {
    fn interrupt_handle(&self) -> InterruptHandle;

    fn take_notices(&mut self) -> Vec<Notice>;
}

macro_rules! hosted {
    ($($object:ty),+) => {$(
        impl Hosted for $object {
            fn interrupt_handle(&self) -> InterruptHandle {
                self.interrupt_handle()
            }

            fn take_notices(&mut self) -> Vec<Notice> {
                self.take_notices()
            }
        }
    )+};
}

hosted!(
    sealstone::Database,
    sealstone::store::Store,
    sealstone::remote::Study,
    sealstone::Encryption
);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stops one job, and never the next.
#[derive(Default)]
pub(crate) struct Cancellation {
    is_requested: AtomicBool,
    /// Present while the job runs.
    running: Mutex<Option<InterruptHandle>>,
}

impl Cancellation {
    pub(crate) fn request(&self) {
        self.is_requested.store(true, Relaxed);
        if !is_forked() {
            lock(&self.running).iter().for_each(InterruptHandle::interrupt);
        }
    }

    /// The next that the job sends, or `None` once it has ended. After Ctrl-C it is cancelled, and waited for.
    pub(crate) fn wait<T: Send>(
        &self,
        py: Python<'_>,
        receiver: &mut Receiver<T>,
    ) -> PyResult<Option<T>> {
        let mut signal = None;
        loop {
            check_process()?;
            let receiver = &mut *receiver;
            match py.detach(move || receiver.recv_timeout(SIGNAL_INTERVAL)) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return signal.map_or(Ok(received.ok()), Err),
            }
            signal = signal.or_else(|| py.check_signals().err());
            // Again and again, since a statement that is just starting forgets what came before it.
            if signal.is_some() || self.is_requested.load(Relaxed) {
                self.request();
            }
        }
    }
}

static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();

/// Whether this process is a copy of one whose threads it lacks.
fn is_forked() -> bool {
    FIRST_PROCESS.get().is_some_and(|&first| first != process::id())
}

pub(crate) fn check_process() -> PyResult<()> {
    if faults::has_aborted() {
        let message =
            "an enclave has aborted, which is a bug in Sealstone; restart the interpreter";
        return Err(InternalError::new_err(message));
    }
    if is_forked() {
        let message = "this process is a fork of one that has used Sealstone, and lacks its threads; \
            have multiprocessing use the method spawn";
        return Err(InterfaceError::new_err(message));
    }
    Ok(())
}

type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

struct Thread<T> {
    jobs: Sender<Job<T>>,
    /// It has one message once the object is there, and ends once that has been dropped.
    life: Receiver<Result<(), Error>>,
    latest: Arc<Cancellation>,
}

pub(crate) struct Actor<T>(Mutex<Option<Thread<T>>>);

impl<T: Hosted> Actor<T> {
    pub(crate) fn start(
        py: Python<'_>,
        make: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> PyResult<Self> {
        FIRST_PROCESS.get_or_init(process::id);
        check_process()?;
        faults::contain();
        let ((jobs, queue), (report, mut life)) = (mpsc::channel::<Job<T>>(), mpsc::channel());
        let serve = move || match make() {
            Err(error) => _ = report.send(Err(error)),
            Ok(mut object) => {
                _ = report.send(Ok(()));
                queue.iter().for_each(|job| job(&mut object));
            }
        };
        let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve);
        spawned.map_err(|error| {
            OperationalError::new_err(format!("cannot start a thread: {error}"))
        })?;
        Cancellation::default().wait(py, &mut life)?.ok_or_else(panicked)?.map_err(exception)?;
        let actor = Self(Mutex::new(Some(Thread { jobs, life, latest: Arc::default() })));
        actor.call(py, |_| Ok(())).map(|()| actor)
    }

    /// Has `job` run after those before it.
    pub(crate) fn submit(
        &self,
        job: impl FnOnce(&mut T) + Send + 'static,
    ) -> PyResult<Arc<Cancellation>> {
        check_process()?;
        let mut thread = lock(&self.0);
        let thread = thread.as_mut().ok_or_else(closed)?;
        thread.latest = Arc::default();
        let cancellation = thread.latest.clone();
        let sent = thread.jobs.send(Box::new(move |object| {
            *lock(&cancellation.running) = Some(object.interrupt_handle());
            // Whoever waits finds that no answer has come.
            _ = panic::catch_unwind(AssertUnwindSafe(|| job(object)));
            *lock(&cancellation.running) = None;
        }));
        sent.map(|()| thread.latest.clone()).map_err(|_| panicked())
    }

    /// Waits for `job`, and logs its notices.
    pub(crate) fn call<R: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut T) -> Result<R, Error> + Send + 'static,
    ) -> PyResult<R> {
        let (sender, mut answer) = mpsc::channel();
        let cancellation =
            self.submit(move |own| _ = sender.send((job(own), own.take_notices())))?;
        let (outcome, notices) = cancellation.wait(py, &mut answer)?.ok_or_else(panicked)?;
        log(py, notices)?;
        outcome.map_err(exception)
    }

    /// Cancels the latest job, from any thread.
    pub(crate) fn interrupt(&self) {
        lock(&self.0).iter().for_each(|thread| thread.latest.request());
    }

    /// Lets the object be dropped after its jobs, and does not wait for that.
    pub(crate) fn abandon(&self) {
        *lock(&self.0) = None;
    }

    /// Cancels the latest job, and waits until the object has been dropped.
    pub(crate) fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(thread) = lock(&self.0).take() else { return Ok(()) };
        if check_process().is_err() {
            std::mem::forget(thread);
            return Ok(());
        }
        let Thread { jobs, mut life, latest } = thread;
        drop(jobs);
        latest.request();
        latest.wait(py, &mut life).map(drop)
    }
}

pub(crate) fn closed() -> PyErr {
    InterfaceError::new_err("the connection has been closed")
}

pub(crate) fn panicked() -> PyErr {
    InternalError::new_err("a thread has panicked, which is a bug in Sealstone")
}
