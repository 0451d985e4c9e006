//! A started runtime, and the jobs that it runs.

use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use rayon::ThreadPool;
use sealstone_crypto::Zeroizing;
use sealstone_operators::{Context, Error, Isa, Unroll};
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::sql::Statement;
use sealstone_protocol::{
    Answer, Call, Failure, Identity, MAX_REQUEST_BYTES, Request, Settings, Size, Span, Task,
    VERSION,
};

use crate::backend::{Backend, Crossings, Loaded};
use crate::counters::Counters;
use crate::machine::{self, NoRoom, default_memory_bytes, default_threads};
use crate::mailbox::{Mailbox, OnRows, Watch, bytes_of};
use crate::options::{Kind, Options};
use crate::results::{Decoder, OnBatch};
use crate::suspension::Suspension;
#[cfg(has_images)]
use crate::{emulated, enclave, sgx};
use crate::{native, numa};

fn load(kind: Kind, options: &Options) -> Result<Loaded> {
    let threads = options.threads.unwrap_or_else(default_threads);
    let memory_bytes = options.memory_bytes.unwrap_or_else(default_memory_bytes);
    let backend: Box<dyn Backend> = match kind {
        Kind::Auto => {
            return load(if cfg!(has_images) { Kind::Emulated } else { Kind::Native }, options);
        }
        Kind::Native => Box::<native::Native>::default(),
        #[cfg(has_images)]
        Kind::Emulated => {
            let image = emulated::Image::load(options.image.as_deref(), memory_bytes)?;
            image.advise_page_size(options.huge_pages);
            Box::new(enclave::Gate::new(image))
        }
        #[cfg(has_images)]
        Kind::Hw | Kind::Sim => return sgx::load(kind, options),
        #[cfg(not(has_images))]
        _ => bail!("--runtime {kind} needs x86-64 Linux; use --runtime native"),
    };
    Ok(Loaded { kind, backend, threads, memory_bytes })
}

/// Loads the runtime that `options` name. Where that is `Auto` and the machine has SGX, `hw` is
/// tried first, and `options` get a notice if it fails.
fn load_best(options: &Options) -> Result<Loaded> {
    #[cfg(has_images)]
    if options.kind == Kind::Auto && sgx::device().is_some() {
        match load(Kind::Hw, options) {
            Ok(loaded) => return Ok(loaded),
            Err(error) => options.notices.give(format_args!("SGX is here, but {error:#}")),
        }
    }
    load(options.kind, options)
}

/// A request handler, and the threads that run it.
pub struct Runtime {
    kind: Kind,
    pub(crate) settings: Settings,
    mitigation: bool,
    pub(crate) pool: ThreadPool,
    pub(crate) backend: Box<dyn Backend>,
    /// When it was started, by the clock and by the time-stamp counter.
    started: (Instant, u64),
    /// Started for the first frame, and held during each, since an enclave takes one at a time.
    receiver: Mutex<Option<ThreadPool>>,
    suspension: Suspension,
}

/// What a job gave.
pub struct Outcome {
    /// The enclave's response.
    pub answer: Answer,
    /// The rate of the counter in which the answer gives times.
    pub ticks_per_second: f64,
    /// Those of this job alone.
    pub crossings: Crossings,
}

impl Runtime {
    /// Loads the image, and starts its threads.
    pub fn start(options: &Options) -> Result<Self> {
        Self::around(|| numa::run_on(options.data_node, || load_best(options)), options)
    }

