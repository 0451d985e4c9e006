//! The host's side of the desk of a database.

mod backing;
mod keeper;

use std::iter;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::store::desk::{self, Action, Setup, Standing};
use sealstone_protocol::store::{DEFAULT_WARM_BYTES, Mode};
use sealstone_protocol::{Answer, Call, Size, Span, Task, VERSION};

use super::{Runtime, store_bypass};
use crate::key_file::random_bytes;
pub(crate) use backing::Backing;
use keeper::Keeper;
pub(crate) use keeper::{IS_INTERRUPTED, Requester};

/// So many looks at a polling enclave's answer come before the core is offered to other threads.
const SPINS: u32 = 2000;
/// A signed image has as much by default.
pub(crate) const STACK_BYTES: usize = 4 << 20;

/// How an enclave is to hold a database.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    pub(crate) mode: Mode,
    /// By default 70 MiB, or half of the memory.
    pub(crate) warm_bytes: Option<usize>,
    /// Whether a thread stays inside, and takes requests without a transition.
    pub(crate) polls: bool,
    pub(crate) serves: bool,
    pub(crate) sealed: Option<PathBuf>,
    pub(crate) time_limit: Option<Duration>,
}

/// An enclave that holds a database. The fields are dropped in this order.
pub(crate) struct Desk {
    runtime: Arc<Runtime>,
    keeper: Arc<Keeper>,
    keeping: Option<JoinHandle<()>>,
    resident: Option<JoinHandle<Result<()>>>,
    call: Call,
    posted: u64,
    pub(crate) warm_bytes: usize,
}

/// Where a server's clients are heard until they have entered its database, whatever is running at the
/// desk. The fields are dropped in this order.
pub(crate) struct Lobby {
    runtime: Arc<Runtime>,
    keeper: Arc<Keeper>,
    keeping: Thread,
}

impl Lobby {
    /// As [`Runtime::receive`].
    pub(crate) fn receive(
        &self,
        connection: usize,
        frame: &[u8],
        on_frame: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Relayed> {
        self.keeper.lobby_frames.fetch_add(1, Release);
        self.keeping.unpark();
        let relayed = self.runtime.receive(connection, frame, on_frame);
        self.keeper.lobby_frames.fetch_sub(1, Release);
        relayed
    }

    /// Why an errand has just failed, if one has.
    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.keeper.take_failure()
    }
}

/// Room for a frame from the enclave.
pub(crate) struct Tray(Vec<u64>);

