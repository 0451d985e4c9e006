//! Takes a call, runs its request and posts the response.

use alloc::boxed::Box;
use alloc::vec;

use bytemuck::Pod;
use sealstone_crypto::Zeroizing;
use sealstone_crypto::channel::MAX_FRAME_BYTES;
use sealstone_engine::Data;
use sealstone_operators::join::Tuned;
use sealstone_operators::{Buffer, Context, Input, Memory, Source, Workers};
use sealstone_protocol::mailbox::{self, Kind};
use sealstone_protocol::relay::MAX_CONNECTIONS;
use sealstone_protocol::{
    Answer, Call, Failure, MAX_REQUEST_BYTES, MAX_THREADS, Placement, Refusal, Request, Response,
    Settings, Span, Task, VERSION,
};

use crate::mailbox::Mailbox;
use crate::untrusted::{SharedWords, UntrustedSlice};
use crate::{Platform, bench, query, statement};

/// Serves the [`Call`] at `address`, on the workers that `workers` makes for a number of threads.
///
/// Once the mailbox is known to be usable, failures are reported there and not as a refusal.
pub fn handle<W: Workers>(
    address: u64,
    platform: &dyn Platform,
    workers: impl FnOnce(usize) -> W,
) -> Result<(), Refusal> {
    let (call, words) = open(address, platform)?;
    serve(call, words, platform, workers);
    Ok(())
}

/// Takes the frame of the [`Call`] at `address`, on this thread alone, even while a job runs.
pub fn receive(address: u64, platform: &dyn Platform) -> Result<(), Refusal> {
    open(address, platform).map(|(call, words)| take_frame(call, words, platform))
}

/// Copies in the call, and checks its mailbox.
pub(crate) fn open(address: u64, platform: &dyn Platform) -> Result<(Call, SharedWords), Refusal> {
    let call: Call =
        UntrustedSlice::read_one(address, platform).ok_or(Refusal::InvalidParameter)?;
    if call.version != VERSION {
        return Err(Refusal::InvalidVersion);
    }
    let words = Span { address: call.mailbox, bytes: 8 * mailbox::WORDS as u64 };
    Ok((call, SharedWords::new(words, platform).ok_or(Refusal::InvalidParameter)?))
}

pub(crate) fn serve<W: Workers>(
    call: Call,
    words: SharedWords,
    platform: &dyn Platform,
    workers: impl FnOnce(usize) -> W,
) {
    let mailbox = Mailbox::new(words, platform);
    let response = read_request(call.request, platform).and_then(|request| {
        let workers = workers(request.settings.threads);
        run(&request, &workers, &mailbox, platform)
    });
    respond(&response, &mailbox);
}

pub(crate) fn take_frame(call: Call, words: SharedWords, platform: &dyn Platform) {
    let mailbox = Mailbox::new(words, platform);
    let relayed = untrusted::<u8>(call.request, platform).and_then(|untrusted| {
        if call.seat >= MAX_CONNECTIONS as u64 || untrusted.rows() > MAX_FRAME_BYTES {
            return Err(Failure::invalid("its connection or its frame is out of range"));
        }
        let mut frame = vec![0; untrusted.rows()];
        untrusted.read(0, &mut frame);
        platform.role().receive(call.seat as usize, &mut frame, &mailbox, platform)
    });
    respond(&relayed.map(Answer::Relayed), &mailbox);
}

fn respond(response: &Response, mailbox: &Mailbox<'_>) {
    let encoded = postcard::to_allocvec(response).expect("a response can be encoded");
    // This fails only if the host has said that it wants nothing more.
    _ = mailbox.post(Kind::Response, &encoded);
}

fn read_request(span: Span, platform: &dyn Platform) -> Result<Request, Failure> {
    let untrusted = untrusted::<u8>(span, platform)?;
    if untrusted.rows() > MAX_REQUEST_BYTES {
        return Err(Failure::invalid("it is too long"));
    }
    // It may hold keys.
    let mut bytes = Zeroizing::new(vec![0; untrusted.rows()]);
    untrusted.read(0, &mut bytes);
    let Ok((request, [])) = postcard::take_from_bytes::<Request>(&bytes) else {
        return Err(Failure::invalid("it cannot be decoded"));
    };
    if !(1..=MAX_THREADS).contains(&request.settings.threads) {
        return Err(Failure::invalid("its number of threads is out of range"));
    }
    Ok(request)
}

