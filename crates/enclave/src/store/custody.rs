//! The open database, and who may use it.
//!
//! A `peer` of `None` is the host of an enclave that does not serve, which may do anything.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Cipher, Key, NONCE_BYTES, Public, TAG_BYTES, Zeroizing, digest, wipe};
use sealstone_protocol::store::desk::{self, Errand};
use sealstone_protocol::store::{Answer, MAX_CLIENTS, Opening, Origin, Refused, Token, Usage};
use sealstone_store::sqlite::{Connection, Database, Result};
use sealstone_store::{Cold, Error, Options, Pages};

use super::cold::{HostStore, send_on};
use crate::Platform;
use crate::untrusted::SharedWords;

const _: () = assert!(MAX_CLIENTS * size_of::<Public>() + 1024 <= desk::MAX_SEALED_BYTES);

pub(super) struct Custody {
    words: SharedWords,
    stores: [HostStore; 2],
    options: Options,
    randomness: Key,
    /// Grants and revocations so far.
    pub(super) changes: u64,
    held: Option<Held>,
}

struct Held {
    database: Database,
    is_durable: bool,
    owner: Public,
    id: Public,
    clients: BTreeSet<Public>,
    /// The change that opened it.
    opening: u64,
}

impl Held {
    fn admits(&self, peer: Option<Public>) -> bool {
        peer.is_none_or(|peer| peer == self.owner || self.clients.contains(&peer))
    }
}

impl Custody {
    pub(super) fn new(
        words: SharedWords,
        stores: [HostStore; 2],
        options: Options,
        randomness: Key,
    ) -> Self {
        Self { words, stores, options, randomness, changes: 0, held: None }
    }

