//! The enclave's side of the mailbox.

use sealstone_operators::{Error, Result};
use sealstone_protocol::mailbox::{self, Kind};
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::untrusted::SharedWords;

/// Posts messages from any thread. Nothing that the host writes is used except to wait or to stop.
pub(crate) struct Mailbox<'a> {
    words: SharedWords,
    platform: &'a dyn Platform,
    posted: SpinMutex<u64>,
}

impl<'a> Mailbox<'a> {
    pub(crate) fn new(words: SharedWords, platform: &'a dyn Platform) -> Self {
        Self { words, platform, posted: SpinMutex::new(0) }
    }

    /// Whether the host wants nothing more.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.words.load(mailbox::CANCELLED) != 0
    }

    /// Waits until the host has taken the previous message, and leaves this one for it.
    pub(crate) fn post(&self, kind: Kind, message: &[u8]) -> Result<()> {
        self.post_parts(kind, &[], message)
    }

    /// Posts a frame, or part of the result of a statement.
    pub(crate) fn post_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.post_parts(Kind::Rows, &(bytes.len() as u64).to_ne_bytes(), bytes)
    }

    /// `head` is whole words. If there is one, the padding of `body` counts as part of the message.
    fn post_parts(&self, kind: Kind, head: &[u8], body: &[u8]) -> Result<()> {
        let len = head.len() + body.len().next_multiple_of(head.len().max(1));
        assert!(len <= mailbox::MAX_MESSAGE_BYTES);
        while !self.is_cancelled() {
            if let Some(mut posted) = self.posted.try_lock()
                && self.words.load(mailbox::TAKEN) == *posted
            {
                self.words.write(mailbox::MESSAGE, head);
                self.words.write(mailbox::MESSAGE + head.len() / 8, body);
                self.words.store(mailbox::KIND, kind as u64);
                self.words.store(mailbox::LENGTH, len as u64);
                *posted += 1;
                self.words.store(mailbox::POSTED, *posted);
                return Ok(());
            }
            self.platform.relax();
        }
        Err(Error::Stopped)
    }
}
