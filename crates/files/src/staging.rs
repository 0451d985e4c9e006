//! A hidden folder in which the parts of a table are written, and which leaves no trace unless they all are.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use tempfile::{TempDir, TempPath};

use crate::guard::resolve;

/// Those that exist. Nothing is added to one, or moved out of it, without this lock.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes them all. No other appears while the result lives.
#[cfg(unix)]
pub(crate) fn discard_all() -> impl Sized {
    let all = unfinished();
    all.iter().for_each(|folder| _ = fs::remove_dir_all(folder));
    all
}

pub(crate) struct Staging {
    hidden: TempDir,
    target: PathBuf,
}

impl Staging {
    /// For parts that are to end up in the folder `target`, which need not exist.
    pub(crate) fn new(target: &Path) -> Result<Self> {
        let target = resolve(target);
        ensure!(target.is_dir() || !target.exists(), "it is not a folder");
        let near =
            if target.is_dir() { &target } else { target.parent().context("it has no parent")? };
        let mut all = unfinished();
        let hidden = tempfile::Builder::new().prefix(".sealstone-").tempdir_in(near)?;
        all.push(hidden.path().into());
        Ok(Self { hidden, target })
    }

    /// Laid out as the target is to be, and with the usual permissions, unlike the folder around it.
    fn root(&self) -> PathBuf {
        self.hidden.path().join("table")
    }

    /// Opens the part at the path `within` the table, or creates it.
    pub(crate) fn append(&self, within: &str) -> io::Result<File> {
        let (_all, path) = (unfinished(), self.root().join(within));
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::options().create(true).append(true).open(path)
    }

    /// Moves the parts at these `paths` to the target. A new folder appears in one step. An old one gets
    /// one part after another, and none of its files is replaced.
    pub(crate) fn commit(&self, paths: &[String]) -> Result<()> {
        for within in paths {
            self.append(within)?.sync_all()?;
        }
        let _all = unfinished();
        if !self.target.exists() {
            fs::rename(self.root(), &self.target)?;
        } else {
            for (moved, within) in paths.iter().enumerate() {
                self.publish(within).inspect_err(|_| {
                    paths[..moved]
                        .iter()
                        .for_each(|within| _ = fs::remove_file(self.target.join(within)));
                })?;
            }
        }
        let mut folders = BTreeSet::from_iter(self.target.parent().map(PathBuf::from));
        for path in paths.iter().map(|within| self.target.join(within)) {
            folders.extend(
                path.ancestors()
                    .skip(1)
                    .take_while(|up| up.starts_with(&self.target))
                    .map(PathBuf::from),
            );
        }
        // Not every system can sync a folder.
        folders
            .iter()
            .for_each(|folder| _ = File::open(folder).and_then(|folder| folder.sync_all()));
        Ok(())
    }

    fn publish(&self, within: &str) -> io::Result<()> {
        let path = self.target.join(within);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(TempPath::try_from_path(self.root().join(within))?.persist_noclobber(path)?)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        unfinished().retain(|folder| folder != self.hidden.path());
    }
}
