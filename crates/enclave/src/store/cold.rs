//! Cold stores in the host's memory, which may be a mapped file. Paging is copying, and nothing more.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::hint::spin_loop;

use sealstone_protocol::store::switchless::{self, HostCall};
use sealstone_store::{Cold, Error, PAGE_BYTES, Page, Result};
use spin::mutex::SpinMutex;

use crate::untrusted::SharedWords;

const PAGE_WORDS: usize = PAGE_BYTES / 8;

#[derive(Clone)]
pub(super) struct HostStore {
    words: SharedWords,
    host_calls: HostCalls,
    index: usize,
    is_file: bool,
    slots: u32,
}

/// The call area's words, at which one thread at a time has the host do something.
#[derive(Clone)]
pub(super) struct HostCalls(Arc<SpinMutex<SharedWords>>);

impl HostCalls {
    pub(super) fn new(call_area: SharedWords) -> Self {
        Self(Arc::new(call_area.into()))
    }

    /// Has the host keep `sealed` in place of what it had.
    pub(super) fn keep(&self, sealed: &[u8]) -> Result<()> {
        self.send(HostCall::Keep, sealed.len() as u64, |words| {
            words.write(switchless::SEALED, sealed)
        })
    }

    /// Waits until the host has done it, or says that it has.
    fn send(
        &self,
        host_call: HostCall,
        amount: u64,
        prepare: impl FnOnce(SharedWords),
    ) -> Result<()> {
        let words = self.0.lock();
        prepare(*words);
        words.store(switchless::AMOUNT, amount);
        words.store(switchless::HOST_CALL, host_call as u64);
        while words.load(switchless::HOST_CALL) != 0 {
            spin_loop();
        }
        if words.load(switchless::HAS_FAILED) == 0 { Ok(()) } else { Err(Error::Cold) }
    }
}

impl HostStore {
    pub(super) fn new(
        index: usize,
        words: SharedWords,
        host_calls: HostCalls,
        is_file: bool,
    ) -> Self {
        Self { words, host_calls, index, is_file, slots: 0 }
    }

    /// For a new opening. The durable store has as many slots as the host says, and the other none.
    pub(super) fn open(&self) -> Box<dyn Cold + Send> {
        let claimed =
            if self.index == 0 { self.host_calls.0.lock().load(switchless::SLOTS) } else { 0 };
        let slots =
            claimed.min((self.words.len() / PAGE_WORDS) as u64).try_into().unwrap_or(u32::MAX);
        Box::new(Self { slots, ..self.clone() })
    }

    fn start_of(&self, slot: u32) -> Result<usize> {
        if slot < self.slots { Ok(slot as usize * PAGE_WORDS) } else { Err(Error::Truncated) }
    }

    fn ask(&self, host_call: HostCall, amount: u32) -> Result<()> {
        if !self.is_file {
            return Ok(());
        }
        self.host_calls.send(host_call, amount.into(), |words| {
            words.store(switchless::STORE, self.index as u64)
        })
    }
}

impl Cold for HostStore {
    fn slots(&self) -> u32 {
        self.slots
    }

    fn resize(&mut self, slots: u32) -> Result<()> {
        if slots as usize > self.words.len() / PAGE_WORDS {
            return Err(Error::Cold);
        }
        self.ask(HostCall::Resize, slots).map(|()| self.slots = slots)
    }

    fn read(&mut self, slot: u32, page: &mut Page) -> Result<()> {
        self.start_of(slot).map(|start| self.words.read(start, page.as_chunks_mut().0))
    }

    fn write(&mut self, slot: u32, page: &Page) -> Result<()> {
        self.start_of(slot).map(|start| self.words.write(start, page))
    }

    fn sync(&mut self) -> Result<()> {
        self.ask(HostCall::Sync, 0)
    }
}
