//! Takes a call, runs its request and posts the response.

use alloc::vec;

use sealstone_crypto::Zeroizing;
use sealstone_crypto::channel::MAX_FRAME_BYTES;
use sealstone_operators::{Context, Source, Workers};
use sealstone_protocol::mailbox::{self, Kind};
use sealstone_protocol::relay::LOG_CONNECTION;
use sealstone_protocol::{
    Answer, Call, Failure, MAX_REQUEST_BYTES, MAX_THREADS, Refusal, Request, Response, Span, Task,
    VERSION,
};

use crate::job::{Job, untrusted};
use crate::mailbox::Mailbox;
use crate::untrusted::{SharedWords, UntrustedSlice};
use crate::{Platform, Role, query, statement};

/// Serves the [`Call`] at `address`, on the workers that `workers` makes for a number of threads.
///
/// `role` is the same for every call to one enclave. Once the mailbox is known to be usable, failures are reported there and not as a refusal.
pub fn handle<W: Workers>(
    address: u64,
    platform: &dyn Platform,
    role: &Role,
    workers: impl FnOnce(usize) -> W,
) -> Result<(), Refusal> {
    let (call, words) = open(address, platform)?;
    serve(call, words, platform, role, workers);
    Ok(())
}

/// Takes the frame of the [`Call`] at `address`, on this thread alone, even while a job runs.
pub fn receive(address: u64, platform: &dyn Platform, role: &Role) -> Result<(), Refusal> {
    open(address, platform).map(|(call, words)| take_frame(call, words, platform, role))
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
    role: &Role,
    workers: impl FnOnce(usize) -> W,
) {
    let mailbox = Mailbox::new(words, platform);
    let response = read_request(call.request, platform).and_then(|request| {
        let workers = workers(request.settings.threads);
        run(&request, &workers, &mailbox, platform, role)
    });
    respond(&response, &mailbox);
}

pub(crate) fn take_frame(call: Call, words: SharedWords, platform: &dyn Platform, role: &Role) {
    let mailbox = Mailbox::new(words, platform);
    let relayed = untrusted::<u8>(call.request, platform).and_then(|untrusted| {
        if call.seat > LOG_CONNECTION as u64 || untrusted.rows() > MAX_FRAME_BYTES {
            return Err(Failure::invalid("its connection or its frame is out of range"));
        }
        let mut frame = vec![0; untrusted.rows()];
        untrusted.read(0, &mut frame);
        role.receive(call.seat as usize, &mut frame, &mailbox, platform)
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
    role: &Role,
) -> Response {
    let isa = platform.isa(settings.instruction_set);
    let entropy = || platform.entropy().ok().map(|bytes| *bytes);
    let fresh = platform.memory(settings.memory_bytes).with_huge_pages(settings.has_huge_pages);
    let has_room = fresh.available_bytes() > 0;
    let runs_statement = matches!(task, Task::Sql(_) | Task::Serve(_));
    let context = Context::default()
        .with_entropy(&entropy)
        .with_isa(isa.ok_or_else(|| Failure::invalid("its instruction set is not available"))?)
        .with_workers(workers)
        .with_memory(role.workspace.memory(settings.memory_bytes, runs_statement, fresh))
        .with_cache_bytes(settings.cache_bytes);
    if settings.memory_bytes > 0 && !has_room {
        let cause =
            "its heap has no room for jobs; an image built with --edmm needs SGX2 and Linux 6.0";
        return Err(Failure::invalid(cause));
    }
    let job = Job { context, settings, platform };
    if !matches!(task, Task::Serve(_)) {
        role.check_free()?;
    }
    match *task {
        Task::Serve(ref relay) => role.relay(relay, &job, mailbox),
        Task::Store(ref setup) => role.hold_database(setup, &job),
        Task::Identify => platform.identity().map(Answer::Identity),
        Task::Query { ref query, count_only } => query::run(&job, query, count_only, mailbox),
        Task::Sql(ref sql) => statement::run(&job, sql, &role.workspace.cache, mailbox),
        #[cfg(feature = "benchmarks")]
        Task::Bench(ref benchmark) => crate::bench::run(&job, benchmark),
        #[cfg(not(feature = "benchmarks"))]
        Task::Bench(_) => Err(Failure::NoBenchmarks),
    }
}
