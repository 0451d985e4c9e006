//! The peak anonymous memory of another process. Linux keeps no such peak, so it is sampled.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

/// In this time a process touches a few MiB of fresh small pages at most.
const INTERVAL: Duration = Duration::from_millis(5);

/// Samples the process `id` while `work` runs. There is no peak without `/proc`.
pub(super) fn peak_bytes_during<T>(id: u32, work: impl FnOnce() -> T) -> (T, Option<u64>) {
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let sampler = scope.spawn(move || {
            let mut peak = anonymous_bytes(id);
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(anonymous_bytes(id));
            }
            peak
        });
        let result = work();
        drop(running);
        (result, sampler.join().expect("sampling does not panic"))
    })
}

fn anonymous_bytes(id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(size.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::hint::black_box;
    use std::process;

    use super::*;

    #[test]
    fn touched_memory_counts() {
        let touched = black_box(vec![1_u8; 32 << 20]);
        let ((), peak) = peak_bytes_during(process::id(), || ());
        assert!(peak.unwrap() >= touched.len() as u64);
    }
}
