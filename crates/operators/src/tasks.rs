//! The lock-free queue from which workers take their tasks.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering};

use spin::mutex::SpinMutex;

use crate::{Error, Result, Workers};

/// A lock to put around the task queue, which needs none. This is for measuring what one costs.
pub trait Lock: Sync {
    /// Calls `critical` while holding the lock.
    fn hold(&self, critical: &mut dyn FnMut());
}

#[cfg(feature = "std")]
impl Lock for std::sync::Mutex<()> {
    fn hold(&self, critical: &mut dyn FnMut()) {
        let _guard = self.lock();
        critical();
    }
}

/// A fixed list of values, each handed out once. Taking one never waits.
pub(crate) struct Queue<T> {
    /// The counter gives every slot a single visitor, so these locks are never contended. They
    /// only let safe code move a value out through a shared reference.
    slots: Vec<SpinMutex<Option<T>>>,
    next: AtomicUsize,
}

impl<T> Queue<T> {
    pub(crate) fn new(values: impl IntoIterator<Item = T>) -> Self {
        let slots = values.into_iter().map(|value| SpinMutex::new(Some(value))).collect();
        Self { slots, next: AtomicUsize::new(0) }
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.slots.get(self.next.fetch_add(1, Ordering::Relaxed))?.lock().take()
    }

    fn close(&self) {
        self.next.fetch_max(self.slots.len(), Ordering::Relaxed);
    }
}

/// Runs `work` on every task, giving each worker one of `states`. The first error ends the run.
pub(crate) fn run<S: Send, T: Send>(
    workers: &dyn Workers,
    lock: Option<&dyn Lock>,
    states: impl IntoIterator<Item = S>,
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(&mut S, T) -> Result<()> + Sync,
) -> Result<()> {
    let (states, tasks) = (Queue::new(states), Queue::new(tasks));
    let failure = SpinMutex::<Option<Error>>::new(None);
    let take_task = || {
        let Some(lock) = lock else { return tasks.take() };
        let mut task = None;
        lock.hold(&mut || task = tasks.take());
        task
    };
    let job = |_| {
        let Some(mut state) = states.take() else { return };
        while let Some(task) = take_task() {
            if let Err(error) = work(&mut state, task) {
                tasks.close();
                failure.lock().get_or_insert(error);
            }
        }
    };
    match states.slots.len().min(tasks.slots.len()) {
        0 | 1 => job(0),
        jobs => workers.run(jobs, &job),
    }
    assert!(tasks.take().is_none(), "tasks were left undone: no state, or no job was run");
    failure.into_inner().map_or(Ok(()), Err)
}
