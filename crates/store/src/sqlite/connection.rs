//! A connection, which runs one statement at a time.

use alloc::boxed::Box;
use alloc::format;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ptr;

use libsqlite3_sys::{self as ffi, sqlite3};
use sealstone_protocol::store::{Effect, MAX_VALUE_BYTES, RefusalKind};

use super::hooks::Hooks;
use super::{
    Database, Error, Result, Role, Statement, Value, heap, math, pragmas, roles, script, vfs,
};

/// So many compiled statements are kept, if their texts are no longer than this.
const KEPT_STATEMENTS: usize = 64;
const KEPT_BYTES: usize = 8 << 10;

/// SQLite's own cache of each connection, which holds the pages being changed. Sorts spill beyond it.
/// It is at most this share of SQLite's heap.
const CACHE_BYTES: usize = 4 << 20;
const CACHES_PER_HEAP: usize = 16;

/// A connection to a [`Database`], or to a [plain](Self::plain) one. Dropping it rolls back.
pub struct Connection {
    pub(super) raw: *mut sqlite3,
    /// The one that was prepared last is last.
    statements: Vec<Statement>,
    is_running: bool,
    changes_at_start: i64,
    /// Never cloned. SQLite points to it, which a `Box` would not allow.
    hooks: Rc<Hooks>,
    database: Option<Database>,
}

// SAFETY: SQLite lets a connection and its statements move between threads together, and only they
// point to the hooks, whose function may move.
unsafe impl Send for Connection {}

impl Connection {
    /// To a new database of ordinary SQLite in memory, for comparison.
    pub fn plain() -> Result<Self> {
        let mut connection = Self::open(c":memory:", None, Role::Administrator)?;
        connection.run("PRAGMA temp_store = MEMORY", &[], &mut |_| ()).and(Ok(connection))
    }

    /// Spares this process's SQLite the counting of its memory, as an image's is spared. It has an effect
    /// only before SQLite's first use.
    pub fn spare_statistics() {
        // SAFETY: this option takes an integer, which only sets a flag.
        unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
    }

    pub(super) fn to(database: Database, role: Role, is_sole: bool) -> Result<Self> {
        let mut connection = Self::open(vfs::MAIN, Some(database), role)?;
        let cache = format!(
            "cache_size = -{}",
            CACHE_BYTES.min(heap::limit_bytes() / CACHES_PER_HEAP) >> 10
        );
        let sole =
            ["locking_mode = EXCLUSIVE", "journal_size_limit = 0"].into_iter().filter(|_| is_sole);
        connection.hooks.would_wait.set(true);
        for pragma in sole.chain(["mmap_size = 1073741824", &cache]) {
            connection.run(&format!("PRAGMA {pragma}"), &[], &mut |_| ())?;
        }
        connection.hooks.would_wait.set(false);
        // SAFETY: the connection is open, and is closed before the hooks are dropped.
        let status = unsafe { connection.hooks.install(connection.raw) };
        connection.check(status).map(|()| connection)
    }

    pub(super) fn open(name: &CStr, database: Option<Database>, role: Role) -> Result<Self> {
        let flags = roles::access(role) | ffi::SQLITE_OPEN_NOMUTEX;
        let vfs = database.as_ref().map_or(ptr::null(), |database| database.0.name.as_ptr());
        let (mut raw, hooks) = (ptr::null_mut(), Rc::new(Hooks { role, ..Hooks::default() }));
        // SAFETY: the names are strings. `drop` closes what comes back, even after a failure.
        let status = unsafe { ffi::sqlite3_open_v2(name.as_ptr(), &mut raw, flags, vfs) };
        let connection = Self {
            raw,
            statements: Vec::new(),
            is_running: false,
            changes_at_start: 0,
            hooks,
            database,
        };
        connection.check(status)?;
        // SAFETY: the connection is open.
        connection.check(unsafe { math::install(raw) }).map(|()| connection)
    }

    /// Has long statements fail once `is_cancelled` says so.
    pub fn cancel_when(&mut self, is_cancelled: impl Fn() -> bool + Send + 'static) {
        self.hooks.is_cancelled.replace(Some(Box::new(is_cancelled)));
    }

