//! One statement on several enclaves, between which an untrusted scheduler carries sealed packets.
//!
//! The *lead* plans the statement, and cuts it into *stages*. Each *task* of a stage runs on any
//! *worker*, and sends a stream of packets to each task that reads it. The lead runs the last stage.

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};
use sealstone_crypto::Public;
use serde::{Deserialize, Serialize};

/// The most tasks of one stage.
pub const MAX_PARTITIONS: usize = 1024;
/// A stage costs a scheduler more than it costs each task to scan this many rows.
pub const DEFAULT_SMALL_ROWS: u64 = 250_000;
/// The longest packet, which fits in a frame.
pub const MAX_PACKET_BYTES: usize = 60 << 10;

/// What an owner has made of an enclave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It runs whole statements, and nothing of them leaves it but the result.
    Alone,
    /// It may also have workers run the stages. It alone counts runs, and writes the audit log.
    Lead {
        /// As [`Blueprint::small_rows`].
        small_rows: u64,
    },
    /// It runs only the tasks of a lead.
    Worker,
}

/// All that a plan depends on beside its statement, so that every enclave makes the same one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blueprint {
    /// The tasks of each stage that is split.
    pub partitions: usize,
    /// A table of no more rows is read whole by each task that needs it.
    pub small_rows: u64,
    /// What the lead has found for each scan.
    pub estimates: Vec<Estimate>,
}

/// The statistics of a scan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    /// The rows of the table.
    pub rows: f64,
    /// Those expected to pass the filters.
    pub passing: f64,
    /// For some columns, a bound on their distinct values.
    pub distinct: Vec<(u32, f64)>,
}

/// Lets a worker run the tasks of one run. It is no secret, and only a lead can make it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// Random, and new for each run.
    pub run: Public,
    /// What a worker finds the grant of each table by.
    pub grants: Vec<Public>,
    /// The statement and its [`Blueprint`], under the run's key.
    pub sealed: Vec<u8>,
}

/// What a scheduler is told of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    /// For each of its tasks.
    pub ticket: Ticket,
    /// Each comes after those that it reads. The last is the lead's.
    pub stages: Vec<Stage>,
}

/// A part of a plan between exchanges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// One, or the run's partitions.
    pub tasks: usize,
    /// The positions of the stages that it reads, in ascending order.
    pub inputs: Vec<usize>,
}

/// The start of a packet. A scheduler routes by it, a host sorts by it, and its reader trusts none of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Label {
    /// The stage that has sent it.
    pub stage: u32,
    /// The task of that stage.
    pub task: u32,
    /// The task that it is for, in each stage that reads that one, or [`Label::BROADCAST`].
    pub partition: u32,
    /// Its place in its stream.
    pub position: u32,
}

impl Label {
    /// It is for every task.
    pub const BROADCAST: u32 = u32::MAX;

    /// That of `packet`, unless it is too short.
    pub fn of(packet: &[u8]) -> Option<Self> {
        packet.get(..size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }
}
