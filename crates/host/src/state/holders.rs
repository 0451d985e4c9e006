//! The enclaves that have been given a grant, and have not confirmed its revocation.
//!
//! A host can run several, and choose which of them a connection reaches.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sealstone_crypto::{Public, digest};

use super::{State, cannot_keep, list, write};

pub(crate) struct Holders(PathBuf);

impl Holders {
    /// Of the table `name`, or without one of a database.
    pub(crate) fn of(state: &State, owner: Public, name: Option<&str>) -> Self {
        // No table has an empty name.
        let name = digest::hash(name.unwrap_or_default().as_bytes());
        Self(state.folder("grants", owner).join(name.to_string()))
    }

    /// The key of each, with the address at which it was reached.
    pub(crate) fn all(&self) -> Result<Vec<(Public, String)>> {
        list(&self.0)
    }

    /// Tells whether it is new.
    pub(crate) fn add(&self, enclave: Public, address: &str) -> Result<bool> {
        let record = self.0.join(enclave.to_string());
        let is_new = !record.exists();
        write(&record, address).map(|()| is_new)
    }

    /// Tells whether it was one.
    pub(crate) fn remove(&self, enclave: Public) -> Result<bool> {
        let record = self.0.join(enclave.to_string());
        let was_one = record.exists();
        if was_one {
            fs::remove_file(&record).with_context(|| cannot_keep(&record))?;
        }
        Ok(was_one)
    }
}
