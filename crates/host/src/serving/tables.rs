//! The host's part in serving tables: it passes frames and files to the enclave, and frames back.

use std::io::{self, ErrorKind, Seek};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::TAG_BYTES;
use sealstone_protocol::client::PADDED_REPLY_BYTES;
use sealstone_protocol::relay::{Relay, Relayed};
use sealstone_protocol::{Answer, Size, Span, Task};

use super::connections::Connection;
use super::listener::{Limits, Server, Service};
use super::{Shelf, frames};
use crate::key_file::random_bytes;
use crate::runtime::{Runtime, bytes_of};
use crate::terminal::notice;

/// Beyond this, a sealed result waits in a file that has no name.
const SPOOL_MEMORY_BYTES: usize = 4 << 20;

struct Tables {
    /// An enclave takes one job at a time.
    runtime: Mutex<Runtime>,
    shelf: Shelf,
    limits: Limits,
}

pub(crate) fn serve_tables(mut runtime: Runtime, shelf: Shelf, limits: Limits) -> Result<Server> {
    runtime.set_time_limit(limits.statement);
    Server::start(runtime.kind(), false, &limits, |target| {
        let relay = Relay::Start { entropy: *random_bytes()?, target };
        // SAFETY: it points to nothing.
        let Answer::Relayed(started) =
            unsafe { runtime.run(Task::Serve(relay), &mut |_| Ok(())) }?.answer
        else {
            bail!("the enclave answered another question")
        };
        Ok((Tables { runtime: Mutex::new(runtime), shelf, limits }, started))
    })
}

impl Service for Tables {
    fn converse(&self, connection: &Connection<'_>) -> Result<()> {
        let mut has_entered = false;
        let ended = self.relay_all(connection, &mut has_entered);
        if has_entered {
            _ = self.relay(Relay::Close { connection: connection.number }, connection);
        }
        ended
    }
}

impl Tables {
    fn relay_all(&self, connection: &Connection<'_>, has_entered: &mut bool) -> Result<()> {
        let (number, stream) = (connection.number, &*connection.stream);
        loop {
            connection.set_busy(false);
            let frame = match frames::read(stream, self.limits.idle) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                frame => frame.context("no frame has come")?,
            };
            *has_entered = true;
            let mut relayed = self
                .relay(Relay::Frame { connection: number, frame: Span::of(&frame) }, connection)?;
            if let Relayed::Needs(names) = &relayed {
                let take = |name: &String| {
                    self.shelf
                        .take(name)
                        .inspect_err(|error| notice(format_args!("{error:#}")))
                        .ok()
                };
                let taken: Vec<_> = names.iter().map(take).collect();
                let tables = taken.iter().map(|table| table.as_ref().map(|table| table.offer()));
                let ticks_per_second = self.runtime().ticks_per_second();
                let files =
                    Relay::Files { connection: number, tables: tables.collect(), ticks_per_second };
                relayed = self.relay(files, connection)?;
            }
            ensure!(relayed == Relayed::Open, "the enclave has refused a frame");
        }
    }

    fn runtime(&self) -> std::sync::MutexGuard<'_, Runtime> {
        self.runtime.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Frames are sent only once the enclave is free again, so that a slow client delays no other.
    fn relay(&self, relay: Relay, connection: &Connection<'_>) -> Result<Relayed> {
        let (mut spool, mut bytes) = (tempfile::spooled_tempfile(SPOOL_MEMORY_BYTES), 0);
        let mut keep = |message: &[u32]| {
            let (frame, limit) = (bytes_of(message)?, self.limits.result_bytes);
            bytes += frame.len();
            ensure!(bytes <= limit, "the result is longer than the limit of {}", Size(limit));
            frames::write(&mut spool, frame).context("cannot keep the result")
        };
        let has_files = matches!(relay, Relay::Files { .. });
        connection.set_busy(true);
        // SAFETY: `relay_all` holds the frame and the files throughout.
        let outcome = unsafe { self.runtime().run(Task::Serve(relay), &mut keep) }?;
        // Only one whose order has been allowed may take its time to read.
        connection.set_busy(
            has_files && bytes > PADDED_REPLY_BYTES + TAG_BYTES
                || matches!(outcome.answer, Answer::Relayed(Relayed::Needs(_))),
        );
        spool.rewind()?;
        io::copy(&mut spool, &mut &*connection.stream)?;
        let Answer::Relayed(relayed) = outcome.answer else {
            bail!("the enclave answered another question")
        };
        Ok(relayed)
    }
}
