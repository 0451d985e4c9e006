//! The runtimes: where a request runs, and how it gets there and back.

#[cfg(has_images)]
mod emulated;
#[cfg(has_images)]
mod enclave;
mod machine;
mod mailbox;
mod native;

use std::time::Instant;
use std::{fmt, thread};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::ValueEnum;
use rayon::ThreadPool;
use sealstone_operators::{Context, Error, InstructionSet, Isa, Unroll};
use sealstone_protocol::{
    Answer, Call, Failure, MAX_REQUEST_BYTES, Placement, Request, Settings, Span, Task, VERSION,
};

use crate::size::Size;
pub(crate) use machine::default_memory_bytes;
use mailbox::{Mailbox, OnRows};

/// What runs the request handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Kind {
    /// The best that works here
    Auto,
    /// The enclave image, loaded without SGX; protects nothing
    Emulated,
    /// The same code, called directly; protects nothing
    Native,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no kind is hidden").get_name())
    }
}

/// How to start a runtime. What is absent is taken from the machine.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) kind: Kind,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_bytes: Option<usize>,
    pub(crate) placement: Placement,
    pub(crate) instruction_set: Option<InstructionSet>,
    pub(crate) unroll: Unroll,
}

/// Gets a call to the request handler.
trait Backend: Send + Sync {
    /// Runs on thread `index` of the pool, and on all the others at once. Thread 0 leads.
    fn enter(&self, call: Call, index: usize) -> Result<()>;
}

/// A request handler, and the pinned threads that run it.
pub(crate) struct Runtime {
    kind: Kind,
    settings: Settings,
    pool: ThreadPool,
    backend: Box<dyn Backend>,
}

/// What a job gave.
pub(crate) struct Outcome {
    pub(crate) answer: Answer,
    /// The rate of the counter in which the answer gives times.
    pub(crate) ticks_per_second: f64,
}

impl Runtime {
    pub(crate) fn start(options: &Options) -> Result<Self> {
        let isa = match options.instruction_set {
            Some(set) => Isa::new(set).with_context(|| {
                let best = Isa::best().instruction_set();
                format!("this processor does not have {set}; the best that it has is --isa {best}")
            })?,
            None => Isa::best(),
        };
        let settings = Settings {
            instruction_set: isa.instruction_set(),
            threads: options.threads.unwrap_or_else(machine::threads),
            memory_bytes: options.memory_bytes.unwrap_or_else(machine::default_memory_bytes),
            cache_bytes: Context::default().cache_bytes(),
            placement: options.placement,
            unroll: options.unroll,
        };
        let (kind, backend): (_, Box<dyn Backend>) = match options.kind {
            #[cfg(has_images)]
            Kind::Auto | Kind::Emulated => {
                (Kind::Emulated, Box::new(emulated::Image::load(settings.memory_bytes)?))
            }
            #[cfg(not(has_images))]
            Kind::Emulated => {
                anyhow::bail!("the enclave image needs x86-64 Linux; use --runtime native")
            }
            _ => (Kind::Native, Box::new(native::Native)),
        };
        Ok(Self { kind, settings, pool: machine::pinned_pool(settings.threads)?, backend })
    }

    /// Never `Auto`.
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Runs `task`, passing the rows that it posts to `on_rows` on this thread.
    ///
    /// # Safety
    ///
    /// The memory that `task` points to must stay readable until this returns.
    pub(crate) unsafe fn run(&self, task: Task, on_rows: OnRows<'_>) -> Result<Outcome> {
        let request = postcard::to_allocvec(&Request { settings: self.settings, task })?;
        ensure!(request.len() <= MAX_REQUEST_BYTES, "the request has too many columns");
        let (started, first_tick) = (Instant::now(), native::ticks());
        // SAFETY: the caller vouches for the task.
        let response = unsafe { self.exchange(Span::of(&request), on_rows) }?;
        let ticks = native::ticks().wrapping_sub(first_tick);
        let ticks_per_second = ticks as f64 / started.elapsed().as_secs_f64();
        let response: sealstone_protocol::Response =
            postcard::from_bytes(&response).context("the enclave's response cannot be decoded")?;
        Ok(Outcome { answer: response.map_err(|failure| self.explain(failure))?, ticks_per_second })
    }

    /// Sends an encoded request, and returns the encoded response.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and for `request` itself.
    unsafe fn exchange(&self, request: Span, on_rows: OnRows<'_>) -> Result<Vec<u8>> {
        let (mailbox, server) = (Mailbox::new(), thread::current());
        let call = Call { version: VERSION, request, mailbox: mailbox.address(), seat: 0 };
        self.pool.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, thread| {
                let _finish = (thread.index() == 0).then(|| mailbox.finish_on_drop(&server));
                if let Err(error) = self.backend.enter(call, thread.index()) {
                    mailbox.fail(error);
                }
            });
            mailbox.serve(on_rows);
        });
        mailbox.into_response()
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        match failure {
            Failure::Operator(Error::OutOfMemory { requested_bytes, used_bytes }) => anyhow!(
                "out of memory: {} more is needed with {} in use, and --memory is {}",
                Size(requested_bytes),
                Size(used_bytes),
                Size(self.settings.memory_bytes),
            ),
            failure => failure.into(),
        }
    }
}
