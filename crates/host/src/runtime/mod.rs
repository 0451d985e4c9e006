//! The runtimes: where a request runs, and how it gets there and back.

#[cfg(all(test, has_images))]
mod boundary_tests;
mod counters;
#[cfg(has_images)]
mod embedded;
#[cfg(has_images)]
mod emulated;
#[cfg(has_images)]
mod enclave;
mod machine;
mod mailbox;
mod native;
pub(crate) mod numa;
mod options;
#[cfg(has_images)]
pub(crate) mod sgx;
pub(crate) mod store_bypass;
pub(crate) mod switchless;

use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use rayon::ThreadPool;
use sealstone_crypto::Zeroizing;
use sealstone_operators::{Context, Error, Isa, Unroll};
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::{
    Answer, Call, Failure, Identity, MAX_REQUEST_BYTES, Request, Settings, Size, Span, Task,
    VERSION,
};

pub(crate) use counters::Counters;
pub(crate) use machine::{default_memory_bytes, default_threads, total_memory_bytes};
pub(crate) use mailbox::bytes_of;
use mailbox::{Mailbox, OnRows, Watch};
pub use options::Kind;
pub(crate) use options::Options;

/// How often the boundary has been crossed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Crossings {
    /// ECALLs.
    pub(crate) entries: u64,
    /// OCALLs. Interrupts and page faults also leave an enclave, but cannot be counted.
    pub(crate) exits: u64,
}

/// Gets a call to the request handler.
trait Backend: Send + Sync {
    /// Runs on thread `index` of the pool, and on all the others at once. Thread 0 leads.
    fn enter(&self, call: Call, index: usize) -> Result<()>;

    /// Answers in the call area of a database, on any thread.
    fn attend(&self, call: Call) -> Result<()>;

    /// Takes a frame from a server's client, on any thread, beside whatever else runs.
    fn receive(&self, call: Call) -> Result<()>;

    /// The crossings so far.
    fn crossings(&self) -> Crossings;
}

/// A backend, with the threads and the memory that it was started for.
struct Loaded {
    kind: Kind,
    backend: Box<dyn Backend>,
    threads: usize,
    memory_bytes: usize,
}

impl Loaded {
    fn new(kind: Kind, options: &Options) -> Result<Self> {
        let threads = options.threads.unwrap_or_else(default_threads);
        let memory_bytes = options.memory_bytes.unwrap_or_else(default_memory_bytes);
        let backend: Box<dyn Backend> = match kind {
            Kind::Native => Box::<native::Native>::default(),
            #[cfg(has_images)]
            Kind::Emulated => {
                let image = emulated::Image::load(options.image.as_deref(), memory_bytes)?;
                image.advise_page_size(options.huge_pages);
                Box::new(enclave::Gate::new(image))
            }
            #[cfg(has_images)]
            Kind::Hw | Kind::Sim => return sgx::load(kind, options),
            #[cfg(has_images)]
            Kind::Auto if sgx::device().is_some() => {
                return Self::new(Kind::Hw, options).or_else(|error| {
                    crate::terminal::notice(format_args!("SGX is here, but {error:#}"));
                    Self::new(Kind::Emulated, options)
                });
            }
            Kind::Auto => {
                return Self::new(
                    if cfg!(has_images) { Kind::Emulated } else { Kind::Native },
                    options,
                );
            }
            #[cfg(not(has_images))]
            _ => anyhow::bail!("--runtime {kind} needs x86-64 Linux; use --runtime native"),
        };
        Ok(Self { kind, backend, threads, memory_bytes })
    }
}

/// A request handler, and the pinned threads that run it.
pub(crate) struct Runtime {
    kind: Kind,
    settings: Settings,
    mitigation: bool,
    pool: ThreadPool,
    backend: Box<dyn Backend>,
    /// When it was started, by the clock and by the time-stamp counter.
    started: (Instant, u64),
    /// Held while a frame is being received, since an enclave takes one at a time.
    receiving: Mutex<()>,
}

/// What a job gave.
pub(crate) struct Outcome {
    pub(crate) answer: Answer,
    /// The rate of the counter in which the answer gives times.
    pub(crate) ticks_per_second: f64,
    pub(crate) crossings: Crossings,
}

impl Runtime {
    pub(crate) fn start(options: &Options) -> Result<Self> {
        let load = || Loaded::new(options.kind, options);
        Self::around(|| numa::run_on(options.data_node, load), options)
    }

