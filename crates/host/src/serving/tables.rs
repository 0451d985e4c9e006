//! The host's part in serving tables: it passes frames and files to the enclave, and frames back.

use std::io::{self, Seek, Write};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use sealstone_protocol::relay::{Relay, Relayed};
use sealstone_protocol::{Answer, Size, Task};
use sealstone_runtime::switchless::Requester;
use sealstone_runtime::{Runtime, bytes_of, random_bytes};
use sealstone_terminal::notice;

use super::connections::Connection;
use super::listener::{Limits, Server, Service};
use super::turn::{HAS_LEFT, Turns};
use super::{ServedCatalog, frames};

/// Beyond this, a sealed result waits in a file that has no name.
const SPOOL_MEMORY_BYTES: usize = 4 << 20;

struct Tables {
    runtime: Runtime,
    turns: Turns,
    catalog: ServedCatalog,
    limits: Limits,
}

pub(crate) fn serve_tables(
    runtime: Runtime,
    catalog: ServedCatalog,
    limits: Limits,
) -> Result<Server> {
    Server::start(runtime.kind(), false, &limits, |target| {
        let relay = Relay::Start { entropy: *random_bytes()?, target };
        // SAFETY: it points to nothing.
        let started = relayed(unsafe { runtime.run(Task::Serve(relay), &mut |_| Ok(())) }?.answer)?;
        Ok((Tables { runtime, turns: Turns::default(), catalog, limits }, started))
    })
}

fn relayed(answer: Answer) -> Result<Relayed> {
    let Answer::Relayed(relayed) = answer else { bail!("the enclave answered another question") };
    Ok(relayed)
}

impl Service for Tables {
    fn run_session(&self, connection: &Connection<'_>) -> Result<()> {
        let ended = self.relay_all(connection);
        self.runtime.receive(connection.number, &[], &mut |_| Ok(()))?;
        ended
    }
}

// Frames are sent only once the enclave is free again, so that a slow client delays no other.
impl Tables {
    fn relay_all(&self, connection: &Connection<'_>) -> Result<()> {
        let mut stream = &*connection.stream;
        while let Some(frame) =
            frames::read_request(stream, self.limits.idle).context("no frame has come")?
        {
            let mut replies = Vec::new();
            let mut keep = |reply: &[u8]| Ok(frames::write(&mut replies, reply)?);
            let mut relayed = self.runtime.receive(connection.number, &frame, &mut keep)?;
            stream.write_all(&replies)?;
            if let Relayed::Needs(names) = &relayed {
                connection.take_seat()?;
                relayed = self.offer(names, connection)?;
                connection.leave_seat();
            }
            ensure!(relayed == Relayed::Open, "the enclave has refused a frame");
        }
        Ok(())
    }

    /// Has the enclave carry out a request that it has allowed, on the tables of these `names`.
    fn offer(&self, names: &[String], connection: &Connection<'_>) -> Result<Relayed> {
        let take = |name: &String| {
            self.catalog.take(name).inspect_err(|error| notice(format_args!("{error:#}"))).ok()
        };
        let taken: Vec<_> = names.iter().map(take).collect();
        let files = Relay::Files {
            connection: connection.number,
            tables: taken.iter().map(|table| table.as_ref().map(|table| table.offer())).collect(),
            ticks_per_second: self.runtime.ticks_per_second(),
        };
        let mut spool = tempfile::spooled_tempfile(SPOOL_MEMORY_BYTES);
        let mut bytes = 0;
        let mut keep = |message: &[u32]| {
            let frame = bytes_of(message)?;
            let limit = self.limits.result_bytes;
            bytes += frame.len();
            ensure!(bytes <= limit, "the result is longer than the limit of {}", Size(limit));
            frames::write(&mut spool, frame).context("cannot keep the result")
        };

        let turn = self.turns.take(&connection.stream)?;
        let start = Instant::now();
        let watch = || {
            let limit = self.limits.statement;
            ensure!(
                start.elapsed() <= limit,
                "the statement has taken longer than the limit of {limit:?}"
            );
            ensure!(!connection.stream.has_left(), HAS_LEFT);
            Ok(())
        };
        // SAFETY: `taken` holds the files throughout.
        let outcome = unsafe { self.runtime.run_watched(Task::Serve(files), &mut keep, &watch) }?;
        drop(turn);
        spool.rewind()?;
        io::copy(&mut spool, &mut &*connection.stream)?;
        relayed(outcome.answer)
    }
}
