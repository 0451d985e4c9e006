//! A database whose enclave is in this process.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Error, Result, ensure};
use sealstone_crypto::Key;
use sealstone_protocol::store::desk::{Action, Standing};
use sealstone_protocol::store::{Ask, Opening, Origin, Part, Protection, Token};

use super::session::{Line, Session};
use crate::key_file::random_bytes;
use crate::runtime::Runtime;
use crate::runtime::desk::{Backing, Desk, Terms, Tray};

/// A desk that several threads, or a benchmark and its session, take turns at.
#[derive(Clone)]
pub(crate) struct SharedDesk(Arc<Mutex<Desk>>);

impl SharedDesk {
    pub(crate) fn new(desk: Desk) -> Self {
        Self(Arc::new(desk.into()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Desk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Local {
    desk: SharedDesk,
    tray: Tray,
}

impl Line for Local {
    fn exchange(&mut self, part: &[u8]) -> Result<&[u8]> {
        let (standing, len) = self.desk.lock().hand_over(Action::Frame, 0, part, &mut self.tray)?;
        ensure!(
            standing != Standing::Closed,
            "the enclave has run out of memory for a message, and has rolled back"
        );
        Ok(&self.tray.bytes()[..len])
    }

    fn cause(&mut self) -> Option<Error> {
        self.desk.lock().take_failure()
    }
}

impl Drop for Local {
    /// Has the enclave roll back and wipe its keys, while there is still someone to run its errands.
    fn drop(&mut self) {
        let close = postcard::to_allocvec(&Ask::Close).expect("it can be encoded");
        _ = self.exchange(
            &postcard::to_allocvec(&Part { is_last: true, bytes: &close }).expect("so can this"),
        );
    }
}

/// Where a database is, and what is known of it.
pub(crate) struct Source<'a> {
    pub(crate) path: &'a Path,
    pub(crate) key: Key,
    pub(crate) token: Option<Token>,
}

pub(crate) struct Opened {
    pub(crate) session: Session,
    pub(crate) desk: SharedDesk,
    pub(crate) is_new: bool,
    pub(crate) was_repaired: bool,
}

/// Opens or creates `source`, or without one a database in memory.
pub(crate) fn open(
    source: Option<Source<'_>>,
    protection: Protection,
    runtime: Runtime,
    terms: &Terms,
) -> Result<Opened> {
    let start = |backing, key, origin, token| {
        let desk = SharedDesk::new(Desk::new(runtime, backing, terms, None)?.0);
        let mut session = Session::new(Local { desk: desk.clone(), tray: Tray::new() });
        let (id, was_repaired) = session.open(Opening {
            key,
            protection,
            origin,
            token,
            clients: BTreeSet::new(),
            is_sealed: false,
        })?;
        session.ask(&Ask::Enter { id, token: None })?;
        anyhow::Ok(Opened { session, desk, is_new: origin != Origin::Existing, was_repaired })
    };
    let Some(Source { path, key, token }) = source else {
        return start(Backing::in_memory()?, Key::of(&*random_bytes()?), Origin::Volatile, None);
    };
    // With a token there must be a file: to make one would hide that it is gone.
    if token.is_some()
        || !path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    {
        let opened =
            Backing::open(path).and_then(|backing| start(backing, key, Origin::Existing, token));
        return opened.with_context(|| format!("cannot open {}", path.display()));
    }
    // It gets its name only once it is a database.
    let create = || {
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let folder_file = File::open(folder)?;
        let (file, unnamed) =
            tempfile::Builder::new().prefix(".sealstone").tempfile_in(folder)?.into_parts();
        let opened = start(Backing::of(file)?, key, Origin::New, None)?;
        unnamed.persist_noclobber(path).map_err(|failure| failure.error)?;
        folder_file.sync_all()?;
        anyhow::Ok(opened)
    };
    create().with_context(|| format!("cannot create {}", path.display()))
}
