//! What the engine runs with.

use sealstone_crypto::Key;
use sealstone_operators::{Context, Unroll};

use crate::Cache;
use crate::error::{Result, require};

/// How statements and commands run.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// The threads, memory and instruction set.
    pub context: &'a Context<'a>,
    /// The unroll factors.
    pub unroll: Unroll,
    /// Chooses the hashes. If it is secret, nobody can prepare keys that collide.
    pub seed: u64,
    /// Nanoseconds since any moment. Only `EXPLAIN ANALYZE` asks.
    pub clock: &'a (dyn Fn() -> u64 + Sync),
    /// Whether to give up on a statement. It is asked for each batch.
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
    /// Where the columns of tables that have an [id](crate::Table::id) are kept. Its memory must be
    /// that of `context`.
    pub cache: Option<&'a Cache>,
    /// Where rows go that exceed the budget, and the secret from which each statement derives the key
    /// for them. It must be new for each statement. Without these, to exceed the budget is an error.
    pub spill: Option<(&'a dyn Disk, &'a Key)>,
    /// How the budget is shared out, unless that is to follow from its size.
    pub shares: Option<Shares>,
}

/// Room for one statement's sealed chunks. Nothing that it gives back is trusted.
pub trait Disk: Sync {
    /// Stores `bytes` at `offset`, which is a multiple of 8.
    fn write(&self, offset: u64, bytes: &[u8]) -> sealstone_operators::Result<()>;

    /// Fills `to` with what has been stored at `offset`.
    fn read(&self, offset: u64, to: &mut [u8]) -> sealstone_operators::Result<()>;
}

/// The parts of a budget.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// For what outlasts a task: stored rows, the tables of joins, and the cache.
    pub retained_bytes: usize,
    /// The size of what a task works on at once. A worker holds several things of this size.
    pub task_bytes: usize,
}

impl Shares {
    /// Larger morsels and tables gain nothing, since they have left the processor's cache.
    const MAX_TASK_BYTES: usize = 8 << 20;
    const MIN_TASK_BYTES: usize = 64 << 10;
    /// A task has one of so many parts of a thread's budget, within those bounds.
    const PARTS: usize = 32;

    /// Half is retained. The workers have the rest, with room for their buffers to double.
    fn of(budget_bytes: usize, threads: usize) -> Self {
        let task_bytes = (budget_bytes / Self::PARTS / threads)
            .clamp(Self::MIN_TASK_BYTES, Self::MAX_TASK_BYTES);
        Self { retained_bytes: budget_bytes / 2, task_bytes }
    }
}

impl<'a> Settings<'a> {
    /// The default factors, a fixed seed, a clock that stands still, no cache and no disk.
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            unroll: Unroll::default(),
            seed: 0,
            clock: &|| 0,
            is_cancelled: &|| false,
            cache: None,
            spill: None,
            shares: None,
        }
    }

    /// A [`seed`](Self::seed) that is as secret as `secret`.
    pub fn seed_of(secret: &Key) -> u64 {
        let derived = secret.derive("sealstone hash seed", &[]);
        u64::from_le_bytes(*derived.bytes().first_chunk().expect("it is longer"))
    }

    #[inline]
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        require(!(self.is_cancelled)(), "the statement has been cancelled")
    }

    fn budget_bytes(&self) -> usize {
        let memory = self.context.memory();
        memory.available_bytes().saturating_add(memory.used_bytes())
    }

    /// How many threads the budget has room for. Each has buffers that do not shrink with its tasks.
    pub(crate) fn workers(&self) -> usize {
        const BYTES_PER_WORKER: usize = 8 << 20;
        (self.budget_bytes() / BYTES_PER_WORKER).clamp(1, self.context.threads())
    }

    pub(crate) fn shares(&self) -> Shares {
        self.shares.unwrap_or(Shares::of(self.budget_bytes(), self.workers()))
    }

    /// How many times a task's size the budget would allow, were it not for the processor's cache.
    pub(crate) fn tasks_per_share(&self) -> usize {
        let share = self.budget_bytes() / Shares::PARTS / self.workers();
        self.shares.map_or((share / Shares::MAX_TASK_BYTES).max(1), |_| 1)
    }

    /// Of the workers' half of the budget, one half is for reading tables and one for all else.
    pub(crate) fn quarter_bytes(&self) -> usize {
        self.budget_bytes() / 4
    }
}
