//! The share of memory for what outlasts a task.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sealstone_operators::{Error::OutOfMemory, Memory};

use crate::{Cache, Result, Settings};

/// The limit can be overdrawn by this much, or by a quarter if that is more.
const MIN_OVERDRAFT_BYTES: usize = 16 << 20;

/// The cache has whatever a statement leaves of it.
#[derive(Clone)]
pub(super) struct Budget<'a> {
    limit_bytes: usize,
    retained_bytes: Arc<AtomicUsize>,
    cache: Option<&'a Cache>,
    memory: Memory,
    /// What is left available for tasks, even if readers take more than their share.
    headroom_bytes: usize,
}

/// Leave to keep some bytes, until it is dropped.
pub(super) struct Reservation {
    bytes: usize,
    of: Arc<AtomicUsize>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.of.fetch_sub(self.bytes, Relaxed);
    }
}

impl<'a> Budget<'a> {
    pub(super) fn new(settings: Settings<'a>) -> Self {
        Self {
            limit_bytes: settings.shares().retained_bytes,
            retained_bytes: Arc::default(),
            cache: settings.cache,
            memory: settings.context.memory().clone(),
            headroom_bytes: settings.quarter_bytes(),
        }
    }

    /// What has not been reserved, as far as it is really there.
    pub(super) fn free_bytes(&self) -> usize {
        let available =
            self.memory.available_bytes().saturating_add(self.cache.map_or(0, Cache::bytes));
        let unreserved = self.limit_bytes.saturating_sub(self.retained_bytes.load(Relaxed));
        unreserved.min(available.saturating_sub(self.headroom_bytes))
    }

    pub(super) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        (bytes <= self.free_bytes()).then(|| self.reserve(bytes))
    }

    /// For what is kept of a chunk that has been spilled, because the limit has been reached.
    pub(super) fn overdraw(&self, bytes: usize) -> Result<Reservation> {
        let used_bytes = self.retained_bytes.load(Relaxed);
        if used_bytes.saturating_sub(self.limit_bytes)
            > MIN_OVERDRAFT_BYTES.max(self.limit_bytes / 4)
        {
            return Err(OutOfMemory { requested_bytes: bytes, used_bytes }.into());
        }
        Ok(self.reserve(bytes))
    }

    /// Succeeds even beyond the limit, for what cannot be spilled.
    pub(super) fn reserve(&self, bytes: usize) -> Reservation {
        self.retained_bytes.fetch_add(bytes, Relaxed);
        self.cache.inspect(|cache| cache.shrink_to(self.free_bytes()));
        Reservation { bytes, of: self.retained_bytes.clone() }
    }
}

#[cfg(test)]
mod tests {
    use sealstone_operators::Context;

    use super::*;

    #[test]
    fn memory_that_workers_hold_cannot_be_retained() {
        let context = Context::default().with_memory(Memory::with_limit(1000));
        let budget = Budget::new(Settings::new(&context));
        assert_eq!(budget.free_bytes(), 500);
        let _pages = context.memory().buffer::<u8>(600).unwrap();
        assert_eq!(budget.free_bytes(), 150);
    }

    #[test]
    fn an_overdraft_is_bounded_and_can_be_paid_back() {
        let context = Context::default();
        let budget = Budget { limit_bytes: 100, ..Budget::new(Settings::new(&context)) };
        let first = budget.overdraw(101 + MIN_OVERDRAFT_BYTES).unwrap();
        assert!(budget.overdraw(1).is_err() && budget.try_reserve(1).is_none());
        drop(first);
        assert!(budget.try_reserve(100).is_some());
    }
}
