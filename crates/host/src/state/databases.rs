//! The databases that one key has been used for, and where they were.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use sealstone_crypto::{IdKind, Public, digest};
use sealstone_files::resolve;

use super::{State, cannot_keep, list, read, write};

const HAS_OTHERS: &str = "has-others";

pub(crate) struct Databases {
    places: PathBuf,
    paths: PathBuf,
}

impl Databases {
    pub(crate) fn of(state: &State, owner: Public) -> Self {
        Self { places: state.folder("databases", owner), paths: state.folder("paths", owner) }
    }

    /// Each id, with where that database last was.
    pub(crate) fn all(&self) -> Result<Vec<(Public, String)>> {
        list(&self.places)
    }

    /// The id of the one that was last at `path`.
    pub(crate) fn last_at(&self, path: &Path) -> Result<Option<Public>> {
        let record = self.record_of(path);
        let id = read(&record)?.map(|id| IdKind::Database.parse(&id).map_err(Error::msg));
        id.transpose().with_context(|| cannot_keep(&record))
    }

    /// Whether the key has a database that was not made here, and so may have more that are unknown.
    pub(crate) fn may_have_others(&self) -> bool {
        self.places.join(HAS_OTHERS).exists()
    }

    pub(crate) fn note_file(&self, id: Public, path: &Path, is_new: bool) -> Result<()> {
        if !is_new && !self.places.join(id.to_string()).exists() {
            write(&self.places.join(HAS_OTHERS), "")?;
        }
        write(&self.record_of(path), &IdKind::Database.format(id))?;
        write(&self.places.join(id.to_string()), &resolve(path).to_string_lossy())
    }

    /// A path says more, so this is noted only of a database that is new here.
    pub(crate) fn note_server(&self, id: Public, address: &str) -> Result<()> {
        let record = self.places.join(id.to_string());
        if record.exists() {
            return Ok(());
        }
        write(&self.places.join(HAS_OTHERS), "")?;
        write(&record, &format!("the server {address}"))
    }

    fn record_of(&self, path: &Path) -> PathBuf {
        self.paths.join(digest::hash(resolve(path).as_os_str().as_encoded_bytes()).to_string())
    }
}
