//! An unmodified SQLite, all of whose files are protected [`Pages`].
//!
//! ```
//! use sealstone_store::sqlite::{Database, Value};
//! use sealstone_store::{Cold, Key, Options, Pages};
//!
//! # let random = [1; 32];
//! let stores = [(); 2].map(|()| Box::new(Vec::new()) as Box<dyn Cold + Send>);
//! let pages = Pages::create(stores, &Key::of(&[7; 32]), &random, Options::default())?;
//! let mut connection = Database::new(pages, Key::of(&random), true)?.connect(true)?;
//! connection.run("CREATE TABLE ages (age)", &[], &mut |_| ())?;
//! connection.run("INSERT INTO ages VALUES (?), (?)", &[40.into(), 65.into()], &mut |_| ())?;
//! connection.run("SELECT avg(age) FROM ages", &[], &mut |mean| assert_eq!(mean, Value::Real(52.5)))?;
//! # Ok::<(), sealstone_store::sqlite::Error>(())
//! ```

mod connection;
mod files;
pub mod heap;
mod hooks;
mod locks;
mod math;
mod migration;
mod plain;
mod pragmas;
mod roles;
pub mod script;
mod statement;
mod vfs;

use alloc::boxed::Box;
use alloc::sync::Arc;

pub use connection::Connection;
pub use plain::import;
use sealstone_protocol::store::RefusalKind;
pub use sealstone_protocol::store::{Refused as Error, Role, Value};
pub use statement::Statement;

use crate::{Cold, Key, Pages};
use vfs::Vfs;

/// The result of SQLite.
pub type Result<T> = core::result::Result<T, Error>;

/// The pages of a [`Database`].
pub type AnyPages = Pages<Box<dyn Cold + Send>>;

/// One database, which any number of connections share under SQLite's usual locks.
#[derive(Clone)]
pub struct Database(Arc<Vfs>);

impl Database {
    /// `randomness` seeds `random()`. Unless it `is_durable`, its pages are never committed.
    pub fn new(pages: AnyPages, randomness: Key, is_durable: bool) -> Result<Self> {
        Vfs::register(pages, randomness, is_durable).map(Self).inspect(migration::run)
    }

    /// Connects an administrator. If it `is_sole`, it saves time by keeping its locks, and so keeps all
    /// others out.
    pub fn connect(&self, is_sole: bool) -> Result<Connection> {
        self.connect_as(Role::Administrator, is_sole)
    }

    /// The same, in any role.
    pub fn connect_as(&self, role: Role, is_sole: bool) -> Result<Connection> {
        Connection::to(self.clone(), role, is_sole)
    }

    /// Sets the time that statements see, in milliseconds since 1970. An enclave has no clock.
    pub fn set_time(&self, unix_ms: i64) {
        self.0.state.lock().unix_ms = unix_ms;
    }

    /// Lends the pages, to look at.
    pub fn with_pages<T>(&self, work: impl FnOnce(&mut AnyPages) -> T) -> T {
        work(&mut self.0.state.lock().pages)
    }
}

fn refusal_kind(error: crate::Error) -> RefusalKind {
    use crate::Error::*;
    match error {
        Foreign | Version(_) | Protection(_) => RefusalKind::Format,
        Key | Truncated | Altered(_) => RefusalKind::Integrity,
        RolledBack { .. } | Forked => RefusalKind::Rollback,
        Cold | Full | ScratchFull | TooLarge => RefusalKind::Storage,
        OutOfMemory => RefusalKind::OutOfMemory,
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::new(refusal_kind(error), error)
    }
}
