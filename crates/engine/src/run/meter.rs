//! What `EXPLAIN ANALYZE` learns of a step.

use alloc::string::String;
use core::cell::Cell;
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spin::mutex::SpinMutex;

#[derive(Default)]
pub(crate) struct Meter {
    pub(super) rows: AtomicU64,
    /// Summed over the workers.
    pub(super) nanoseconds: AtomicU64,
    pub(super) kernel: SpinMutex<String>,
}

impl Meter {
    pub(super) fn note(&self, kernel: fmt::Arguments<'_>) {
        let mut notes = self.kernel.lock();
        let separator = if notes.is_empty() { "" } else { ", " };
        _ = write!(notes, "{separator}{kernel}");
    }
}

/// One worker's time, each stretch of which goes to one step. Without a clock it does nothing.
pub(super) struct Stopwatch<'a> {
    clock: Option<&'a (dyn Fn() -> u64 + Sync)>,
    last: Cell<u64>,
}

impl<'a> Stopwatch<'a> {
    pub(super) fn start(clock: Option<&'a (dyn Fn() -> u64 + Sync)>) -> Self {
        Self { clock, last: Cell::new(clock.map_or(0, |now| now())) }
    }

    /// Gives `meter` the time since the last call, in which it has passed on `rows`.
    pub(super) fn charge(&self, meter: &Meter, rows: usize) {
        if let Some(now) = self.clock.map(|now| now()) {
            meter.nanoseconds.fetch_add(now.saturating_sub(self.last.replace(now)), Relaxed);
            meter.rows.fetch_add(rows as u64, Relaxed);
        }
    }
}
