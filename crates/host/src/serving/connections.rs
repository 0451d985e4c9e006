//! Bounds the connections, without letting strangers or idle clients keep others out.
//!
//! A connection needs one of the limited *seats* only once the enclave has allowed it some work. Until
//! then it waits among the rest, so that an owner can revoke a grant even when the server is full.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sealstone_protocol::relay::MAX_CONNECTIONS;

pub(crate) const MAX_SEATS: usize = MAX_CONNECTIONS / 2;
pub(super) const BUSY: &str = "it is busy; try again later";

/// How long a connection that must make room gets for each way of ending it: by telling it why, and
/// if it reads nothing, without.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Connections {
    /// By number.
    occupants: Mutex<Vec<Option<Occupant>>>,
    has_freed: Condvar,
    seats: usize,
    /// A client that has rested for this long gives up its seat to a newcomer.
    idle: Duration,
}

struct Occupant {
    stream: Arc<TcpStream>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It has had no seat since then.
    Waiting(Instant),
    Working,
    /// It has a seat, but since then nothing would be lost with it.
    Resting(Instant),
    Evicted,
    /// It has no seat, and its number will be free once the enclave has been told.
    Ending,
}

/// Frees its number when it is dropped.
pub(crate) struct Connection<'a> {
    pub(super) number: usize,
    pub(super) stream: Arc<TcpStream>,
    all: &'a Connections,
}

/// Ends the wait for a frame of the occupant for which `since` gives the earliest time.
fn evict_oldest(
    occupants: &mut [Option<Occupant>],
    since: impl Fn(State) -> Option<Instant>,
) -> Option<Arc<TcpStream>> {
    let candidates = occupants.iter_mut().flatten().filter(|one| since(one.state).is_some());
    let oldest = candidates.min_by_key(|one| since(one.state))?;
    oldest.state = State::Evicted;
    _ = oldest.stream.shutdown(Shutdown::Read);
    Some(oldest.stream.clone())
}

impl Connections {
    pub(super) fn new(seats: usize, idle: Duration) -> Self {
        let occupants = Mutex::new((0..MAX_CONNECTIONS).map(|_| None).collect());
        Self { occupants, has_freed: Condvar::new(), seats, idle }
    }

    fn occupants(&self) -> MutexGuard<'_, Vec<Option<Occupant>>> {
        self.occupants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn len(&self) -> usize {
        self.occupants().iter().flatten().count()
    }

    /// If no number is free, the one that has waited for longest must go. If it does not go soon, the
    /// newcomer is given back.
    pub(super) fn admit(&self, stream: TcpStream) -> Result<Connection<'_>, TcpStream> {
        let is_full = |occupants: &mut Vec<Option<Occupant>>| occupants.iter().all(Option::is_some);
        let waiting_since =
            |state| if let State::Waiting(since) = state { Some(since) } else { None };
        let mut occupants = self.occupants();
        if is_full(&mut occupants)
            && let Some(evicted) = evict_oldest(&mut occupants, waiting_since)
        {
            for how in [Shutdown::Read, Shutdown::Both] {
                if is_full(&mut occupants) {
                    _ = evicted.shutdown(how);
                    let waited = self.has_freed.wait_timeout_while(occupants, PATIENCE, is_full);
                    occupants = waited.unwrap_or_else(PoisonError::into_inner).0;
                }
            }
        }
        let Some(number) = occupants.iter().position(Option::is_none) else { return Err(stream) };
        let stream = Arc::new(stream);
        occupants[number] =
            Some(Occupant { stream: stream.clone(), state: State::Waiting(Instant::now()) });
        Ok(Connection { number, stream, all: self })
    }
}

impl Connection<'_> {
    /// Fails if all are taken, and none has been idle for long.
    pub(super) fn take_seat(&self) -> Result<()> {
        let mut occupants = self.all.occupants();
        let is_seated = |one: &&Occupant| matches!(one.state, State::Working | State::Resting(_));
        if occupants.iter().flatten().filter(is_seated).count() >= self.all.seats {
            let idle_since = |state| match state {
                State::Resting(since) if since.elapsed() >= self.all.idle => Some(since),
                _ => None,
            };
            evict_oldest(&mut occupants, idle_since).context(BUSY)?;
        }
        self.change(&mut occupants, State::Working).context(BUSY)
    }

    pub(super) fn leave_seat(&self) {
        self.change(&mut self.all.occupants(), State::Waiting(Instant::now()));
    }

    pub(super) fn begin_to_end(&self) {
        self.change(&mut self.all.occupants(), State::Ending);
    }

    /// For one that has a seat.
    pub(super) fn set_resting(&self, is_resting: bool) {
        let state = if is_resting { State::Resting(Instant::now()) } else { State::Working };
        self.change(&mut self.all.occupants(), state);
    }

    /// Returns `None` if it has been evicted, which is final.
    fn change(&self, occupants: &mut [Option<Occupant>], state: State) -> Option<()> {
        let own = occupants[self.number].as_mut().filter(|own| own.state != State::Evicted);
        own.map(|own| own.state = state)
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.all.occupants()[self.number].as_ref().is_some_and(|own| own.state == State::Evicted)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.all.occupants()[self.number] = None;
        self.all.has_freed.notify_one();
    }
}
