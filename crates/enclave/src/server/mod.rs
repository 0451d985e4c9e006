//! The enclave as a server of tables: its end of each connection.
//!
//! The host learns only [`Relayed`]. Whatever else there is to say goes to the client, sealed.
//!
//! What happens to a grant goes into its owner's [audit] log.
//!
//! Frames are taken beside the job that runs a statement, which holds the lock only to seal its rows.
//! So a revocation takes effect at once, and cancels a statement on its table.

mod audit;
mod client;
mod cluster;
mod granting;
mod grants;
mod policy;
mod requests;
mod tickets;
mod usage;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;

use sealstone_crypto::{Key, Public};
use sealstone_engine::{Cache, Error};
use sealstone_operators::Error::Stopped;
use sealstone_protocol::Failure;
use sealstone_protocol::client::{ClientRequest, Grant, Query, Reply};
use sealstone_protocol::log;
use sealstone_protocol::relay::Relayed;
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::acceptor::{self, Acceptor, HandshakeStep};
use crate::mailbox::Mailbox;
use audit::Audit;
use client::{Client, Outcome};
use cluster::OpenRuns;
use grants::Grants;
use policy::Permit;
pub(crate) use requests::Work;
use tickets::Run;

/// The most memory that keys take, for all clients together, while they wait for their grants.
const MAX_EARLY_KEY_BYTES: usize = 4 << 20;

const FAILED_ON_VALUE: &str = "the statement has failed on a value";
const REVOKED: &str = "an owner has revoked a grant that the statement needs";

pub(crate) struct Server(SpinMutex<State>);

struct State {
    acceptor: Acceptor,
    randomness: Key,
    clients: BTreeMap<usize, Box<Client>>,
    /// The connection whose request the leader has taken, until that has ended or the host has closed it.
    running: Option<usize>,
    grants: Grants,
    audit: Audit,
    open_runs: OpenRuns,
}

/// What is said of how a statement has ended.
struct Verdict {
    logged: Outcome,
    /// The reason that its analyst is given, if that is another.
    told: Option<String>,
}

impl Verdict {
    /// No owner may see another's value, and an analyst only if all have allowed any statement.
    fn of(permit: &Permit, sent: Result<(), Error>) -> Self {
        let (logged, told) = match sent {
            _ if permit.is_revoked() => (Err(REVOKED.into()), None),
            Err(Error::Value(quoting)) if permit.shows_everything() => {
                (Err(FAILED_ON_VALUE.into()), Some(quoting))
            }
            Err(Error::Value(_)) => {
                let told =
                    alloc::format!("{FAILED_ON_VALUE}, which its approval does not let you see");
                (Err(FAILED_ON_VALUE.into()), Some(told))
            }
            sent => (sent.map_err(|error| error.to_string()), None),
        };
        Self { logged, told }
    }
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
            audit: Audit::default(),
            open_runs: OpenRuns::default(),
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
        let grants = state.grants.held().len();
        let relayed = state.take_frame(connection, frame, mailbox);
        let relayed = relayed.unwrap_or_else(|| state.close(connection));
        // A frame can end a grant, but never adds one.
        let has_revoked = state.grants.held().len() < grants;
        drop(state);
        if has_revoked {
            self.wipe_revoked(cache);
        }
        relayed
    }

    /// Takes a frame of [`LOG_CONNECTION`](sealstone_protocol::relay::LOG_CONNECTION).
    pub(crate) fn post_log(&self, frame: &[u8], mailbox: &Mailbox<'_>) -> Option<Relayed> {
        let micros = i64::from_le_bytes(frame.try_into().ok()?);
        self.0.lock().audit.post(micros, mailbox).map(|()| Relayed::Open)
    }

    /// Wipes the open runs and cached columns of grants that have ended. A statement that such a grant has cancelled
    /// may still add some, so that is followed by another call.
    fn wipe_revoked(&self, cache: &Cache) {
        let mut state = self.0.lock();
        state.abandon_revoked();
        let granted = state.grants.cache_ids();
        drop(state);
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
                Ok(rows) => self.0.lock().grant(*grant, rows, work.mailbox),
                Err(reason) => Some(Err(reason)),
            },
            ClientRequest::Query(query) => Some(self.query(peer, &query, work)),
            ClientRequest::Distribute(query, partitions) => {
                Some(self.distribute(peer, &query, partitions, work))
            }
            ClientRequest::Task { ticket, stage, task } => {
                Some(self.run_task(&ticket, stage, task, work))
            }
            ClientRequest::Collect(run) => Some(self.collect(peer, run, work)),
            _ => None,
        }
    }

    /// A run is recorded before it reads a row, so that a host cannot take some rows and then cancel it unseen.
    fn query(&self, analyst: Public, query: &Query, work: &Work<'_>) -> Outcome {
        let mut state = self.0.lock();
        // Asked again, since the host may have let a revocation or another run pass meanwhile.
        let permit = state.permit(analyst, query, Some(work.now_micros))?;
        let secret = state.randomness.draw();
        drop(state);
        let (mut has_started, mut rows) = (false, 0);
        let mut start = || {
            self.0.lock().start(&permit, analyst);
            has_started = true;
        };
        let send = &mut |reply: Reply<'_>| self.send(&reply, &permit, work);
        let verdict =
            Verdict::of(&permit, work.query(&permit, &secret, &mut start, &mut rows, send));
        self.0.lock().end(&permit, analyst, (!has_started).then_some(query), rows, verdict)
    }

    /// Seals `reply` for the running client, unless it has gone or `permit` has been revoked.
    fn send(
        &self,
        reply: &Reply<'_>,
        permit: &Permit,
        work: &Work<'_>,
    ) -> sealstone_operators::Result<()> {
        let mut state = self.0.lock();
        let client = state.running_client().filter(|_| !permit.is_revoked());
        let frame = client.and_then(|client| acceptor::seal_padded(&mut client.channel, reply));
        drop(state);
        work.mailbox.post_bytes(&frame.ok_or(Stopped)?)
    }
}

