//! What a caller can choose of a runtime.

use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;
use sealstone_operators::{InstructionSet, Unroll};
use sealstone_protocol::Placement;

/// What runs the request handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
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
        f.pad(self.to_possible_value().expect("no kind is hidden").get_name())
    }
}

/// How to start a runtime. What is absent is taken from the machine.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) kind: Kind,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_bytes: Option<usize>,
    pub(crate) placement: Placement,
    pub(crate) instruction_set: Option<InstructionSet>,
    pub(crate) unroll: Unroll,
    /// The signed image for `hw` or `sim`, or another for `emulated`.
    #[cfg_attr(not(has_images), expect(dead_code))]
    pub(crate) image: Option<PathBuf>,
    pub(crate) mitigation: bool,
    /// Whether to ask for huge pages where they can be had.
    pub(crate) huge_pages: bool,
    /// The NUMA node on which the enclave is loaded, and so gets its pages.
    pub(crate) data_node: Option<usize>,
}

impl Options {
    pub(crate) fn new(kind: Kind) -> Self {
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
        }
    }
}
