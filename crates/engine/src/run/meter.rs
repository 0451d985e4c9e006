//! What `EXPLAIN ANALYZE` learns of a step.

use alloc::string::String;
use core::cell::Cell;
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spin::mutex::SpinMutex;

#[derive(Default)]
pub(super) struct Meter {
    pub(super) rows: AtomicU64,
    /// Summed over the workers.
    pub(super) nanoseconds: AtomicU64,
    pub(super) kernel: SpinMutex<String>,
}

/// Says, once, how a step is run.
pub(super) fn note(meter: Option<&Meter>, kernel: impl fmt::Display) {
    let Some(meter) = meter else { return };
    let (mut notes, kernel) = (meter.kernel.lock(), alloc::format!("{kernel}"));
    if !notes.split(", ").any(|known| known == kernel) {
        let separator = if notes.is_empty() { "" } else { ", " };
        _ = write!(notes, "{separator}{kernel}");
    }
}

/// One worker's time, each stretch of which goes to one step. Without meters it never reads the clock.
pub(super) struct Stopwatch<'a> {
    clock: &'a (dyn Fn() -> u64 + Sync),
    last: Cell<u64>,
}

impl<'a> Stopwatch<'a> {
    pub(super) fn new(clock: &'a (dyn Fn() -> u64 + Sync)) -> Self {
        Self { clock, last: Cell::new(0) }
    }

    pub(super) fn restart(&self, has_meters: bool) {
        if has_meters {
            self.last.set((self.clock)());
        }
    }

    /// Gives `meter` the time since the last call, in which it has passed on `rows`.
    #[inline]
    pub(super) fn charge(&self, meter: Option<&Meter>, rows: usize) {
        if let Some(meter) = meter {
            let now = (self.clock)();
            meter.nanoseconds.fetch_add(now.saturating_sub(self.last.replace(now)), Relaxed);
            meter.rows.fetch_add(rows as u64, Relaxed);
        }
    }
}
