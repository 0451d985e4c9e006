//! One client of a database: the parts of its messages, and what it may ask.

use alloc::vec::Vec;

use sealstone_crypto::channel::Channel;
use sealstone_crypto::{Public, Zeroizing, wipe};
use sealstone_protocol::store::desk::Standing;
use sealstone_protocol::store::{Answer, Ask, MAX_MESSAGE_BYTES, PART_BYTES, Part, Refused, Reply};
use sealstone_store::sqlite::{Connection, Result};
use sealstone_store::workloads;

use super::custody::Custody;
use super::statements::{self, Growing};
use crate::{Platform, door};

/// Buffers that have grown beyond this are not kept.
const KEPT_BYTES: usize = 2 * PART_BYTES;

pub(super) struct Client {
    /// The host, as its own client, has none.
    pub(super) channel: Option<Channel>,
    /// Its connection, and the opening that this is to.
    entered: Option<(Connection, u64)>,
    /// The changes of custody that it knows of. A host could otherwise hold back a grant until after a
    /// revocation.
    known_changes: u64,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    sent_bytes: usize,
    rows: Vec<u8>,
}

impl Client {
    pub(super) fn new(channel: Option<Channel>, known_changes: u64) -> Self {
        let (incoming, outgoing, rows) = Default::default();
        Self { channel, entered: None, known_changes, incoming, outgoing, sent_bytes: 0, rows }
    }

    fn peer(&self) -> Option<Public> {
        self.channel.as_ref().map(Channel::peer)
    }

    pub(super) fn leave_unless_admitted(&mut self, custody: &Custody) {
        let peer = self.peer();
        if self.entered.take_if(|(_, opening)| !custody.still_admits(peer, *opening)).is_some() {
            self.incoming = Vec::new();
        }
    }

    /// Takes a part, and puts one in `reply`. `None` ends the connection.
    pub(super) fn take(
        &mut self,
        frame: &mut [u8],
        reply: &mut Vec<u8>,
        custody: &mut Custody,
        platform: &dyn Platform,
    ) -> Option<Standing> {
        let opened = self.channel.as_mut().map(|channel| channel.open(frame)).transpose().ok()?;
        let part: Part<'_> =
            postcard::from_bytes(opened.as_deref().map_or(&*frame, |payload| payload)).ok()?;
        // Until it has entered, a message may hold a key, and must be short.
        let is_stranger = self.entered.is_none();
        if self.sent_bytes < self.outgoing.len() {
            (part == Part::GO_ON).then_some(())?;
        } else if part.is_last && self.incoming.is_empty() {
            self.answer(part.bytes, custody, platform)?;
        } else {
            let fits = !is_stranger && self.incoming.len() + part.bytes.len() <= MAX_MESSAGE_BYTES;
            (fits && self.incoming.try_reserve(part.bytes.len()).is_ok()).then_some(())?;
            self.incoming.extend(part.bytes);
            if part.is_last {
                let message = Zeroizing::new(core::mem::take(&mut self.incoming));
                self.answer(&message, custody, platform)?;
            }
        }
        if is_stranger {
            wipe(frame);
        }

        let rest = &self.outgoing[self.sent_bytes..];
        let part = Part {
            is_last: (1..=PART_BYTES).contains(&rest.len()),
            bytes: &rest[..rest.len().min(PART_BYTES)],
        };
        self.sent_bytes += part.bytes.len();
        *reply = match &mut self.channel {
            Some(channel) => door::seal_padded(channel, &part)?,
            None => postcard::to_extend(&part, core::mem::take(reply)).ok()?,
        };
        let is_done = part.is_last;
        if is_done {
            self.sent_bytes = 0;
            for buffer in [&mut self.outgoing, &mut self.rows] {
                buffer.clear();
                buffer.shrink_to(KEPT_BYTES);
            }
        }
        let rests = is_done
            && self.entered.as_ref().is_some_and(|(connection, _)| !connection.is_in_transaction());
        Some(if rests { Standing::Resting } else { Standing::Engaged })
    }

    fn answer(
        &mut self,
        message: &[u8],
        custody: &mut Custody,
        platform: &dyn Platform,
    ) -> Option<()> {
        let mut rows = core::mem::take(&mut self.rows);
        let outcome =
            self.carry_out(postcard::from_bytes(message).ok()?, &mut rows, custody, platform);
        let is_told = self.entered.is_some() || matches!(outcome, Ok(Answer::Opened { .. }));
        let reply = Reply {
            outcome,
            token: custody.token().filter(|_| is_told),
            is_in_transaction: self
                .entered
                .as_ref()
                .is_some_and(|(connection, _)| connection.is_in_transaction()),
        };
        postcard::serialize_with_flavor(&reply, Growing(&mut self.outgoing)).ok()?;
        self.rows = rows;
        Some(())
    }

    fn carry_out<'a>(
        &mut self,
        ask: Ask<'_>,
        rows: &'a mut Vec<u8>,
        custody: &mut Custody,
        platform: &dyn Platform,
    ) -> Result<Answer<'a>> {
        let peer = self.peer();
        let (connection, ask) = match (ask, &mut self.entered) {
            (Ask::Open(_), _) if self.known_changes != custody.changes => {
                return Err(Refused::because(
                    "another grant or revocation has come first; try again",
                ));
            }
            (Ask::Open(opening), _) => {
                return custody
                    .open(peer, opening, platform)
                    .inspect(|_| self.known_changes = custody.changes);
            }
            (Ask::Close, _) => return custody.close(peer).and(Ok(Answer::Done)),
            (Ask::Enter { id, token }, entered) => {
                *entered = None;
                *entered = Some(custody.enter(peer, id, token)?);
                return Ok(Answer::Done);
            }
            (ask, Some((connection, _))) => (connection, ask),
            (_, None) => {
                return Err(Refused::because(
                    "the database has been closed, or no longer admits you",
                ));
            }
        };
        match ask {
            Ask::Prepare(sql) => connection.prepare(sql).map(|statement| Answer::Prepared {
                parameters: statement.parameters(),
                names: statement.names().collect(),
            }),
            Ask::Run { sql, values, wants_names, unix_ms } => {
                custody.set_time(unix_ms);
                connection.start(sql, &values)?;
                statements::fetch(connection, wants_names, rows)
            }
            Ask::Repeat { sql, values, unix_ms } => {
                custody.set_time(unix_ms);
                statements::repeat(connection, sql, values).and(Ok(Answer::Done))
            }
            Ask::Fetch => statements::fetch(connection, false, rows),
            Ask::Stop => connection.stop().and(Ok(Answer::Done)),
            Ask::Bench(step) if peer.is_none() => {
                let checksum = workloads::run(step, connection)?;
                Ok(Answer::Measured {
                    checksum,
                    usage: custody.usage(),
                    heap_bytes: platform.heap_bytes(),
                })
            }
            _ => Err(Refused::because("a server runs no benchmarks")),
        }
    }
}
