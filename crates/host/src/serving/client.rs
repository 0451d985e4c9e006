//! An owner's or an analyst's end of the channel.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::channel::{Channel, Handshake, Identity, MAX_PAYLOAD_BYTES};
use sealstone_crypto::{Key, Public, Zeroizing};
use sealstone_protocol::client::{ClientRequest, Greeting, Reply};
use sealstone_protocol::cluster::Schedule;
use sealstone_protocol::log::{Mark, Version};
use sealstone_protocol::policy::Policy;
use sealstone_protocol::store::Refused;
use sealstone_runtime::{Decoder, OnBatch, random_bytes};

use super::packets;
use super::tables::END_OF_LOG;
use super::wire::Wire;
use crate::InterruptHandle;
use crate::store::session::Line;

const UNDECODABLE: &str = "the enclave's reply cannot be decoded";
const ALTERED: &str = "a frame from the server has been altered, replayed or dropped";

/// The bytes of each, by its id.
type Segments = BTreeMap<Public, Vec<u8>>;

pub(crate) struct Client {
    wire: Wire,
    channel: Channel,
    /// What the server says that it serves.
    pub(crate) has_database: bool,
    /// That of the last frame from a database.
    payload: Zeroizing<Vec<u8>>,
}

/// What a client has come for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Tables,
    Database { by_rdma: bool },
    Either,
}

/// What the [`Reply`]s to one request have brought.
#[derive(Default)]
pub(crate) struct Received {
    pub(crate) threshold: Option<u32>,
    /// Each with its study.
    pub(crate) marks: Vec<(String, Mark)>,
    pub(crate) partners: Vec<Version>,
    rows: Vec<u8>,
    fixed_rows: Vec<u8>,
    policies: Vec<u8>,
    schedule: Vec<u8>,
    /// The last that has come.
    packet: Option<Vec<u8>>,
}

impl Received {
    /// All that the client had granted before its request.
    pub(crate) fn policies(&self) -> Result<Vec<Policy>> {
        postcard::from_bytes(&self.policies).context(UNDECODABLE)
    }

    pub(crate) fn schedule(&self) -> Result<Schedule> {
        postcard::from_bytes(&self.schedule).context(UNDECODABLE)
    }

    pub(crate) fn decode(self, on_batch: OnBatch<'_>) -> Result<()> {
        let mut decoder = Decoder::new(on_batch);
        self.rows.chunks(1 << 20).try_for_each(|part| decoder.push(part))?;
        if !self.fixed_rows.is_empty() {
            decoder.push_fixed(&self.fixed_rows)?;
        }
        decoder.finish()
    }
}

impl Client {
    /// Nothing is sent before the server's greeting, with any collateral, has passed `attest`.
    pub(crate) fn connect(
        address: &str,
        key: &Key,
        attest: &dyn Fn(&Greeting, &[u8]) -> Result<()>,
        wanted: Wanted,
        patience: Duration,
        interrupt: Option<&InterruptHandle>,
    ) -> Result<Self> {
        let (mut wire, greeting, collateral) =
            Wire::open(address).with_context(|| format!("cannot connect to {address}"))?;
        attest(&greeting, &collateral).with_context(|| format!("cannot trust {address}"))?;
        let served =
            if greeting.has_database { "a database, not tables" } else { "tables, not a database" };
        let has_database = greeting.has_database;
        let is_wanted = wanted == Wanted::Either || has_database == (wanted != Wanted::Tables);
        ensure!(is_wanted, "{address} serves {served}");
        if wanted == (Wanted::Database { by_rdma: true }) {
            wire.switch_to_rdma()?;
        }
        wire.patience = patience;
        wire.interrupt = interrupt.cloned();
        let mut handshake =
            Handshake::initiate(&Identity::of(key), greeting.public, Key::of(&*random_bytes()?));
        wire.write(&handshake.write().context("the server's key is not valid")?)?;
        handshake
            .read(&wire.read()?)
            .ok()
            .context("the server does not hold the key that it has shown")?;
        wire.write(&handshake.write()?)?;
        let mut client = Self {
            wire,
            channel: handshake.finish()?,
            has_database,
            payload: Zeroizing::default(),
        };
        client.replies().map(|_| client)
    }

