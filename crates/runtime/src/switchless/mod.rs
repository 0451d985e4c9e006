//! The host's side of the call area of a database.

mod backing;
mod worker;

use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::store::switchless::{self, Action, Setup, Standing};
use sealstone_protocol::store::{DEFAULT_WARM_BYTES, Mode};
use sealstone_protocol::{Answer, Call, Size, Span, Task, VERSION};

use super::{Runtime, store_bypass};
use crate::machine::{STACK_BYTES, random_bytes};
pub use backing::Backing;
use worker::HostCallWorker;
pub use worker::{IS_INTERRUPTED, Requester, SealedFile};

/// So many looks at a polling enclave's answer come before the core is offered to other threads.
const SPINS: u32 = 2000;

/// How an enclave is to hold a database.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// How the warm store is used.
    pub mode: Mode,
    /// By default 70 MiB, or half of the memory.
    pub warm_bytes: Option<usize>,
    /// Whether a thread stays inside, and takes requests without a transition.
    pub polls: bool,
    /// Whether requests come from clients, through the channel.
    pub serves: bool,
    /// Where a sealed grant is kept, if anywhere.
    pub sealed: Option<Arc<dyn SealedFile>>,
    /// How long one request may take.
    pub time_limit: Option<Duration>,
}

/// An enclave that holds a database. The fields are dropped in this order.
pub struct CallArea {
    runtime: Arc<Runtime>,
    worker: Arc<HostCallWorker>,
    worker_thread: Option<JoinHandle<()>>,
    resident: Option<JoinHandle<Result<()>>>,
    call: Call,
    posted: u64,
    /// The size that the warm store has been given.
    pub warm_bytes: usize,
}

/// A call area that several threads, or a benchmark and its session, take turns at.
#[derive(Clone)]
pub struct SharedCallArea(Arc<Mutex<CallArea>>);

impl SharedCallArea {
    /// Shares `call_area`.
    pub fn new(call_area: CallArea) -> Self {
        Self(Arc::new(call_area.into()))
    }

    /// Waits for a turn.
    pub fn lock(&self) -> MutexGuard<'_, CallArea> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where a server's clients are heard until they have entered its database, whatever is running at the
/// call area. The fields are dropped in this order.
pub struct Lobby {
    runtime: Arc<Runtime>,
    worker: Arc<HostCallWorker>,
    worker_thread: Thread,
}

impl Lobby {
    /// As [`Runtime::receive`].
    pub fn receive(
        &self,
        connection: usize,
        frame: &[u8],
        on_frame: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Relayed> {
        self.worker.lobby_frames.fetch_add(1, Release);
        self.worker_thread.unpark();
        let relayed = self.runtime.receive(connection, frame, on_frame);
        self.worker.lobby_frames.fetch_sub(1, Release);
        relayed
    }

    /// Why a host call has just failed, if one has.
    pub fn take_failure(&self) -> Option<Error> {
        self.worker.take_failure()
    }
}

/// Room for a frame from the enclave.
pub struct ReplyBuffer(Vec<u64>);

impl Default for ReplyBuffer {
    fn default() -> Self {
        Self(vec![0; switchless::REPLY_BYTES / 8])
    }
}

impl ReplyBuffer {
    /// All of the room.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    /// The same, for the enclave to write.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl CallArea {
    /// With a `target`, a server's answer has a report for it.
    pub fn new(
        runtime: Runtime,
        durable: Backing,
        terms: &Terms,
        target: Option<Vec<u8>>,
    ) -> Result<(Self, Relayed)> {
        let memory_bytes = runtime.settings().memory_bytes;
        let warm_bytes = terms.warm_bytes.unwrap_or(DEFAULT_WARM_BYTES.min(memory_bytes / 2));
        ensure!(
            warm_bytes < memory_bytes / 4 * 3,
            "the warm store must be smaller than three quarters of --memory, which is {}",
            Size(memory_bytes)
        );
        if runtime.has_mitigation() {
            // Requests run on the caller's thread, and on threads that inherit this from it.
            store_bypass::disable()?;
        }
        let has_files = durable.is_file();
        let scratch = match has_files {
            true => Backing::of(tempfile::tempfile().context("cannot make a temporary file")?)?,
            false => Backing::in_memory()?,
        };
        let words: Box<_> = iter::repeat_with(AtomicU64::default).take(switchless::WORDS).collect();
        words[switchless::SLOTS].store(durable.slots()?, Relaxed);
        words[switchless::STAYS].store(terms.polls.into(), Relaxed);
        let (address, stores, &Terms { mode, serves, .. }) =
            (Span::of(&words).address, [durable.span(), scratch.span()], terms);
        let setup = Setup {
            call_area: address,
            stores,
            has_files,
            mode,
            warm_bytes,
            entropy: *random_bytes()?,
            serves,
            target,
        };
        // SAFETY: the worker holds the words and the stores for as long as the runtime lives.
        let Answer::Relayed(started) =
            unsafe { runtime.run(Task::Store(setup), &mut |_| Ok(())) }?.answer
        else {
            bail!("the enclave answered another question");
        };

        let (sealed, time_limit) =
            (terms.sealed.clone(), terms.time_limit.unwrap_or(Duration::MAX));
        let worker = Arc::new(HostCallWorker {
            words,
            stores: [durable, scratch],
            sealed,
            time_limit,
            is_dismissed: false.into(),
            requester: None.into(),
            lobby_frames: 0.into(),
            failure: None.into(),
        });
        let call =
            Call { version: VERSION, request: Span::of::<u8>(&[]), mailbox: address, seat: 0 };
        let mut call_area = Self {
            runtime: Arc::new(runtime),
            worker,
            worker_thread: None,
            resident: None,
            call,
            posted: 0,
            warm_bytes,
        };
        let (worker, runtime) = (call_area.worker.clone(), call_area.runtime.clone());
        call_area.worker_thread = Some(thread::Builder::new().spawn(move || worker.run())?);
        if terms.polls {
            call_area.resident = Some(
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn(move || runtime.backend.attend(call))?,
            );
        }
        Ok((call_area, started))
    }

