//! A client's connection, which carries frames by TCP or by RDMA.

use std::io::{self, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use sealstone_protocol::client::{BANNER, Greeting};

use super::{frames, rdma};
use crate::InterruptHandle;

/// A server greets without asking its enclave, and so even while that is busy.
const GREETING_PATIENCE: Duration = Duration::from_secs(15);
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Wire {
    link: Option<rdma::Link>,
    stream: TcpStream,
    pub(super) patience: Duration,
    /// What ends a wait for the server, beside that.
    pub(super) interrupt: Option<InterruptHandle>,
}

impl Wire {
    /// The greeting comes with any collateral that the server passes on.
    pub(super) fn open(address: &str) -> Result<(Self, Greeting, Vec<u8>)> {
        let mut connected = Err(anyhow!("it has no address"));
        for address in address.to_socket_addrs()? {
            connected =
                connected.or_else(|_| Ok(TcpStream::connect_timeout(&address, GREETING_PATIENCE)?));
        }
        let mut wire =
            Self { link: None, stream: connected?, patience: GREETING_PATIENCE, interrupt: None };
        wire.stream.set_nodelay(true)?;
        wire.stream.set_write_timeout(Some(GREETING_PATIENCE))?;
        const FOREIGN: &str = "it is not a Sealstone server, or is one of another version";
        let banner = match frames::read(&wire.stream, GREETING_PATIENCE) {
            Ok(banner) => banner,
            Err(error) if error.kind() == ErrorKind::TimedOut => bail!(FOREIGN),
            Err(error) => return Err(wire.explain(&error)),
        };
        ensure!(banner == BANNER, FOREIGN);
        let greeting: Greeting = postcard::from_bytes(&wire.read()?).ok().context(FOREIGN)?;
        let collateral = (0..greeting.collateral_frames).map(|_| wire.read());
        let collateral = collateral.collect::<Result<Vec<_>>>()?.concat();
        Ok((wire, greeting, collateral))
    }

    pub(super) fn switch_to_rdma(&mut self) -> Result<()> {
        rdma::check()?;
        self.write(rdma::REQUEST)?;
        let port = self.read()?;
        self.link = Some(rdma::Link::connect(&self.stream, &port, GREETING_PATIENCE)?);
        Ok(())
    }

    pub(super) fn write(&mut self, frame: &[u8]) -> Result<()> {
        let written = match &mut self.link {
            Some(link) => {
                link.outgoing()[..frame.len()].copy_from_slice(frame);
                link.send(frame.len())
            }
            None => frames::write(&mut &self.stream, frame).map_err(Error::from),
        };
        written.map_err(|error| self.explain_write(&error))
    }

    /// Writes `bytes` that are whole frames already.
    pub(super) fn write_frames(&mut self, bytes: &[u8]) -> Result<()> {
        self.stream.write_all(bytes).map_err(|error| self.explain_write(&error.into()))
    }

    /// Without its cause, or a broken pipe would pass for a reader that has seen enough.
    fn explain_write(&self, error: &Error) -> Error {
        self.farewell().unwrap_or_else(|| anyhow!("cannot write to the server: {error}"))
    }

    /// Returns once there is something to read, or fails once it has been interrupted.
    fn wait(&self, interrupt: &InterruptHandle) -> Result<()> {
        let start = Instant::now();
        self.stream.set_read_timeout(Some(INTERRUPT_INTERVAL))?;
        while start.elapsed() < self.patience {
            interrupt.check()?;
            match self.stream.peek(&mut [0]).map_err(|error| error.kind()) {
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {}
                _ => return Ok(()),
            }
        }
        Err(self.explain(&ErrorKind::TimedOut.into()))
    }

    /// What the server has said on hanging up, if that is waiting to be read.
    fn farewell(&self) -> Option<Error> {
        let read = || frames::read(&self.stream, Duration::from_millis(100)).ok();
        read().filter(Vec::is_empty).and_then(|_| read()).map(|reason| hung_up(&reason))
    }

    pub(super) fn read(&mut self) -> Result<Vec<u8>> {
        if let Some(link) = &mut self.link {
            match link.receive(&self.stream, self.patience).map_err(Error::downcast::<io::Error>) {
                Ok(frame) => return Ok(link.copy(frame)),
                // It may have said why.
                Err(Ok(error)) if error.kind() == ErrorKind::UnexpectedEof => {}
                Err(error) => {
                    return Err(error.map_or_else(|other| other, |error| self.explain(&error)));
                }
            }
        }
        self.interrupt.iter().try_for_each(|interrupt| self.wait(interrupt))?;
        let read =
            || frames::read(&self.stream, self.patience).map_err(|error| self.explain(&error));
        match read()? {
            frame if frame.is_empty() => Err(hung_up(&read()?)),
            frame => Ok(frame),
        }
    }

    fn explain(&self, error: &io::Error) -> Error {
        match error.kind() {
            ErrorKind::UnexpectedEof => anyhow!("the server has hung up before the end"),
            ErrorKind::TimedOut => anyhow!("the server has not answered in {:?}", self.patience),
            _ => anyhow!("cannot read from the server: {error}"),
        }
    }
}

fn hung_up(reason: &[u8]) -> Error {
    anyhow!("the server has hung up, saying: {:.200}", String::from_utf8_lossy(reason))
}
