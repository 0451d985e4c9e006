//! The layout of the write queue, through which a running job spills to the host's disk without
//! leaving the enclave.
//!
//! It is an array of [`WORDS`] 64-bit words in host memory: a ring of [`SLOTS`] slots. The enclave
//! numbers its writes from 0. For write `n` it waits until [`WRITTEN`] exceeds `n - SLOTS`, fills
//! the [`header`] and the [`data`] of its slot, and sets [`SEQUENCE`] to `n + 1`. Threads fill
//! their slots side by side, and the host writes them to a file in the order of their numbers.
//!
//! The enclave reads the file through the host's [`MAPPING`] of it. A host whose disk fails cancels
//! the job.

/// Host: how many writes have reached the file.
pub const WRITTEN: usize = 0;
/// Host: the address of a mapping that covers them all. Earlier ones stay valid until the job ends.
pub const MAPPING: usize = 1;

/// Enclave, in a header: one more than the number of the write that the slot holds.
pub const SEQUENCE: usize = 0;
/// Enclave, in a header: where in the file it goes.
pub const OFFSET: usize = 1;
/// Enclave, in a header: its length in bytes.
pub const LENGTH: usize = 2;

/// Enough for workers to go on for a time slice while the host's thread waits for a core.
pub const SLOTS: usize = 64;
/// The longest write. A longer chunk takes several.
pub const SLOT_BYTES: usize = 128 << 10;

/// Each header has its own cache line, as the host's words have.
const HEADER_WORDS: usize = 8;
const FIRST_DATA: usize = (1 + SLOTS) * HEADER_WORDS;

/// The size of the queue.
pub const WORDS: usize = FIRST_DATA + SLOTS * SLOT_BYTES / 8;

/// The slot of write `number`.
pub const fn slot(number: u64) -> usize {
    (number % SLOTS as u64) as usize
}

/// The first word of the header of write `number`.
pub const fn header(number: u64) -> usize {
    (1 + slot(number)) * HEADER_WORDS
}

/// The first word of its bytes.
pub const fn data(number: u64) -> usize {
    FIRST_DATA + slot(number) * SLOT_BYTES / 8
}
