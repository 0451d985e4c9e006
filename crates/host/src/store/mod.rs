//! SQLite inside the enclave, on pages that the host can neither read nor alter unnoticed.
//!
//! ```
//! use sealstone::store::{Options, Store, Value};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (path, key) = (folder.path().join("clinic.db"), [7; 32]);
//! let options = Options::default();
//! # let options = options.with_state_home(folder.path());
//! let mut store = Store::open(&path, &key, &options)?;
//! store.run_script("CREATE TABLE patients (name TEXT, age INTEGER)")?;
//! let insert = store.prepare("INSERT INTO patients VALUES (?, ?)")?;
//! store.execute(&insert, &["O'Neill".into(), 52.into()])?;
//! let token = store.token().expect("a file has one");
//! drop(store);
//!
//! // This machine would refuse an older copy of the file. With the token, so would any other.
//! let mut store = Store::open(&path, &key, &options.with_token(token))?;
//! let select = store.prepare("SELECT name FROM patients WHERE age > ?")?;
//! assert_eq!(store.query(&select, &[50.into()])?, [[Value::from("O'Neill")]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This process sees the key and the rows, and only the file is protected from others. On a machine
//! that you do not trust, use `sealstone serve`.

#[cfg(feature = "cli")]
pub(crate) mod copies;
#[cfg(feature = "cli")]
pub(crate) mod dump;
#[cfg(feature = "cli")]
pub(crate) mod import;
pub(crate) mod local;
#[cfg(feature = "cli")]
pub(crate) mod plain;
#[cfg(feature = "cli")]
mod quoting;
pub(crate) mod session;
pub(crate) mod tokens;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use sealstone_crypto::Key;
use sealstone_protocol::store::Protection;
pub use sealstone_protocol::store::{Mode, Token, Value};
use sealstone_runtime::Kind as RuntimeKind;
use sealstone_runtime::switchless::Terms;
use sealstone_store::sqlite::script::Script;
use sealstone_terminal::Notice;

use crate::InterruptHandle;
use crate::config::{Config, key_of};
use crate::error::{Error, Interrupted};
use crate::inbox::Inbox;
use local::Source;
use session::Session;
use tokens::TokenOptions;

/// How a [`Store`] is opened. The defaults are those of `sealstone db`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    config: Config,
    terms: Terms,
    protection: Protection,
    tokens: TokenOptions,
    is_read_only: bool,
}

impl Options {
    /// Chooses the runtime and its memory.
    pub fn with_config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Uses a cache of `bytes` inside the enclave, in this way.
    pub fn with_warm_store(self, mode: Mode, bytes: usize) -> Self {
        Self { terms: Terms { mode, warm_bytes: Some(bytes), ..self.terms }, ..self }
    }

    /// Leaves pages **readable**, and only detects changes. A file that was made so is always opened so.
    pub fn with_integrity_only(self) -> Self {
        Self { protection: Protection::IntegrityOnly, ..self }
    }

    /// Refuses a file that is neither in the state of `token`, nor descends from it. This is for a token
    /// from another machine: a store checks those that it has seen on this one by itself.
    pub fn with_token(mut self, token: Token) -> Self {
        self.tokens.given = Some(token);
        self
    }

    /// Takes the file as it is, even if it is older than one that has been seen. This restores a backup.
    pub fn with_rollback_accepted(mut self) -> Self {
        self.tokens.accepts_rollback = true;
        self
    }

    /// Leaves the file as it is, and shares it with others who only read.
    pub fn with_read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Keeps the tokens that have been seen under `folder`, in place of `$XDG_STATE_HOME`.
    pub fn with_state_home(mut self, folder: impl AsRef<Path>) -> Self {
        self.tokens.state_home = Some(folder.as_ref().into());
        self
    }
}

/// A connection to a database of its own. Dropping it rolls back any open transaction.
pub struct Store {
    session: Session,
    runtime: RuntimeKind,
    inbox: Inbox,
    interrupt: InterruptHandle,
    last_row_id: i64,
}

/// A valid statement. A [`Store`] keeps the 64 that it has last used compiled.
#[derive(Clone, Debug)]
pub struct Statement {
    sql: String,
    parameters: Vec<String>,
    columns: Vec<String>,
}

impl Statement {
    /// The number of values that it takes. Named parameters count in the order of their first use.
    pub fn parameters(&self) -> usize {
        self.parameters.len()
    }

    /// The name of each, such as `:age`. That of a `?` is empty.
    pub fn parameter_names(&self) -> &[String] {
        &self.parameters
    }

    /// The names of its result's columns, as of when it was prepared.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }
}

impl Store {
    /// Opens the file, or creates it. `key` has 16, 24 or 32 bytes. No other store can have it open.
    /// A file that cannot be written is opened for reading.
    ///
    /// Fails if the file is older than one that this user has opened on this machine.
    pub fn open(path: impl AsRef<Path>, key: &[u8], options: &Options) -> Result<Self, Error> {
        Self::start(Some((path.as_ref(), key_of(key)?)), options)
    }

    /// A new database in the host's memory, under a random key.
    pub fn in_memory(options: &Options) -> Result<Self, Error> {
        Self::start(None, options)
    }

