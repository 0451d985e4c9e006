//! Takes in a file of ordinary SQLite, which only a process that has files can.

use core::ffi::CStr;

use libsqlite3_sys as ffi;

use super::{AnyPages, Connection, Database, Error, Result, Role, Value, migration, vfs};
use crate::{Key, Segment};

/// Where a file says whether it has a write-ahead log, and what it says if it has none.
const JOURNAL_MODE_AT: u64 = 18;
const ROLLBACK_JOURNAL: [u8; 2] = [1, 1];

/// Commits the last commit of the file at `path` to `pages`, which must be new.
///
/// SQLite itself reads the file, under its locks and with what its write-ahead log holds.
pub fn import(path: &CStr, pages: AnyPages, randomness: Key) -> Result<()> {
    let mut source = Connection::open(path, None, Role::Reader)?;
    for sql in ["PRAGMA busy_timeout = 5000", "BEGIN", "SELECT count(*) FROM sqlite_schema"] {
        source.run(sql, &[], &mut |_| ())?;
    }
    let mut verdict = Value::Null;
    match source.run("PRAGMA quick_check(1)", &[], &mut |value| verdict = value.into_owned()) {
        // Only the file's own application has the collation or the function that the check needs.
        Err(error)
            if ["no such", "unknown function"]
                .iter()
                .any(|lack| error.reason.starts_with(lack)) => {}
        checked => checked?,
    }
    if let Value::Text(fault) = verdict
        && fault != "ok"
    {
        return Err(Error::because(format_args!("it is malformed: {fault}")));
    }
    let database = Database::new(pages, randomness, false)?;
    let target = Connection::open(vfs::MAIN, Some(database.clone()), Role::Administrator)?;
    let main = c"main".as_ptr();
    // SAFETY: both connections are open until the backup is finished.
    let status = unsafe {
        let backup = ffi::sqlite3_backup_init(target.raw, main, source.raw, main);
        if backup.is_null() {
            ffi::sqlite3_errcode(target.raw)
        } else {
            ffi::sqlite3_backup_step(backup, -1);
            ffi::sqlite3_backup_finish(backup)
        }
    };
    target.check(status)?;
    drop(target);
    database.with_pages(|pages| {
        pages.set_data_version(0);
        pages.write(Segment::DATA, JOURNAL_MODE_AT, &ROLLBACK_JOURNAL)
    })?;
    migration::run(&database);
    Ok(database.with_pages(|pages| pages.commit().map(drop))?)
}
