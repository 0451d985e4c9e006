//! An owner's or an analyst's end of the channel.

use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sealstone_crypto::channel::{self, Channel, Handshake, Identity, MAX_PAYLOAD_BYTES};
use sealstone_crypto::{Key, Public, Zeroizing};
use sealstone_protocol::client::{BANNER, Greeting, Order, Reply};

use super::{Expectations, frames};
use crate::database::{Decoder, OnBatch};
use crate::key_file::random_bytes;
use crate::terminal::{notice, quote};

/// A server greets without asking its enclave, and so even while that is busy.
const GREETING_PATIENCE: Duration = Duration::from_secs(15);
const ALTERED: &str = "a frame from the server has been altered, replayed or dropped";

pub(crate) struct Client {
    line: Line,
    channel: Channel,
}

/// At most one of these has anything.
#[derive(Default)]
pub(crate) struct Received {
    rows: Vec<u8>,
    fixed_rows: Vec<u8>,
}

impl Received {
    pub(crate) fn decode(self, on_batch: OnBatch<'_>) -> Result<()> {
        let mut decoder = Decoder::new(on_batch);
        self.rows.chunks(1 << 20).try_for_each(|part| decoder.push(part))?;
        if !self.fixed_rows.is_empty() {
            decoder.push_fixed(&self.fixed_rows)?;
        }
        decoder.finish()
    }
}

struct Line {
    stream: TcpStream,
    patience: Duration,
}

impl Client {
    /// Nothing is sent before the server has met the `expectations`. Without any, all servers do.
    pub(crate) fn connect(
        address: &str,
        key: &Key,
        expectations: Option<&Expectations>,
        patience: Duration,
    ) -> Result<Self> {
        let (mut line, greeting) =
            Line::open(address).with_context(|| format!("cannot connect to {address}"))?;
        attest(&greeting, expectations).with_context(|| format!("cannot trust {address}"))?;
        line.patience = patience;
        let mut handshake =
            Handshake::initiate(&Identity::of(key), greeting.public, Key::of(&*random_bytes()?));
        line.write(&handshake.write().context("the server's key is not valid")?)?;
        handshake
            .read(&line.read()?)
            .ok()
            .context("the server does not hold the key that it has shown")?;
        line.write(&handshake.write()?)?;
        let mut client = Self { line, channel: handshake.finish()? };
        client.replies().map(|_| client)
    }

    /// The key of the enclave, which is new at each of its starts.
    pub(crate) fn enclave(&self) -> Public {
        self.channel.peer()
    }

    /// Returns any result, once the enclave has said that it is whole.
    pub(crate) fn order(&mut self, order: &Order) -> Result<Received> {
        let mut buffer = Zeroizing::new(vec![0; MAX_PAYLOAD_BYTES]);
        let too_long = || {
            format!(
                "the statement or the policy is longer than the limit of {MAX_PAYLOAD_BYTES} bytes"
            )
        };
        let payload = postcard::to_slice(order, &mut buffer).ok().with_context(too_long)?;
        self.line.write(&self.channel.seal(payload)?)?;
        self.replies()
    }

    fn replies(&mut self) -> Result<Received> {
        let mut received = Received::default();
        loop {
            let payload = self.channel.open(&self.line.read()?).ok().context(ALTERED)?;
            match postcard::from_bytes(&payload).context("the enclave's reply cannot be decoded")? {
                Reply::Rows(part) => received.rows.extend(part),
                Reply::FixedRows(part) => received.fixed_rows.extend(part),
                Reply::Done => return Ok(received),
                Reply::Refused(reason) => bail!("{reason}"),
            }
        }
    }
}

fn attest(greeting: &Greeting, expectations: Option<&Expectations>) -> Result<()> {
    match (&greeting.quote, expectations) {
        (_, None) => {
            notice("warning: with --insecure-simulation, the server may read all keys and rows");
            Ok(())
        }
        (None, _) => bail!(
            "its runtime, {}, has no quote and protects nothing; --insecure-simulation accepts that",
            quote(&greeting.runtime)
        ),
        (Some(quote), Some(expectations)) => {
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
            expectations.check(quote, channel::report_data(greeting.public), now)
        }
    }
}

impl Line {
    fn open(address: &str) -> Result<(Self, Greeting)> {
        let mut connected = Err(anyhow!("it has no address"));
        for address in address.to_socket_addrs()? {
            connected =
                connected.or_else(|_| Ok(TcpStream::connect_timeout(&address, GREETING_PATIENCE)?));
        }
        let line = Self { stream: connected?, patience: GREETING_PATIENCE };
        line.stream.set_nodelay(true)?;
        line.stream.set_write_timeout(Some(GREETING_PATIENCE))?;
        const FOREIGN: &str = "it is not a Sealstone server, or is one of another version";
        ensure!(line.read().context(FOREIGN)? == BANNER, FOREIGN);
        let greeting = postcard::from_bytes(&line.read()?).context(FOREIGN)?;
        Ok((line, greeting))
    }

    fn write(&self, frame: &[u8]) -> Result<()> {
        // Without its cause, or a broken pipe would pass for a reader that has seen enough.
        frames::write(&mut &self.stream, frame)
            .map_err(|error| anyhow!("cannot write to the server: {error}"))
    }

    fn read(&self) -> Result<Vec<u8>> {
        let read = || {
            frames::read(&self.stream, self.patience).map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => anyhow!("the server has hung up before the end"),
                ErrorKind::TimedOut => {
                    anyhow!("the server has not answered in {:?}", self.patience)
                }
                _ => anyhow!("cannot read from the server: {error}"),
            })
        };
        let frame = read()?;
        ensure!(
            !frame.is_empty(),
            "the server has hung up, saying: {:.200}",
            String::from_utf8_lossy(&read()?)
        );
        Ok(frame)
    }
}