    /// Uses the database that has this `id` on the server at `address`, which knows you by `key`. A
    /// statement waits up to a minute for another client's transaction.
    #[cfg(feature = "cli")]
    pub fn connect(
        address: &str,
        id: &str,
        key: &[u8],
        trust: &crate::remote::Trust,
        options: &Options,
    ) -> Result<Self, Error> {
        let id = sealstone_crypto::IdKind::Database.parse(id).map_err(Error::invalid)?;
        let (key, inbox, interrupt) = (key_of(key)?, Inbox::default(), InterruptHandle::new());
        let tokens = &TokenOptions { notices: inbox.notices(), ..options.tokens.clone() };
        let wanted = crate::serving::Wanted::Database { by_rdma: false };
        let session = trust
            .connect(address, &key, wanted, &inbox.notices(), Some(&interrupt))
            .and_then(|client| Session::join(client, id, tokens, std::time::Duration::from_mins(1)))
            .map_err(Error::of_statement)?;
        Ok(Self { session, runtime: RuntimeKind::Auto, inbox, interrupt, last_row_id: 0 })
    }

    fn start(file: Option<(&Path, Key)>, options: &Options) -> Result<Self, Error> {
        let inbox = Inbox::default();
        let runtime = options.config.start(inbox.notices())?;
        let kind = runtime.kind();
        let tokens = &TokenOptions { notices: inbox.notices(), ..options.tokens.clone() };
        let path = file.as_ref().map(|&(path, _)| path);
        let source = file.map(|(path, key)| Source {
            path,
            key,
            tokens,
            is_read_only: options.is_read_only,
        });
        let opened = local::open(source, options.protection, runtime, &options.terms)
            .map_err(Error::of_setup)?;
        if let Some(warning) = path.and_then(|path| opened.warning(path)) {
            inbox.notices().give(warning);
        }
        let interrupt = InterruptHandle::new();
        opened.call_area.lock().set_requester(Some(Arc::new(interrupt.clone())));
        Ok(Self { session: opened.session, runtime: kind, inbox, interrupt, last_row_id: 0 })
    }

    /// The notices since the last call, such as that a damaged copy of the file's header was repaired.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.inbox.take()
    }

    /// The runtime that was started, which is `Auto` only for a server's database.
    pub fn runtime(&self) -> RuntimeKind {
        self.runtime
    }

    /// A handle with which another thread can stop a statement. With a server, that ends the connection.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.interrupt.clone()
    }

    /// Whether `BEGIN` has come, and neither a commit nor a rollback since.
    pub fn is_in_transaction(&self) -> bool {
        self.session.is_in_transaction
    }

    /// The row id of the last insertion, as of the last statement that has run to its end.
    pub fn last_row_id(&self) -> i64 {
        self.last_row_id
    }

    /// Compiles one statement.
    pub fn prepare(&mut self, sql: &str) -> Result<Statement, Error> {
        self.interrupt.reset();
        let (parameters, columns) = self.session.prepare(sql).map_err(Error::of_statement)?;
        Ok(Statement { sql: sql.into(), parameters, columns })
    }

    /// Runs it with `values` for its parameters, and returns how many rows it has changed.
    pub fn execute(&mut self, statement: &Statement, values: &[Value<'_>]) -> Result<u64, Error> {
        self.interrupt.reset();
        let ran = self.session.execute(&statement.sql, values);
        let effect = ran.map_err(Error::of_statement)?;
        self.last_row_id = effect.last_row_id;
        Ok(effect.changes)
    }

    /// Runs it, and returns its rows.
    pub fn query(
        &mut self,
        statement: &Statement,
        values: &[Value<'_>],
    ) -> Result<Vec<Vec<Value<'static>>>, Error> {
        let mut rows = Vec::new();
        self.for_each(statement, values, |row| {
            rows.push(row.iter().cloned().map(Value::into_owned).collect())
        })?;
        Ok(rows)
    }

    /// Runs it, and passes on its rows as they come.
    pub fn for_each(
        &mut self,
        statement: &Statement,
        values: &[Value<'_>],
        mut on_row: impl FnMut(&[Value<'_>]),
    ) -> Result<(), Error> {
        self.try_for_each(statement, values, |row| {
            on_row(row);
            ControlFlow::Continue(())
        })
    }

    /// The same, until `on_row` breaks.
    ///
    /// A statement with `RETURNING` makes all its changes before its first row. They stay if this returns
    /// `Ok`. If it is stopped before it could commit them, they are undone, which is an error of the
    /// kind [`Interrupted`](crate::ErrorKind::Interrupted).
    pub fn try_for_each(
        &mut self,
        statement: &Statement,
        values: &[Value<'_>],
        mut on_row: impl FnMut(&[Value<'_>]) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.interrupt.reset();
        let (mut width, mut has_enough) = (1, false);
        let ran = self.session.run(&statement.sql, values, true, &mut |names, rows| {
            self.interrupt.check()?;
            width = width.max(names.len());
            let values = rows.values().collect::<anyhow::Result<Vec<_>>>()?;
            has_enough = values.chunks(width).try_for_each(&mut on_row).is_break();
            ensure!(!has_enough, Interrupted);
            Ok(())
        });
        match ran {
            Ok(effect) => self.last_row_id = effect.last_row_id,
            Err(error) if has_enough && error.is::<Interrupted>() => {}
            Err(error) => return Err(Error::of_statement(error)),
        }
        Ok(())
    }

    /// Runs statements that have no parameters, up to the first that fails, and drops their rows.
    pub fn run_script(&mut self, sql: &str) -> Result<(), Error> {
        self.interrupt.reset();
        let mut script = Script::default();
        script.push(sql);
        while let Some((line, sql)) = script.next_statement(true) {
            (self.interrupt.check())
                .and_then(|()| self.session.execute(sql, &[]))
                .with_context(|| format!("line {line}"))
                .map_err(Error::of_statement)?;
        }
        Ok(())
    }

    /// Names the last commit, unless the database is in memory. Keep it where the file's host cannot
    /// change it.
    pub fn token(&self) -> Option<Token> {
        self.session.token
    }
}
