//! The page engine and SQLite on it, over cold stores that a test can watch, spoil and crash.

mod attacks;
mod clients;
mod crashes;
mod disk;
mod full_disk;
mod functions;
mod paging;
mod roles;
mod snapshots;
mod statements;

use sealstone_store::sqlite::{Connection, Result, Value};
use sealstone_store::{Mode, Options, Protection};

/// Every mode, with the smallest cache.
fn all_options() -> impl Iterator<Item = Options> {
    let with = |protection| {
        Mode::NAMES.iter().map(move |&(_, mode)| Options { protection, mode, ..tiny() })
    };
    [Protection::Encrypted, Protection::IntegrityOnly].into_iter().flat_map(with)
}

fn tiny() -> Options {
    Options { warm_bytes: 0, ..Options::default() }
}

fn query(connection: &mut Connection, sql: &str) -> Result<Vec<Value<'static>>> {
    let mut values = Vec::new();
    connection.run(sql, &[], &mut |value| values.push(value.into_owned())).map(|()| values)
}

#[track_caller]
fn script(connection: &mut Connection, sql: &str) {
    for statement in sql.split(';') {
        query(connection, statement).unwrap_or_else(|error| panic!("{statement}: {error}"));
    }
}

/// Xorshift: seeded, and good enough to vary a test.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % bound
    }
}
