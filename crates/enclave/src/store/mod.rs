//! The enclave as the holder of a database: the desk at which it takes frames.
//!
//! The host of a server learns only a [`Standing`]. Whatever else there is to say goes to the client, sealed.

mod cold;
mod conversation;
mod custody;
mod statements;

use alloc::collections::BTreeMap;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::hint::spin_loop;

use sealstone_crypto::channel::MAX_FRAME_BYTES;
use sealstone_operators::Source;
use sealstone_protocol::client::Reply;
use sealstone_protocol::relay::{MAX_CONNECTIONS, Relayed};
use sealstone_protocol::store::desk::{self, Action, Setup, Standing};
use sealstone_protocol::{Failure, Span};
use sealstone_store::Options;

use crate::Platform;
use crate::door::{self, Door, Knock};
use crate::handler::Job;
use crate::untrusted::{SharedWords, UntrustedSlice};
use cold::HostStore;
use conversation::Client;
use custody::Custody;

pub(crate) struct Desk {
    words: SharedWords,
    answered: u64,
    /// Only a server has one.
    door: Option<Door>,
    /// The frame that has come, and the one that is to go back.
    frame: Vec<u8>,
    reply: Vec<u8>,
    clients: BTreeMap<usize, Client>,
    custody: Custody,
}

impl Desk {
    pub(crate) fn new(
        setup: &Setup,
        Job { platform, context, .. }: &Job<'_>,
    ) -> Result<(Self, Relayed), Failure> {
        let shared = |span| {
            SharedWords::new(span, *platform).ok_or_else(|| {
                Failure::invalid("it points to something other than words in host memory")
            })
        };
        let words = shared(Span { address: setup.desk, bytes: 8 * desk::WORDS as u64 })?;
        let store = |index| {
            shared(setup.stores[index])
                .map(|own| HostStore::new(index, own, words, setup.has_files))
        };
        let stores = [store(0)?, store(1)?];
        let mut randomness = door::randomness(&setup.entropy, *platform)?;
        let opened =
            setup.serves.then(|| Door::new(randomness.draw(), setup.target.as_deref(), *platform));
        let (door, started) = opened.transpose()?.unzip();

        let (all_bytes, &Setup { mode, warm_bytes, .. }) =
            (context.memory().available_bytes(), setup);
        platform.limit_sqlite(all_bytes / 4);
        let options =
            Options { mode, warm_bytes, memory_bytes: all_bytes / 4 * 3, ..Options::default() };
        let (frame, reply, clients) = Default::default();
        let custody = Custody::new(words, stores, options, randomness);
        Ok((
            Self { words, answered: 0, door, frame, reply, clients, custody },
            started.unwrap_or(Relayed::Open),
        ))
    }

    pub(crate) fn attend(&mut self, platform: &dyn Platform) {
        loop {
            let posted = self.words.load(desk::POSTED);
            if posted != self.answered {
                self.answer(platform);
                self.answered = posted;
                self.words.store(desk::ANSWERED, posted);
            } else if self.words.load(desk::STAYS) == 0 {
                return;
            } else {
                spin_loop();
            }
        }
    }

    fn answer(&mut self, platform: &dyn Platform) {
        let connection = self.words.load(desk::CONNECTION) as usize;
        let room = Span { address: self.words.load(desk::REPLY), bytes: desk::REPLY_BYTES as u64 };
        self.reply.clear();
        let standing = SharedWords::new(room, platform).and_then(|room| {
            let standing = self.act(connection, platform)?;
            room.write(0, &self.reply);
            Some(standing)
        });
        if standing.is_none() {
            self.reply.clear();
            self.clients.remove(&connection);
            self.door.iter_mut().for_each(|door| door.forget(connection));
        }
        self.words.store(desk::REPLY_LENGTH, self.reply.len() as u64);
        self.words.store(desk::STANDING, standing.unwrap_or(Standing::Closed) as u64);
    }

    /// `None` ends the connection.
    fn act(&mut self, connection: usize, platform: &dyn Platform) -> Option<Standing> {
        let [action, address, bytes] =
            [desk::ACTION, desk::FRAME, desk::FRAME + 1].map(|word| self.words.load(word));
        let frame = UntrustedSlice::new(Span { address, bytes }, platform)
            .filter(|frame| frame.rows() <= MAX_FRAME_BYTES)?;
        self.frame.resize(frame.rows(), 0);
        frame.read(0, &mut self.frame);
        if action == Action::Frame as u64 && connection < MAX_CONNECTIONS {
            return self.take_frame(connection, platform);
        }
        // Only a server may unseal: any other enclave shows its host the rows.
        (action == Action::Unseal as u64 && self.door.is_some()).then(|| {
            if let Err(refusal) = self.custody.unseal(&mut self.frame, platform) {
                self.reply.extend(refusal.to_string().bytes());
            }
            Standing::Resting
        })
    }

    fn take_frame(&mut self, connection: usize, platform: &dyn Platform) -> Option<Standing> {
        let changes = self.custody.changes;
        if !self.clients.contains_key(&connection) {
            let channel = match self.door.as_mut().map(|door| door.knock(connection, &self.frame)) {
                None => None,
                Some(knock) => match knock? {
                    Knock::Open(channel) => Some(channel),
                    Knock::Answer(frame) => {
                        self.reply = frame;
                        return Some(Standing::Engaged);
                    }
                },
            };
            let client = self.clients.entry(connection).or_insert(Client::new(channel, changes));
            if let Some(channel) = &mut client.channel {
                self.reply = door::seal_padded(channel, &Reply::Done)?;
                return Some(Standing::Engaged);
            }
        }
        let standing = self.clients.get_mut(&connection)?.take(
            &mut self.frame,
            &mut self.reply,
            &mut self.custody,
            platform,
        );
        if self.custody.changes != changes {
            self.clients
                .values_mut()
                .for_each(|client| client.leave_unless_admitted(&self.custody));
        }
        standing
    }
}
