//! Both ends of a connection to an enclave that serves. `docs/confidential-queries.md` explains it.

mod attestation;
mod client;
mod connections;
mod frames;
#[cfg(has_images)]
mod quoting;
mod server;
mod shelf;

pub(crate) use attestation::Expectations;
pub(crate) use client::Client;
pub(crate) use server::{Limits, Server};
pub(crate) use shelf::Shelf;
