//! The queue for an enclave, which runs one statement at a time.

use std::net::TcpStream;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use sealstone_runtime::switchless::Requester;

pub(super) const HAS_LEFT: &str = "the client has left";
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Turns {
    is_taken: Mutex<bool>,
    has_ended: Condvar,
}

/// Ends when it is dropped.
pub(super) struct Turn<'a>(&'a Turns);

impl Turns {
    /// Fails if `client` leaves while it waits, so that it frees its seat, and its statement never runs.
    pub(super) fn take(&self, client: &TcpStream) -> Result<Turn<'_>> {
        let mut is_taken = self.is_taken.lock().unwrap_or_else(PoisonError::into_inner);
        while *is_taken {
            let waited = self.has_ended.wait_timeout(is_taken, LOOK_INTERVAL);
            is_taken = waited.unwrap_or_else(PoisonError::into_inner).0;
            ensure!(!client.has_left(), HAS_LEFT);
        }
        *is_taken = true;
        Ok(Turn(self))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.is_taken.lock().unwrap_or_else(PoisonError::into_inner) = false;
        self.0.has_ended.notify_one();
    }
}
