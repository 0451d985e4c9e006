//! Everything about the machine that an operator needs to know.

use core::{fmt, iter};

use crate::{Error, Isa, Lock, Memory, Result, Workers, tasks};

/// The instruction set, threads and memory with which operators run.
///
/// The default uses the best instruction set, rayon's current pool and unlimited memory. Keep a
/// context between calls and they share their scratch memory, which saves its page faults.
///
/// ```
/// use sealstone_operators::{Context, Isa, Join, Memory, Serial, Tuple};
///
/// let context = Context::default()
///     .with_isa(Isa::PORTABLE)
///     .with_workers(&Serial)
///     .with_memory(Memory::with_limit(64 << 20));
/// let keys = Tuple::from_keys(&[1_u32, 2, 2]);
/// assert_eq!(Join::new(&keys, &keys).using(&context).count()?, 5);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[derive(Clone)]
pub struct Context<'a> {
    isa: Isa,
    workers: &'a dyn Workers,
    memory: Memory,
    cache_bytes: usize,
    observer: Option<&'a dyn Observer>,
    queue_lock: Option<&'a dyn Lock>,
    entropy: &'a (dyn Fn() -> Option<[u8; 32]> + Sync),
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self {
            isa: Isa::best(),
            #[cfg(feature = "rayon")]
            workers: &crate::Rayon,
            #[cfg(not(feature = "rayon"))]
            workers: &crate::Serial,
            memory: Memory::unlimited(),
            cache_bytes: level_2_cache_bytes().unwrap_or(1 << 20),
            observer: None,
            queue_lock: None,
            entropy: &system_entropy,
        }
    }
}

impl<'a> Context<'a> {
    /// Enough tasks that a slow worker delays a phase by little.
    const TASKS_PER_WORKER: usize = 16;

    /// Uses the kernels of `isa`.
    #[must_use]
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// Runs on `workers`.
    #[must_use]
    pub fn with_workers(self, workers: &'a dyn Workers) -> Self {
        Self { workers, ..self }
    }

    /// Reserves scratch space and results from `memory`.
    #[must_use]
    pub fn with_memory(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// Sizes partitions for this much private cache per core. The default is the L2 cache, or
    /// 1 MiB where that cannot be detected.
    #[must_use]
    pub fn with_cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Tells `observer` what each worker is doing.
    #[must_use]
    pub fn with_observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Has workers take each task under `lock`.
    #[must_use]
    pub fn with_queue_lock(self, lock: &'a dyn Lock) -> Self {
        Self { queue_lock: Some(lock), ..self }
    }

    /// Takes secret randomness from `entropy`, which must give fresh bytes at each call. `rho-oram` and
    /// `oblidb` need that. With the `std` feature the default is the system's; without it there is none.
    #[must_use]
    pub fn with_entropy(self, entropy: &'a (dyn Fn() -> Option<[u8; 32]> + Sync)) -> Self {
        Self { entropy, ..self }
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The budget in use.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The cache size that partitions are made to fit.
    pub fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    pub(crate) fn entropy(&self) -> Result<[u8; 32]> {
        (self.entropy)().ok_or(Error::NoEntropy)
    }

    /// The number of workers, at least one.
    pub fn threads(&self) -> usize {
        self.workers.count().max(1)
    }

    /// A number of rows per task that spreads `rows` evenly over the workers: a multiple of
    /// 4,096, so that tasks never share a cache line, even of a bit vector.
    pub fn task_rows(&self, rows: usize) -> usize {
        rows.div_ceil(self.threads() * Self::TASKS_PER_WORKER).max(1 << 14).next_multiple_of(4096)
    }

    /// Runs `work` on every task, in parallel. The first error ends the run.
    pub fn for_each<T: Send>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_with(iter::repeat_n((), self.threads()), tasks, |(), task| work(task))
    }

    /// Like [`for_each`](Self::for_each), with one of `states` for each worker that takes part.
    ///
    /// # Panics
    ///
    /// If there are tasks but no states.
    pub fn for_each_with<S: Send, T: Send>(
        &self,
        states: impl IntoIterator<Item = S>,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<()> {
        tasks::run(self.workers, self.queue_lock, states, tasks, work)
    }

    /// Like [`for_each`](Self::for_each), with each task reported as a stretch of `phase`.
    pub(crate) fn for_each_in<T: Send>(
        &self,
        phase: &'static str,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_with(0..self.threads(), tasks, |&mut worker, task| {
            let _phase = self.phase(worker, phase);
            work(task)
        })
    }

    /// Reports the plan that an operator has chosen.
    pub(crate) fn report_choice(&self, plan: fmt::Arguments<'_>) {
        self.observer.inspect(|observer| observer.chose(plan));
    }

