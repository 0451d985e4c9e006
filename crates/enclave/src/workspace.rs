//! What one statement leaves for the next: decoded columns, and the budget that they count against.

use sealstone_engine::Cache;
use sealstone_operators::Memory;
use spin::mutex::SpinMutex;

#[derive(Default)]
pub(crate) struct Workspace {
    pub(crate) cache: Cache,
    /// With the limit that it was asked for.
    memory: SpinMutex<Option<(usize, Memory)>>,
}

impl Workspace {
    pub(crate) const fn new() -> Self {
        Self { cache: Cache::new(), memory: SpinMutex::new(None) }
    }

    /// The budget of a job. It is that of the last, if both run statements under the same limit.
    /// Otherwise it is `fresh`, and the whole heap is free for it.
    pub(crate) fn memory(&self, limit_bytes: usize, runs_statement: bool, fresh: Memory) -> Memory {
        let mut kept = self.memory.lock();
        if let Some((_, memory)) =
            kept.as_ref().filter(|kept| runs_statement && kept.0 == limit_bytes)
        {
            return memory.clone();
        }
        self.cache.retain(|_| false);
        *kept = runs_statement.then(|| (limit_bytes, fresh.clone()));
        fresh
    }
}
