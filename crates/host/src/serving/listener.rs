//! What every server does: it takes connections, and greets them.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use sealstone_protocol::client::{BANNER, Greeting};
use sealstone_protocol::relay::Relayed;
use sealstone_runtime::{Kind, STACK_BYTES};
use sealstone_terminal::Notices;

use super::connections::{BUSY, Connection, Connections};
use super::{collateral, frames};

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) connections: usize,
    pub(crate) idle: Duration,
    pub(crate) statement: Duration,
    pub(crate) result_bytes: usize,
}

/// Passes the frames of a connection that has been greeted to an enclave, and back.
pub(crate) trait Service: Send + Sync {
    fn run_session(&self, connection: &Connection<'_>, activity: &Notices) -> Result<()>;
}

pub(crate) struct Server {
    pub(crate) greeting: Greeting,
    /// Read for each client, so that it can be renewed at any time.
    pub(crate) collateral: Option<PathBuf>,
    /// What the operator is told.
    pub(crate) activity: Notices,
    service: Box<dyn Service>,
    connections: Connections,
    idle: Duration,
}

impl Server {
    /// `start` makes an enclave of this `kind` serve, with a report for any target that it is given.
    pub(super) fn start<S: Service + 'static>(
        kind: Kind,
        has_database: bool,
        limits: &Limits,
        start: impl FnOnce(Option<Vec<u8>>) -> Result<(S, Relayed)>,
    ) -> Result<Self> {
        let start = |target| match start(target)? {
            (service, Relayed::Started { public, report }) => Ok((service, public, report)),
            _ => bail!("the enclave answered another question"),
        };
        let (service, public, quote) = match kind {
            #[cfg(has_images)]
            Kind::Hw => {
                let quoting = super::quoting::Quoting::open()?;
                let (service, public, report) = start(Some(quoting.target()?))?;
                (
                    service,
                    public,
                    Some(quoting.quote(&report.context("the enclave made no report")?)?),
                )
            }
            _ => start(None)?,
        };
        let greeting = Greeting {
            runtime: kind.to_string(),
            public,
            quote,
            collateral_frames: 0,
            has_database,
        };
        Ok(Self {
            greeting,
            collateral: None,
            activity: Notices::default(),
            service: Box::new(service),
            connections: Connections::new(limits.connections, limits.idle),
            idle: limits.idle,
        })
    }

    pub(crate) fn run(&self, listener: &TcpListener) -> ! {
        thread::scope(|scope| {
            loop {
                let started = listener.accept().and_then(|(stream, _)| {
                    match self.connections.admit(stream) {
                        Ok(connection) => thread::Builder::new()
                            .stack_size(STACK_BYTES)
                            .spawn_scoped(scope, move || self.attend(&connection))
                            .map(drop),
                        Err(stream) => {
                            self.activity
                                .give(format_args!("a connection has been turned away: {BUSY}"));
                            frames::write(&mut &stream, BANNER)
                                .map(|()| frames::hang_up(&stream, BUSY))
                        }
                    }
                });
                if let Err(error) = started {
                    self.activity.give(format_args!("cannot take a connection: {error}"));
                    thread::sleep(Duration::from_millis(100));
                }
            }
        })
    }

    /// Serves this one connection to its end.
    pub(crate) fn run_once(&self, stream: TcpStream) {
        self.connections.admit(stream).iter().for_each(|connection| self.attend(connection));
    }

    fn attend(&self, connection: &Connection<'_>) {
        let (start, number) = (Instant::now(), connection.number);
        let peer = connection
            .stream
            .peer_addr()
            .map_or("an unknown address".into(), |peer| peer.to_string());
        self.activity.give(format_args!(
            "connection {number} is from {peer}; {} open",
            self.connections.len()
        ));
        let ended = self
            .greet(&connection.stream)
            .and_then(|()| self.service.run_session(connection, &self.activity));
        let failure = match ended {
            _ if connection.is_evicted() => Some(BUSY.into()),
            ended => ended.err().map(|error| format!("{error:#}")),
        };
        let cause = failure.as_ref().map_or(String::new(), |failure| format!(": {failure}"));
        self.activity.give(format_args!(
            "connection {number} has ended after {:.1?}{cause}",
            start.elapsed()
        ));
        failure.inspect(|failure| frames::hang_up(&connection.stream, failure));
    }

    fn greet(&self, mut stream: &TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(self.idle))?;
        // A client may have its own.
        let collateral = self.collateral.as_deref().and_then(|path| {
            collateral::read_json(path)
                .inspect_err(|error| self.activity.give(format_args!("{error:#}")))
                .ok()
        });
        let parts = collateral.as_deref().unwrap_or_default().chunks(u16::MAX.into());
        let greeting =
            Greeting { collateral_frames: parts.len().try_into()?, ..self.greeting.clone() };
        let greeting = postcard::to_allocvec(&greeting)?;
        Ok([BANNER, &greeting]
            .into_iter()
            .chain(parts)
            .try_for_each(|frame| frames::write(&mut stream, frame))?)
    }
}