    /// The key of the enclave, which is new at each of its starts.
    pub(crate) fn enclave(&self) -> Public {
        self.channel.peer()
    }

    /// Returns any result, once the enclave has said that it is whole. If the enclave itself says no,
    /// the error is a [`Refused`].
    pub(crate) fn request(&mut self, request: &ClientRequest) -> Result<Received> {
        let mut buffer = Zeroizing::new(vec![0; MAX_PAYLOAD_BYTES]);
        let too_long = || {
            format!(
                "the statement or the policy is longer than the limit of {MAX_PAYLOAD_BYTES} bytes"
            )
        };
        let payload = postcard::to_slice(request, &mut buffer).ok().with_context(too_long)?;
        self.wire.write(&self.channel.seal(payload)?)?;
        self.replies()
    }

    /// How far the enclave has written the audit log of `study`, if at all, and what the host has of each segment.
    pub(crate) fn fetch_log(&mut self, study: &str) -> Result<(Option<Mark>, Segments)> {
        let live =
            self.request(&ClientRequest::Log(study.into()))?.marks.pop().map(|(_, mark)| mark);
        let mut segments = Segments::new();
        loop {
            let frame = self.wire.read()?;
            if frame == END_OF_LOG {
                return Ok((live, segments));
            }
            let (&id, part) =
                frame.split_first_chunk().context("the server has garbled the audit log")?;
            segments.entry(Public(id)).or_default().extend(part);
        }
    }

    /// Sends the packets of a `block`, once the enclave has said that it is willing to take them.
    pub(crate) fn send_packets(&mut self, block: &[u8]) -> Result<()> {
        ensure!(packets::is_block(block), Refused::because("a block of packets has been altered"));
        self.wire.write_frames(block)
    }

    pub(crate) fn end_packets(&mut self) -> Result<()> {
        self.wire.write(packets::END)
    }

    /// The next that a task has sealed, until it is done.
    pub(crate) fn next_packet(&mut self) -> Result<Option<Vec<u8>>> {
        let mut received = Received::default();
        while received.packet.is_none() && self.take_reply(&mut received)? {}
        Ok(received.packet)
    }

    pub(crate) fn replies(&mut self) -> Result<Received> {
        let mut received = Received::default();
        while self.take_reply(&mut received)? {}
        Ok(received)
    }

    /// Tells whether another will follow.
    fn take_reply(&mut self, received: &mut Received) -> Result<bool> {
        let payload = self.channel.open(&self.wire.read()?).ok().context(ALTERED)?;
        match postcard::from_bytes(&payload).context(UNDECODABLE)? {
            Reply::Rows(part) => received.rows.extend(part),
            Reply::FixedRows(part) => received.fixed_rows.extend(part),
            Reply::Policies(part) => received.policies.extend(part),
            Reply::Schedule(part) => received.schedule.extend(part),
            Reply::Packet(packet) => received.packet = Some(packet.into()),
            Reply::Threshold(people) => received.threshold = Some(people),
            Reply::Logged(study, mark) => received.marks.push((study.into(), mark)),
            Reply::Partner(table) => received.partners.push(table),
            Reply::Done => return Ok(false),
            Reply::Refused(reason) => bail!(Refused::because(reason)),
        }
        Ok(true)
    }
}

impl Line for Client {
    fn exchange(&mut self, part: &[u8]) -> Result<&[u8]> {
        self.wire.write(&self.channel.seal(part)?)?;
        self.payload = self.channel.open(&self.wire.read()?).ok().context(ALTERED)?;
        Ok(&self.payload)
    }
}
