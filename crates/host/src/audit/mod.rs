//! Audit logs outside the enclave: a server stores them, and their owners check and read them.

mod segment;
mod store;
mod trail;

pub(crate) use store::LogStore;
pub(crate) use trail::Trail;