    /// The runtime of the enclave.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The way in for clients that have not entered yet.
    pub fn lobby(&self) -> Lobby {
        let worker_thread =
            self.worker_thread.as_ref().expect("it runs until this is dropped").thread().clone();
        Lobby { runtime: self.runtime.clone(), worker: self.worker.clone(), worker_thread }
    }

    /// Has the next requests cancelled once `requester` has left.
    pub fn set_requester(&mut self, requester: Option<Arc<dyn Requester>>) {
        *self.worker.requester.lock().unwrap_or_else(PoisonError::into_inner) = requester;
    }

    /// Hands over `frame`, and returns the length of what the enclave has put at the start of `room`,
    /// which must be as that of a [`ReplyBuffer`].
    ///
    /// # Safety
    ///
    /// `frame` must be readable. It may change meanwhile.
    pub unsafe fn exchange(
        &mut self,
        action: Action,
        connection: usize,
        frame: Span,
        room: &mut [u8],
    ) -> Result<(Standing, usize)> {
        let (words, room) =
            (&self.worker.words, Span::of_mut(&mut room[..switchless::REPLY_BYTES]));
        for (word, value) in [
            (switchless::ACTION, action as u64),
            (switchless::CONNECTION, connection as u64),
            (switchless::FRAME, frame.address),
            (switchless::FRAME + 1, frame.bytes),
            (switchless::REPLY, room.address),
        ] {
            words[word].store(value, Relaxed);
        }
        self.posted += 1;
        words[switchless::POSTED].store(self.posted, Release);
        self.worker_thread.iter().for_each(|worker_thread| worker_thread.thread().unpark());
        if self.resident.is_none() {
            self.runtime.backend.attend(self.call)?;
        }
        let mut looks = 0;
        while words[switchless::ANSWERED].load(Acquire) != self.posted {
            if looks < SPINS {
                looks += 1;
                std::hint::spin_loop();
            } else {
                ensure!(
                    self.resident.as_ref().is_some_and(|thread| !thread.is_finished()),
                    "the enclave has left its call area"
                );
                thread::yield_now();
            }
        }
        let standing = [Standing::Engaged, Standing::Resting]
            .into_iter()
            .find(|&one| one as u64 == words[switchless::STANDING].load(Relaxed));
        let len =
            (words[switchless::REPLY_LENGTH].load(Relaxed) as usize).min(switchless::REPLY_BYTES);
        Ok((standing.unwrap_or(Standing::Closed), len))
    }

    /// The same, for a frame that stays as it is.
    pub fn hand_over(
        &mut self,
        action: Action,
        connection: usize,
        frame: &[u8],
        reply_buffer: &mut ReplyBuffer,
    ) -> Result<(Standing, usize)> {
        // SAFETY: the frame is borrowed throughout.
        unsafe { self.exchange(action, connection, Span::of(frame), reply_buffer.bytes_mut()) }
    }

    /// Why a host call has just failed, if one has.
    pub fn take_failure(&self) -> Option<Error> {
        self.worker.take_failure()
    }
}

impl Drop for CallArea {
    fn drop(&mut self) {
        self.worker.words[switchless::STAYS].store(0, Release);
        _ = self.resident.take().map(JoinHandle::join);
        self.worker.is_dismissed.store(true, Release);
        _ = self
            .worker_thread
            .take()
            .inspect(|worker_thread| worker_thread.thread().unpark())
            .map(JoinHandle::join);
    }
}
