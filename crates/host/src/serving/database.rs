//! The host's part in serving a database: it passes each frame to the lobby or the call area, and one
//! frame back.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sealstone_files::Replacement;
use sealstone_protocol::Span;
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::store::switchless::{Action, MAX_SEALED_BYTES, Standing};
use sealstone_runtime::Runtime;
use sealstone_runtime::switchless::{
    Backing, CallArea, Lobby, ReplyBuffer, SealedFile, SharedCallArea, Terms,
};
use sealstone_terminal::{Notices, notice};

use super::connections::Connection;
use super::listener::{Limits, Server, Service};
use super::turn::Turns;
use super::{frames, rdma};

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
    lobby: Lobby,
    call_area: SharedCallArea,
    turns: Turns,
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
) -> Result<(Server, SharedCallArea)> {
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
        sealed: sealed.clone().map(|path| Arc::new(SealedGrant(path)) as _),
        time_limit: Some(limits.statement),
        ..terms
    };
    let mut shared = None;
    let server = Server::start(runtime.kind(), true, limits, |target| {
        let (mut call_area, started) = CallArea::new(runtime, backing, &terms, target)?;
        sealed.iter().for_each(|path| unseal(&mut call_area, path));
        let lobby = call_area.lobby();
        let call_area = shared.insert(SharedCallArea::new(call_area)).clone();
        Ok((
            Database { lobby, call_area, turns: Turns::default(), transport, idle: limits.idle },
            started,
        ))
    })?;
    Ok((server, shared.expect("the server has started")))
}

/// The file beside a database.
#[derive(Debug)]
struct SealedGrant(PathBuf);

impl SealedFile for SealedGrant {
    fn keep(&self, bytes: &[u8]) -> Result<()> {
        let Self(path) = self;
        if bytes.is_empty() && !path.exists() {
            return Ok(());
        }
        // Emptied first, since that is durable and a removal is not.
        let kept = Replacement::write_whole(path, bytes)
            .and_then(|()| if bytes.is_empty() { Ok(fs::remove_file(path)?) } else { Ok(()) });
        kept.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// It is only a cache, so the server does without.
fn unseal(call_area: &mut CallArea, path: &PathBuf) {
    let mut unseal = || {
        ensure!(path.metadata()?.len() <= MAX_SEALED_BYTES as u64, "it is too long");
        let mut reply_buffer = ReplyBuffer::default();
        let (_, len) =
            call_area.hand_over(Action::Unseal, 0, &fs::read(path)?, &mut reply_buffer)?;
        ensure!(len == 0, "{}", String::from_utf8_lossy(&reply_buffer.bytes()[..len]));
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
    fn run_session(&self, connection: &Connection<'_>, _: &Notices) -> Result<()> {
        let mut client = Client { connection, has_entered: false, patience: self.idle };
        let mut reply_buffer = ReplyBuffer::default();
        let ended = self.relay_all(&mut client, &mut reply_buffer);
        if client.has_entered {
            // The call area may be busy for long.
            connection.begin_to_end();
            self.call_area.lock().hand_over(
                Action::HangUp,
                connection.number,
                &[],
                &mut reply_buffer,
            )?;
        } else {
            self.lobby.receive(connection.number, &[], &mut |_| Ok(()))?;
        }
        let has_hung_up = |error: &anyhow::Error| {
            error
                .downcast_ref::<io::Error>()
                .is_some_and(|cause| cause.kind() == ErrorKind::UnexpectedEof)
        };
        ended.or_else(|error| if has_hung_up(&error) { Ok(()) } else { Err(error) })
    }
}

const SILENT: &str = "no frame has come, so any open transaction has been rolled back";
const REFUSED: &str = "the enclave has refused a frame";

struct Client<'a> {
    connection: &'a Connection<'a>,
    /// Whether it has a seat, and its frames go to the call area.
    has_entered: bool,
    /// How long to wait for its next frame.
    patience: Duration,
}

impl Database {
    fn relay_all(&self, client: &mut Client<'_>, reply_buffer: &mut ReplyBuffer) -> Result<()> {
        let mut stream = &*client.connection.stream;
        let mut frame = frames::read(stream, client.patience).context(SILENT)?;
        if frame == rdma::REQUEST {
            ensure!(self.transport == Transport::Rdma, "it does not take RDMA");
            let mut link = rdma::Link::accept(stream, self.idle)?;
            loop {
                let frame = link.receive(stream, client.patience).context(SILENT)?;
                let len = match client.has_entered {
                    // SAFETY: the frame lies in the link's buffer.
                    true => unsafe { self.relay_to_call_area(client, frame, link.outgoing()) },
                    false => self.relay_to_lobby(client, &link.copy(frame), link.outgoing()),
                }?;
                link.send(len)?;
            }
        }
        loop {
            let len = match client.has_entered {
                // SAFETY: the frame is alive.
                true => unsafe {
                    self.relay_to_call_area(client, Span::of(&frame), reply_buffer.bytes_mut())
                },
                false => self.relay_to_lobby(client, &frame, reply_buffer.bytes_mut()),
            }?;
            frames::write(&mut stream, &reply_buffer.bytes()[..len])?;
            frame = frames::read(stream, client.patience).context(SILENT)?;
        }
    }

    /// Returns the length of the answer in `room`.
    fn relay_to_lobby(
        &self,
        client: &mut Client<'_>,
        frame: &[u8],
        room: &mut [u8],
    ) -> Result<usize> {
        let mut len = 0;
        let relayed = self.lobby.receive(client.connection.number, frame, &mut |reply| {
            len = reply.len();
            room.get_mut(..len)
                .context("a frame is too long")
                .map(|room| room.copy_from_slice(reply))
        })?;
        self.lobby.take_failure().inspect(|failure| notice(format_args!("{failure:#}")));
        match relayed {
            Relayed::Open => {}
            Relayed::Entered => {
                client.connection.take_seat()?;
                client.connection.set_resting(true);
                client.has_entered = true;
                client.patience = REST;
            }
            _ => bail!(REFUSED),
        }
        Ok(len)
    }

    /// The same, for a client that has entered.
    ///
    /// # Safety
    ///
    /// `frame` must be readable.
    unsafe fn relay_to_call_area(
        &self,
        client: &mut Client<'_>,
        frame: Span,
        room: &mut [u8],
    ) -> Result<usize> {
        let connection = client.connection;
        connection.set_resting(false);
        let _turn = self.turns.take(&connection.stream)?;
        let mut call_area = self.call_area.lock();
        call_area.set_requester(Some(connection.stream.clone()));
        // SAFETY: the caller vouches for the frame.
        let exchanged =
            unsafe { call_area.exchange(Action::Frame, connection.number, frame, room) };
        call_area.set_requester(None);
        call_area.take_failure().inspect(|failure| notice(format_args!("{failure:#}")));
        let (standing, len) = exchanged?;
        ensure!(standing != Standing::Closed, REFUSED);
        connection.set_resting(standing == Standing::Resting);
        client.patience = if standing == Standing::Resting { REST } else { self.idle };
        Ok(len)
    }
}
