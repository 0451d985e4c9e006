//! Makes a database of a file of ordinary SQLite. The host has both the rows and the key, so it does this
//! by itself.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{self, Path};

use anyhow::{Context, Result, ensure};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Key, digest};
use sealstone_runtime::random_bytes;
use sealstone_store::{Cold, Error, Options, PAGE_BYTES, Page, Pages, Protection, sqlite};

use super::local::{Source, Unnamed};
use super::tokens::Tokens;

/// Pages are written once, in order, so a cache gains nothing.
const WARM_BYTES: usize = 1 << 20;

struct FileStore {
    file: File,
    slots: u32,
}

impl FileStore {
    fn at(&mut self, slot: u32) -> io::Result<&mut File> {
        self.file.seek(SeekFrom::Start(u64::from(slot) * PAGE_BYTES as u64)).and(Ok(&mut self.file))
    }
}

impl Cold for FileStore {
    fn slots(&self) -> u32 {
        self.slots
    }

    /// Leaves no hole, in which a full disk would later be a signal to the process that maps the file.
    fn resize(&mut self, slots: u32) -> Result<(), Error> {
        let (old, bytes) = (self.slots, |slots| u64::from(slots) * PAGE_BYTES as u64);
        let mut zeros = io::repeat(0).take(bytes(slots.saturating_sub(old)));
        self.at(old).and_then(|file| io::copy(&mut zeros, file)).map_err(|_| Error::Cold)?;
        self.file.set_len(bytes(slots)).map(|()| self.slots = slots).map_err(|_| Error::Cold)
    }

    fn read(&mut self, slot: u32, page: &mut Page) -> Result<(), Error> {
        self.at(slot).and_then(|file| file.read_exact(page)).map_err(|_| Error::Cold)
    }

    fn write(&mut self, slot: u32, page: &Page) -> Result<(), Error> {
        self.at(slot).and_then(|file| file.write_all(page)).map_err(|_| Error::Cold)
    }

    fn sync(&mut self) -> Result<(), Error> {
        self.file.sync_data().map_err(|_| Error::Cold)
    }
}

/// Creates `target`, with all that the file at `plain` holds.
pub(crate) fn import(plain: &Path, target: &Source<'_>, protection: Protection) -> Result<()> {
    let Source { path, key, tokens, .. } = target;
    let import = || {
        ensure!(plain.metadata()?.is_file(), "it is not a regular file");
        ensure!(
            !path.exists() && tokens.demanded().is_none(),
            "it can only become a new database, and {} is not new",
            path.display()
        );
        let (file, unnamed) = Unnamed::beside(path)?;
        let stores: [Box<dyn Cold + Send>; 2] =
            [Box::new(FileStore { file, slots: 0 }), Box::new(Vec::new())];
        let options = Options { protection, warm_bytes: WARM_BYTES, ..Options::default() };
        let pages = Pages::create(stores, key, &*random_bytes()?, options)?;
        let (owner, token) = (Identity::of(key).public(), pages.token());
        let id = digest::table_id(owner, pages.digest());
        // SQLite would take a relative name such as `file:a` for a URI.
        let name = CString::new(path::absolute(plain)?.into_os_string().into_encoded_bytes())?;
        sqlite::import(&name, pages, Key::of(&*random_bytes()?))?;
        Tokens::adopt(owner, id, token, path, tokens)?;
        unnamed.name(path)
    };
    import().with_context(|| format!("cannot import {}", plain.display()))
}
