//! What the engine runs with.

use sealstone_operators::{Context, Unroll};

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
}

impl<'a> Settings<'a> {
    /// The default factors, a fixed seed and a clock that stands still.
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, unroll: Unroll::default(), seed: 0, clock: &|| 0, is_cancelled: &|| false }
    }

    #[inline]
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        require(!(self.is_cancelled)(), "the statement has been cancelled")
    }
}
