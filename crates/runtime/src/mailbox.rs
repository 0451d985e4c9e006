//! The host's side of the mailbox.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{env, slice};

use anyhow::{Context, Error, Result};
use memmap2::{MmapMut, MmapRaw};
use sealstone_protocol::mailbox::{self, Header, Kind};
use sealstone_protocol::{Span, disk};

use crate::abort::exit_after_abort;
use crate::disk::Disk;
use crate::on_drop::OnDrop;
use crate::suspension::Suspension;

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
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// Each look interrupts a worker, and a short job needs none: the leader wakes the host as it leaves.
const FIRST_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Mailbox {
    /// The mailbox, and then the write queue. A job pays only for the pages that it touches.
    memory: MmapRaw,
    response: OnceLock<Vec<u8>>,
    first_error: Mutex<Option<Error>>,
}

impl Mailbox {
    pub(super) fn new() -> Result<Self> {
        let memory = MmapMut::map_anon(8 * (mailbox::WORDS + disk::WORDS));
        let memory = memory.context("cannot map a mailbox for the enclave")?;
        // To clear a huge page takes longer than a short job.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::NoHugePage);
        let this = Self {
            memory: memory.into(),
            response: OnceLock::new(),
            first_error: Mutex::new(None),
        };
        this.words()[mailbox::WRITE_QUEUE].store(Span::of(this.write_queue()).address, Relaxed);
        Ok(this)
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, initialised, and lives as long as `self`.
        unsafe { slice::from_raw_parts(self.memory.as_mut_ptr().cast(), self.memory.len() / 8) }
    }

    fn write_queue(&self) -> &[AtomicU64] {
        &self.words()[mailbox::WORDS..]
    }

    /// The job's disk. Since workers read its mappings, it must outlive their calls.
    pub(super) fn disk<'a>(&'a self, suspension: &'a Suspension) -> Disk<'a> {
        Disk::new(self.write_queue(), env::temp_dir(), suspension)
    }

    pub(super) fn address(&self) -> u64 {
        Span::of(self.words()).address
    }

    /// For the leader to hold: once it is gone, the workers leave and `server` stops serving.
    pub(super) fn finish_on_drop<'a>(&'a self, server: &'a Thread) -> impl Drop + 'a {
        OnDrop(|| {
            self.words()[mailbox::DISMISSED].store(1, Release);
            server.unpark();
        })
    }

    /// Cancels the job, which will end with `error` unless it has failed already.
    pub(super) fn fail(&self, error: Error) {
        self.first_error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        self.words()[mailbox::CANCELLED].store(1, Release);
    }

    /// Takes messages, and writes for `disk`, until the leader has finished.
    pub(super) fn serve(&self, disk: &mut Disk<'_>, on_rows: OnRows<'_>, watch: Watch<'_>) {
        let words = self.words();
        let _cancel = OnDrop(|| words[mailbox::CANCELLED].store(1, Release));
        let (mut idle, mut shortest_pause) = (Duration::ZERO, FIRST_PAUSE);
        let mut watched_at = Instant::now();
        loop {
            // Read first, so that a message posted just before the end is still seen.
            let has_finished = words[mailbox::DISMISSED].load(Acquire) != 0;
            exit_if_aborted(words);
            if watched_at.elapsed() > WATCH_INTERVAL {
                watch().unwrap_or_else(|error| self.fail(error));
                watched_at = Instant::now();
            }
            // Nobody will read what is still queued when the job ends.
            let has_written = !has_finished
                && !self.is_cancelled()
                && disk.write_next().map_err(|error| self.fail(error)) == Ok(true);
            if self.take_message(on_rows) || has_written {
                (idle, shortest_pause) = (Duration::ZERO, SHORTEST_PAUSE);
            } else if has_finished {
                return;
            } else {
                let pause = (idle / 16).clamp(shortest_pause, LONGEST_PAUSE);
                thread::park_timeout(pause);
                idle += pause;
            }
        }
    }

    /// Returns whether there was one.
    fn take_message(&self, on_rows: OnRows<'_>) -> bool {
        let words = self.words();
        let taken = words[mailbox::TAKEN].load(Relaxed);
        if words[mailbox::POSTED].load(Acquire) == taken {
            return false;
        }
        let Header { kind, start, bytes } =
            Header::unpack(words[Header::index(taken)].load(Relaxed));
        let message = copy_out(words, mailbox::MESSAGE + start, bytes);
        words[mailbox::TAKEN].store(taken + 1, Release);

        if kind == Kind::Response {
            _ = self.response.set(bytemuck::cast_slice(&message)[..bytes].to_vec());
        } else if !self.is_cancelled() {
            let ids = &bytemuck::cast_slice(&message)[..bytes / size_of::<u32>()];
            on_rows(ids).unwrap_or_else(|error| self.fail(error));
        }
        true
    }

    fn is_cancelled(&self) -> bool {
        self.words()[mailbox::CANCELLED].load(Acquire) != 0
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
