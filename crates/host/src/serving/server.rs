//! The host's part in serving: it passes frames and files to the enclave, and frames back.

use std::io::{self, ErrorKind, Seek};
use std::net::TcpListener;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::TAG_BYTES;
use sealstone_protocol::client::{BANNER, Greeting, PADDED_REPLY_BYTES};
use sealstone_protocol::relay::{Relay, Relayed};
use sealstone_protocol::{Answer, Size, Span, Task};

use super::connections::{Connection, Connections};
use super::{Shelf, frames};
use crate::key_file::random_bytes;
use crate::runtime::{Kind, Runtime, bytes_of};
use crate::terminal::notice;

/// Beyond this, a sealed result waits in a file that has no name.
const SPOOL_MEMORY_BYTES: usize = 4 << 20;

pub(crate) struct Limits {
    pub(crate) connections: usize,
    pub(crate) idle: Duration,
    pub(crate) statement: Duration,
    pub(crate) result_bytes: usize,
}

pub(crate) struct Server {
    /// An enclave takes one job at a time.
    runtime: Mutex<Runtime>,
    pub(crate) greeting: Greeting,
    shelf: Shelf,
    limits: Limits,
}

impl Server {
    pub(crate) fn start(mut runtime: Runtime, shelf: Shelf, limits: Limits) -> Result<Self> {
        runtime.set_time_limit(limits.statement);
        let start = |target| {
            let relay = Relay::Start { entropy: *random_bytes()?, target };
            // SAFETY: it points to nothing.
            match unsafe { runtime.run(Task::Serve(relay), &mut |_| Ok(())) }?.answer {
                Answer::Relayed(Relayed::Started { public, report }) => Ok((public, report)),
                _ => bail!("the enclave answered another question"),
            }
        };
        let (public, quote) = match runtime.kind() {
            #[cfg(has_images)]
            Kind::Hw => {
                let quoting = super::quoting::Quoting::open()?;
                let (public, report) = start(Some(quoting.target()?))?;
                (public, Some(quoting.quote(&report.context("the enclave made no report")?)?))
            }
            _ => (start(None)?.0, None),
        };
        let greeting = Greeting { runtime: Kind::to_string(&runtime.kind()), public, quote };
        Ok(Self { runtime: Mutex::new(runtime), greeting, shelf, limits })
    }

    pub(crate) fn run(&self, listener: &TcpListener) -> ! {
        let connections = Connections::new(self.limits.connections);
        thread::scope(|scope| {
            loop {
                let started = listener.accept().and_then(|(stream, _)| {
                    let connection = match connections.admit(stream) {
                        Ok(connection) => connection,
                        Err(stream) => {
                            return frames::write(&mut &*stream, BANNER)
                                .map(|()| frames::hang_up(&stream, "it is busy"));
                        }
                    };
                    thread::Builder::new()
                        .spawn_scoped(scope, move || self.attend(&connection))
                        .map(drop)
                });
                if let Err(error) = started {
                    notice(format_args!("cannot take a connection: {error}"));
                    thread::sleep(Duration::from_millis(100));
                }
            }
        })
    }

    fn attend(&self, connection: &Connection<'_>) {
        let mut has_entered = false;
        if let Err(error) = self.converse(connection, &mut has_entered) {
            frames::hang_up(&connection.stream, &format!("{error:#}"));
        }
        if has_entered {
            _ = self.relay(Relay::Close { connection: connection.number }, connection);
        }
    }

    fn converse(&self, connection: &Connection<'_>, has_entered: &mut bool) -> Result<()> {
        let (number, mut stream) = (connection.number, &*connection.stream);
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(self.limits.idle))?;
        frames::write(&mut stream, BANNER)?;
        frames::write(&mut stream, &postcard::to_allocvec(&self.greeting)?)?;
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
        // SAFETY: `converse` holds the frame and the files throughout.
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
