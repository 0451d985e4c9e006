//! The enclave as a server of tables: its end of each connection.
//!
//! The host learns only [`Relayed`]. Whatever else there is to say goes to the client, sealed.

mod orders;
mod policy;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;

use sealstone_crypto::channel::{self, Channel, MAX_FRAME_BYTES};
use sealstone_crypto::{Key, Public};
use sealstone_operators::{Error, Source};
use sealstone_protocol::Failure;
use sealstone_protocol::client::{Order, PADDED_REPLY_BYTES, Reply};
use sealstone_protocol::relay::{MAX_CONNECTIONS, Relay, Relayed};

use crate::Platform;
use crate::door::{self, Door, Knock};
use crate::handler::{Job, untrusted};
use crate::mailbox::Mailbox;
use crate::outlet::PART_BYTES;
use orders::Work;
use policy::Grants;

/// The kind of a reply, and the length of its contents.
const REPLY_HEAD_BYTES: usize = 4;
const _: () = assert!(
    (PART_BYTES + REPLY_HEAD_BYTES).next_multiple_of(PADDED_REPLY_BYTES)
        <= channel::MAX_PAYLOAD_BYTES
);

pub(crate) struct Server {
    door: Door,
    randomness: Key,
    clients: BTreeMap<usize, Box<Client>>,
    grants: Grants,
}

struct Client {
    channel: Channel,
    /// The order for which the host has been asked for files.
    pending: Option<Order>,
    /// Whether its owner's grants have changed since it connected. A host could otherwise hold back
    /// a grant until after a revocation.
    is_outdated: bool,
}

impl Server {
    pub(crate) fn start(
        entropy: &[u8],
        target: Option<&[u8]>,
        platform: &dyn Platform,
    ) -> Result<(Self, Relayed), Failure> {
        let mut randomness = door::randomness(entropy, platform)?;
        let (door, started) = Door::new(randomness.draw(), target, platform)?;
        Ok((
            Self { door, randomness, clients: BTreeMap::new(), grants: Grants::default() },
            started,
        ))
    }

    pub(crate) fn relay(
        &mut self,
        relay: &Relay,
        job: &Job<'_>,
        mailbox: &Mailbox<'_>,
    ) -> Result<Relayed, Failure> {
        let (connection, outcome) = match *relay {
            Relay::Start { .. } => return Err(Failure::invalid("it serves already")),
            Relay::Frame { connection, frame } => {
                let untrusted = untrusted::<u8>(frame, job.platform)?;
                if connection >= MAX_CONNECTIONS || untrusted.rows() > MAX_FRAME_BYTES {
                    return Err(Failure::invalid("its connection or its frame is out of range"));
                }
                let mut frame = vec![0; untrusted.rows()];
                untrusted.read(0, &mut frame);
                (connection, self.take_frame(connection, &frame, mailbox))
            }
            Relay::Files { connection, ref tables, ticks_per_second } => {
                let work = Work { job, mailbox, tables, ticks_per_second };
                (connection, self.take_files(connection, &work))
            }
            Relay::Close { connection } => (connection, None),
        };
        if outcome.is_none() {
            self.door.forget(connection);
            self.clients.remove(&connection);
        }
        Ok(outcome.unwrap_or(Relayed::Closed))
    }

    // In the methods below, `None` ends the connection.

    fn take_frame(
        &mut self,
        connection: usize,
        frame: &[u8],
        mailbox: &Mailbox<'_>,
    ) -> Option<Relayed> {
        let Some(client) = self.clients.get_mut(&connection) else {
            return self.shake_hands(connection, frame, mailbox).map(|()| Relayed::Open);
        };
        let payload = client.channel.open(frame).ok().filter(|_| client.pending.is_none())?;
        let (Ok((order, [])), peer) = (postcard::take_from_bytes(&payload), client.channel.peer())
        else {
            return None;
        };
        let needs = match &order {
            Order::Revoke(name) => {
                let outcome = self.grants.revoke(peer, name);
                self.outdate_others(connection, peer);
                return self.clients.get_mut(&connection)?.conclude(outcome, mailbox);
            }
            Order::Grant(grant) => {
                policy::check_owner(peer, grant).map(|()| vec![grant.name.clone()])
            }
            Order::Query { text, tables } => (self.grants.allow(peer, text, tables))
                .map(|grants| grants.iter().map(|grant| grant.name.clone()).collect()),
        };
        match needs {
            Ok(names) => {
                client.pending = Some(order);
                Some(Relayed::Needs(names))
            }
            Err(reason) => client.conclude(Err(reason), mailbox),
        }
    }

    fn shake_hands(
        &mut self,
        connection: usize,
        frame: &[u8],
        mailbox: &Mailbox<'_>,
    ) -> Option<()> {
        match self.door.knock(connection, frame)? {
            Knock::Answer(frame) => mailbox.post_bytes(&frame).ok()?,
            Knock::Open(channel) => {
                let mut client = Client { channel, pending: None, is_outdated: false };
                // A client waits for this, so no order exists before its connection can be outdated.
                client.conclude(Ok(()), mailbox)?;
                self.clients.insert(connection, Box::new(client));
            }
        }
        Some(())
    }

    fn take_files(&mut self, connection: usize, work: &Work<'_>) -> Option<Relayed> {
        let client = self.clients.get_mut(&connection)?;
        let peer = client.channel.peer();
        let outcome = match client.pending.take()? {
            Order::Grant(_) if client.is_outdated => {
                Err("another grant or revocation under this key has come first; try again".into())
            }
            Order::Grant(grant) => (work.check(&grant).and_then(|()| self.grants.add(peer, grant)))
                .inspect(|()| self.outdate_others(connection, peer)),
            // Asked again, since the host may have let a revocation pass meanwhile.
            Order::Query { text, tables } => {
                self.grants.allow(peer, &text, &tables).and_then(|grants| {
                    let seed = u64::from_le_bytes(
                        *self.randomness.draw().bytes().first_chunk().expect("it is longer"),
                    );
                    work.query(&text, &grants, seed, &mut |reply| client.send(&reply, work.mailbox))
                })
            }
            Order::Revoke(_) => return None,
        };
        self.clients.get_mut(&connection)?.conclude(outcome, work.mailbox)
    }

    fn outdate_others(&mut self, connection: usize, owner: Public) {
        for (&other, client) in &mut self.clients {
            client.is_outdated |= other != connection && client.channel.peer() == owner;
        }
    }
}

impl Client {
    fn conclude(&mut self, outcome: Result<(), String>, mailbox: &Mailbox<'_>) -> Option<Relayed> {
        let reply = match &outcome {
            Ok(()) => Reply::Done,
            Err(reason) => Reply::Refused(
                &reason[..reason.floor_char_boundary(PADDED_REPLY_BYTES - REPLY_HEAD_BYTES)],
            ),
        };
        self.send(&reply, mailbox).ok().map(|()| Relayed::Open)
    }

    fn send(&mut self, reply: &Reply<'_>, mailbox: &Mailbox<'_>) -> Result<(), Error> {
        mailbox.post_bytes(&door::seal_padded(&mut self.channel, reply).ok_or(Error::Stopped)?)
    }
}
