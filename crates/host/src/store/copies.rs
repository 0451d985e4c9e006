//! Copies of a whole database, which the enclave hands out piece by piece.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Key, Public, digest};
use sealstone_files::Replacement;
use sealstone_protocol::store::{Answer, Ask, CopyKind};
use sealstone_runtime::switchless::IS_INTERRUPTED;
use sealstone_store::digest_of_header;
use sealstone_terminal::Progress;

use super::session::{Session, UNEXPECTED};
use super::tokens::{TokenOptions, Tokens};
use crate::error::Interrupted;

/// Fills `file`, and returns the piece with which it starts.
fn fetch(session: &mut Session, kind: CopyKind, file: &mut Replacement) -> Result<Vec<u8>> {
    session.ask(&Ask::Copy(kind))?;
    let (progress, mut start) = (Progress::of_bytes("copying", None), Vec::new());
    loop {
        ensure!(!IS_INTERRUPTED.load(Relaxed), Interrupted);
        let Answer::Copied { offset, bytes } = session.ask(&Ask::FetchCopy)? else {
            bail!(UNEXPECTED)
        };
        if bytes.is_empty() {
            return Ok(start);
        }
        if offset == 0 {
            start = bytes.into();
        }
        file.write_at(offset, bytes)?;
        progress.advance(bytes.len());
    }
}

/// Writes the last commit to `path`, whole or not at all.
pub(crate) fn copy(session: &mut Session, kind: CopyKind, path: &Path) -> Result<()> {
    let write = || {
        let mut file = Replacement::open_private(path)?;
        fetch(session, kind, &mut file)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces the file at `path`, which `session` has open, by a copy under `key`. Returns its new id.
pub(crate) fn rekey(
    mut session: Session,
    path: &Path,
    key: &Key,
    options: &TokenOptions,
) -> Result<Public> {
    let mut file = Replacement::open_over_database(path)?;
    let header = fetch(&mut session, CopyKind::Rekeyed(key.clone()), &mut file)?;
    let owner = Identity::of(key).public();
    let id = digest::table_id(owner, digest_of_header(header.as_chunks().0, key)?);
    Tokens::adopt(owner, id, session.token.context(UNEXPECTED)?, path, options)?;
    // The session keeps the old file locked until it has lost its name.
    file.commit().map(|()| id)
}
