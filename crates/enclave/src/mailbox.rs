//! The enclave's side of the mailbox.

use sealstone_operators::{Error, Result};
use sealstone_protocol::mailbox::{self, Kind};
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::untrusted::SharedWords;

pub(crate) type Words = SharedWords<{ mailbox::WORDS }>;

/// Posts messages from any thread. Nothing that the host writes is used except to wait or to stop.
pub(crate) struct Mailbox<'a> {
    words: Words,
    platform: &'a dyn Platform,
    posted: SpinMutex<u64>,
}

impl<'a> Mailbox<'a> {
    pub(crate) fn new(words: Words, platform: &'a dyn Platform) -> Self {
        Self { words, platform, posted: SpinMutex::new(0) }
    }

    /// Waits until the host has taken the previous message, and leaves this one for it.
    pub(crate) fn post(&self, kind: Kind, message: &[u8]) -> Result<()> {
        assert!(message.len() <= mailbox::MAX_MESSAGE_BYTES);
        while self.words.load(mailbox::CANCELLED) == 0 {
            if let Some(mut posted) = self.posted.try_lock()
                && self.words.load(mailbox::TAKEN) == *posted
            {
                self.words.write(mailbox::MESSAGE, message);
                self.words.store(mailbox::KIND, kind as u64);
                self.words.store(mailbox::LENGTH, message.len() as u64);
                *posted += 1;
                self.words.store(mailbox::POSTED, *posted);
                return Ok(());
            }
            self.platform.relax();
        }
        Err(Error::Stopped)
    }
}
