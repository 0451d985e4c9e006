//! What a client remembers by itself, on its own machine. None of it is secret.
//!
//! It lies in `$XDG_STATE_HOME/sealstone/1`, whose last name is the version of this format. Each record
//! is a file of one line, and ids are in hexadecimal.
//!
//! | File | Holds |
//! |---|---|
//! | `tokens/DATABASE` | The latest token that the client has seen |
//! | `databases/OWNER/DATABASE` | Where the owner has last had it: a path, or a server |
//! | `databases/OWNER/has-others` | Nothing. It is there unless all of those were made here |
//! | `paths/OWNER/HASH OF A PATH` | The database that was last there |
//! | `grants/OWNER/HASH OF A NAME/ENCLAVE` | The address at which that enclave was given that grant |
//! | `logs/OWNER/HASH OF A STUDY OR AN ADDRESS/SEGMENT` | The entries that this segment of that audit log has had |

mod databases;
#[cfg(feature = "cli")]
mod holders;
#[cfg(feature = "cli")]
mod marks;
mod token;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
pub(crate) use databases::Databases;
#[cfg(feature = "cli")]
pub(crate) use holders::Holders;
#[cfg(feature = "cli")]
pub(crate) use marks::Marks;
use sealstone_crypto::Public;
use sealstone_files::Replacement;
pub(crate) use token::KeptToken;

/// The folder of all records.
#[derive(Clone)]
pub(crate) struct State(PathBuf);

impl State {
    /// `home` takes the place of `$XDG_STATE_HOME`.
    pub(crate) fn locate(home: Option<&Path>) -> Result<Self> {
        let named =
            || env::var_os("XDG_STATE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let usual = || Some(env::home_dir()?.join(".local/state"));
        let home = home.map(Path::to_owned).or_else(named).or_else(usual);
        let home =
            home.context("there is no home folder to keep records in; set XDG_STATE_HOME")?;
        Ok(Self(home.join("sealstone/1")))
    }

    /// Where a server on this machine keeps its audit logs, unless it is told otherwise.
    #[cfg(feature = "cli")]
    pub(crate) fn served_logs(&self) -> PathBuf {
        self.0.join("served-logs")
    }

    fn folder(&self, kind: &str, owner: Public) -> PathBuf {
        self.0.join(kind).join(owner.to_string())
    }
}

fn cannot_keep(path: &Path) -> String {
    format!("cannot keep the record {}; XDG_STATE_HOME can name another folder", path.display())
}

fn create_folder_of(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    path.parent().map_or(Ok(()), |folder| builder.recursive(true).create(folder))
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        line => Ok(Some(line.with_context(|| cannot_keep(path))?.trim_end().into())),
    }
}

fn write(path: &Path, line: &str) -> Result<()> {
    if read(path)?.is_some_and(|old| old == line) {
        return Ok(());
    }
    let write = || {
        create_folder_of(path)?;
        Replacement::write_whole(path, format!("{line}\n").as_bytes())
    };
    write().with_context(|| cannot_keep(path))
}

/// The records of a folder, in the order of the ids that are their names.
fn list(folder: &Path) -> Result<Vec<(Public, String)>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
    };
    let mut records = Vec::new();
    for entry in entries.with_context(|| cannot_keep(folder))? {
        let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some(id) = id {
            records.extend(read(&entry.path())?.map(|line| (id, line)));
        }
    }
    records.sort();
    Ok(records)
}
