//! Bounds the connections, without letting idle ones keep others out.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Connections {
    seats: Mutex<Vec<Option<Occupant>>>,
    changed: Condvar,
}

struct Occupant {
    stream: Arc<TcpStream>,
    /// `None` while it waits for the enclave, or is being sent a result.
    idle_since: Option<Instant>,
}

/// Frees its number when it is dropped.
pub(crate) struct Connection<'a> {
    pub(super) number: usize,
    pub(super) stream: Arc<TcpStream>,
    all: &'a Connections,
}

impl Connections {
    pub(super) fn new(limit: usize) -> Self {
        Self { seats: Mutex::new((0..limit).map(|_| None).collect()), changed: Condvar::new() }
    }

    fn seats(&self) -> MutexGuard<'_, Vec<Option<Occupant>>> {
        self.seats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If there is no room, the one that has been idle for longest must go. If none goes soon, the
    /// newcomer is given back.
    pub(super) fn admit(&self, stream: TcpStream) -> Result<Connection<'_>, Arc<TcpStream>> {
        let start = Instant::now();
        let (stream, mut seats) = (Arc::new(stream), self.seats());
        loop {
            if let Some(number) = seats.iter().position(Option::is_none) {
                seats[number] =
                    Some(Occupant { stream: stream.clone(), idle_since: Some(Instant::now()) });
                return Ok(Connection { number, stream, all: self });
            }
            let idle = seats.iter().flatten().filter(|occupant| occupant.idle_since.is_some());
            if let Some(oldest) = idle.min_by_key(|occupant| occupant.idle_since) {
                _ = oldest.stream.shutdown(Shutdown::Both);
            }
            let Some(left) = PATIENCE.checked_sub(start.elapsed()) else { return Err(stream) };
            seats =
                self.changed.wait_timeout(seats, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Connection<'_> {
    pub(super) fn set_busy(&self, is_busy: bool) {
        if let Some(occupant) = &mut self.all.seats()[self.number] {
            occupant.idle_since = (!is_busy).then(Instant::now);
        }
        self.all.changed.notify_one();
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.all.seats()[self.number] = None;
        self.all.changed.notify_one();
    }
}