    /// Stops any statement, and compiles the one in `sql`, unless it has lately.
    pub fn prepare(&mut self, sql: &str) -> Result<&Statement> {
        self.stop()?;
        self.statements.pop_if(|last| last.sql.is_none());
        match self.statements.iter().rposition(|kept| kept.sql.as_deref() == Some(sql)) {
            Some(index) => self.statements[index..].rotate_left(1),
            None => {
                let statement = self.compile(sql)?;
                if self.statements.len() == KEPT_STATEMENTS {
                    self.statements.remove(0);
                }
                self.statements.push(statement);
            }
        }
        Ok(self.statement())
    }

    fn compile(&mut self, sql: &str) -> Result<Statement> {
        if sql.len() > MAX_VALUE_BYTES || sql.contains('\0') {
            return Err(Error::because("the statement is longer than 64 MiB, or holds a NUL"));
        }
        self.hooks.pragma.set(None);
        let (mut raw, mut end) = (ptr::null_mut(), sql.as_ptr().cast());
        // SAFETY: the connection is open, and the text has this length. A new statement or null comes back.
        let (status, statement) = unsafe {
            (
                ffi::sqlite3_prepare_v2(self.raw, end, sql.len() as c_int, &mut raw, &mut end),
                Statement::new(raw),
            )
        };
        self.check(status)?;
        let mut statement = statement.ok_or_else(|| Error::because("there is no statement"))?;
        if !script::is_blank(&sql[end.addr() - sql.as_ptr().addr()..]) {
            return Err(Error::because("there is more than one statement"));
        }
        // A pragma does some of its work while it is compiled.
        let pragma = self.hooks.pragma.take();
        pragma.as_deref().map_or(Ok(()), |name| self.check_pragma(name))?;
        statement.sql = (sql.len() <= KEPT_BYTES && pragma.is_none()).then(|| sql.into());
        statement.title = pragma.filter(|name| pragmas::is_ours(name));
        Ok(statement)
    }

    /// SQLite takes a pragma that it does not know for one that does nothing.
    fn check_pragma(&mut self, name: &str) -> Result<()> {
        // An image's SQLite lacks the last two, which do nothing without a write-ahead log.
        if pragmas::is_ours(name)
            || ["pragma_list", "wal_checkpoint", "wal_autocheckpoint"].contains(&name)
        {
            return Ok(());
        }
        let mut known = self.compile("PRAGMA pragma_list")?;
        while known.step() == ffi::SQLITE_ROW {
            if known.value(0) == Some(name.into()) {
                return Ok(());
            }
        }
        Err(pragmas::unknown(name))
    }

    /// Prepares `sql`, and binds `values` to its parameters. [`step`](Self::step) then runs it.
    pub fn start(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        let (wanted, given) = (self.prepare(sql)?.parameters(), values.len());
        if wanted != given {
            return Err(Error::because(format_args!(
                "the statement has {wanted} parameters, and {given} values are given"
            )));
        }
        for (index, value) in values.iter().enumerate() {
            let status = self.statement().bind(index, value);
            self.check(status)?;
        }
        // SAFETY: the connection is open.
        (self.is_running, self.changes_at_start) =
            (true, unsafe { ffi::sqlite3_total_changes64(self.raw) });
        Ok(())
    }

