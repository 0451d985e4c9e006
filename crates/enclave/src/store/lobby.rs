//! The clients of a served database that have not entered it: those that shake hands, and owners who
//! grant or revoke. They need no SQLite, and so wait for no statement.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use sealstone_protocol::client::Reply;
use sealstone_protocol::relay::Relayed;

use super::session::{Session, Surroundings};
use crate::acceptor::{self, Acceptor, HandshakeStep};
use crate::mailbox::Mailbox;

pub(super) struct Lobby {
    acceptor: Acceptor,
    clients: BTreeMap<usize, Session>,
}

impl Lobby {
    pub(super) fn new(acceptor: Acceptor) -> Self {
        Self { acceptor, clients: BTreeMap::new() }
    }

    pub(super) fn receive(
        &mut self,
        connection: usize,
        frame: &mut [u8],
        mailbox: &Mailbox<'_>,
        around: &Surroundings<'_>,
    ) -> Relayed {
        let answered = self.answer(connection, frame, around);
        if answered.is_none_or(|reply| mailbox.post_bytes(&reply).is_err()) {
            self.forget(connection);
            return Relayed::Closed;
        }
        let has_entered = self.clients.get(&connection).is_some_and(Session::has_entered);
        if has_entered { Relayed::Entered } else { Relayed::Open }
    }

    /// The frame that is to go back. `None` ends the connection.
    fn answer(
        &mut self,
        connection: usize,
        frame: &mut [u8],
        around: &Surroundings<'_>,
    ) -> Option<Vec<u8>> {
        if let Some(client) = self.clients.get_mut(&connection) {
            let mut reply = Vec::new();
            (!client.has_entered()).then_some(())?;
            return client.take(frame, &mut reply, around).and(Some(reply));
        }
        match self.acceptor.take_message(connection, frame)? {
            HandshakeStep::Answer(reply) => Some(reply),
            HandshakeStep::Open(mut channel) => {
                let reply = acceptor::seal_padded(&mut channel, &Reply::Done)?;
                let changes = around.state.lock().changes;
                self.clients.insert(connection, Session::new(Some(channel), changes));
                Some(reply)
            }
        }
    }

    /// Gives up a client that has entered.
    pub(super) fn pass_on(&mut self, connection: usize) -> Option<Session> {
        self.clients.remove(&connection).filter(Session::has_entered)
    }

    pub(super) fn forget(&mut self, connection: usize) {
        self.acceptor.forget(connection);
        self.clients.remove(&connection);
    }
}
