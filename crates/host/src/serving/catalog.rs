//! The encrypted files that a server offers to its enclave.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use sealstone_files::input::folders::{self, PartPath};
use sealstone_files::input::{Mapped, Stamp};
use sealstone_protocol::Span;
use sealstone_protocol::relay::Offer;
use sealstone_terminal::quote;

/// Files are looked for at each request, so that owners can bring or replace them at any time.
pub(crate) struct ServedCatalog {
    named: Vec<(String, PathBuf)>,
    folders: Vec<PathBuf>,
    taken: Mutex<HashMap<PathBuf, Arc<Taken>>>,
}

/// Keeps alive what its offer points to.
pub(crate) struct Taken {
    /// That of each part.
    version: Vec<(PartPath, Stamp)>,
    files: Mapped,
    blocks: Vec<[u8; 32]>,
}

impl ServedCatalog {
    pub(crate) fn new(named: Vec<(String, PathBuf)>, folders: Vec<PathBuf>) -> Self {
        Self { named, folders, taken: Mutex::default() }
    }

    /// `name` comes from a client, and never becomes part of a path.
    pub(crate) fn take(&self, name: &str) -> Result<Arc<Taken>> {
        let found =
            self.folders.iter().flat_map(|folder| folders::tables(folder).unwrap_or_default());
        let found = found.filter(|(_, path)| folders::can_be_encrypted(path));
        let alike = self
            .named
            .iter()
            .cloned()
            .chain(found)
            .filter(|(own, _)| own.to_lowercase() == name.to_lowercase());
        let found = alike.min_by_key(|(own, _)| own != name);
        let (_, path) = found.with_context(|| format!("there is no table {}", quote(name)))?;
        let describe = |part: PartPath| part.path.metadata().map(|about| (part, Stamp::of(&about)));
        let version =
            folders::parts(&path)?.into_iter().map(describe).collect::<Result<Vec<_>, _>>()?;
        // Held throughout, so that many requests make one copy.
        let mut all = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        if all.get(&path).is_none_or(|taken| taken.version != version) {
            all.remove(&path);
            let files = Mapped::copy_of(&path)?;
            all.insert(path.clone(), Arc::new(Taken { version, blocks: files.blocks(), files }));
        }
        Ok(all[&path].clone())
    }
}

impl Taken {
    pub(crate) fn offer(&self) -> Offer {
        Offer { parts: self.files.spans(), blocks: Span::of(&self.blocks) }
    }
}
