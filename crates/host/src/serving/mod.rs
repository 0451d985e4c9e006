//! Both ends of a connection to an enclave that serves. `docs/confidential-queries.md` explains it.

mod activity;
mod attestation;
mod catalog;
mod client;
pub(crate) mod collateral;
mod connections;
mod database;
mod frames;
mod listener;
pub(crate) mod packets;
#[cfg(has_images)]
pub(crate) mod quoting;
pub(crate) mod rdma;
#[cfg(test)]
mod sample;
mod tables;
mod turn;
mod wire;

pub(crate) use activity::activity_log;
pub(crate) use attestation::{Expectations, verify_quote};
pub(crate) use catalog::ServedCatalog;
pub(crate) use client::{Client, Received, Wanted};
pub(crate) use connections::MAX_SEATS;
pub(crate) use database::{Transport, serve_database};
pub(crate) use listener::Limits;
pub(crate) use tables::serve_tables;
