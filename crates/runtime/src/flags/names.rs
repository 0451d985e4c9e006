//! The words by which the command line and the reports know the values of other crates' types.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sealstone_operators::generate::Keys;
use sealstone_operators::{InstructionSet, JoinKind};
use sealstone_protocol::store::bench::Workload;
use sealstone_protocol::store::{Mode, Protection};
use sealstone_protocol::{JoinOutput, Placement, Queue, ScanOutput};

/// A type each of whose values has a word.
pub trait Named: Copy + PartialEq + Send + Sync + 'static {
    /// Every value, with its word.
    const NAMES: &[(&str, Self)];

    /// The word for this value.
    fn word(self) -> &'static str {
        Self::NAMES.iter().find(|(_, value)| *value == self).expect("every value is named").0
    }

    /// Takes any of the words.
    fn parser() -> impl TypedValueParser<Value = Self> {
        PossibleValuesParser::new(Self::NAMES.iter().map(|(name, _)| name)).map(|word| {
            Self::NAMES.iter().find(|(name, _)| *name == word).expect("clap has checked it").1
        })
    }
}

impl Named for JoinOutput {
    const NAMES: &[(&str, Self)] = &[
        ("checksum", Self::Checksum),
        ("preallocated", Self::Preallocated),
        ("growing", Self::Growing),
    ];
}

impl Named for Queue {
    const NAMES: &[(&str, Self)] = &[("lock-free", Self::LockFree), ("mutex", Self::Mutex)];
}

impl Named for InstructionSet {
    const NAMES: &[(&str, Self)] = &[
        (Self::Avx512.name(), Self::Avx512),
        (Self::Avx2.name(), Self::Avx2),
        (Self::Portable.name(), Self::Portable),
    ];
}

impl Named for JoinKind {
    const NAMES: &[(&str, Self)] =
        &[("inner", Self::Inner), ("left", Self::Left), ("semi", Self::Semi), ("anti", Self::Anti)];
}

impl Named for Keys {
    const NAMES: &[(&str, Self)] = &[("dense", Self::Dense), ("sparse", Self::Sparse)];
}

impl Named for Placement {
    const NAMES: &[(&str, Self)] = &[("inside", Self::Inside), ("outside", Self::Outside)];
}

impl Named for ScanOutput {
    const NAMES: &[(&str, Self)] =
        &[("count", Self::Count), ("bitvector", Self::BitVector), ("rowids", Self::RowIds)];
}

impl Named for Mode {
    const NAMES: &[(&str, Self)] = Self::NAMES;
}

impl Named for Protection {
    const NAMES: &[(&str, Self)] =
        &[("encrypted", Self::Encrypted), ("integrity-only", Self::IntegrityOnly)];
}

impl Named for Workload {
    const NAMES: &[(&str, Self)] =
        &[("reads", Self::Reads), ("mixed", Self::Mixed), ("tpcc", Self::Tpcc)];
}
