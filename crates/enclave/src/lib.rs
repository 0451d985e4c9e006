//! The code that runs inside Sealstone's enclave: its boundary, its threads, and the dispatch of
//! requests to the engine, the operators and the store.
//!
//! As an ordinary library it serves the `native` runtime through [`handle`]. Compiled with
//! `--cfg sealstone_image="…"` it becomes a freestanding image, with its own entry points, heap
//! and panic handler.
//!
//! The host is the adversary. Its memory is reached only through the types in `untrusted`.
//!
//! Only [`own_join!`] is a stable interface.

#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod acceptor;
#[cfg(feature = "benchmarks")]
mod bench;
mod choice;
mod columns;
mod disk;
mod files;
mod handler;
#[cfg(sealstone_image)]
mod image;
mod job;
mod mailbox;
mod own_join;
mod platform;
mod query;
mod result_encoder;
mod role;
mod server;
mod statement;
mod store;
mod untrusted;
#[cfg(any(sealstone_image, test))]
mod worker_pool;
mod workspace;

pub use handler::{handle, receive};
#[doc(hidden)]
pub use own_join::OwnJoin;
pub use platform::{CpuSvn, Platform};
pub use role::Role;
