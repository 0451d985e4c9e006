//! The host's side of the mailbox.

use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use sealstone_protocol::Span;
use sealstone_protocol::mailbox::{self, Kind};

use crate::abort::exit_after_abort;

/// Takes a batch of row ids. An error cancels the job.
pub type OnRows<'a> = &'a mut dyn FnMut(&[u32]) -> Result<()>;

/// Fails once a job is to be cancelled.
pub type Watch<'a> = &'a dyn Fn() -> Result<()>;

/// How often a running job is watched.
pub(super) const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// The frame, or the part of a statement's result, that `message` holds.
pub fn bytes_of(message: &[u32]) -> Result<&[u8]> {
    let parts = bytemuck::cast_slice(message).split_first_chunk();
    let bytes = parts.and_then(|(len, rest)| rest.get(..u64::from_ne_bytes(*len) as usize));
    bytes.context("the enclave's message cannot be decoded")
}

/// An enclave cannot wake the host, so the host looks. It sleeps in between, since the workers
/// may have every core, and longer the longer nothing comes, so as not to disturb a benchmark.
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Mailbox {
    words: Box<[AtomicU64]>,
    response: OnceLock<Vec<u8>>,
    first_error: Mutex<Option<Error>>,
}

/// Calls its function when dropped, even by a panic.
struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Mailbox {
    pub(super) fn new() -> Self {
        let words = iter::repeat_with(AtomicU64::default).take(mailbox::WORDS).collect();
        Self { words, response: OnceLock::new(), first_error: Mutex::new(None) }
    }

    pub(super) fn address(&self) -> u64 {
        Span::of(&self.words).address
    }

    /// For the leader to hold: once it is gone, the workers leave and `server` stops serving.
    pub(super) fn finish_on_drop<'a>(&'a self, server: &'a Thread) -> impl Drop + 'a {
        OnDrop(|| {
            self.words[mailbox::DISMISSED].store(1, Release);
            server.unpark();
        })
    }

    /// Cancels the job, which will end with `error` unless it has failed already.
    pub(super) fn fail(&self, error: Error) {
        self.first_error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        self.words[mailbox::CANCELLED].store(1, Release);
    }

    /// Takes messages until the leader has finished.
    pub(super) fn serve(&self, on_rows: OnRows<'_>, watch: Watch<'_>) {
        let _cancel = OnDrop(|| self.words[mailbox::CANCELLED].store(1, Release));
        let (mut taken, mut idle) = (0, Duration::ZERO);
        let mut watched_at = Instant::now();
        loop {
            // Read first, so that a message posted just before the end is still seen.
            let has_finished = self.words[mailbox::DISMISSED].load(Acquire) != 0;
            exit_if_aborted(&self.words);
            if watched_at.elapsed() > WATCH_INTERVAL {
                watch().unwrap_or_else(|error| self.fail(error));
                watched_at = Instant::now();
            }
            if self.words[mailbox::POSTED].load(Acquire) != taken {
                let kind = self.words[mailbox::KIND].load(Relaxed);
                let bytes = self.words[mailbox::LENGTH].load(Relaxed) as usize;
                let bytes = bytes.min(mailbox::MAX_MESSAGE_BYTES);
                let words = copy_out(&self.words, mailbox::MESSAGE, bytes);
                (taken, idle) = (taken + 1, Duration::ZERO);
                self.words[mailbox::TAKEN].store(taken, Release);

                if kind == Kind::Response as u64 {
                    _ = self.response.set(bytemuck::cast_slice(&words)[..bytes].to_vec());
                } else if self.words[mailbox::CANCELLED].load(Acquire) == 0 {
                    let ids = &bytemuck::cast_slice(&words)[..bytes / size_of::<u32>()];
                    on_rows(ids).unwrap_or_else(|error| self.fail(error));
                }
            } else if has_finished {
                return;
            } else {
                let pause = (idle / 64).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                thread::park_timeout(pause);
                idle += pause;
            }
        }
    }

    pub(super) fn into_response(self) -> Result<Vec<u8>> {
        match self.first_error.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(error) => Err(error),
            None => self.response.into_inner().context("the enclave left without a response"),
        }
    }
}

pub(super) fn exit_if_aborted(words: &[AtomicU64]) {
    let bytes = words[mailbox::ABORTED].load(Acquire) as usize;
    if bytes > 0 {
        let bytes = bytes.min(mailbox::MAX_LAST_WORDS_BYTES);
        let words = copy_out(words, mailbox::LAST_WORDS, bytes);
        exit_after_abort(&String::from_utf8_lossy(&bytemuck::cast_slice(&words)[..bytes]));
    }
}

pub(super) fn copy_out(words: &[AtomicU64], start: usize, bytes: usize) -> Vec<u64> {
    words[start..][..bytes.div_ceil(8)].iter().map(|word| word.load(Relaxed)).collect()
}
