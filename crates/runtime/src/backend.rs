//! The way to a request handler, whichever runtime holds it.

use anyhow::Result;
use sealstone_protocol::Call;

use crate::options::Kind;

/// How often the boundary has been crossed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Crossings {
    /// ECALLs.
    pub entries: u64,
    /// OCALLs. Interrupts and page faults also leave an enclave, but cannot be counted.
    pub exits: u64,
}

/// Gets a call to the request handler.
pub(crate) trait Backend: Send + Sync {
    /// Runs on thread `index` of the pool, and on all the others at once. Thread 0 leads.
    fn enter(&self, call: Call, index: usize) -> Result<()>;

    /// Answers in the call area of a database, on any thread.
    fn attend(&self, call: Call) -> Result<()>;

    /// Takes a frame from a server's client, on any thread, beside whatever else runs.
    fn receive(&self, call: Call) -> Result<()>;

    /// The crossings so far.
    fn crossings(&self) -> Crossings;
}

/// A backend, with the threads and the memory that it was started for.
pub(crate) struct Loaded {
    pub(crate) kind: Kind,
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) threads: usize,
    pub(crate) memory_bytes: usize,
}
