//! The threads, the memory and the randomness that this machine offers.

use std::{fs, thread};

use anyhow::{Context, Result, anyhow};
use core_affinity::CoreId;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sealstone_crypto::Zeroizing;
use sealstone_protocol::MAX_THREADS;

use crate::store_bypass;

/// The stack of a thread that enters an enclave alone. A signed image has as much by default.
pub const STACK_BYTES: usize = 4 << 20;

/// Some work is too large for the memory or the threads of this machine, or of the image.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoRoom(pub String);

/// One for each core that this process may use.
pub fn default_threads() -> usize {
    thread::available_parallelism().map_or(1, |threads| threads.get().min(MAX_THREADS))
}

/// Three quarters of the memory of the machine or container. The host needs the rest for files.
pub fn default_memory_bytes() -> usize {
    total_memory_bytes().map_or(usize::MAX, |bytes| bytes / 4 * 3)
}

/// The memory of the machine or container, where the system tells it.
pub fn total_memory_bytes() -> Option<usize> {
    let number = |path, prefix| {
        let text = fs::read_to_string(path).ok()?;
        text.strip_prefix(prefix)?.split_whitespace().next()?.parse::<usize>().ok()
    };
    let machine = number("/proc/meminfo", "MemTotal:").map(|kib| kib * 1024);
    let limits = machine.into_iter().chain(number("/sys/fs/cgroup/memory.max", ""));
    limits.min()
}

/// The size of the enclave page cache, which is 0 without SGX.
pub fn epc_bytes() -> usize {
    #[cfg(has_images)]
    return crate::processor::Processor::this().epc_bytes;
    #[cfg(not(has_images))]
    0
}

/// 32 bytes from the system's generator.
pub fn random_bytes() -> Result<Zeroizing<[u8; 32]>> {
    let mut bytes = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *bytes)
        .map_err(|error| anyhow!("the system gives no randomness: {error}"))?;
    Ok(bytes)
}

/// Whether the system gives huge pages to those who ask.
pub(super) fn has_huge_pages() -> bool {
    let modes = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    modes.is_ok_and(|modes| !modes.contains("[never]"))
}

/// The workers. They are pinned only if they take every core: a smaller pool cannot know which
/// cores other processes have chosen, and the kernel can.
pub(super) fn worker_pool(threads: usize) -> Result<ThreadPool> {
    let cores = allowed_cores();
    ThreadPoolBuilder::new()
        .num_threads(threads)
        // Unoptimised, the SQL parser needs far more than the usual 2 MiB.
        .stack_size(32 << 20)
        .thread_name(|index| format!("worker-{index}"))
        .start_handler(move |index| {
            if threads >= cores.len() {
                pin(index, &cores);
            }
        })
        .build()
        .with_context(|| format!("cannot start {threads} threads"))
}

/// Pins the workers however few they are, for a benchmark, which has the machine to itself.
pub(super) fn pin_all(pool: &ThreadPool) {
    pool.broadcast(|thread| pin(thread.index(), &allowed_cores()));
}

fn allowed_cores() -> Vec<CoreId> {
    core_affinity::get_core_ids().unwrap_or_default()
}

/// A thread keeps its core when it enters an enclave, which itself has no means of pinning.
fn pin(index: usize, cores: &[CoreId]) {
    // Where pinning is not allowed, the work is the same, only less steady.
    if let Some(&core) = cores.iter().cycle().nth(index) {
        core_affinity::set_for_current(core);
    }
}

/// The one thread that takes a server's frames into the enclave.
pub(super) fn receiver() -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES);
    builder.thread_name(|_| "receiver".into()).build().context("cannot start a thread")
}

/// Disables speculative store bypass on every thread of `pool`, as an enclave always has it.
pub(super) fn disable_store_bypass(pool: &ThreadPool) -> Result<()> {
    let results = pool.broadcast(|_| store_bypass::disable());
    results.into_iter().collect::<Result<()>>().context("cannot apply --mitigation")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn cores_of(pool: &ThreadPool) -> Vec<Vec<CoreId>> {
        pool.broadcast(|_| allowed_cores())
    }

    #[test]
    fn only_a_pool_that_takes_every_core_is_pinned() {
        let all = allowed_cores();
        let one_each = Vec::from_iter(all.iter().map(|&core| vec![core]));
        assert_eq!(cores_of(&worker_pool(all.len()).unwrap()), one_each);

        let small = worker_pool(1).unwrap();
        assert_eq!(cores_of(&small), [all]);
        pin_all(&small);
        assert_eq!(cores_of(&small), one_each[..1]);
    }
}
