//! The benchmarks that the host can ask for.

use sealstone_operators::join::Tuned;
use serde::{Deserialize, Serialize};

use crate::Span;

/// An operator to time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Benchmark {
    /// A join, beside a copy of its inputs.
    Join(JoinBench),
    /// A scan, beside a read of its column.
    Scan(ScanBench),
    /// Random accesses to an array.
    Memory(MemoryBench),
}

/// A scan to time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ScanBench {
    /// Unsigned integers.
    pub column: Span,
    /// Their width.
    pub bits: u32,
    /// The scan selects the values up to this.
    pub high: u64,
    /// What it produces.
    pub output: ScanOutput,
    /// The runs after the first, at most [`MAX_RUNS`].
    pub runs: u32,
}

/// The most timed runs in one benchmark.
pub const MAX_RUNS: u32 = 1000;

/// A join to time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JoinBench {
    /// The tuples of the left and the right side.
    pub sides: [Span; 2],
    /// Whether their keys and payloads have 64 bits, and not 32.
    pub is_wide: bool,
    /// How to join them. The unroll factors are those of the [`Settings`](crate::Settings).
    pub algorithm: Tuned,
    /// Whether the image's own join takes the place of `algorithm`.
    pub is_own: bool,
    /// What becomes of the matches.
    pub output: JoinOutput,
    /// How workers take their tasks.
    pub queue: Queue,
    /// The runs after the first, at most [`MAX_RUNS`].
    pub runs: u32,
    /// Whether to time a copy of the inputs after each run.
    pub has_baseline: bool,
    /// If given, each side is a sealed stream, and the matches become one.
    pub sealing: Option<Sealing>,
}

/// How the relations of a benchmarked join are sealed. The host knows the key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sealing {
    /// The key of all three streams.
    pub key: [u8; 32],
    /// The length of their chunks: a multiple of 16, up to [`MAX_CHUNK_BYTES`](Self::MAX_CHUNK_BYTES).
    pub chunk_bytes: usize,
    /// Room for the stream of the matches, which are pairs of payloads.
    pub output: Span,
}

impl Sealing {
    /// The longest chunk.
    pub const MAX_CHUNK_BYTES: usize = 1 << 30;
}

impl JoinBench {
    /// One run that computes a checksum.
    pub fn new(sides: [Span; 2], algorithm: Tuned) -> Self {
        let (output, queue) = (JoinOutput::Checksum, Queue::LockFree);
        Self {
            sides,
            is_wide: false,
            algorithm,
            is_own: false,
            output,
            queue,
            runs: 0,
            has_baseline: true,
            sealing: None,
        }
    }
}

/// Independent reads or writes of one thread, at random places of an array of 64-bit words.
///
/// A run's checksum is the sum of its [`positions`](Self::positions), as read back from the array.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MemoryBench {
    /// The length of the array, which is not 0.
    pub words: usize,
    /// Whether the accesses are writes.
    pub is_write: bool,
    /// Chooses the places.
    pub seed: u64,
    /// The runs after the first, at most [`MAX_RUNS`].
    pub runs: u32,
}

impl MemoryBench {
    /// The accesses of one run.
    pub const ACCESSES: u64 = 1 << 23;

    /// The places, from Knuth's linear congruential generator, which needs no memory of its own.
    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..Self::ACCESSES).scan(self.seed, move |state, _| {
            *state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
            Some(((u128::from(*state) * self.words as u128) >> 64) as usize)
        })
    }
}

/// What becomes of the matches of a benchmarked join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinOutput {
    /// They are summed.
    Checksum,
    /// They are written to memory that was allocated and touched beforehand.
    Preallocated,
    /// They are written to memory that is allocated as they come.
    Growing,
}

/// How workers take their tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Queue {
    /// With one atomic addition.
    LockFree,
    /// Under a lock that puts waiting threads to sleep.
    Mutex,
}

/// What a benchmarked scan produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScanOutput {
    /// The number of selected rows.
    Count,
    /// One bit per row.
    BitVector,
    /// The ids of the selected rows.
    RowIds,
}
