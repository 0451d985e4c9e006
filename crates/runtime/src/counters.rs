//! The processor's and the kernel's event counters, summed over the workers.

use std::io;

use rayon::ThreadPool;

/// The events that the system lets us count.
pub struct Counters {
    #[cfg(target_os = "linux")]
    events: Vec<(&'static str, Vec<perf_event::Counter>)>,
}

#[cfg(target_os = "linux")]
impl Counters {
    /// Fails unless the processor's own events can be counted.
    pub fn check_hardware() -> io::Result<()> {
        perf_event::Builder::new()
            .kind(perf_event::events::Hardware::INSTRUCTIONS)
            .build()
            .map(drop)
    }

    pub(super) fn open(pool: &ThreadPool) -> Self {
        use perf_event::Builder;
        use perf_event::events::{Event, Hardware, Software};

        let wanted: [(_, Event); 5] = [
            ("cycles", Hardware::CPU_CYCLES.into()),
            ("instructions", Hardware::INSTRUCTIONS.into()),
            ("cache_misses", Hardware::CACHE_MISSES.into()),
            ("branch_misses", Hardware::BRANCH_MISSES.into()),
            ("page_faults", Software::PAGE_FAULTS.into()),
        ];
        let on_every_worker = |(name, event): (_, Event)| {
            let counters = pool.broadcast(|_| {
                let mut counter = Builder::new().kind(event.clone()).build().ok()?;
                counter.enable().ok().map(|()| counter)
            });
            Some((name, counters.into_iter().collect::<Option<_>>()?))
        };
        Self { events: wanted.into_iter().filter_map(on_every_worker).collect() }
    }

    /// Each event's count so far, scaled up if it has had to share a register with others.
    pub fn read(&mut self) -> Vec<(&'static str, f64)> {
        let read = |counter: &mut perf_event::Counter| {
            let counted = counter.read_count_and_time().ok()?;
            Some(
                counted.count as f64 * counted.time_enabled as f64
                    / counted.time_running.max(1) as f64,
            )
        };
        let events = self.events.iter_mut();
        events
            .filter_map(|(name, counters)| {
                Some((*name, counters.iter_mut().map(read).sum::<Option<_>>()?))
            })
            .collect()
    }
}

#[cfg(not(target_os = "linux"))]
impl Counters {
    /// Fails, since events are counted only on Linux.
    pub fn check_hardware() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn open(_pool: &ThreadPool) -> Self {
        Self {}
    }

    /// Nothing is counted.
    pub fn read(&mut self) -> Vec<(&'static str, f64)> {
        Vec::new()
    }
}
