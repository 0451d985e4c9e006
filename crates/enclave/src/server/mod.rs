//! The enclave as a server of tables: its end of each connection.
//!
//! The host learns only [`Relayed`]. Whatever else there is to say goes to the client, sealed.
//!
//! Frames are taken beside the job that runs a statement, which holds the lock only to seal its rows.
//! So a revocation takes effect at once, and cancels a statement on its table.

mod policy;
mod requests;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_crypto::channel::{self, Channel};
use sealstone_crypto::{Key, Public};
use sealstone_engine::Cache;
use sealstone_operators::Error;
use sealstone_protocol::Failure;
use sealstone_protocol::client::{ClientRequest, Grant, PADDED_REPLY_BYTES, Pin, Reply};
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::sql::Keys;
use sealstone_protocol::sql::Sql;
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::acceptor::{self, Acceptor, HandshakeStep};
use crate::mailbox::Mailbox;
use crate::result_encoder::PART_BYTES;
use policy::Grants;
pub(crate) use requests::Work;

/// The kind of a reply, and the length of its contents.
const REPLY_HEAD_BYTES: usize = 4;
const _: () = assert!(
    (PART_BYTES + REPLY_HEAD_BYTES).next_multiple_of(PADDED_REPLY_BYTES)
        <= channel::MAX_PAYLOAD_BYTES
);

/// The most memory that keys take, for all clients together, while they wait for their grants.
const MAX_EARLY_KEY_BYTES: usize = 4 << 20;

/// What a request has come to. An error is the reason that the client is given.
type Outcome = Result<(), String>;

pub(crate) struct Server(SpinMutex<State>);

struct State {
    acceptor: Acceptor,
    randomness: Key,
    clients: BTreeMap<usize, Box<Client>>,
    /// The connection whose request the leader has taken, until that has ended or the host has closed it.
    running: Option<usize>,
    grants: Grants,
}

struct Client {
    channel: Channel,
    /// The request for which the host has been asked for files.
    pending: Option<ClientRequest>,
    /// The keys that have come ahead of its next grant.
    early_keys: Vec<Keys>,
    /// Whether its owner's grants have changed since it connected. A host could otherwise hold back
    /// a grant until after a revocation.
    is_outdated: bool,
}

// In the methods below, `None` ends the connection.

impl Server {
    pub(crate) fn start(
        entropy: &[u8],
        target: Option<&[u8]>,
        platform: &dyn Platform,
    ) -> Result<(Self, Relayed), Failure> {
        let mut randomness = acceptor::randomness(entropy, platform)?;
        let (acceptor, started) = Acceptor::new(randomness.draw(), target, platform)?;
        let state = State {
            acceptor,
            randomness,
            clients: BTreeMap::new(),
            running: None,
            grants: Grants::default(),
        };
        Ok((Self(state.into()), started))
    }

    pub(crate) fn receive(
        &self,
        connection: usize,
        frame: &[u8],
        mailbox: &Mailbox<'_>,
        cache: &Cache,
    ) -> Relayed {
        let mut state = self.0.lock();
        let grants = state.grants.len();
        let relayed = state.take_frame(connection, frame, mailbox);
        let relayed = relayed.unwrap_or_else(|| state.close(connection));
        // A frame can end a grant, but never adds one.
        let has_revoked = state.grants.len() < grants;
        drop(state);
        if has_revoked {
            self.wipe_revoked(cache);
        }
        relayed
    }

    /// Wipes the cached columns of grants that have ended. A statement that such a grant has cancelled
    /// may still add some, so that is followed by another call.
    fn wipe_revoked(&self, cache: &Cache) {
        let granted = self.0.lock().grants.cache_ids();
        cache.retain(|id| granted.contains(id));
    }

    pub(crate) fn take_files(&self, connection: usize, work: &Work<'_>) -> Relayed {
        let outcome = self.carry_out(connection, work);
        self.wipe_revoked(work.cache);
        let mut state = self.0.lock();
        let concluded =
            outcome.and_then(|outcome| state.running_client()?.conclude(outcome, work.mailbox));
        state.running = None;
        concluded.unwrap_or_else(|| state.close(connection))
    }

    fn carry_out(&self, connection: usize, work: &Work<'_>) -> Option<Outcome> {
        let mut state = self.0.lock();
        let client = state.clients.get_mut(&connection)?;
        let peer = client.channel.peer();
        let mut request = client.pending.take()?;
        if let ClientRequest::Grant(grant) = &mut request {
            grant.keys.splice(..0, core::mem::take(&mut client.early_keys));
        }
        state.running = Some(connection);
        drop(state);
        match request {
            ClientRequest::Grant(grant) => match work.check(&grant) {
                Ok(()) => self.0.lock().grant(grant, work.mailbox),
                refusal => Some(refusal),
            },
            ClientRequest::Query { sql, tables } => Some(self.query(peer, &sql, &tables, work)),
            ClientRequest::Keys(_) | ClientRequest::Revoke(_) | ClientRequest::List => None,
        }
    }

    fn query(&self, analyst: Public, sql: &Sql, tables: &[Pin], work: &Work<'_>) -> Outcome {
        let mut state = self.0.lock();
        // Asked again, since the host may have let a revocation pass meanwhile.
        let permit = state.grants.allow(analyst, sql, tables)?;
        let secret = state.randomness.draw();
        drop(state);
        let sent = work.query(&permit, &secret, &mut |reply| {
            let mut state = self.0.lock();
            let client = state.running_client().filter(|_| !permit.is_revoked());
            let frame =
                client.and_then(|client| acceptor::seal_padded(&mut client.channel, &reply));
            drop(state);
            work.mailbox.post_bytes(&frame.ok_or(Error::Stopped)?)
        });
        if permit.is_revoked() {
            Err("an owner has revoked a grant that the statement needs".into())
        } else {
            sent
        }
    }
}

