//! The thread that runs a database's host calls, and watches its enclave.

use std::fmt::Debug;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail};
use sealstone_protocol::store::switchless::{self, HostCall};

use super::Backing;
use crate::mailbox::{WATCH_INTERVAL, copy_out, exit_if_aborted};

/// An enclave cannot wake the host, so the host looks: often while a commit may be coming, and not at
/// all once there has been no request for a while.
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const PAUSE_WITHOUT_FILES: Duration = Duration::from_millis(10);
const WATCH: Duration = Duration::from_millis(100);

/// While this is set, every statement fails. It is for Ctrl-C.
pub static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Whoever waits for the answer to a request.
pub trait Requester: Send + Sync {
    /// Whether nobody waits any longer.
    fn has_left(&self) -> bool;
}

/// No other thread may use the stream meanwhile.
impl Requester for TcpStream {
    fn has_left(&self) -> bool {
        let peeked = self.set_nonblocking(true).and_then(|()| self.peek(&mut [0]));
        let is_open =
            peeked.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |len| len > 0);
        self.set_nonblocking(false).is_err() || !is_open
    }
}

/// Where the host keeps a grant that the enclave has sealed.
pub trait SealedFile: Debug + Send + Sync {
    /// Replaces what is kept, durably. No bytes mean that there is no grant.
    fn keep(&self, bytes: &[u8]) -> Result<()>;
}

pub(super) struct HostCallWorker {
    pub(super) words: Box<[AtomicU64]>,
    pub(super) stores: [Backing; 2],
    pub(super) sealed: Option<Arc<dyn SealedFile>>,
    pub(super) time_limit: Duration,
    pub(super) is_dismissed: AtomicBool,
    /// That of the request in the call area, if it is one that can leave.
    pub(super) requester: Mutex<Option<Arc<dyn Requester>>>,
    /// The frames that are on their way to the lobby, or in it, and may cause host calls.
    pub(super) lobby_frames: AtomicUsize,
    /// Why the last host call has failed.
    pub(super) failure: Mutex<Option<Error>>,
}

impl HostCallWorker {
    pub(super) fn run(&self) {
        let (mut seen, mut posted_at, mut active_at) = (0, Instant::now(), Instant::now());
        let mut watched_at = Instant::now();
        while !self.is_dismissed.load(Acquire) {
            exit_if_aborted(&self.words);
            if let host_call @ 1.. = self.words[switchless::HOST_CALL].load(Acquire) {
                let failure = self.carry_out(host_call).err();
                self.words[switchless::HAS_FAILED].store(failure.is_some().into(), Relaxed);
                *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = failure;
                self.words[switchless::HOST_CALL].store(0, Release);
                active_at = Instant::now();
            }
            let posted = self.words[switchless::POSTED].load(Acquire);
            if posted != seen {
                (seen, posted_at, active_at) = (posted, Instant::now(), Instant::now());
            }
            let (is_busy, idle) =
                (self.words[switchless::ANSWERED].load(Acquire) != posted, active_at.elapsed());
            if is_busy && (posted_at.elapsed() > self.time_limit || IS_INTERRUPTED.load(Relaxed)) {
                self.words[switchless::CANCELLED].store(posted, Release);
            }
            if is_busy && posted_at.max(watched_at).elapsed() > WATCH_INTERVAL {
                watched_at = Instant::now();
                self.cancel_if_abandoned();
            }
            let is_needed = is_busy || self.lobby_frames.load(Acquire) > 0;
            match self.stores[0].is_file() {
                _ if !is_needed && idle > WATCH => thread::park(),
                true => thread::sleep((idle / 16).clamp(FIRST_PAUSE, LONGEST_PAUSE)),
                false => thread::sleep(PAUSE_WITHOUT_FILES),
            }
        }
    }

    fn cancel_if_abandoned(&self) {
        // While this is locked, the request in the call area is that requester's.
        let requester = self.requester.lock().unwrap_or_else(PoisonError::into_inner);
        if requester.as_ref().is_some_and(|requester| requester.has_left()) {
            self.words[switchless::CANCELLED]
                .store(self.words[switchless::POSTED].load(Acquire), Release);
        }
    }

    /// Why a host call has just failed, if one has.
    pub(super) fn take_failure(&self) -> Option<Error> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn carry_out(&self, host_call: u64) -> Result<()> {
        let [store, amount] =
            [switchless::STORE, switchless::AMOUNT].map(|word| self.words[word].load(Relaxed));
        let (name, store) = if store == 0 {
            ("the file", &self.stores[0])
        } else {
            ("a temporary file", &self.stores[1])
        };
        match host_call {
            _ if host_call == HostCall::Resize as u64 => {
                let resized = store.resize(amount).with_context(|| format!("cannot resize {name}"));
                self.words[switchless::SLOTS].store(self.stores[0].slots()?, Relaxed);
                resized
            }
            _ if host_call == HostCall::Sync as u64 => {
                store.sync().with_context(|| format!("cannot sync {name}"))
            }
            _ if host_call == HostCall::Keep as u64 => self.keep(amount as usize),
            _ => bail!("the enclave has asked for something unknown"),
        }
    }

    fn keep(&self, bytes: usize) -> Result<()> {
        let bytes = bytes.min(switchless::MAX_SEALED_BYTES);
        let words = copy_out(&self.words, switchless::SEALED, bytes);
        self.sealed
            .as_ref()
            .map_or(Ok(()), |file| file.keep(&bytemuck::cast_slice(&words)[..bytes]))
    }
}