    /// Reports that `worker` works on `phase` until the guard is dropped.
    pub fn phase(&self, worker: usize, phase: &'static str) -> PhaseGuard<'a> {
        if let Some(observer) = self.observer {
            observer.begin(worker);
        }
        PhaseGuard { observer: self.observer, worker, phase }
    }
}

/// Learns what an operator does: which plan it chooses, and when workers begin and end its phases.
///
/// Workers are numbered from 0 to [`Context::threads`]. One worker's phases never overlap.
///
/// ```
/// use std::sync::Mutex;
///
/// use sealstone_operators::{Context, Join, Observer, Tuple};
///
/// struct Plan(Mutex<String>);
///
/// impl Observer for Plan {
///     fn chose(&self, plan: std::fmt::Arguments<'_>) {
///         *self.0.lock().unwrap() = plan.to_string();
///     }
/// }
///
/// let (plan, keys) = (Plan(Mutex::default()), Tuple::from_keys(&[3_u32, 1, 2]));
/// Join::new(&keys, &keys).using(&Context::default().with_observer(&plan)).count()?;
/// assert_eq!(*plan.0.lock().unwrap(), "one direct table");
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
#[expect(unused_variables, reason = "by default, nothing is done")]
pub trait Observer: Sync {
    /// `worker` begins a stretch of work.
    fn begin(&self, worker: usize) {}

    /// `worker` ends that stretch, which belonged to `phase`.
    fn end(&self, worker: usize, phase: &'static str) {}

    /// [`Method::Auto`](crate::join::Method::Auto) has settled on `plan`. The words are for people:
    /// a later release may have other plans.
    fn chose(&self, plan: fmt::Arguments<'_>) {}
}

/// Ends a stretch of work when dropped. Made by [`Context::phase`].
#[must_use]
pub struct PhaseGuard<'a> {
    observer: Option<&'a dyn Observer>,
    worker: usize,
    phase: &'static str,
}

impl Drop for PhaseGuard<'_> {
    fn drop(&mut self) {
        if let Some(observer) = self.observer {
            observer.end(self.worker, self.phase);
        }
    }
}

#[cfg(all(feature = "std", target_arch = "x86_64"))]
fn level_2_cache_bytes() -> Option<usize> {
    use core::arch::x86_64::{__cpuid, __cpuid_count};
    // Asked once, because `cpuid` traps to the hypervisor in a virtual machine.
    static BYTES: std::sync::LazyLock<Option<usize>> = std::sync::LazyLock::new(|| {
        // Intel lists its caches in leaf 4. In AMD's leaf, Ice Lake reports a fifth of the size.
        const INTEL_LEAF: u32 = 4;
        const AMD_LEAF: u32 = 0x8000_0006;
        let listed = (0..8).filter(|_| __cpuid(0).eax >= INTEL_LEAF);
        let mut caches = listed.map(|index| __cpuid_count(INTEL_LEAF, index));
        if let Some(cache) = caches.find(|cache| cache.eax >> 5 & 7 == 2) {
            // The ways, partitions, bytes in a line and sets, each less one.
            let factors = [cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff, cache.ecx];
            return Some(factors.iter().map(|&factor| factor as usize + 1).product());
        }
        let kib =
            if __cpuid(0x8000_0000).eax >= AMD_LEAF { __cpuid(AMD_LEAF).ecx >> 16 } else { 0 };
        (kib > 0).then_some(kib as usize * 1024)
    });
    *BYTES
}

#[cfg(not(all(feature = "std", target_arch = "x86_64")))]
fn level_2_cache_bytes() -> Option<usize> {
    None
}

#[cfg(feature = "std")]
fn system_entropy() -> Option<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).ok().map(|()| bytes)
}

#[cfg(not(feature = "std"))]
fn system_entropy() -> Option<[u8; 32]> {
    None
}

#[cfg(all(test, feature = "std", target_arch = "x86_64", target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_cache_has_the_size_that_linux_reports() {
        let path = "/sys/devices/system/cpu/cpu0/cache/index2/size";
        let Ok(size) = std::fs::read_to_string(path) else {
            return std::println!("skipped: there is no {path}");
        };
        // The cores of a hybrid processor differ, and this thread may be on any.
        if std::fs::exists("/sys/devices/cpu_atom").unwrap() {
            return std::println!("skipped: the processor has two kinds of core");
        }
        let kib: usize = size.trim().trim_end_matches('K').parse().unwrap();
        assert_eq!(level_2_cache_bytes(), Some(kib * 1024));
    }
}