    pub(crate) fn around(load: impl FnOnce() -> Result<Loaded>, options: &Options) -> Result<Self> {
        let started = (Instant::now(), native::ticks());
        let isa = match options.instruction_set {
            Some(set) => Isa::new(set).with_context(|| {
                let best = Isa::best().instruction_set();
                format!("this processor does not have {set}; the best that it has is --isa {best}")
            })?,
            None => Isa::best(),
        };
        let Loaded { kind, backend, threads, memory_bytes } = load()?;
        let settings = Settings {
            instruction_set: isa.instruction_set(),
            threads,
            memory_bytes,
            cache_bytes: Context::default().cache_bytes(),
            // An enclave's pages have 4 KiB.
            has_huge_pages: options.huge_pages
                && matches!(kind, Kind::Native | Kind::Emulated)
                && machine::has_huge_pages(),
            placement: options.placement,
            unroll: options.unroll,
        };
        let pool = machine::worker_pool(threads)?;
        if options.mitigation {
            machine::disable_store_bypass(&pool)?;
        }
        Ok(Self {
            kind,
            settings,
            mitigation: options.mitigation,
            pool,
            backend,
            started,
            receiver: Mutex::new(None),
            suspension: Suspension::default(),
        })
    }

    /// Never `Auto`.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Those of every job.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether `--mitigation` is in force on every worker.
    pub fn has_mitigation(&self) -> bool {
        self.mitigation
    }

    /// The rate of the time-stamp counter so far.
    pub fn ticks_per_second(&self) -> f64 {
        native::ticks().wrapping_sub(self.started.1) as f64 / self.started.0.elapsed().as_secs_f64()
    }

    /// The crossings so far.
    pub fn crossings(&self) -> Crossings {
        self.backend.crossings()
    }

    /// What the enclave says that it is, if it is a signed one.
    pub fn identify(&self) -> Result<Option<Identity>> {
        // SAFETY: the task points to nothing.
        let answer = unsafe { self.run(Task::Identify, &mut |_| Ok(())) }?.answer;
        Ok(if let Answer::Identity(identity) = answer { identity } else { None })
    }

    /// Starts counting events on every worker.
    pub fn counters(&self) -> Counters {
        Counters::open(&self.pool)
    }

    /// Changes the unroll factors of later jobs.
    pub fn set_unroll(&mut self, unroll: Unroll) {
        self.settings.unroll = unroll;
    }

    /// Runs `task`, passing the rows that it posts to `on_rows` on this thread.
    ///
    /// # Safety
    ///
    /// The memory that `task` points to must stay readable until this returns.
    pub unsafe fn run(&self, task: Task, on_rows: OnRows<'_>) -> Result<Outcome> {
        // SAFETY: the caller vouches for the task.
        unsafe { self.run_watched(task, on_rows, &|| Ok(())) }
    }

