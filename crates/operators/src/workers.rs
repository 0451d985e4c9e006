//! Where an operator's threads come from.

/// A set of threads. This is the only way in which operators run anything in parallel.
///
/// No job waits for another, so an implementation may run them on fewer threads than it reports,
/// or one after another.
///
/// ```
/// use sealstone_operators::{Context, Scan, Workers};
///
/// struct Scoped(usize);
///
/// impl Workers for Scoped {
///     fn count(&self) -> usize {
///         self.0
///     }
///
///     fn run(&self, jobs: usize, job: &(dyn Fn(usize) + Sync)) {
///         std::thread::scope(|scope| (0..jobs).for_each(|i| drop(scope.spawn(move || job(i)))));
///     }
/// }
///
/// let context = Context::default().with_workers(&Scoped(3));
/// assert_eq!(Scan::new(&vec![1_u8; 1 << 20]).between(1, 1).using(&context).count()?, 1 << 20);
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub trait Workers: Sync {
    /// How many jobs can run at once.
    fn count(&self) -> usize;

    /// Calls `job` with each of `0..jobs`, and returns when all those calls have returned.
    fn run(&self, jobs: usize, job: &(dyn Fn(usize) + Sync));
}

/// The calling thread alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Serial;

impl Workers for Serial {
    fn count(&self) -> usize {
        1
    }

    fn run(&self, jobs: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..jobs).for_each(job);
    }
}

/// Rayon's current pool: the global one, or the one whose `install` runs the operator.
#[cfg(feature = "rayon")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Rayon;

#[cfg(feature = "rayon")]
impl Workers for Rayon {
    fn count(&self) -> usize {
        rayon::current_num_threads()
    }

    fn run(&self, jobs: usize, job: &(dyn Fn(usize) + Sync)) {
        use rayon::prelude::*;
        (0..jobs).into_par_iter().with_max_len(1).for_each(job);
    }
}
