//! The enclave as the holder of a database: the call area in which it takes frames.
//!
//! The host of a server learns only a [`Standing`]. Whatever else there is to say goes to the client, sealed.
//!
//! Two threads can be here: one in the call area, and one in the lobby. Locks are taken in the order of the
//! fields of [`CallArea`].

mod cold;
mod lobby;
mod sealing;
mod session;
mod state;
mod statements;

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_crypto::channel::MAX_FRAME_BYTES;
use sealstone_operators::Source;
use sealstone_protocol::relay::{MAX_CONNECTIONS, Relayed};
use sealstone_protocol::store::switchless::{self, Action, Setup, Standing};
use sealstone_protocol::{Failure, Span};
use sealstone_store::Options;
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::acceptor::{self, Acceptor};
use crate::job::Job;
use crate::mailbox::Mailbox;
use crate::untrusted::{SharedWords, UntrustedSlice};
use cold::{HostCalls, HostStore};
use lobby::Lobby;
use session::{Session, Surroundings};
use state::DatabaseState;

pub(crate) struct CallArea {
    words: SharedWords,
    answered: AtomicU64,
    /// The grants and revocations that the sessions have been held against.
    applied_changes: AtomicU64,
    /// Only the thread that has this lock may use SQLite.
    sessions: SpinMutex<Sessions>,
    /// Only a server has one.
    lobby: Option<SpinMutex<Lobby>>,
    state: Arc<SpinMutex<DatabaseState>>,
}

#[derive(Default)]
struct Sessions {
    clients: BTreeMap<usize, Session>,
    /// The frame that has come, and the one that is to go back.
    frame: Vec<u8>,
    reply: Vec<u8>,
}

impl CallArea {
    pub(crate) fn new(
        setup: &Setup,
        Job { platform, context, .. }: &Job<'_>,
    ) -> Result<(Self, Relayed), Failure> {
        let shared = |span| {
            SharedWords::new(span, *platform).ok_or_else(|| {
                Failure::invalid("it points to something other than words in host memory")
            })
        };
        let words = shared(Span { address: setup.call_area, bytes: 8 * switchless::WORDS as u64 })?;
        let host_calls = HostCalls::new(words);
        let store = |index| {
            shared(setup.stores[index])
                .map(|own| HostStore::new(index, own, host_calls.clone(), setup.has_files))
        };
        let stores = [store(0)?, store(1)?];
        let mut randomness = acceptor::randomness(&setup.entropy, *platform)?;
        let opened = setup
            .serves
            .then(|| Acceptor::new(randomness.draw(), setup.target.as_deref(), *platform));
        let (acceptor, started) = opened.transpose()?.unzip();

        let (all_bytes, &Setup { mode, warm_bytes, .. }) =
            (context.memory().available_bytes(), setup);
        platform.limit_sqlite(all_bytes / 4);
        let options =
            Options { mode, warm_bytes, memory_bytes: all_bytes / 4 * 3, ..Options::default() };
        let call_area = Self {
            words,
            answered: 0.into(),
            applied_changes: 0.into(),
            sessions: SpinMutex::default(),
            lobby: acceptor.map(|acceptor| Lobby::new(acceptor).into()),
            state: Arc::new(DatabaseState::new(host_calls, stores, options, randomness).into()),
        };
        Ok((call_area, started.unwrap_or(Relayed::Open)))
    }

