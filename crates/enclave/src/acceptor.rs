//! Where the channels of an enclave that serves begin.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use sealstone_crypto::channel::{self, Channel, Handshake, Identity};
use sealstone_crypto::{Key, Zeroizing};
use sealstone_protocol::Failure;
use sealstone_protocol::client::PADDED_REPLY_BYTES;
use sealstone_protocol::relay::Relayed;
use serde::Serialize;

use crate::Platform;

pub(crate) struct Acceptor {
    identity: Identity,
    randomness: Key,
    handshakes: BTreeMap<usize, Box<Handshake>>,
}

/// What has come of a frame of a handshake.
pub(crate) enum HandshakeStep {
    Answer(Vec<u8>),
    Open(Channel),
}

/// The enclave's own, mixed with what the host has given.
pub(crate) fn randomness(entropy: &[u8], platform: &dyn Platform) -> Result<Key, Failure> {
    Ok(Key::of(&*platform.entropy()?).derive("sealstone server", entropy))
}

/// The frame that carries `reply`, whose length says little.
pub(crate) fn seal_padded(channel: &mut Channel, reply: &impl Serialize) -> Option<Vec<u8>> {
    let mut payload = Zeroizing::new(postcard::to_allocvec(reply).ok()?);
    let len = payload.len().next_multiple_of(PADDED_REPLY_BYTES);
    payload.resize(len, 0);
    channel.seal(&payload).ok()
}

impl Acceptor {
    /// Makes a key, and for any `target` a report of it.
    pub(crate) fn new(
        mut randomness: Key,
        target: Option<&[u8]>,
        platform: &dyn Platform,
    ) -> Result<(Self, Relayed), Failure> {
        let identity = Identity::of(&randomness.draw());
        let public = identity.public();
        let report = target
            .map(|target| platform.report(target, channel::report_data(public)))
            .transpose()?;
        Ok((
            Self { identity, randomness, handshakes: BTreeMap::new() },
            Relayed::Started { public, report },
        ))
    }

    /// `None` ends the connection.
    pub(crate) fn take_message(
        &mut self,
        connection: usize,
        frame: &[u8],
    ) -> Option<HandshakeStep> {
        let begin = || Box::new(Handshake::respond(&self.identity, self.randomness.draw()));
        let mut handshake = self.handshakes.remove(&connection).unwrap_or_else(begin);
        handshake.read(frame).ok()?;
        if handshake.is_finished() {
            return handshake.finish().ok().map(HandshakeStep::Open);
        }
        let answer = handshake.write().ok()?;
        self.handshakes.insert(connection, handshake);
        Some(HandshakeStep::Answer(answer))
    }

    pub(crate) fn forget(&mut self, connection: usize) {
        self.handshakes.remove(&connection);
    }
}
