//! Join and scan operators that run as fast inside an Intel SGX enclave as outside.
//!
//! ```
//! # use sealstone_operators::{Join, Scan, Tuple};
//! let (orders, items) = (Tuple::from_keys(&[7_u32, 8, 9]), Tuple::from_keys(&[7, 7, 9, 4]));
//! assert_eq!(Join::new(&orders, &items).count()?, 3);
//! assert_eq!(Scan::new(&[12_u8, 40, 65, 80]).between(18, 65).count()?, 2);
//! # Ok::<(), sealstone_operators::Error>(())
//! ```
//!
//! [`Join`] and [`Scan`] are all that most callers need. Whatever depends on the machine comes
//! from a [`Context`]: the instruction set ([`Isa`]), the threads ([`Workers`]) and the budget
//! ([`Memory`]). Rows come from a slice or a [`Source`], and a join's matches go to a
//! [`Sink`](join::Sink).
//!
//! An engine whose rows come as batches of columns, with NULLs and text, uses [`batch`] instead.
//!
//! [`join::Method`] lists the join algorithms. Those that hide which memory they use are built from the
//! parts in [`oblivious`].
//!
//! # Features
//!
//! | Feature | Default | Effect |
//! |---|---|---|
//! | `std` | yes | Detects the instruction set and cache size; asks the system for huge pages and randomness |
//! | `rayon` | yes | Runs on rayon's current pool |
//! | `arrow` | no | The module `arrow`, which joins and scans Arrow arrays |
//! | `serde` | no | Serialises settings and errors |
//!
//! Without `std` the crate needs only `core` and `alloc`, and executes no instruction that an
//! enclave forbids.

#![no_std]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

#[cfg(feature = "arrow")]
pub mod arrow;
pub mod baseline;
pub mod batch;
mod bitvector;
mod context;
mod error;
pub mod generate;
mod isa;
pub mod join;
mod memory;
pub mod oblivious;
pub mod partition;
mod prefetch;
mod register;
pub mod scan;
mod segments;
mod sort;
mod source;
mod streaming;
mod streams;
mod tasks;
mod tuple;
mod unroll;
mod vector;
mod workers;

pub use bitvector::BitVector;
pub use context::{Context, Observer, PhaseGuard};
pub use error::{Error, Result};
pub use isa::{InstructionSet, Isa};
pub use join::{Join, JoinKind};
pub use memory::{AtomicWords, Buffer, Memory};
pub use scan::Scan;
pub use source::{Input, Source};
pub use tasks::Lock;
pub use tuple::{Key, Tuple};
pub use unroll::{Factor, Unroll};
#[cfg(feature = "rayon")]
pub use workers::Rayon;
pub use workers::{Serial, Workers};

/// The most rows that one side of a join, or a list of row ids, can have.
///
/// Row ids are 32 bits wide, and `u32::MAX` is left free for callers to mean "no row".
pub const MAX_ROWS: usize = u32::MAX as usize;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/operators.md")]
struct Manual;
