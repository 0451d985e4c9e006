//! Puts the workers to sleep while the reader of their result, or the disk, keeps the host waiting.
//!
//! A thread inside an enclave can only spin. But a signal takes it out, as any interrupt does, and
//! the handler can sleep. The enclave knows nothing of this, so it works whatever a worker is
//! waiting for.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::on_drop::OnDrop;
use crate::sleep_signal::{self, Sleeper};

/// Workers are suspended once a delivery has taken between one and two times this.
const PATIENCE: Duration = Duration::from_millis(2);

/// They are then let go for a moment this often. Intel's runtime takes locks on the way into an
/// enclave, and a worker that was caught with one must not hold up the reader for ever.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Suspends the workers of one runtime.
#[derive(Default)]
pub(super) struct Suspension(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// Workers sleep while this is [`sleep_signal::ASLEEP`]. It changes under the lock.
    futex: AtomicU32,
}

#[derive(Default)]
struct State {
    /// The workers that are in the enclave.
    inside: Vec<Sleeper>,
    /// How many deliveries have begun.
    deliveries: u64,
    is_delivering: bool,
    /// Other threads in the enclave, which may need a spin lock that a worker holds.
    visitors: usize,
    watchdog: Watchdog,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Watchdog {
    #[default]
    NotStarted,
    Watching,
    /// It has to be told of the next delivery.
    Waiting,
    Dismissed,
}

impl Suspension {
    /// Lets this thread be suspended during `enter`, which must take none of the process's locks.
    pub(super) fn allow_during<T>(&self, enter: impl FnOnce() -> T) -> T {
        let sleeper = Sleeper::current();
        self.0.lock().inside.push(sleeper);
        // In this order, so that the signal never finds a thread with the lock.
        sleep_signal::set_blocked(false);
        let _leave = OnDrop(|| {
            sleep_signal::set_blocked(true);
            self.0.lock().inside.retain(|&other| other != sleeper);
        });
        enter()
    }

    /// Runs `deliver`, and suspends the workers for the rest of it if it takes long.
    pub(super) fn while_slow<T>(&self, deliver: impl FnOnce() -> T) -> T {
        self.begin_delivery();
        let _end = OnDrop(|| {
            let mut state = self.0.lock();
            state.is_delivering = false;
            self.0.resume(&state);
        });
        deliver()
    }

    /// Keeps the workers running during `visit`.
    pub(super) fn prevent_during<T>(&self, visit: impl FnOnce() -> T) -> T {
        let mut state = self.0.lock();
        state.visitors += 1;
        self.0.resume(&state);
        drop(state);
        let _leave = OnDrop(|| self.0.lock().visitors -= 1);
        visit()
    }

    fn begin_delivery(&self) {
        let mut state = self.0.lock();
        if state.inside.is_empty() {
            return;
        }
        state.deliveries += 1;
        state.is_delivering = true;
        match state.watchdog {
            Watchdog::NotStarted => {
                let shared = self.0.clone();
                // Without the thread, workers only spin.
                _ = thread::Builder::new().name("watchdog".into()).spawn(move || shared.watch());
            }
            Watchdog::Waiting => self.0.changed.notify_one(),
            Watchdog::Watching | Watchdog::Dismissed => {}
        }
        state.watchdog = Watchdog::Watching;
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        self.0.lock().watchdog = Watchdog::Dismissed;
        self.0.changed.notify_one();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&self) {
        let mut state = self.lock();
        while state.watchdog != Watchdog::Dismissed {
            let seen = state.deliveries;
            state = self.wait(state, PATIENCE, |_| true);
            if state.deliveries != seen || state.watchdog == Watchdog::Dismissed {
                continue;
            }
            if !state.is_delivering {
                state.watchdog = Watchdog::Waiting;
                state = self.wait(state, Duration::MAX, |state| state.deliveries == seen);
            } else if state.visitors == 0 {
                self.futex.store(sleep_signal::ASLEEP, Relaxed);
                state.inside.iter().for_each(|sleeper| sleeper.sleep_on(&self.futex));
                state = self.wait(state, LONGEST_SLEEP, |_| self.is_suspended());
                self.resume(&state);
            }
        }
    }

    /// Waits while `goes_on`, for at most `timeout`, unless the watchdog is dismissed.
    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        timeout: Duration,
        goes_on: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let goes_on = |state: &mut State| state.watchdog != Watchdog::Dismissed && goes_on(state);
        let waited = self.changed.wait_timeout_while(state, timeout, goes_on);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn is_suspended(&self) -> bool {
        self.futex.load(Relaxed) == sleep_signal::ASLEEP
    }

    fn resume(&self, _locked: &State) {
        if self.is_suspended() {
            sleep_signal::wake_all(&self.futex);
            self.changed.notify_one();
        }
    }
}

#[cfg(all(test, has_images))]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicU64};

    use super::*;

    #[test]
    fn a_visitor_wakes_the_workers_for_as_long_as_it_stays() {
        let suspension = Suspension::default();
        let (turns, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
        let wait_for = |condition: &dyn Fn() -> bool| {
            while !condition() {
                thread::sleep(PATIENCE);
            }
        };
        let spin = || {
            while !is_done.load(Relaxed) {
                turns.fetch_add(1, Relaxed);
            }
        };
        thread::scope(|scope| {
            let _done = OnDrop(|| is_done.store(true, Relaxed));
            scope.spawn(|| suspension.allow_during(spin));
            wait_for(&|| turns.load(Relaxed) > 0);
            suspension.while_slow(|| {
                wait_for(&|| suspension.0.is_suspended());
                suspension.prevent_during(|| {
                    for _ in 0..10 {
                        assert!(!suspension.0.is_suspended());
                        let before = turns.load(Relaxed);
                        wait_for(&|| turns.load(Relaxed) > before);
                    }
                });
                wait_for(&|| suspension.0.is_suspended());
            });
            assert!(!suspension.0.is_suspended());
        });
    }
}
