//! A client's connection, which carries frames by TCP or by RDMA.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use sealstone_protocol::client::{BANNER, Greeting};

use super::{frames, rdma};

/// A server greets without asking its enclave, and so even while that is busy.
const GREETING_PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Wire {
    link: Option<rdma::Link>,
    stream: TcpStream,
    pub(super) patience: Duration,
}

impl Wire {
    /// The greeting comes with any collateral that the server passes on.
    pub(super) fn open(address: &str) -> Result<(Self, Greeting, Vec<u8>)> {
        let mut connected = Err(anyhow!("it has no address"));
        for address in address.to_socket_addrs()? {
            connected =
                connected.or_else(|_| Ok(TcpStream::connect_timeout(&address, GREETING_PATIENCE)?));
        }
        let mut wire = Self { link: None, stream: connected?, patience: GREETING_PATIENCE };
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
        // Without its cause, or a broken pipe would pass for a reader that has seen enough.
        written.map_err(|error| {
            self.farewell().unwrap_or_else(|| anyhow!("cannot write to the server: {error}"))
        })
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