fn run(
    Request { settings, task }: &Request,
    workers: &dyn Workers,
    mailbox: &Mailbox<'_>,
    platform: &dyn Platform,
) -> Response {
    let isa = platform.isa(settings.instruction_set);
    let entropy = || platform.entropy().ok().map(|bytes| *bytes);
    let context = Context::default()
        .with_entropy(&entropy)
        .with_isa(isa.ok_or_else(|| Failure::invalid("its instruction set is not available"))?)
        .with_workers(workers)
        .with_memory(
            platform.memory(settings.memory_bytes).with_huge_pages(settings.has_huge_pages),
        )
        .with_cache_bytes(settings.cache_bytes);
    if settings.memory_bytes > 0 && context.memory().available_bytes() == 0 {
        let cause =
            "its heap has no room for jobs; an image built with --edmm needs SGX2 and Linux 6.0";
        return Err(Failure::invalid(cause));
    }
    let job = Job { context, settings, platform };
    if !matches!(task, Task::Serve(_)) {
        platform.role().check_free()?;
    }
    match *task {
        Task::Serve(ref relay) => platform.role().relay(relay, &job, mailbox),
        Task::Store(ref setup) => platform.role().hold_database(setup, &job),
        Task::Identify => platform.identity().map(Answer::Identity),
        Task::Query { ref query, count_only } => query::run(&job, query, count_only, mailbox),
        Task::Sql(ref sql) => statement::run(&job, sql, mailbox),
        Task::BenchJoin(bench) => bench::join(&job, bench),
        Task::BenchScan { column, bits, high, output, runs } => {
            bench::scan(&job, column, bits, high, output, runs)
        }
        Task::BenchMemory(bench) => bench::memory(&job, bench),
    }
}

/// What every task works with.
pub(crate) struct Job<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) platform: &'a dyn Platform,
    pub(crate) settings: &'a Settings,
}

impl<'a> Job<'a> {
    /// The same job under other settings.
    pub(crate) fn with(&self, settings: &'a Settings) -> Self {
        Self { context: self.context.clone(), platform: self.platform, settings }
    }

    /// The values of `span`, copied in or left in place as the request has it.
    pub(crate) fn data<T: Pod + Send + Sync>(&self, span: Span) -> Result<Data<T>, Failure> {
        Ok(match self.settings.placement {
            Placement::Inside => Data::Owned(self.copy_in(span)?),
            Placement::Outside => Data::External(Box::new(untrusted(span, self.platform)?)),
        })
    }

    pub(crate) fn copy_in<T: Pod + Send + Sync>(&self, span: Span) -> Result<Buffer<T>, Failure> {
        Ok(Input::from(&untrusted(span, self.platform)?).to_buffer(&self.context)?)
    }

    /// Tells nanoseconds.
    pub(crate) fn clock(&self, ticks_per_second: f64) -> impl Fn() -> u64 + Sync {
        move || (self.platform.ticks() as f64 * (1e9 / ticks_per_second)) as u64
    }

    pub(crate) fn tune(&self, algorithm: Tuned) -> Tuned {
        algorithm.with_unroll(self.settings.unroll)
    }

    /// A budget of its own, as large as what is left of the job's.
    pub(crate) fn spare_memory(&self) -> Memory {
        let memory = self.platform.memory(self.context.memory().available_bytes());
        memory.with_huge_pages(self.settings.has_huge_pages)
    }
}

pub(crate) fn untrusted<T: Pod + Sync>(
    span: Span,
    platform: &dyn Platform,
) -> Result<UntrustedSlice<T>, Failure> {
    UntrustedSlice::new(span, platform)
        .ok_or_else(|| Failure::invalid("it points to something other than values in host memory"))
}
