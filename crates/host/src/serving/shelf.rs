//! The encrypted files that a server offers to its enclave.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use sealstone_protocol::Span;
use sealstone_protocol::relay::Offer;

use crate::input::{Mapped, Version, folders};
use crate::terminal::quote;

type Blocks = Arc<[[u8; 32]]>;

/// Files are looked for at each order, so that owners can bring them at any time.
pub(crate) struct Shelf {
    named: Vec<(String, PathBuf)>,
    folders: Vec<PathBuf>,
    hashed: Mutex<HashMap<PathBuf, (Version, Blocks)>>,
}

/// Keeps alive what its offer points to.
pub(crate) struct Taken(Mapped, Blocks);

impl Shelf {
    pub(crate) fn new(named: Vec<(String, PathBuf)>, folders: Vec<PathBuf>) -> Self {
        Self { named, folders, hashed: Mutex::default() }
    }

    /// `name` comes from a client, and never becomes part of a path.
    pub(crate) fn take(&self, name: &str) -> Result<Taken> {
        let found =
            self.folders.iter().flat_map(|folder| folders::tables(folder).unwrap_or_default());
        let is_parquet = |path: &PathBuf| {
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("parquet"))
        };
        let found = found.filter(|(_, path)| path.is_dir() || is_parquet(path));
        let found = self.named.iter().cloned().chain(found).find(|(own, _)| own == name);
        let (_, path) = found.with_context(|| format!("there is no table {}", quote(name)))?;
        let mapped = Mapped::open(&path)?;
        let (version, hashed) =
            (mapped.version(), || self.hashed.lock().unwrap_or_else(PoisonError::into_inner));
        let known =
            hashed().get(&path).filter(|known| known.0 == version).map(|known| known.1.clone());
        let blocks = known.unwrap_or_else(|| mapped.blocks().into());
        hashed().insert(path, (version, blocks.clone()));
        Ok(Taken(mapped, blocks))
    }
}

impl Taken {
    pub(crate) fn offer(&self) -> Offer {
        Offer { parts: self.0.spans(), blocks: Span::of(&self.1) }
    }
}
