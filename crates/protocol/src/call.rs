//! The entry points of the enclave, and their argument.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// Changes whenever a host and an image of different versions could misread each other.
pub const VERSION: u64 = 9;

/// The most threads that can work on one job.
pub const MAX_THREADS: usize = 1024;

/// The longest encoded [`Request`](crate::Request). Data is not part of it, only pointed to.
pub const MAX_REQUEST_BYTES: usize = 1 << 20;

/// The part of the enclave's heap that is kept out of the budget, for small allocations.
pub const HEADROOM_BYTES: usize = 32 << 20;

/// An entry point: its index in the table of ECALLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Runs the request, and returns when its response is posted. One thread at a time.
    Lead = 0,
    /// Helps the leader, until the mailbox says that the workers are dismissed.
    Work = 1,
    /// Answers at the [call area](crate::store::switchless) of a database, which takes the place of the mailbox.
    Attend = 2,
    /// Takes a frame from a server's client, beside whatever the leader or the call area is doing, and answers
    /// with [`Relayed`](crate::relay::Relayed). An empty frame ends its connection. One thread at a time.
    Receive = 3,
}

/// The argument of all entry points. It lies in host memory.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// The host's [`VERSION`].
    pub version: u64,
    /// The encoded request, or for [`Entry::Receive`] the frame.
    pub request: Span,
    /// The address of the mailbox.
    pub mailbox: u64,
    /// For [`Entry::Work`], a number below [`MAX_THREADS`] that no other worker inside has. For
    /// [`Entry::Receive`], the number of the connection.
    pub seat: u64,
}

/// A range of host memory.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Span {
    /// Where it starts.
    pub address: u64,
    /// Its length.
    pub bytes: u64,
}

impl Span {
    /// Where `values` lie. They must outlive the call that reads them.
    pub fn of<T>(values: &[T]) -> Self {
        let address = values.as_ptr().expose_provenance() as u64;
        Self { address, bytes: size_of_val(values) as u64 }
    }

    /// Where `values` lie, for a call that writes them.
    pub fn of_mut<T>(values: &mut [T]) -> Self {
        Self {
            bytes: size_of_val(values) as u64,
            address: values.as_mut_ptr().expose_provenance() as u64,
        }
    }
}

/// Why an entry point did nothing. The values are Intel's status codes, since its runtime passes
/// on no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Refusal {
    /// The call or the mailbox is not wholly in host memory, or is misaligned.
    InvalidParameter = 0x0002,
    /// Another thread is leading or has this seat, or there is no call area to attend.
    InvalidState = 0x0005,
    /// There is no such entry point.
    InvalidFunction = 0x1001,
    /// The image was built for another [`VERSION`].
    InvalidVersion = 0x200d,
}
