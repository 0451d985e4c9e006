//! What crosses the boundary between Sealstone's host and its enclave.
//!
//! The host enters with a [`Call`], which points to a [`Request`] and to a [`mailbox`]. The enclave
//! posts rows to the mailbox, and last a [`Response`]. Both are encoded with postcard.
//!
//! Host and image are built from the same source, so nothing here is a stable interface.

#![no_std]

extern crate alloc;

mod bench;
mod call;
pub mod client;
pub mod cluster;
pub mod disk;
pub mod fixed;
pub mod image;
pub mod log;
pub mod mailbox;
pub mod policy;
pub mod relay;
mod request;
mod response;
pub mod rules;
mod size;
pub mod sql;
pub mod store;

pub use bench::*;
pub use call::*;
pub use request::*;
pub use response::*;
pub use size::Size;