impl Tray {
    pub(crate) fn new() -> Self {
        Self(vec![0; desk::REPLY_BYTES / 8])
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl Desk {
    /// With a `target`, a server's answer has a report for it.
    pub(crate) fn new(
        runtime: Runtime,
        durable: Backing,
        terms: &Terms,
        target: Option<Vec<u8>>,
    ) -> Result<(Self, Relayed)> {
        let memory_bytes = runtime.settings.memory_bytes;
        let warm_bytes = terms.warm_bytes.unwrap_or(DEFAULT_WARM_BYTES.min(memory_bytes / 2));
        ensure!(
            warm_bytes < memory_bytes / 4 * 3,
            "the warm store must be smaller than three quarters of --memory, which is {}",
            Size(memory_bytes)
        );
        if runtime.mitigation {
            // Requests run on the caller's thread, and on threads that inherit this from it.
            store_bypass::disable()?;
        }
        let has_files = durable.is_file();
        let scratch = match has_files {
            true => Backing::of(tempfile::tempfile().context("cannot make a temporary file")?)?,
            false => Backing::in_memory()?,
        };
        let words: Box<_> = iter::repeat_with(AtomicU64::default).take(desk::WORDS).collect();
        words[desk::SLOTS].store(durable.slots()?, Relaxed);
        words[desk::STAYS].store(terms.polls.into(), Relaxed);
        let (address, stores, &Terms { mode, serves, .. }) =
            (Span::of(&words).address, [durable.span(), scratch.span()], terms);
        let setup = Setup {
            desk: address,
            stores,
            has_files,
            mode,
            warm_bytes,
            entropy: *random_bytes()?,
            serves,
            target,
        };
        // SAFETY: the keeper holds the words and the stores for as long as the runtime lives.
        let Answer::Relayed(started) =
            unsafe { runtime.run(Task::Store(setup), &mut |_| Ok(())) }?.answer
        else {
            bail!("the enclave answered another question");
        };

        let (sealed, time_limit) =
            (terms.sealed.clone(), terms.time_limit.unwrap_or(Duration::MAX));
        let keeper = Arc::new(Keeper {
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
        let mut desk = Self {
            runtime: Arc::new(runtime),
            keeper,
            keeping: None,
            resident: None,
            call,
            posted: 0,
            warm_bytes,
        };
        let (keeper, runtime) = (desk.keeper.clone(), desk.runtime.clone());
        desk.keeping = Some(thread::Builder::new().spawn(move || keeper.run())?);
        if terms.polls {
            desk.resident = Some(
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn(move || runtime.backend.attend(call))?,
            );
        }
        Ok((desk, started))
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(crate) fn lobby(&self) -> Lobby {
        let keeping =
            self.keeping.as_ref().expect("it runs until this is dropped").thread().clone();
        Lobby { runtime: self.runtime.clone(), keeper: self.keeper.clone(), keeping }
    }

    /// Has the next requests cancelled once `requester` has left.
    pub(crate) fn set_requester(&mut self, requester: Option<Arc<dyn Requester>>) {
        *self.keeper.requester.lock().unwrap_or_else(PoisonError::into_inner) = requester;
    }

    /// Hands over `frame`, and returns the length of what the enclave has put at the start of `room`,
    /// which must be as that of a [`Tray`].
    ///
    /// # Safety
    ///
    /// `frame` must be readable. It may change meanwhile.
    pub(crate) unsafe fn exchange(
        &mut self,
        action: Action,
        connection: usize,
        frame: Span,
        room: &mut [u8],
    ) -> Result<(Standing, usize)> {
        let (words, room) = (&self.keeper.words, Span::of_mut(&mut room[..desk::REPLY_BYTES]));
        for (word, value) in [
            (desk::ACTION, action as u64),
            (desk::CONNECTION, connection as u64),
            (desk::FRAME, frame.address),
            (desk::FRAME + 1, frame.bytes),
            (desk::REPLY, room.address),
        ] {
            words[word].store(value, Relaxed);
        }
        self.posted += 1;
        words[desk::POSTED].store(self.posted, Release);
        self.keeping.iter().for_each(|keeping| keeping.thread().unpark());
        if self.resident.is_none() {
            self.runtime.backend.attend(self.call)?;
        }
        let mut looks = 0;
        while words[desk::ANSWERED].load(Acquire) != self.posted {
            if looks < SPINS {
                looks += 1;
                std::hint::spin_loop();
            } else {
                ensure!(
                    self.resident.as_ref().is_some_and(|thread| !thread.is_finished()),
                    "the enclave has left its desk"
                );
                thread::yield_now();
            }
        }
        let standing = [Standing::Engaged, Standing::Resting]
            .into_iter()
            .find(|&one| one as u64 == words[desk::STANDING].load(Relaxed));
        let len = (words[desk::REPLY_LENGTH].load(Relaxed) as usize).min(desk::REPLY_BYTES);
        Ok((standing.unwrap_or(Standing::Closed), len))
    }

    /// The same, for a frame that stays as it is.
    pub(crate) fn hand_over(
        &mut self,
        action: Action,
        connection: usize,
        frame: &[u8],
        tray: &mut Tray,
    ) -> Result<(Standing, usize)> {
        // SAFETY: the frame is borrowed throughout.
        unsafe { self.exchange(action, connection, Span::of(frame), tray.bytes_mut()) }
    }

    /// Why an errand has just failed, if one has.
    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.keeper.take_failure()
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.keeper.words[desk::STAYS].store(0, Release);
        _ = self.resident.take().map(JoinHandle::join);
        self.keeper.is_dismissed.store(true, Release);
        _ = self.keeping.take().inspect(|keeping| keeping.thread().unpark()).map(JoinHandle::join);
    }
}
