//! The host's part in serving tables: it passes frames and files to the enclave, and frames back.

use std::io::{self, Seek, Write};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use sealstone_protocol::relay::{LOG_CONNECTION, Relay, Relayed};
use sealstone_protocol::{Answer, Size, Span, Task};
use sealstone_runtime::switchless::Requester;
use sealstone_runtime::{Runtime, bytes_of, random_bytes};
use sealstone_terminal::{Notices, quote};

use super::connections::Connection;
use super::listener::{Limits, Server, Service};
use super::packets::Packets;
use super::turn::{HAS_LEFT, Turns};
use super::{ServedCatalog, frames};
use crate::audit::LogStore;
use crate::clock;

/// Beyond this, a sealed result waits in a file that has no name.
const SPOOL_MEMORY_BYTES: usize = 4 << 20;

/// Follows the parts of an audit log, each of which is longer.
pub(super) const END_OF_LOG: &[u8] = b".";

struct Tables {
    runtime: Runtime,
    turns: Turns,
    catalog: ServedCatalog,
    logs: LogStore,
    limits: Limits,
}

pub(crate) fn serve_tables(
    runtime: Runtime,
    catalog: ServedCatalog,
    logs: LogStore,
    limits: Limits,
) -> Result<Server> {
    Server::start(runtime.kind(), false, &limits, |target| {
        let relay = Relay::Start { entropy: *random_bytes()?, target };
        // SAFETY: it points to nothing.
        let started = relayed(unsafe { runtime.run(Task::Serve(relay), &mut |_| Ok(())) }?.answer)?;
        Ok((Tables { runtime, turns: Turns::default(), catalog, logs, limits }, started))
    })
}

fn relayed(answer: Answer) -> Result<Relayed> {
    let Answer::Relayed(relayed) = answer else { bail!("the enclave answered another question") };
    Ok(relayed)
}

impl Service for Tables {
    fn run_session(&self, connection: &Connection<'_>, activity: &Notices) -> Result<()> {
        let ended = self.relay_all(connection, activity);
        self.runtime.receive(connection.number, &[], &mut |_| Ok(()))?;
        ended
    }
}

// Frames are sent only once the enclave is free again, so that a slow client delays no other.
impl Tables {
    fn relay_all(&self, connection: &Connection<'_>, activity: &Notices) -> Result<()> {
        let mut stream = &*connection.stream;
        while let Some(frame) =
            frames::read_request(stream, self.limits.idle).context("no frame has come")?
        {
            let mut replies = Vec::new();
            let mut keep = |reply: &[u8]| Ok(frames::write(&mut replies, reply)?);
            let mut relayed = self.runtime.receive(connection.number, &frame, &mut keep)?;
            // A revocation is acknowledged even if its entry must wait for room on the disk.
            if !matches!(relayed, Relayed::Needs(_) | Relayed::NeedsPackets(_))
                && let Err(error) = self.store_entries()
            {
                activity.give(format_args!("{error:#}"));
            }
            stream.write_all(&replies)?;
            match &relayed {
                Relayed::Needs(names) | Relayed::NeedsPackets(names) => {
                    connection.take_seat()?;
                    let packets = match relayed {
                        Relayed::NeedsPackets(_) => Packets::receive(stream, &self.limits)?,
                        _ => Packets::default(),
                    };
                    relayed = self.offer(names, &packets, connection, activity)?;
                    connection.leave_seat();
                }
                &Relayed::WantsLog(log) => {
                    self.store_entries()?;
                    self.logs
                        .send(log, |part| frames::write(&mut stream, part))
                        .context("cannot send the audit log")?;
                    frames::write(&mut stream, END_OF_LOG)?;
                    relayed = Relayed::Open;
                }
                _ => {}
            }
            ensure!(relayed == Relayed::Open, "the enclave has refused a frame");
        }
        Ok(())
    }

    /// Makes durable all that the enclave has recorded so far.
    fn store_entries(&self) -> Result<()> {
        self.logs.flush(|keep| {
            self.runtime.receive(LOG_CONNECTION, &clock::now_micros().to_le_bytes(), keep).map(drop)
        })
    }

    /// Has the enclave carry out a request that it has allowed, on the tables of these `names`.
    fn offer(
        &self,
        names: &[String],
        packets: &Packets,
        connection: &Connection<'_>,
        activity: &Notices,
    ) -> Result<Relayed> {
        let asked = Instant::now();
        let take = |name: &String| {
            self.catalog
                .take(name)
                .inspect_err(|error| activity.give(format_args!("{error:#}")))
                .ok()
        };
        let taken: Vec<_> = names.iter().map(take).collect();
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
        // No run is spent while its entry could not be stored.
        self.logs.flush(|_| Ok(()))?;
        let files = Relay::Files {
            connection: connection.number,
            tables: taken.iter().map(|table| table.as_ref().map(|table| table.offer())).collect(),
            packets: Span::of(&packets.spans),
            ticks_per_second: self.runtime.ticks_per_second(),
            now_micros: clock::now_micros(),
        };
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
        // SAFETY: `taken` holds the files throughout, and `packets` their own.
        let outcome = unsafe { self.runtime.run_watched(Task::Serve(files), &mut keep, &watch) };
        drop(turn);
        let (waited, worked) = (start - asked, start.elapsed());
        // No result leaves before its entries are durable.
        let outcome = self.store_entries().and(outcome)?;
        activity.give(format_args!(
            "connection {} has waited {waited:.1?} and worked {worked:.1?} on {}, for {bytes} bytes",
            connection.number,
            Vec::from_iter(names.iter().map(|name| quote(name))).join(", ")
        ));
        spool.rewind()?;
        io::copy(&mut spool, &mut &*connection.stream)?;
        relayed(outcome.answer)
    }
}
