//! What a caller can choose of a runtime.

use std::fmt;
use std::path::PathBuf;

use sealstone_operators::{InstructionSet, Unroll};
use sealstone_protocol::Placement;
use sealstone_terminal::Notices;

/// What runs the request handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Kind {
    /// The best that works here
    Auto,
    /// The signed image in a hardware enclave
    Hw,
    /// The signed image under the Intel SDK's simulation; protects nothing
    Sim,
    /// The enclave image, loaded without SGX; protects nothing
    Emulated,
    /// The same code, called directly; protects nothing
    Native,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Hw => "hw",
            Self::Sim => "sim",
            Self::Emulated => "emulated",
            Self::Native => "native",
        })
    }
}

/// How to start a runtime. What is absent is taken from the machine.
#[derive(Clone, Debug)]
pub struct Options {
    /// What runs the request handler.
    pub kind: Kind,
    /// The workers, the leader included.
    pub threads: Option<usize>,
    /// The budget of a job.
    pub memory_bytes: Option<usize>,
    /// Where a job reads its input.
    pub placement: Placement,
    /// That of the kernels.
    pub instruction_set: Option<InstructionSet>,
    /// The kernels' unroll factors.
    pub unroll: Unroll,
    /// The signed image for `hw` or `sim`, or another for `emulated`.
    pub image: Option<PathBuf>,
    /// Whether the workers give up speculative store bypass, as they do in an enclave.
    pub mitigation: bool,
    /// Whether to ask for huge pages where they can be had.
    pub huge_pages: bool,
    /// The NUMA node on which the enclave is loaded, and so gets its pages.
    pub data_node: Option<usize>,
    /// Told if `Auto` passes over hardware that is there.
    pub notices: Notices,
}

impl Options {
    /// The defaults, for this runtime.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            threads: None,
            memory_bytes: None,
            placement: Placement::Inside,
            instruction_set: None,
            unroll: Unroll::default(),
            image: None,
            mitigation: false,
            huge_pages: true,
            data_node: None,
            notices: Notices::default(),
        }
    }
}
