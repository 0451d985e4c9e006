//! Frames by RDMA: each side writes into the other's buffer, with the length as immediate data.
//!
//! The TCP connection stays open. It carries the port and the buffers' keys, and tells when either
//! side has gone.

#[cfg(not(feature = "rdma"))]
mod absent;
#[cfg(feature = "rdma")]
mod link;

#[cfg(not(feature = "rdma"))]
pub(crate) use absent::{Link, check};
#[cfg(feature = "rdma")]
pub(crate) use link::{Link, check};

/// A client's first frame, if it wants RDMA.
pub(super) const REQUEST: &[u8] = b"rdma";
