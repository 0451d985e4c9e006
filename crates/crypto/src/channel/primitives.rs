//! Hands snow the same primitives as it would choose itself, in types that wipe their keys.

use alloc::boxed::Box;

use sha2::{Digest, Sha256};
use snow::Error;
use snow::params::{CipherChoice, DHChoice, HashChoice};
use snow::resolvers::CryptoResolver;
use snow::types::{self, Dh, Hash, Random};
use x25519_dalek::{PublicKey, StaticSecret};

use crate::sealed::nonce;
use crate::{Cipher, Key, TAG_BYTES, Zeroizing};

pub(super) struct Resolver {
    /// The source of the one ephemeral key.
    pub(super) fresh: Key,
}

impl CryptoResolver for Resolver {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Once(Some(self.fresh.derive("sealstone ephemeral key", &[])))))
    }

    fn resolve_dh(&self, _: &DHChoice) -> Option<Box<dyn Dh>> {
        Some(Box::new(Exchange { secret: secret(&[0; 32]), public: [0; 32] }))
    }

    fn resolve_hash(&self, _: &HashChoice) -> Option<Box<dyn Hash>> {
        Some(Box::new(Sha(Sha256::new())))
    }

    fn resolve_cipher(&self, _: &CipherChoice) -> Option<Box<dyn types::Cipher>> {
        Some(Box::new(Gcm(None)))
    }
}

/// Gives its 32 bytes once.
struct Once(Option<Key>);

impl Random for Once {
    fn try_fill_bytes(&mut self, to: &mut [u8]) -> Result<(), Error> {
        let key = self.0.take().filter(|key| key.bytes().len() == to.len()).ok_or(Error::Rng)?;
        to.copy_from_slice(key.bytes());
        Ok(())
    }
}

/// `bytes` must be 32.
pub(super) fn secret(bytes: &[u8]) -> StaticSecret {
    <[u8; 32]>::try_from(bytes).expect("a secret has 32 bytes").into()
}

struct Exchange {
    secret: StaticSecret,
    public: [u8; 32],
}

impl Dh for Exchange {
    fn name(&self) -> &'static str {
        "25519"
    }

    fn pub_len(&self) -> usize {
        32
    }

    fn priv_len(&self) -> usize {
        32
    }

    fn set(&mut self, private: &[u8]) {
        self.secret = secret(private);
        self.public = PublicKey::from(&self.secret).to_bytes();
    }

    fn generate(&mut self, random: &mut dyn Random) -> Result<(), Error> {
        let mut bytes = Zeroizing::new([0; 32]);
        random.try_fill_bytes(&mut *bytes).map(|()| self.set(&*bytes))
    }

    fn pubkey(&self) -> &[u8] {
        &self.public
    }

    fn privkey(&self) -> &[u8] {
        self.secret.as_bytes()
    }

    /// A point of low order is refused: anyone could claim it as their key.
    fn dh(&self, public: &[u8], to: &mut [u8]) -> Result<(), Error> {
        let shared = self.secret.diffie_hellman(&(*public.first_chunk().ok_or(Error::Dh)?).into());
        to[..32].copy_from_slice(shared.as_bytes());
        shared.was_contributory().then_some(()).ok_or(Error::Dh)
    }
}

struct Sha(Sha256);

impl Hash for Sha {
    fn name(&self) -> &'static str {
        "SHA256"
    }

    fn block_len(&self) -> usize {
        64
    }

    fn hash_len(&self) -> usize {
        32
    }

    fn reset(&mut self) {
        self.0.reset();
    }

    fn input(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn result(&mut self, to: &mut [u8]) {
        to[..32].copy_from_slice(&self.0.finalize_reset());
    }
}

struct Gcm(Option<Cipher>);

impl types::Cipher for Gcm {
    fn name(&self) -> &'static str {
        "AESGCM"
    }

    fn set(&mut self, key: &[u8; 32]) {
        self.0 = Key::new(key).ok().as_ref().map(Cipher::new);
    }

    fn encrypt(&self, count: u64, context: &[u8], plain: &[u8], to: &mut [u8]) -> usize {
        let (cipher, (text, rest)) =
            (self.0.as_ref().expect("a key is set"), to.split_at_mut(plain.len()));
        text.copy_from_slice(plain);
        rest[..TAG_BYTES].copy_from_slice(&cipher.seal(&nonce(count), context, text));
        plain.len() + TAG_BYTES
    }

    fn decrypt(
        &self,
        count: u64,
        context: &[u8],
        sealed: &[u8],
        to: &mut [u8],
    ) -> Result<usize, Error> {
        let (cipher, (text, tag)) =
            self.0.as_ref().zip(sealed.split_last_chunk()).ok_or(Error::Decrypt)?;
        let to = to.get_mut(..text.len()).ok_or(Error::Decrypt)?;
        to.copy_from_slice(text);
        cipher
            .open(&nonce(count), context, to, tag)
            .map(|()| text.len())
            .map_err(|_| Error::Decrypt)
    }
}
