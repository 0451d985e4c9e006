//! What the enclave answers.

use alloc::string::String;
use alloc::vec::Vec;

use sealstone_operators::join::Summary;
use serde::{Deserialize, Serialize};

use crate::relay::Relayed;

/// The last message of a job.
pub type Response = Result<Answer, Failure>;

/// The result of a [`Task`](crate::Task).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// The outcome of a query.
    Rows {
        /// Their number.
        count: u64,
        /// The plan of its join, if that had a choice.
        choice: Option<String>,
    },
    /// A statement has run.
    Statement,
    /// A step of serving has been taken.
    Relayed(Relayed),
    /// The runs of a benchmark. The first had to allocate its memory.
    Runs(Vec<Run>),
    /// What the enclave is, if it is a signed one.
    Identity(Option<Identity>),
}

/// What a signed enclave says of itself. This is for diagnosis: it is not an attestation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// MRENCLAVE: the hash of the image and its configuration.
    pub measurement: [u8; 32],
    /// MRSIGNER: the hash of the key that signed it.
    pub signer: [u8; 32],
    /// Whether a debugger can read its memory.
    pub is_debug: bool,
    /// Names its sealing key, without revealing anything of it.
    pub sealing_key_id: [u8; 16],
    /// An address within it.
    pub address: u64,
}

/// One run of a benchmark. Times are in ticks of the processor's time-stamp counter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The operator's answer. A scan has no checksum.
    pub summary: Summary,
    /// The time of the operator.
    pub ticks: u64,
    /// The time of the copy or read that it is compared with.
    pub baseline_ticks: u64,
    /// The time of building an index, which `ticks` leaves out, if the operator has one.
    pub index_ticks: Option<u64>,
    /// The most memory that the operator held beyond its input. Known for the first run only.
    pub scratch_bytes: usize,
    /// The operator's plan, if it had a choice.
    pub choice: Option<String>,
    /// The time spent in each phase, averaged over the workers.
    pub phases: Vec<(String, u64)>,
}

/// Why a job has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    /// An operator failed.
    #[error(transparent)]
    Operator(#[from] sealstone_operators::Error),
    /// The request breaks a rule of the protocol.
    #[error("the enclave refused the request: {0}")]
    Invalid(String),
    /// A statement was refused, or has failed on its data.
    #[error("{0}")]
    Sql(String),
    /// A Parquet file cannot be read.
    #[error("{0}")]
    File(String),
    /// A benchmark was asked of an image that has none.
    #[error("this image has no benchmarks; build it with --benchmarks")]
    NoBenchmarks,
    /// A function of Intel's trusted runtime returned this status.
    #[error("the trusted runtime failed with status {0:#06x}")]
    TrustedRuntime(u32),
}

impl Failure {
    /// A request that breaks `rule`.
    pub fn invalid(rule: &str) -> Self {
        Self::Invalid(rule.into())
    }
}
