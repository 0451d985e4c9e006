//! The latest token that this machine has seen of a database.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Error, Result};
use sealstone_crypto::Public;
use sealstone_protocol::store::{RefusalKind, Refused, Token};

use super::{State, cannot_keep, create_folder_of};

/// Each token is padded to this, and so overwrites the last in one write within one sector.
const LINE_BYTES: usize = 64;

/// It is written at each commit, and so is synced only at the first and at the end. A loss of power can
/// leave an earlier token, which is as true.
pub(crate) struct KeptToken {
    path: PathBuf,
    file: File,
    is_synced: bool,
}

impl KeptToken {
    pub(crate) fn open(state: &State, database: Public) -> Result<Self> {
        let path = state.0.join("tokens").join(database.to_string());
        let open =
            || File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file =
            create_folder_of(&path).and_then(|()| open()).with_context(|| cannot_keep(&path))?;
        Ok(Self { path, file, is_synced: true })
    }

    pub(crate) fn get(&self) -> Result<Option<Token>> {
        self.locked(|| self.read())
    }

    /// Keeps `token`, unless another process has meanwhile kept a later one.
    pub(crate) fn advance(&mut self, token: Token) -> Result<()> {
        let kept = self.locked(|| match self.read()? {
            Some(kept) if kept.commit >= token.commit => Ok(Some(kept)),
            kept => self.write(token).map(|()| kept),
        })?;
        self.is_synced &= kept == Some(token);
        if kept.is_none() { self.sync() } else { Ok(()) }
    }

    /// Keeps `token`, whatever was there.
    pub(crate) fn reset(&mut self, token: Token) -> Result<()> {
        self.locked(|| {
            self.write(token)?;
            Ok(self.file.set_len(LINE_BYTES as u64)?)
        })?;
        self.sync()
    }

    fn locked<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let run = || {
            self.file.lock()?;
            let done = work();
            self.file.unlock().map_err(Error::from).and(done)
        };
        run().with_context(|| cannot_keep(&self.path))
    }

    fn read(&self) -> Result<Option<Token>> {
        let mut line = String::new();
        (&self.file).rewind()?;
        (&self.file).take(LINE_BYTES as u64).read_to_string(&mut line)?;
        let text = Some(line.trim()).filter(|text| !text.is_empty());
        text.map(str::parse)
            .transpose()
            .map_err(|cause| Refused::new(RefusalKind::Format, cause).into())
    }

    fn write(&self, token: Token) -> Result<()> {
        (&self.file).rewind()?;
        let line = format!("{:width$}\n", token.to_string(), width = LINE_BYTES - 1);
        Ok((&self.file).write_all(line.as_bytes())?)
    }

    fn sync(&mut self) -> Result<()> {
        self.is_synced = true;
        self.file.sync_data().with_context(|| cannot_keep(&self.path))
    }
}

impl Drop for KeptToken {
    fn drop(&mut self) {
        if !self.is_synced {
            _ = self.sync();
        }
    }
}
