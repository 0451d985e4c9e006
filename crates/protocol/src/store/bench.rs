//! The benchmarks of a database.

use serde::{Deserialize, Serialize};

/// A series of statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Workload {
    /// Random reads of rows of 1 KiB.
    Reads,
    /// The kinds of statement that SQLite's `speedtest1` has.
    Mixed,
    /// The five transactions of TPC-C.
    Tpcc,
}

/// One phase of a workload, on the database that those before it have left.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Of which.
    pub workload: Workload,
    /// About how large the database gets.
    pub bytes: u64,
    /// Chooses the data.
    pub seed: u64,
    /// Its index.
    pub phase: usize,
}
