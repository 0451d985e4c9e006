//! A database whose enclave is in this process.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Key, Public, digest};
use sealstone_protocol::store::switchless::{Action, Standing};
use sealstone_protocol::store::{Ask, Opening, Origin, Part, Protection, RefusalKind, Refused};
use sealstone_runtime::switchless::{Backing, CallArea, ReplyBuffer, SharedCallArea, Terms};
use sealstone_runtime::{Runtime, random_bytes};
use sealstone_store::{PAGE_BYTES, digest_of_header};
use tempfile::TempPath;

use super::session::{Line, Session};
use super::tokens::{TokenOptions, Tokens};

pub(crate) const REPAIRED: &str =
    "one copy of its header was torn or altered, and has been restored from the other";

struct Local {
    call_area: SharedCallArea,
    reply_buffer: ReplyBuffer,
}

impl Line for Local {
    fn exchange(&mut self, part: &[u8]) -> Result<&[u8]> {
        let (standing, len) =
            self.call_area.lock().hand_over(Action::Frame, 0, part, &mut self.reply_buffer)?;
        ensure!(
            standing != Standing::Closed,
            Refused::new(
                RefusalKind::OutOfMemory,
                "the enclave has run out of memory for a message, and has rolled back"
            )
        );
        Ok(&self.reply_buffer.bytes()[..len])
    }

    fn cause(&mut self) -> Option<Error> {
        self.call_area.lock().take_failure()
    }
}

impl Drop for Local {
    /// Has the enclave roll back and wipe its keys, while there is still someone to run its host calls.
    fn drop(&mut self) {
        let close = postcard::to_allocvec(&Ask::Close).expect("it can be encoded");
        _ = self.exchange(
            &postcard::to_allocvec(&Part { is_last: true, bytes: &close }).expect("so can this"),
        );
    }
}

/// Where a database is, and what is known of it.
#[derive(Clone)]
pub(crate) struct Source<'a> {
    pub(crate) path: &'a Path,
    pub(crate) key: Key,
    pub(crate) tokens: &'a TokenOptions,
    /// Whether it is only to be read, even if it could be written.
    pub(crate) is_read_only: bool,
}

pub(crate) struct Opened {
    pub(crate) session: Session,
    pub(crate) call_area: SharedCallArea,
    pub(crate) is_new: bool,
    /// Whether it is new, and another has had its path before.
    replaces_another: bool,
    was_repaired: bool,
}

impl Opened {
    /// What the owner of the file at `path` should know of how it was found.
    pub(crate) fn warning(&self, path: &Path) -> Option<String> {
        let path = path.display();
        if self.replaces_another {
            Some(format!("created {path}; the database that was there before is gone"))
        } else {
            self.was_repaired.then(|| format!("warning: {path}: {REPAIRED}"))
        }
    }
}

/// Opens or creates `source`, or without one a database in memory.
pub(crate) fn open(
    source: Option<Source<'_>>,
    protection: Protection,
    runtime: Runtime,
    terms: &Terms,
) -> Result<Opened> {
    let start = |backing, key, origin| {
        let call_area = SharedCallArea::new(CallArea::new(runtime, backing, terms, None)?.0);
        let mut session = Session::new(Local {
            call_area: call_area.clone(),
            reply_buffer: ReplyBuffer::default(),
        });
        let (id, was_repaired) = session.open(Opening {
            key,
            protection,
            origin,
            id: None,
            tokens: Vec::new(),
            clients: BTreeMap::new(),
            is_sealed: false,
        })?;
        anyhow::Ok((
            id,
            Opened {
                session,
                call_area,
                is_new: !origin.is_in_file(),
                replaces_another: false,
                was_repaired,
            },
        ))
    };
    let Some(Source { path, key, tokens: options, is_read_only }) = source else {
        let (id, mut opened) =
            start(Backing::in_memory()?, Key::of(&*random_bytes()?), Origin::Volatile)?;
        return opened.session.enter(id, None).map(|()| opened);
    };
    let owner = Identity::of(&key).public();
    let enter = |id, mut opened: Opened, tokens: Tokens| {
        let databases = tokens.databases(owner)?;
        opened.session.enter(id, Some(tokens))?;
        if let Some(databases) = databases {
            opened.replaces_another = opened.is_new && databases.last_at(path)?.is_some();
            databases.note_file(id, path, opened.is_new)?;
        }
        anyhow::Ok(opened)
    };
    // With a token there must be a file: to make one would hide that it is gone.
    if options.demanded().is_some()
        || is_read_only
        || !path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    {
        let open = || {
            let (id, opened) = match is_read_only || is_protected(path) {
                true => start(Backing::open_read_only(path)?, key, Origin::ReadOnly),
                false => start(Backing::open(path)?, key, Origin::Existing),
            }?;
            let tokens = Tokens::of(id, options)?;
            tokens.check_place(owner, id, path)?;
            enter(id, opened, tokens)
        };
        return open().with_context(|| format!("cannot open {}", path.display()));
    }
    let create = || {
        let (file, unnamed) = Unnamed::beside(path)?;
        let (id, opened) = start(Backing::of(file)?, key, Origin::New)?;
        let tokens = Tokens::of(id, options)?;
        unnamed.name(path)?;
        enter(id, opened, tokens)
    };
    create().with_context(|| format!("cannot create {}", path.display()))
}

/// Whether the file's permissions, or those of its mount, keep this process from writing it.
pub(crate) fn is_protected(path: &Path) -> bool {
    path.is_file()
        && File::options().write(true).open(path).is_err_and(|error| {
            matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
        })
}

/// A new file, which gets its name only once it is a database.
pub(super) struct Unnamed {
    folder: File,
    path: TempPath,
}

impl Unnamed {
    pub(super) fn beside(path: &Path) -> Result<(File, Self)> {
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let folder_file = File::open(folder)?;
        let (file, path) =
            tempfile::Builder::new().prefix(".sealstone").tempfile_in(folder)?.into_parts();
        Ok((file, Self { folder: folder_file, path }))
    }

    pub(super) fn name(self, path: &Path) -> Result<()> {
        self.path.persist_noclobber(path).map_err(|failure| failure.error)?;
        Ok(self.folder.sync_all()?)
    }
}

/// The id of the database at `path`, or `None` if that is something else. Fails unless `key` is its own.
pub(crate) fn id_of(path: &Path, key: &Key) -> Result<Option<Public>> {
    let read = || {
        let mut header = Vec::new();
        if path.is_file() {
            File::open(path)?.take(2 * PAGE_BYTES as u64).read_to_end(&mut header)?;
        }
        match digest_of_header(header.as_chunks().0, key) {
            Err(sealstone_store::Error::Foreign) => anyhow::Ok(None),
            found => Ok(Some(digest::table_id(Identity::of(key).public(), found?))),
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
