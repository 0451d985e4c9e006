//! Shares a leader's jobs with the other threads inside the enclave.
//!
//! An enclave cannot start a thread or put one to sleep without leaving, which costs more than a
//! whole task. So the host's threads enter once, and spin here until there is something to do.
//!
//! Nobody waits for a particular thread. The leader takes jobs like any other, so a run finishes
//! even if no worker has arrived, and a worker that the kernel has suspended delays only the job
//! that it holds.

use core::hint::spin_loop;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use sealstone_operators::Workers;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

pub(crate) struct WorkerPool {
    is_running: AtomicBool,
    /// Points to a [`Job`] on the leader's stack while `unfinished` is not zero.
    job: AtomicPtr<()>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
}

impl WorkerPool {
    pub(crate) const fn new() -> Self {
        Self {
            is_running: AtomicBool::new(false),
            job: AtomicPtr::new(ptr::null_mut()),
            unclaimed: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(0),
        }
    }

    /// The pool as `threads` workers.
    ///
    /// # Safety
    ///
    /// No job may unwind: the other threads would be left with a dangling one.
    pub(crate) unsafe fn of(&self, threads: usize) -> impl Workers {
        Shift { pool: self, threads }
    }

    /// Runs jobs, as they come, until `may_leave` says so between two of them.
    pub(crate) fn work_until(&self, may_leave: impl Fn() -> bool) {
        while !may_leave() {
            match self.unclaimed.try_update(Acquire, Relaxed, |left| left.checked_sub(1)) {
                Ok(left) => {
                    // SAFETY: the claim counts among the unfinished jobs until the line below, and
                    // `run` keeps the job alive while there are any.
                    let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
                    job(left - 1);
                    self.unfinished.fetch_sub(1, Release);
                }
                Err(_) => spin_loop(),
            }
        }
    }
}

struct Shift<'a> {
    pool: &'a WorkerPool,
    threads: usize,
}

impl Workers for Shift<'_> {
    fn count(&self) -> usize {
        self.threads
    }

    fn run(&self, jobs: usize, job: Job<'_>) {
        let pool = self.pool;
        if pool.is_running.swap(true, Acquire) {
            // Called from within a job, so the other threads have work already.
            return (0..jobs).for_each(job);
        }
        pool.job.store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        pool.unfinished.store(jobs, Relaxed);
        pool.unclaimed.store(jobs, Release);
        pool.work_until(|| pool.unfinished.load(Acquire) == 0);
        pool.is_running.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::vec::Vec;

    use super::*;

    #[test]
    fn each_job_runs_once_however_many_workers_turn_up() {
        for helpers in [0, 1, 9] {
            let (pool, done) = (WorkerPool::new(), AtomicBool::new(false));
            let runs: Vec<_> = (0..5).map(|_| AtomicUsize::new(0)).collect();
            thread::scope(|scope| {
                for _ in 0..helpers {
                    scope.spawn(|| pool.work_until(|| done.load(Relaxed)));
                }
                // SAFETY: the jobs do not panic.
                let workers = unsafe { pool.of(5) };
                for _ in 0..200 {
                    workers.run(5, &|outer| {
                        workers.run(2, &|_| _ = runs[outer].fetch_add(1, Relaxed))
                    });
                }
                done.store(true, Relaxed);
            });
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 400));
        }
    }

    #[test]
    fn workers_run_jobs_beside_the_leader() {
        let (pool, started) = (WorkerPool::new(), AtomicUsize::new(0));
        let threads = std::sync::Mutex::new(std::collections::HashSet::new());
        thread::scope(|scope| {
            scope.spawn(|| pool.work_until(|| started.load(Relaxed) == 2));
            // SAFETY: the job does not panic.
            unsafe { pool.of(2) }.run(2, &|_| {
                threads.lock().unwrap().insert(thread::current().id());
                started.fetch_add(1, Relaxed);
                while started.load(Relaxed) < 2 {
                    thread::yield_now();
                }
            });
        });
        assert_eq!(threads.into_inner().unwrap().len(), 2);
    }
}
