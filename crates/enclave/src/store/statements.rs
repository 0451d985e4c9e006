//! Runs a client's statements, between encoded values and SQLite.

use alloc::vec::Vec;

use postcard::ser_flavors::Flavor;
use sealstone_protocol::store::{Answer, MAX_VALUE_BYTES, PART_BYTES, RefusalKind, Refused};
use sealstone_store::sqlite::{Connection, Result, Value};

/// A statement pauses once it has given this much, which with a last row of usual length fills a part.
const PAUSE_BYTES: usize = PART_BYTES - (4 << 10);

/// Appends what is encoded, and fails where a vector would panic for lack of memory.
pub(super) struct Growing<'a>(pub(super) &'a mut Vec<u8>);

impl Flavor for Growing<'_> {
    type Output = ();

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        let fits = self.0.len() + bytes.len() <= MAX_VALUE_BYTES + (512 << 10)
            && self.0.try_reserve(bytes.len()).is_ok();
        fits.then(|| self.0.extend_from_slice(bytes)).ok_or(postcard::Error::SerializeBufferFull)
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The next rows of the statement that is running.
pub(super) fn fetch<'a>(
    connection: &mut Connection,
    wants_names: bool,
    rows: &'a mut Vec<u8>,
) -> Result<Answer<'a>> {
    let (mut has_more, mut is_whole) = (true, true);
    while has_more && rows.len() < PAUSE_BYTES {
        has_more = connection.step(&mut |value| {
            is_whole &= postcard::serialize_with_flavor(&value, Growing(rows)).is_ok()
        })?;
        if !is_whole || rows.len() > MAX_VALUE_BYTES + PAUSE_BYTES {
            let stays = connection.stop().is_ok() && connection.effect().changes > 0;
            let changes = if stays { "; the statement's changes stay" } else { "" };
            let reason =
                format_args!("a row is longer than 64 MiB, or than memory allows{changes}");
            return Err(Refused::new(RefusalKind::OutOfMemory, reason));
        }
    }
    // Only now, since a step compiles the statement again if the schema has changed.
    let names =
        connection.last().filter(|_| wants_names).map(|statement| statement.names().collect());
    Ok(Answer::Rows {
        names: names.unwrap_or_default(),
        values: rows,
        effect: (!has_more).then(|| connection.effect()),
    })
}

/// Ends the statement that is running. Inside a transaction, what it has changed stays.
pub(super) fn stop(connection: &mut Connection) -> Result<Answer<'static>> {
    connection.stop()?;
    Ok(Answer::Rows { names: Vec::new(), values: &[], effect: Some(connection.effect()) })
}

/// Runs `sql` for each group of the `encoded` values.
pub(super) fn repeat(connection: &mut Connection, sql: &str, mut encoded: &[u8]) -> Result<()> {
    let (parameters, mut values) =
        (connection.prepare(sql)?.parameters().max(1), Vec::<Value<'_>>::new());
    while !encoded.is_empty() {
        values.clear();
        for _ in 0..parameters {
            let (value, rest) = postcard::take_from_bytes(encoded)
                .map_err(|_| Refused::because("the values cannot be decoded"))?;
            values.push(value);
            encoded = rest;
        }
        // Some may have run, so the whole must not be tried again.
        connection
            .run(sql, &values, &mut |_| ())
            .map_err(|refused| Refused { may_pass: false, ..refused })?;
    }
    Ok(())
}
