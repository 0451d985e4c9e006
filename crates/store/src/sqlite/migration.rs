//! Brings a stored schema up to date.
//!
//! | Data version | Its schema |
//! |---|---|
//! | 0 | May have strings in double quotes, which no connection accepts |
//! | 1 | Has none, but in an index on a bare string |
//!
//! A migration changes the pages without committing them. It becomes durable with the next commit, so
//! that opening a database in order to read it leaves its file and its token as they are.

use alloc::vec::Vec;
use core::mem;

use super::{Connection, Database, Result, Role, Value, vfs};

const DATA_VERSION: u8 = 1;

/// If this fails, the database opens as it is, and the next opening tries again.
pub(super) fn run(database: &Database) {
    if database.with_pages(|pages| pages.data_version()) >= DATA_VERSION {
        return;
    }
    let is_durable = mem::replace(&mut database.0.state.lock().is_durable, false);
    database.with_pages(|pages| pages.set_makes_room(false));
    let migrated = requote_strings(database);
    let mut state = database.0.state.lock();
    state.is_durable = is_durable;
    state.pages.set_makes_room(true);
    if migrated.is_ok() {
        state.pages.set_data_version(DATA_VERSION);
    }
}

/// Before SQLite renames any column, it puts all the strings of the schema in single quotes.
fn requote_strings(database: &Database) -> Result<()> {
    let mut connection = Connection::open(vfs::MAIN, Some(database.clone()), Role::Administrator)?;
    let before = quoted_schema(&mut connection)?;
    if before.is_empty() {
        return Ok(());
    }
    for sql in [
        // Or a view of a table that is gone would be an error.
        "PRAGMA writable_schema = ON",
        "BEGIN",
        "CREATE TABLE [sealstone: migration] (a)",
        "ALTER TABLE [sealstone: migration] RENAME COLUMN a TO b",
        "DROP TABLE [sealstone: migration]",
    ] {
        connection.run(sql, &[], &mut |_| ())?;
    }
    // An index on nothing but a string would now take that for the name of a column, and fail to load.
    for name_and_sql in before.chunks(2) {
        let restore = "UPDATE sqlite_schema SET sql = ?2 WHERE type = 'index' AND name = ?1 \
            AND NOT EXISTS (SELECT 1 FROM pragma_index_info(?1))";
        connection.run(restore, name_and_sql, &mut |_| ())?;
    }
    // The whole schema must load without that leniency. Otherwise, dropping the connection rolls back.
    connection.run("PRAGMA writable_schema = RESET", &[], &mut |_| ())?;
    let end = if quoted_schema(&mut connection)? == before { "ROLLBACK" } else { "COMMIT" };
    connection.run(end, &[], &mut |_| ())
}

/// The name and the text of each statement of the schema that has a double quote.
fn quoted_schema(connection: &mut Connection) -> Result<Vec<Value<'static>>> {
    let mut values = Vec::new();
    let sql = "SELECT name, sql FROM sqlite_schema WHERE instr(sql, '\"')";
    connection.run(sql, &[], &mut |value| values.push(value.into_owned()))?;
    Ok(values)
}
