//! The database under test. The host provides it, since it has the sessions and the server.

use anyhow::Result;
use clap::ValueEnum;
use sealstone_protocol::store::bench::Step;
use sealstone_protocol::store::{Protection, Usage};
use sealstone_runtime::Runtime;
use sealstone_runtime::switchless::{SharedCallArea, Terms};

/// How a benchmark's statements reach the enclave.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Route {
    /// Statements are made inside the enclave, as in the paper's first two tests
    Inside,
    /// One call into the enclave for each, as from the library
    Call,
    /// The same, through the channel and TCP on loopback
    Tcp,
    /// TCP, to a thread that stays inside
    Polled,
    /// RDMA, to that thread
    Rdma,
}

/// Makes a new database in memory.
pub type StartContestant = fn(Runtime, Terms, Protection, Route) -> Result<Box<dyn Contestant>>;

/// A database that a benchmark times.
pub trait Contestant {
    /// Runs one phase, and returns its checksum.
    fn run(&mut self, step: Step) -> Result<u64>;

    /// The enclave that holds it.
    fn call_area(&self) -> &SharedCallArea;

    /// What it has read and written, and the size of its heap. Known only on [`Route::Inside`].
    fn usage(&self) -> Option<(Usage, Option<usize>)>;
}
