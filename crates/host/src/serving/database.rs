//! The host's part in serving a database: it passes each frame to the desk, and one frame back.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sealstone_protocol::Span;
use sealstone_protocol::store::desk::{Action, MAX_SEALED_BYTES, Standing};

use super::connections::Connection;
use super::listener::{Limits, Server, Service};
use super::{frames, rdma};
use crate::runtime::Runtime;
use crate::runtime::desk::{Backing, Desk, Terms, Tray};
use crate::store::local::SharedDesk;
use crate::terminal::notice;

/// How long a client that keeps nobody waiting may be idle.
const REST: Duration = Duration::from_secs(24 * 3600);

/// How frames reach the enclave.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Transport {
    /// TCP, with one call into the enclave for each request
    Tcp,
    /// TCP, with a thread that stays inside, and keeps a core busy
    Polled,
    /// The same, and clients may use RDMA
    Rdma,
}

struct Database {
    desk: SharedDesk,
    transport: Transport,
    idle: Duration,
}

/// Serves the file at `path`, or else a database in memory that its owner is to create.
pub(crate) fn serve_database(
    runtime: Runtime,
    path: Option<&Path>,
    terms: Terms,
    transport: Transport,
    limits: &Limits,
) -> Result<(Server, SharedDesk)> {
    if transport == Transport::Rdma {
        rdma::check()?;
    }
    let open = |path: &Path| {
        Backing::open(path).with_context(|| format!("cannot open {}", path.display()))
    };
    let (backing, sealed) = (
        path.map_or_else(Backing::in_memory, open)?,
        path.map(|path| path.with_added_extension("sealed")),
    );
    let terms = Terms {
        polls: transport != Transport::Tcp,
        serves: true,
        sealed,
        time_limit: Some(limits.statement),
        ..terms
    };
    let mut shared = None;
    let server = Server::start(runtime.kind(), true, limits, |target| {
        let (mut desk, started) = Desk::new(runtime, backing, &terms, target)?;
        terms.sealed.iter().for_each(|path| unseal(&mut desk, path));
        let desk = shared.insert(SharedDesk::new(desk)).clone();
        Ok((Database { desk, transport, idle: limits.idle }, started))
    })?;
    Ok((server, shared.expect("the server has started")))
}

/// It is only a cache, so the server does without.
fn unseal(desk: &mut Desk, path: &PathBuf) {
    let mut unseal = || {
        ensure!(path.metadata()?.len() <= MAX_SEALED_BYTES as u64, "it is too long");
        let mut tray = Tray::new();
        let (_, len) = desk.hand_over(Action::Unseal, 0, &fs::read(path)?, &mut tray)?;
        ensure!(len == 0, "{}", String::from_utf8_lossy(&tray.bytes()[..len]));
        Ok(())
    };
    match path.exists().then(&mut unseal) {
        Some(Ok(())) => notice(format_args!("the database is open, from {}", path.display())),
        Some(Err(error)) => notice(format_args!(
            "the owner must grant the database again; {} is of no use: {error}",
            path.display()
        )),
        None => {}
    }
}

impl Service for Database {
    fn converse(&self, connection: &Connection<'_>) -> Result<()> {
        let mut tray = Tray::new();
        let ended = self.relay_all(connection, &mut tray);
        self.desk.lock().hand_over(Action::HangUp, connection.number, &[], &mut tray)?;
        match ended {
            Err(error)
                if error
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|cause| cause.kind() == ErrorKind::UnexpectedEof) =>
            {
                Ok(())
            }
            ended => ended,
        }
    }
}

const SILENT: &str = "no frame has come, so any open transaction has been rolled back";

impl Database {
    fn relay_all(&self, connection: &Connection<'_>, tray: &mut Tray) -> Result<()> {
        let (mut stream, mut patience) = (&*connection.stream, self.idle);
        let mut frame = frames::read(stream, patience).context(SILENT)?;
        if frame == rdma::REQUEST {
            ensure!(self.transport == Transport::Rdma, "it does not take RDMA");
            let mut link = rdma::Link::accept(stream, self.idle)?;
            loop {
                let frame = link.receive(stream, patience).context(SILENT)?;
                // SAFETY: the frame lies in the link's buffer.
                let len = unsafe { self.relay(connection, frame, link.outgoing(), &mut patience) }?;
                link.send(len)?;
            }
        }
        loop {
            // SAFETY: the frame is alive.
            let len = unsafe {
                self.relay(connection, Span::of(&frame), tray.bytes_mut(), &mut patience)
            }?;
            frames::write(&mut stream, &tray.bytes()[..len])?;
            frame = frames::read(stream, patience).context(SILENT)?;
        }
    }

    /// Returns the length of the answer in `room`, and sets how long to wait for the next frame.
    ///
    /// # Safety
    ///
    /// `frame` must be readable.
    unsafe fn relay(
        &self,
        connection: &Connection<'_>,
        frame: Span,
        room: &mut [u8],
        patience: &mut Duration,
    ) -> Result<usize> {
        connection.set_busy(true);
        let mut desk = self.desk.lock();
        // SAFETY: the caller vouches for the frame.
        let (standing, len) =
            unsafe { desk.exchange(Action::Frame, connection.number, frame, room) }?;
        desk.take_failure().inspect(|failure| notice(format_args!("{failure:#}")));
        connection.set_busy(false);
        ensure!(standing != Standing::Closed, "the enclave has refused a frame");
        *patience = if standing == Standing::Resting { REST } else { self.idle };
        Ok(len)
    }
}