    /// The same, but the job is cancelled once `watch` fails.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_watched(
        &self,
        task: Task,
        on_rows: OnRows<'_>,
        watch: Watch<'_>,
    ) -> Result<Outcome> {
        if matches!(task, Task::Bench(_) | Task::Sql(Statement { runs: Some(_), .. })) {
            machine::pin_all(&self.pool);
        }
        let request = Request { settings: self.settings, task };
        let len = postcard::experimental::serialized_size(&request)?;
        ensure!(len <= MAX_REQUEST_BYTES, "the request has too many columns");
        // It may hold keys, of which a growing buffer would leave copies.
        let request = Zeroizing::new(postcard::to_extend(&request, Vec::with_capacity(len))?);
        let before = self.backend.crossings();
        let (started, first_tick) = (Instant::now(), native::ticks());
        // SAFETY: the caller vouches for the task.
        let response = unsafe { self.exchange(Span::of(&request), on_rows, watch) }?;
        let ticks = native::ticks().wrapping_sub(first_tick);
        let ticks_per_second = ticks as f64 / started.elapsed().as_secs_f64();
        let answer = self.decode(&response)?;
        let Crossings { entries, exits } = self.backend.crossings();
        let crossings =
            Crossings { entries: entries - before.entries, exits: exits - before.exits };
        Ok(Outcome { answer, ticks_per_second, crossings })
    }

    /// Runs `statement`, and passes its result on. It is cancelled once `watch` fails.
    ///
    /// # Safety
    ///
    /// The columns and the files that it points to must be alive.
    pub unsafe fn query(
        &self,
        statement: Statement,
        on_batch: OnBatch<'_>,
        watch: Watch<'_>,
    ) -> Result<Outcome> {
        let mut decoder = Decoder::new(on_batch);
        let mut on_rows = |message: &[u32]| decoder.push(bytes_of(message)?);
        // SAFETY: the caller vouches for the columns.
        let outcome = unsafe { self.run_watched(Task::Sql(statement), &mut on_rows, watch) }?;
        decoder.finish().map(|()| outcome)
    }

    /// Sends an encoded request, and returns the encoded response.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and for `request` itself.
    pub(crate) unsafe fn exchange(
        &self,
        request: Span,
        on_rows: OnRows<'_>,
        watch: Watch<'_>,
    ) -> Result<Vec<u8>> {
        let (mailbox, server) = (Mailbox::new()?, thread::current());
        let call = Call { version: VERSION, request, mailbox: mailbox.address(), seat: 0 };
        let mut deliver = |rows: &[u32]| self.suspension.while_slow(|| on_rows(rows));
        let mut disk = mailbox.disk(&self.suspension);
        self.pool.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, thread| {
                let _finish = (thread.index() == 0).then(|| mailbox.finish_on_drop(&server));
                self.enter(call, thread.index()).unwrap_or_else(|error| mailbox.fail(error));
            });
            mailbox.serve(&mut disk, &mut deliver, watch);
        });
        drop(disk);
        mailbox.into_response()
    }

    fn enter(&self, call: Call, index: usize) -> Result<()> {
        let enter = || self.backend.enter(call, index);
        // Native workers could be caught with the lock of the process's allocator, and they can
        // sleep by themselves.
        if self.kind == Kind::Native { enter() } else { self.suspension.allow_during(enter) }
    }

    /// Gives an enclave that serves a frame, without waiting for any statement, and passes the frames
    /// that it posts to `on_frame`. An empty one ends the connection.
    pub fn receive(
        &self,
        connection: usize,
        frame: &[u8],
        on_frame: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Relayed> {
        let mut turn = self.receiver.lock().unwrap_or_else(PoisonError::into_inner);
        let receiver = match &mut *turn {
            Some(receiver) => receiver,
            none => none.insert(machine::receiver()?),
        };
        let mailbox = Mailbox::new()?;
        let server = thread::current();
        let call = Call {
            version: VERSION,
            request: Span::of(frame),
            mailbox: mailbox.address(),
            seat: connection as u64,
        };
        let mut disk = mailbox.disk(&self.suspension);
        receiver.in_place_scope(|scope| {
            scope.spawn(|_| {
                let _finish = mailbox.finish_on_drop(&server);
                let received = self.suspension.prevent_during(|| self.backend.receive(call));
                received.unwrap_or_else(|error| mailbox.fail(error));
            });
            mailbox.serve(&mut disk, &mut |message| on_frame(bytes_of(message)?), &|| Ok(()));
        });
        drop(disk);
        match self.decode(&mailbox.into_response()?)? {
            Answer::Relayed(relayed) => Ok(relayed),
            _ => bail!("the enclave answered another question"),
        }
    }

    pub(crate) fn decode(&self, response: &[u8]) -> Result<Answer> {
        let response: sealstone_protocol::Response =
            postcard::from_bytes(response).context("the enclave's response cannot be decoded")?;
        response.map_err(|failure| self.explain(failure))
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        match failure {
            Failure::Operator(Error::OutOfMemory { requested_bytes, used_bytes }) => {
                let limit = self.settings.memory_bytes;
                let fits = used_bytes.saturating_add(requested_bytes) <= limit;
                NoRoom(format!(
                    "out of memory: {} more is needed with {} in use, and --memory is {}{}",
                    Size(requested_bytes),
                    Size(used_bytes),
                    Size(limit),
                    if fits { ", but what is free is not in one piece" } else { "" },
                ))
                .into()
            }
            failure => failure.into(),
        }
    }
}