    fn around(load: impl FnOnce() -> Result<Loaded>, options: &Options) -> Result<Self> {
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
        let pool = machine::pinned_pool(threads)?;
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
            receiving: Mutex::new(()),
        })
    }

    /// Never `Auto`.
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether `--mitigation` is in force on every worker.
    pub(crate) fn has_mitigation(&self) -> bool {
        self.mitigation
    }

    /// The rate of the time-stamp counter so far.
    pub(crate) fn ticks_per_second(&self) -> f64 {
        native::ticks().wrapping_sub(self.started.1) as f64 / self.started.0.elapsed().as_secs_f64()
    }

    /// The crossings so far.
    pub(crate) fn crossings(&self) -> Crossings {
        self.backend.crossings()
    }

    /// What the enclave says that it is, if it is a signed one.
    pub(crate) fn identify(&self) -> Result<Option<Identity>> {
        // SAFETY: the task points to nothing.
        let answer = unsafe { self.run(Task::Identify, &mut |_| Ok(())) }?.answer;
        Ok(if let Answer::Identity(identity) = answer { identity } else { None })
    }

    /// Starts counting events on every worker.
    pub(crate) fn counters(&self) -> Counters {
        Counters::open(&self.pool)
    }

    pub(crate) fn set_unroll(&mut self, unroll: Unroll) {
        self.settings.unroll = unroll;
    }

    /// Runs `task`, passing the rows that it posts to `on_rows` on this thread.
    ///
    /// # Safety
    ///
    /// The memory that `task` points to must stay readable until this returns.
    pub(crate) unsafe fn run(&self, task: Task, on_rows: OnRows<'_>) -> Result<Outcome> {
        // SAFETY: the caller vouches for the task.
        unsafe { self.run_watched(task, on_rows, &|| Ok(())) }
    }

    /// The same, but the job is cancelled once `watch` fails.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub(crate) unsafe fn run_watched(
        &self,
        task: Task,
        on_rows: OnRows<'_>,
        watch: Watch<'_>,
    ) -> Result<Outcome> {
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

    /// Sends an encoded request, and returns the encoded response.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and for `request` itself.
    unsafe fn exchange(
        &self,
        request: Span,
        on_rows: OnRows<'_>,
        watch: Watch<'_>,
    ) -> Result<Vec<u8>> {
        let (mailbox, server) = (Mailbox::new(), thread::current());
        let call = Call { version: VERSION, request, mailbox: mailbox.address(), seat: 0 };
        self.pool.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, thread| {
                let _finish = (thread.index() == 0).then(|| mailbox.finish_on_drop(&server));
                if let Err(error) = self.backend.enter(call, thread.index()) {
                    mailbox.fail(error);
                }
            });
            mailbox.serve(on_rows, watch);
        });
        mailbox.into_response()
    }

    /// Gives an enclave that serves a frame, without waiting for any statement, and passes the frames
    /// that it posts to `on_frame`. An empty one ends the connection.
    pub(crate) fn receive(
        &self,
        connection: usize,
        frame: &[u8],
        on_frame: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Relayed> {
        let _turn = self.receiving.lock().unwrap_or_else(PoisonError::into_inner);
        let mailbox = Mailbox::new();
        let server = thread::current();
        let call = Call {
            version: VERSION,
            request: Span::of(frame),
            mailbox: mailbox.address(),
            seat: connection as u64,
        };
        thread::scope(|scope| {
            let enter = || {
                let _finish = mailbox.finish_on_drop(&server);
                self.backend.receive(call).unwrap_or_else(|error| mailbox.fail(error));
            };
            let entered = thread::Builder::new()
                .stack_size(switchless::STACK_BYTES)
                .spawn_scoped(scope, enter);
            entered.map(|_| mailbox.serve(&mut |message| on_frame(bytes_of(message)?), &|| Ok(())))
        })?;
        match self.decode(&mailbox.into_response()?)? {
            Answer::Relayed(relayed) => Ok(relayed),
            _ => bail!("the enclave answered another question"),
        }
    }

    fn decode(&self, response: &[u8]) -> Result<Answer> {
        let response: sealstone_protocol::Response =
            postcard::from_bytes(response).context("the enclave's response cannot be decoded")?;
        response.map_err(|failure| self.explain(failure))
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        match failure {
            Failure::Operator(Error::OutOfMemory { requested_bytes, used_bytes }) => {
                let limit = self.settings.memory_bytes;
                let fits = used_bytes.saturating_add(requested_bytes) <= limit;
                anyhow!(
                    "out of memory: {} more is needed with {} in use, and --memory is {}{}",
                    Size(requested_bytes),
                    Size(used_bytes),
                    Size(limit),
                    if fits { ", but what is free is not in one piece" } else { "" },
                )
            }
            failure => failure.into(),
        }
    }
}
