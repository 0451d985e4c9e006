//! The channel between a client and an enclave: `Noise_XK_25519_AESGCM_SHA256`.
//!
//! The client knows the enclave's key beforehand, from its attested report. The enclave learns the
//! client's in the last of three messages, which the host can neither read nor replay.
//!
//! ```
//! use sealstone_crypto::Key;
//! use sealstone_crypto::channel::{Handshake, Identity};
//!
//! let [client, enclave, one, other] = [1, 2, 3, 4].map(|byte| Key::new(&[byte; 32]).unwrap());
//! let (client, enclave) = (Identity::of(&client), Identity::of(&enclave));
//! let mut near = Handshake::initiate(&client, enclave.public(), one);
//! let mut far = Handshake::respond(&enclave, other);
//! far.read(&near.write()?)?;
//! near.read(&far.write()?)?;
//! far.read(&near.write()?)?;
//!
//! let (mut near, mut far) = (near.finish()?, far.finish()?);
//! assert_eq!(far.peer(), client.public());
//! assert_eq!(*far.open(&near.seal(b"hello")?)?, b"hello");
//! # Ok::<(), sealstone_crypto::Forged>(())
//! ```

mod primitives;

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use snow::{Builder, HandshakeState, TransportState};
use x25519_dalek::{PublicKey, StaticSecret};

use crate::{Forged, Key, Public, TAG_BYTES, Zeroizing, digest};

const PATTERN: &str = "Noise_XK_25519_AESGCM_SHA256";
const PROLOGUE: &[u8] = b"sealstone channel 1";

/// The longest frame, as Noise has it.
pub const MAX_FRAME_BYTES: usize = 65_535;
/// The most that one frame carries.
pub const MAX_PAYLOAD_BYTES: usize = MAX_FRAME_BYTES - TAG_BYTES;

/// The key pair by which one end is known.
pub struct Identity(StaticSecret);

impl Identity {
    /// The one that belongs to `key`. Its public half is kept in policies, so this is a stored format.
    pub fn of(key: &Key) -> Self {
        Self(primitives::secret(key.derive("sealstone identity 1", &[]).bytes()))
    }

    /// What others know it by.
    pub fn public(&self) -> Public {
        Public(PublicKey::from(&self.0).to_bytes())
    }
}

/// What an enclave's report must carry if `public` is the key of its channels.
pub fn report_data(public: Public) -> [u8; 64] {
    let mut data = [0; 64];
    data[..32].copy_from_slice(&digest::hash(&[PROLOGUE, &public.0].concat()).0);
    data
}

/// A channel that is being opened. The client writes, reads and writes.
pub struct Handshake(HandshakeState);

impl Handshake {
    /// The client's end. `fresh` must be random, and is used for nothing else.
    pub fn initiate(own: &Identity, enclave: Public, fresh: Key) -> Self {
        let state =
            builder(own, fresh).remote_public_key(&enclave.0).and_then(Builder::build_initiator);
        Self(state.expect("the pattern has all that it needs"))
    }

    /// The enclave's end. `fresh` must be random, and is used for nothing else.
    pub fn respond(own: &Identity, fresh: Key) -> Self {
        Self(builder(own, fresh).build_responder().expect("the pattern has all that it needs"))
    }

    /// This end's next message.
    pub fn write(&mut self) -> Result<Vec<u8>, Forged> {
        let mut frame = [0; 128];
        let len = self.0.write_message(&[], &mut frame).map_err(|_| Forged)?;
        Ok(frame[..len].into())
    }

    /// Takes the other end's next message.
    pub fn read(&mut self, frame: &[u8]) -> Result<(), Forged> {
        self.0.read_message(frame, &mut []).map(drop).map_err(|_| Forged)
    }

    /// Whether all three messages have passed.
    pub fn is_finished(&self) -> bool {
        self.0.is_handshake_finished()
    }

    /// The open channel.
    pub fn finish(self) -> Result<Channel, Forged> {
        let state = self.0.into_transport_mode().map_err(|_| Forged)?;
        let peer = state.get_remote_static().and_then(|key| key.try_into().ok()).ok_or(Forged)?;
        Ok(Channel { state, peer: Public(peer) })
    }
}

fn builder(own: &Identity, fresh: Key) -> Builder<'_> {
    let pattern = PATTERN.parse().expect("the name is valid");
    Builder::with_resolver(pattern, Box::new(primitives::Resolver { fresh }))
        .prologue(PROLOGUE)
        .and_then(|builder| builder.local_private_key(own.0.as_bytes()))
        .expect("each is set once")
}

/// An open channel. A frame opens only once, and only in its turn.
pub struct Channel {
    state: TransportState,
    peer: Public,
}

impl Channel {
    /// Who is at the other end.
    pub fn peer(&self) -> Public {
        self.peer
    }

    /// The frame for at most [`MAX_PAYLOAD_BYTES`].
    pub fn seal(&mut self, payload: &[u8]) -> Result<Vec<u8>, Forged> {
        let mut frame = vec![0; payload.len() + TAG_BYTES];
        self.state.write_message(payload, &mut frame).map_err(|_| Forged)?;
        Ok(frame)
    }

    /// The payload of the next frame.
    pub fn open(&mut self, frame: &[u8]) -> Result<Zeroizing<Vec<u8>>, Forged> {
        let mut payload = Zeroizing::new(vec![0; frame.len().saturating_sub(TAG_BYTES)]);
        self.state.read_message(frame, &mut payload).map_err(|_| Forged)?;
        Ok(payload)
    }
}