    fn surroundings<'a>(
        &'a self,
        has_sqlite: bool,
        platform: &'a dyn Platform,
    ) -> Surroundings<'a> {
        Surroundings { state: &self.state, words: self.words, platform, has_sqlite }
    }

    /// Takes a frame in the lobby, if there is one.
    pub(crate) fn receive(
        &self,
        connection: usize,
        frame: &mut [u8],
        mailbox: &Mailbox<'_>,
        platform: &dyn Platform,
    ) -> Option<Relayed> {
        let lobby = self.lobby.as_ref()?;
        let mut sessions = self.sessions.try_lock();
        sessions.iter_mut().for_each(|sessions| self.apply_changes(sessions));
        let around = self.surroundings(sessions.is_some(), platform);
        let relayed = lobby.lock().receive(connection, frame, mailbox, &around);
        sessions.iter_mut().for_each(|sessions| self.apply_changes(sessions));
        drop(sessions);
        self.catch_up();
        Some(relayed)
    }

    pub(crate) fn attend(&self, platform: &dyn Platform) {
        loop {
            let posted = self.words.load(switchless::POSTED);
            if posted != self.answered.load(Relaxed) {
                self.answer(&mut self.sessions.lock(), platform);
                self.catch_up();
                self.answered.store(posted, Relaxed);
                self.words.store(switchless::ANSWERED, posted);
            } else if self.words.load(switchless::STAYS) == 0 {
                return;
            } else {
                spin_loop();
            }
        }
    }

    /// Applies the grants and revocations, unless another thread has the sessions. That one calls this in turn.
    fn catch_up(&self) {
        while self.has_new_changes()
            && let Some(mut sessions) = self.sessions.try_lock()
        {
            self.apply_changes(&mut sessions);
        }
    }

    fn has_new_changes(&self) -> bool {
        self.state.lock().changes != self.applied_changes.load(Relaxed)
    }

    /// Rolls back whoever is no longer admitted. A closed database, and so its key, goes with the last.
    fn apply_changes(&self, sessions: &mut Sessions) {
        let changes = self.state.lock().changes;
        if self.applied_changes.swap(changes, Relaxed) != changes {
            sessions
                .clients
                .values_mut()
                .for_each(|client| client.leave_unless_admitted(&self.state));
        }
    }

    fn answer(&self, sessions: &mut Sessions, platform: &dyn Platform) {
        let connection = self.words.load(switchless::CONNECTION) as usize;
        let room = Span {
            address: self.words.load(switchless::REPLY),
            bytes: switchless::REPLY_BYTES as u64,
        };
        self.apply_changes(sessions);
        sessions.reply.clear();
        let standing = SharedWords::new(room, platform).and_then(|room| {
            let standing = self.act(connection, sessions, platform)?;
            room.write(0, &sessions.reply);
            Some(standing)
        });
        if standing.is_none() {
            sessions.reply.clear();
            sessions.clients.remove(&connection);
            self.lobby.iter().for_each(|lobby| lobby.lock().forget(connection));
        }
        self.words.store(switchless::REPLY_LENGTH, sessions.reply.len() as u64);
        self.words.store(switchless::STANDING, standing.unwrap_or(Standing::Closed) as u64);
    }

    /// `None` ends the connection.
    fn act(
        &self,
        connection: usize,
        sessions: &mut Sessions,
        platform: &dyn Platform,
    ) -> Option<Standing> {
        let Sessions { clients, frame, reply } = sessions;
        let [action, address, bytes] =
            [switchless::ACTION, switchless::FRAME, switchless::FRAME + 1]
                .map(|word| self.words.load(word));
        let untrusted = UntrustedSlice::new(Span { address, bytes }, platform)
            .filter(|frame| frame.rows() <= MAX_FRAME_BYTES)?;
        frame.resize(untrusted.rows(), 0);
        untrusted.read(0, frame);
        if action == Action::Frame as u64 && connection < MAX_CONNECTIONS {
            let client = match (clients.entry(connection), &self.lobby) {
                (Entry::Occupied(known), _) => known.into_mut(),
                (Entry::Vacant(new), Some(lobby)) => new.insert(lobby.lock().pass_on(connection)?),
                (Entry::Vacant(new), None) => {
                    new.insert(Session::new(None, self.state.lock().changes))
                }
            };
            return client.take(frame, reply, &self.surroundings(true, platform));
        }
        // Only a server may unseal: any other enclave shows its host the rows.
        (action == Action::Unseal as u64 && self.lobby.is_some()).then(|| {
            if let Err(refusal) = self.state.lock().unseal(frame, platform) {
                reply.extend(refusal.to_string().bytes());
            }
            Standing::Resting
        })
    }
}