impl State {
    fn running_client(&mut self) -> Option<&mut Client> {
        self.clients.get_mut(&self.running?).map(|client| &mut **client)
    }

    fn close(&mut self, connection: usize) -> Relayed {
        self.acceptor.forget(connection);
        self.clients.remove(&connection);
        self.running.take_if(|running| *running == connection);
        Relayed::Closed
    }

    fn take_frame(
        &mut self,
        connection: usize,
        frame: &[u8],
        mailbox: &Mailbox<'_>,
    ) -> Option<Relayed> {
        let Some(client) = self.clients.get_mut(&connection) else {
            return self.shake_hands(connection, frame, mailbox).map(|()| Relayed::Open);
        };
        let is_its_turn = client.pending.is_none() && self.running != Some(connection);
        let payload = client.channel.open(frame).ok().filter(|_| is_its_turn)?;
        let Ok((request, [])) = postcard::take_from_bytes(&payload) else { return None };
        let peer = client.channel.peer();
        let needs = match &request {
            ClientRequest::Keys(keys) => {
                client.early_keys.extend_from_slice(keys);
                let kept = self.limit_early_keys(connection);
                return self.clients.get_mut(&connection)?.conclude(kept, mailbox);
            }
            ClientRequest::List => {
                client.send_policies(&self.grants.encoded_policies(peer), mailbox)?;
                return client.conclude(Ok(()), mailbox);
            }
            ClientRequest::Revoke(name) => {
                let before = self.grants.encoded_policies(peer);
                self.grants.revoke(peer, name);
                return self
                    .announce_change(connection, &before, mailbox)?
                    .conclude(Ok(()), mailbox);
            }
            ClientRequest::Grant(grant) => Ok(vec![grant.policy.name.clone()]),
            ClientRequest::Query { sql, tables } => (self.grants.allow(peer, sql, tables))
                .map(|_| Vec::from_iter(tables.iter().map(|(name, _)| name.clone()))),
        };
        match needs {
            Ok(names) => {
                client.pending = Some(request);
                Some(Relayed::Needs(names))
            }
            Err(reason) => client.conclude(Err(reason), mailbox),
        }
    }

    /// Drops the keys of whoever has sent the most, if that must be. A stranger cannot keep the room so.
    fn limit_early_keys(&mut self, connection: usize) -> Outcome {
        let bytes = |client: &Client| policy::bytes_of_keys(&client.early_keys);
        while self.clients.values().map(|client| bytes(client)).sum::<usize>() > MAX_EARLY_KEY_BYTES
            && let Some((&greediest, client)) =
                self.clients.iter_mut().max_by_key(|(_, client)| bytes(client))
        {
            client.early_keys = Vec::new();
            if greediest == connection {
                return Err("the server has no room for so many keys".into());
            }
        }
        Ok(())
    }

    fn shake_hands(
        &mut self,
        connection: usize,
        frame: &[u8],
        mailbox: &Mailbox<'_>,
    ) -> Option<()> {
        match self.acceptor.take_message(connection, frame)? {
            HandshakeStep::Answer(frame) => mailbox.post_bytes(&frame).ok()?,
            HandshakeStep::Open(channel) => {
                let mut client =
                    Client { channel, pending: None, early_keys: Vec::new(), is_outdated: false };
                // A client waits for this, so no request exists before its connection can be outdated.
                client.conclude(Ok(()), mailbox)?;
                self.clients.insert(connection, Box::new(client));
            }
        }
        Some(())
    }

    /// Adds the running client's grant, whose files have been checked.
    fn grant(&mut self, grant: Grant, mailbox: &Mailbox<'_>) -> Option<Outcome> {
        let client = self.running_client()?;
        if client.is_outdated {
            return Some(Err(
                "another grant or revocation under this key has come first; try again".into(),
            ));
        }
        let owner = client.channel.peer();
        let before = self.grants.encoded_policies(owner);
        let cache_id = *self.randomness.draw().bytes().first_chunk().expect("it has that length");
        let added = self.grants.add(owner, grant, cache_id);
        if added.is_ok() {
            self.announce_change(self.running?, &before, mailbox)?;
        }
        Some(added)
    }

    /// Outdates the other connections of an owner, and tells this one what it had granted `before`.
    fn announce_change(
        &mut self,
        connection: usize,
        before: &[u8],
        mailbox: &Mailbox<'_>,
    ) -> Option<&mut Client> {
        let owner = self.clients.get(&connection)?.channel.peer();
        for (&other, client) in &mut self.clients {
            client.is_outdated |= other != connection && client.channel.peer() == owner;
        }
        let client = self.clients.get_mut(&connection)?;
        client.send_policies(before, mailbox).map(|()| &mut **client)
    }
}

impl Client {
    fn send_policies(&mut self, encoded: &[u8], mailbox: &Mailbox<'_>) -> Option<()> {
        encoded.chunks(PART_BYTES).try_for_each(|part| self.send(&Reply::Policies(part), mailbox))
    }

    fn conclude(&mut self, outcome: Outcome, mailbox: &Mailbox<'_>) -> Option<Relayed> {
        let reply = match &outcome {
            Ok(()) => Reply::Done,
            Err(reason) => Reply::Refused(
                &reason[..reason.floor_char_boundary(PADDED_REPLY_BYTES - REPLY_HEAD_BYTES)],
            ),
        };
        self.send(&reply, mailbox).map(|()| Relayed::Open)
    }

    fn send(&mut self, reply: &Reply<'_>, mailbox: &Mailbox<'_>) -> Option<()> {
        mailbox.post_bytes(&acceptor::seal_padded(&mut self.channel, reply)?).ok()
    }
}
