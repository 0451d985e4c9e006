//! The enclave's side of the mailbox.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_operators::{Error, Result};
use sealstone_protocol::mailbox::{self, Header, Kind, MAX_MESSAGE_BYTES, MAX_MESSAGES};
use sealstone_protocol::{Span, disk};
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::untrusted::SharedWords;

/// Posts messages from any thread. What the host writes decides only whether to wait, to stop, or to
/// start again at the front.
pub(crate) struct Mailbox<'a> {
    words: SharedWords,
    platform: &'a dyn Platform,
    posted: SpinMutex<Posted>,
    /// The numbers given out for the write queue, which go on through all disks of a job.
    claimed_writes: AtomicU64,
}

#[derive(Default)]
struct Posted {
    messages: u64,
    /// The word after the last of them, counted from the first word for messages.
    end: usize,
}

impl Posted {
    /// Where a message of `bytes` can start, once the host has `taken` so many.
    fn room(&self, bytes: usize, taken: u64) -> Option<usize> {
        match self.messages.wrapping_sub(taken) {
            0 => Some(0),
            1..MAX_MESSAGES if 8 * self.end + bytes <= MAX_MESSAGE_BYTES => Some(self.end),
            _ => None,
        }
    }
}

impl<'a> Mailbox<'a> {
    pub(crate) fn new(words: SharedWords, platform: &'a dyn Platform) -> Self {
        Self { words, platform, posted: SpinMutex::default(), claimed_writes: AtomicU64::new(0) }
    }

    pub(crate) fn platform(&self) -> &'a dyn Platform {
        self.platform
    }

    /// The job's write queue, if the host has given one in its own memory.
    pub(crate) fn write_queue(&self) -> Option<SharedWords> {
        let address = self.words.load(mailbox::WRITE_QUEUE);
        SharedWords::new(Span { address, bytes: 8 * disk::WORDS as u64 }, self.platform)
    }

    /// The number of a new write.
    pub(crate) fn claim_write(&self) -> u64 {
        self.claimed_writes.fetch_add(1, Relaxed)
    }

    pub(crate) fn claimed_writes(&self) -> u64 {
        self.claimed_writes.load(Relaxed)
    }

    /// Whether the host wants nothing more.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.words.load(mailbox::CANCELLED) != 0
    }

    /// Waits until there is room, and leaves a message for the host.
    pub(crate) fn post(&self, kind: Kind, message: &[u8]) -> Result<()> {
        self.post_parts(kind, &[], message)
    }

    /// Posts a frame, or part of the result of a statement.
    pub(crate) fn post_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.post_parts(Kind::Rows, &(bytes.len() as u64).to_ne_bytes(), bytes)
    }

    /// `head` is whole words. If there is one, the padding of `body` counts as part of the message.
    fn post_parts(&self, kind: Kind, head: &[u8], body: &[u8]) -> Result<()> {
        let bytes = head.len() + body.len().next_multiple_of(head.len().max(1));
        assert!(bytes <= MAX_MESSAGE_BYTES);
        while !self.is_cancelled() {
            if let Some(mut posted) = self.posted.try_lock()
                && let Some(start) = posted.room(bytes, self.words.load(mailbox::TAKEN))
            {
                let header = Header { kind, start, bytes };
                self.words.write(mailbox::MESSAGE + start, head);
                self.words.write(mailbox::MESSAGE + start + head.len() / 8, body);
                self.words.store(Header::index(posted.messages), header.pack());
                posted.messages += 1;
                posted.end = start + bytes.div_ceil(8);
                self.words.store(mailbox::POSTED, posted.messages);
                return Ok(());
            }
            self.platform.relax();
        }
        Err(Error::Stopped)
    }
}