impl State {
    fn draw_id(&mut self) -> [u8; 32] {
        *self.randomness.draw().bytes().first_chunk().expect("it has that length")
    }

    fn start(&mut self, permit: &Permit, analyst: Public) {
        permit.spend();
        self.audit.started(permit, analyst);
    }

    /// Records how a run has ended after so many `rows`, or that a query which is `unstarted` was refused.
    fn end(
        &mut self,
        permit: &Permit,
        analyst: Public,
        unstarted: Option<&Query>,
        rows: u64,
        Verdict { logged, told }: Verdict,
    ) -> Outcome {
        match (logged.as_ref().err(), unstarted) {
            (Some(reason), Some(query)) => self.audit.refused(&self.grants, analyst, query, reason),
            (reason, _) => self.audit.ended(permit, analyst, rows, reason.map(String::as_str)),
        }
        logged.map_err(|reason| told.unwrap_or(reason))
    }

    fn running_client(&mut self) -> Option<&mut Client> {
        self.clients.get_mut(&self.running?).map(|client| &mut **client)
    }

    /// Records a refusal.
    fn permit(
        &mut self,
        analyst: Public,
        query: &Query,
        host_micros: Option<i64>,
    ) -> Result<Permit, String> {
        Permit::new(&self.grants, analyst, query, host_micros)
            .inspect_err(|reason| self.audit.refused(&self.grants, analyst, query, reason))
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
            ClientRequest::Log(study) => {
                if let Some(account) = self.grants.account(peer, study) {
                    client.send(&Reply::Logged(study, account.log.mark()), mailbox)?;
                }
                return client
                    .conclude(Ok(()), mailbox)
                    .map(|_| Relayed::WantsLog(log::id(peer, study)));
            }
            ClientRequest::Revoke { name, study } => {
                return self.revoke(connection, name, study.as_deref(), mailbox);
            }
            ClientRequest::Grant(grant) if grant.items() > Grant::MAX_ITEMS => Err(alloc::format!(
                "it has more statements and values than the limit of {}",
                Grant::MAX_ITEMS
            )),
            ClientRequest::Grant(grant) => Ok(Relayed::Needs(vec![grant.policy.name.clone()])),
            ClientRequest::Query(query) | ClientRequest::Distribute(query, _) => {
                self.permit(peer, query, None).map(|_| Relayed::Needs(query.tables.names()))
            }
            ClientRequest::Task { ticket, .. } => {
                Run::of_ticket(ticket, &self.grants).map(|run| needs_packets(&run))
            }
            &ClientRequest::Collect(run) => self.open_runs.get(peer, run).map(needs_packets),
            &ClientRequest::Abandon(run) => {
                let ended = self.abandon(peer, run, "its analyst has given it up");
                return self.clients.get_mut(&connection)?.conclude(ended, mailbox);
            }
        };
        let client = self.clients.get_mut(&connection)?;
        match needs {
            Ok(relayed) => {
                if let Relayed::NeedsPackets(_) = relayed {
                    client.conclude(Ok(()), mailbox)?;
                }
                client.pending = Some(request);
                Some(relayed)
            }
            Err(reason) => client.conclude(Err(reason), mailbox),
        }
    }

    /// Drops the keys of whoever has sent the most, if that must be. A stranger cannot keep the room so.
    fn limit_early_keys(&mut self, connection: usize) -> Outcome {
        let bytes = |client: &Client| grants::bytes_of_keys(&client.early_keys);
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
}

fn needs_packets(run: &Run) -> Relayed {
    Relayed::NeedsPackets(run.permit.policies().map(|policy| policy.name.clone()).collect())
}