    pub(super) fn open(
        &mut self,
        peer: Option<Public>,
        mut opening: Opening,
        platform: &dyn Platform,
    ) -> Result<Answer<'static>> {
        let owner = Identity::of(&opening.key).public();
        if peer.is_some_and(|peer| peer != owner) || opening.clients.len() > MAX_CLIENTS {
            return Err(Refused::because(format_args!(
                "only the key's own identity can give it, for at most {MAX_CLIENTS} clients"
            )));
        }
        let salt: [u8; 32] = *self.randomness.draw().bytes().first_chunk().expect("it is as long");
        let sealer = opening.is_sealed.then(|| sealing_cipher(salt, platform)).transpose()?;
        let was_repaired = self.hold(owner, &opening)?;
        let id = self.held.as_ref().expect("it is now").id;
        if peer.is_some() {
            // The token keeps the grant from opening another database of the same key.
            (opening.origin, opening.token) = (Origin::Existing, self.token());
            self.keep(&sealer.map_or(Vec::new(), |cipher| seal(&opening, salt, &cipher)))?;
        }
        Ok(Answer::Opened { id, was_repaired })
    }

    /// Opens the database, unless it is open and sound, and tells whether its header was repaired.
    fn hold(
        &mut self,
        owner: Public,
        Opening { key, protection, origin, token, clients, .. }: &Opening,
    ) -> Result<bool> {
        let check = |pages: &mut Pages<_>| token.map_or(Ok(()), |token| pages.check(token));
        if let Some(held) = &mut self.held {
            if held.owner != owner {
                return Err(Error::Key.into());
            }
            let (failure, own) =
                held.database.with_pages(|pages| (pages.failure(), pages.options().protection));
            if failure.is_none() {
                (own == *protection).then_some(()).ok_or(Error::Protection(own))?;
                held.database.with_pages(check)?;
                (held.clients, self.changes) = (clients.clone(), self.changes + 1);
                return Ok(false);
            }
        }
        let stores = self.stores.map(HostStore::open);
        let (random, options) =
            (self.randomness.draw(), Options { protection: *protection, ..self.options });
        let random = random.bytes().first_chunk().expect("it is as long");
        let mut pages = match origin {
            Origin::Existing => Pages::open(stores, key, random, options)?,
            _ if stores[0].slots() > 0 => {
                return Err(Refused::because("a database is there already"));
            }
            _ => Pages::create(stores, key, random, options)?,
        };
        check(&mut pages)?;
        self.token().map_or(Ok(()), |before_failure| pages.check(before_failure))?;
        let (id, was_repaired) = (digest::table_id(owner, pages.digest()), pages.was_repaired());
        let is_durable = *origin != Origin::Volatile;
        let database = Database::new(pages, self.randomness.draw(), is_durable)?;
        self.changes += 1;
        self.held = Some(Held {
            database,
            is_durable,
            owner,
            id,
            clients: clients.clone(),
            opening: self.changes,
        });
        Ok(was_repaired)
    }

    /// The database goes with its last connection.
    pub(super) fn close(&mut self, peer: Option<Public>) -> Result<()> {
        let closed = self.held.take_if(|held| peer.is_none_or(|peer| peer == held.owner));
        closed.ok_or_else(|| Refused::because("no database of yours is open"))?;
        self.changes += 1;
        peer.map_or(Ok(()), |_| self.keep(&[]))
    }

    fn keep(&self, sealed: &[u8]) -> Result<()> {
        self.words.write(desk::SEALED, sealed);
        send_on(Errand::Keep, sealed.len() as u64, self.words).map_err(|_| {
            Refused::because("the change is in force, but the server cannot update its sealed copy")
        })
    }

    /// Takes what `seal` has made, in an enclave with the same MRENCLAVE on the same processor.
    pub(super) fn unseal(&mut self, sealed: &mut [u8], platform: &dyn Platform) -> Result<()> {
        let foreign = || {
            Refused::because("it was sealed by another enclave or processor, or has been altered")
        };
        if self.changes > 0 {
            return Err(Refused::because("only an enclave that has just started unseals"));
        }
        let (salt, rest) = sealed.split_first_chunk_mut().ok_or_else(foreign)?;
        let (text, tag) = rest.split_last_chunk_mut::<TAG_BYTES>().ok_or_else(foreign)?;
        sealing_cipher(*salt, platform)?
            .open(&[0; NONCE_BYTES], &[], text, tag)
            .map_err(|_| foreign())?;
        let opening = postcard::from_bytes::<Opening>(text);
        wipe(text);
        let opening = opening.map_err(|_| foreign())?;
        self.hold(Identity::of(&opening.key).public(), &opening).map(drop)
    }

    /// A connection, and the opening that it is to.
    pub(super) fn enter(
        &self,
        peer: Option<Public>,
        id: Public,
        token: Option<Token>,
    ) -> Result<(Connection, u64)> {
        let held = self.held.as_ref().filter(|held| held.id == id && held.admits(peer));
        let held = held.ok_or_else(|| {
            Refused::because(
                "no database with that id is open here, or its owner has not admitted you",
            )
        })?;
        token.map_or(Ok(()), |token| held.database.with_pages(|pages| pages.check(token)))?;
        let (mut connection, words) = (held.database.connect(peer.is_none())?, self.words);
        connection.cancel_when(move || words.load(desk::CANCELLED) == words.load(desk::POSTED));
        Ok((connection, held.opening))
    }

    pub(super) fn still_admits(&self, peer: Option<Public>, opening: u64) -> bool {
        self.held.as_ref().is_some_and(|held| held.opening == opening && held.admits(peer))
    }

    pub(super) fn set_time(&self, unix_ms: i64) {
        self.held.iter().for_each(|held| held.database.set_time(unix_ms));
    }

    pub(super) fn token(&self) -> Option<Token> {
        self.held
            .as_ref()
            .filter(|held| held.is_durable)
            .map(|held| held.database.with_pages(|pages| pages.token()))
    }

    pub(super) fn usage(&self) -> Usage {
        self.held
            .as_ref()
            .map(|held| held.database.with_pages(|pages| pages.usage()))
            .unwrap_or_default()
    }
}

/// A salt is used once, and so is the key.
fn sealing_cipher(salt: [u8; 32], platform: &dyn Platform) -> Result<Cipher> {
    let key = platform
        .sealing_key(salt)
        .ok_or_else(|| Refused::because("only a signed enclave can seal"))?;
    Ok(Cipher::new(&key.derive("sealstone sealed grant", &salt)))
}

/// The salt, the ciphertext and the tag. No other build can open it, so it has no version.
fn seal(opening: &Opening, salt: [u8; 32], cipher: &Cipher) -> Vec<u8> {
    let mut room = Zeroizing::new(alloc::vec![0; desk::MAX_SEALED_BYTES]);
    let text = postcard::to_slice(opening, &mut room).expect("the clients have been counted");
    let tag = cipher.seal(&[0; NONCE_BYTES], &[], text);
    [&salt[..], text, &tag].concat()
}