    /// Passes on the values of the next row, and tells whether there was one.
    pub fn step(&mut self, on_value: &mut dyn FnMut(Value<'_>)) -> Result<bool> {
        if !self.is_running {
            return Err(Error::because("no statement is running"));
        }
        let statement = self.statement();
        let outcome = match statement.step() {
            ffi::SQLITE_ROW => {
                match (0..statement.columns())
                    .try_for_each(|column| statement.value(column).map(&mut *on_value))
                {
                    Some(()) => return Ok(true),
                    None => self.check(ffi::SQLITE_NOMEM),
                }
            }
            ffi::SQLITE_DONE => Ok(()),
            status => self.check(status),
        };
        outcome.and(self.stop()).map(|()| false)
    }

    /// Runs `sql` to its end.
    pub fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        on_value: &mut dyn FnMut(Value<'_>),
    ) -> Result<()> {
        self.start(sql, values)?;
        while self.step(on_value)? {}
        Ok(())
    }

    /// Ends the statement that is running, if one is. If it has changed rows outside a transaction, that
    /// is undone, and is an error.
    pub fn stop(&mut self) -> Result<()> {
        if !core::mem::take(&mut self.is_running) {
            return Ok(());
        }
        self.hooks.forbids_commit.set(true);
        let status = self.statement().reset();
        self.hooks.forbids_commit.set(false);
        match status {
            ffi::SQLITE_CONSTRAINT => {
                Err(Error::new(RefusalKind::Interrupted, "the statement has been undone"))
            }
            status => self.check(status),
        }
    }

    /// The statement that was prepared last.
    pub fn last(&self) -> Option<&Statement> {
        self.statements.last()
    }

    fn statement(&mut self) -> &mut Statement {
        self.statements.last_mut().expect("one has been prepared")
    }

    /// What the last statement has done.
    pub fn effect(&self) -> Effect {
        // SAFETY: the connection is open.
        unsafe {
            // Other statements than INSERT, UPDATE and DELETE leave the count of an earlier one.
            let has_changes = ffi::sqlite3_total_changes64(self.raw) != self.changes_at_start;
            let changes = if has_changes { ffi::sqlite3_changes64(self.raw) as u64 } else { 0 };
            Effect { changes, last_row_id: ffi::sqlite3_last_insert_rowid(self.raw) }
        }
    }

    /// Whether a transaction or a statement is under way, for which others may have to wait.
    pub fn is_in_transaction(&self) -> bool {
        // SAFETY: the connection is open.
        self.is_running || unsafe { ffi::sqlite3_get_autocommit(self.raw) } == 0
    }

    pub(super) fn check(&self, status: c_int) -> Result<()> {
        if status == ffi::SQLITE_OK { Ok(()) } else { Err(self.explain(status)) }
    }

    #[cold]
    fn explain(&self, status: c_int) -> Error {
        let cause = self.database.as_ref().and_then(|database| {
            let mut state = database.0.state.lock();
            (state.pages.failure().map(|failure| (failure, true)))
                .or(state.cause.take().map(|cause| (cause, false)))
        });
        let (objection, may_pass) = (self.hooks.objection.take(), self.hooks.would_wait.take());
        let is_in_doubt = self.database.as_ref().is_some_and(|database| {
            core::mem::take(&mut database.0.state.lock().has_failed_commit)
        });
        let error = match (status, cause, objection) {
            (_, Some((failure, true)), _) => Error {
                reason: format!("the database has stopped, since {failure}"),
                ..failure.into()
            },
            (ffi::SQLITE_FULL, Some((cause, _)), _) => cause.into(),
            (ffi::SQLITE_AUTH, _, Some(objection)) => Error::because(objection),
            (ffi::SQLITE_READONLY, ..)
                if self.hooks.role == Role::Reader && self.database.is_some() =>
            {
                Error::because("the database is open to you only for reading")
            }
            (ffi::SQLITE_CONSTRAINT, ..) if self.hooks.is_cancelled() => {
                Error::new(RefusalKind::Interrupted, "interrupted")
            }
            (ffi::SQLITE_BUSY, ..) => Error {
                may_pass,
                ..Error::new(
                    RefusalKind::Busy,
                    "the database is locked by another client's transaction",
                )
            },
            (ffi::SQLITE_NOMEM, ..) => Error::new(
                RefusalKind::OutOfMemory,
                "out of memory; SQLite has a quarter of --memory",
            ),
            _ => {
                let kind = match status {
                    ffi::SQLITE_CONSTRAINT => RefusalKind::Constraint,
                    ffi::SQLITE_INTERRUPT => RefusalKind::Interrupted,
                    ffi::SQLITE_FULL | ffi::SQLITE_IOERR => RefusalKind::Storage,
                    _ => RefusalKind::Request,
                };
                // SAFETY: the connection is open or null, and the message is copied at once.
                let message = unsafe { CStr::from_ptr(ffi::sqlite3_errmsg(self.raw)) };
                Error::new(kind, message.to_string_lossy())
            }
        };
        Error { is_in_doubt, ..error }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        _ = self.stop();
        self.statements.clear();
        // SAFETY: it has no statement left, and is not used again.
        unsafe { ffi::sqlite3_close(self.raw) };
    }
}
