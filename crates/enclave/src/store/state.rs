//! The open database, and who may use it.
//!
//! A `peer` of `None` is the host of an enclave that does not serve, which may do anything.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, Public, digest};
use sealstone_protocol::store::{
    Answer, Granted, MAX_CLIENTS, Opening, Origin, RefusalKind, Refused, Token,
};
use sealstone_store::sqlite::{AnyPages, Database, Result};
use sealstone_store::{Error, Options, Pages};

use super::cold::{HostCalls, HostStore};
use super::sealing::{self, Sealer};
use crate::Platform;

pub(super) struct DatabaseState {
    host_calls: HostCalls,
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
    granted: Granted,
    /// The change that opened it.
    opening: u64,
}

impl Held {
    fn admits(&self, peer: Option<Public>) -> bool {
        peer.is_none_or(|peer| peer == self.owner || self.granted.clients.contains(&peer))
    }
}

/// Fails unless `pages` are the database that `opening` means, and have lost no commit that it knows of.
fn check(opening: &Opening, owner: Public, pages: &mut AnyPages) -> Result<Granted> {
    let id = digest::table_id(owner, pages.digest());
    if opening.id.is_some_and(|meant| meant != id) {
        let id = IdKind::Database.format(id);
        return Err(Refused::because(format_args!(
            "the server has another database of this key, {id}"
        )));
    }
    opening.tokens.iter().try_for_each(|&token| pages.check(token))?;
    Ok(Granted { id, clients: opening.clients.clone(), is_sealed: opening.is_sealed })
}

impl DatabaseState {
    pub(super) fn new(
        host_calls: HostCalls,
        stores: [HostStore; 2],
        options: Options,
        randomness: Key,
    ) -> Self {
        Self { host_calls, stores, options, randomness, changes: 0, held: None }
    }

    /// Unless the caller `has_sqlite`, this can only change who uses a database that is open.
    pub(super) fn open(
        &mut self,
        peer: Option<Public>,
        mut opening: Opening,
        has_sqlite: bool,
        platform: &dyn Platform,
    ) -> Result<Answer<'static>> {
        let owner = Identity::of(&opening.key).public();
        if peer.is_some_and(|peer| peer != owner) || opening.clients.len() > MAX_CLIENTS {
            return Err(Refused::because(format_args!(
                "only the key's own identity can give it, for at most {MAX_CLIENTS} clients"
            )));
        }
        let says_which = opening.id.is_some() || !opening.tokens.is_empty();
        if peer.is_some() && opening.origin == Origin::Existing && !says_which {
            return Err(Refused::because("a grant must say which database it is for"));
        }
        let salt = *self.randomness.draw().bytes().first_chunk().expect("it is as long");
        let sealer = opening.is_sealed.then(|| Sealer::new(salt, platform)).transpose()?;
        let was_repaired = self.hold(owner, &opening, has_sqlite)?;
        let id = self.held.as_ref().expect("it is now").granted.id;
        if peer.is_some() {
            opening.origin = Origin::Existing;
            opening.id = Some(id);
            opening.tokens = Vec::from_iter(self.token());
            self.keep(&sealer.map_or(vec![], |sealer| sealer.seal(&opening)))?;
        }
        Ok(Answer::Opened { id, was_repaired })
    }

    /// Opens the database, unless it is open and sound, and tells whether its header was repaired.
    fn hold(&mut self, owner: Public, opening: &Opening, has_sqlite: bool) -> Result<bool> {
        let Opening { key, protection, origin, .. } = opening;
        if let Some(held) = &mut self.held {
            if held.owner != owner {
                return Err(Error::Key.into());
            }
            let (failure, own) =
                held.database.with_pages(|pages| (pages.failure(), pages.options().protection));
            if failure.is_none() {
                (own == *protection).then_some(()).ok_or(Error::Protection(own))?;
                held.granted = held.database.with_pages(|pages| check(opening, owner, pages))?;
                self.changes += 1;
                return Ok(false);
            }
        }
        if !has_sqlite {
            let refusal = Refused::new(
                RefusalKind::Busy,
                "a statement on the closed database has not ended yet",
            );
            return Err(Refused { may_pass: true, ..refusal });
        }
        let stores = self.stores.each_ref().map(HostStore::open);
        let options = Options { protection: *protection, ..self.options };
        let random = self.randomness.draw();
        let random = random.bytes().first_chunk().expect("it is as long");
        let mut pages = match origin {
            Origin::Existing => Pages::open(stores, key, random, options)?,
            _ if stores[0].slots() > 0 => {
                return Err(Refused::because("a database is there already"));
            }
            _ => Pages::create(stores, key, random, options)?,
        };
        let granted = check(opening, owner, &mut pages)?;
        self.token().map_or(Ok(()), |before_failure| pages.check(before_failure))?;
        let was_repaired = pages.was_repaired();
        let is_durable = *origin != Origin::Volatile;
        let database = Database::new(pages, self.randomness.draw(), is_durable)?;
        self.changes += 1;
        self.held = Some(Held { database, is_durable, owner, granted, opening: self.changes });
        Ok(was_repaired)
    }

    /// The database goes with its last connection.
    pub(super) fn close(&mut self, peer: Option<Public>) -> Result<()> {
        let closed = self.held.take_if(|held| peer.is_none_or(|peer| peer == held.owner));
        closed.ok_or_else(|| Refused::because("no database of yours is open"))?;
        self.changes += 1;
        peer.map_or(Ok(()), |_| self.keep(&[]))
    }

    pub(super) fn granted_by(&self, peer: Option<Public>) -> Option<Granted> {
        self.held.as_ref().filter(|held| peer == Some(held.owner)).map(|held| held.granted.clone())
    }

    fn keep(&self, sealed: &[u8]) -> Result<()> {
        self.host_calls.keep(sealed).map_err(|_| {
            Refused::because("the change is in force, but the server cannot update its sealed copy")
        })
    }

    /// The caller must have SQLite.
    pub(super) fn unseal(&mut self, sealed: &mut [u8], platform: &dyn Platform) -> Result<()> {
        if self.changes > 0 {
            return Err(Refused::because("only an enclave that has just started unseals"));
        }
        let opening = sealing::unseal(sealed, platform)?;
        self.hold(Identity::of(&opening.key).public(), &opening, true).map(drop)
    }

    /// Returns the opening to which `peer` is admitted.
    pub(super) fn enter(&self, peer: Option<Public>, id: Public, tokens: &[Token]) -> Result<u64> {
        let held = self.held.as_ref().filter(|held| held.granted.id == id && held.admits(peer));
        let held = held.ok_or_else(|| {
            Refused::because(
                "no database with that id is open here, or its owner has not admitted you",
            )
        })?;
        held.database
            .with_pages(|pages| tokens.iter().try_for_each(|&token| pages.check(token)))?;
        Ok(held.opening)
    }

    /// The database, if it is still that of `opening`, and still admits `peer`.
    pub(super) fn database_for(&self, peer: Option<Public>, opening: u64) -> Option<&Database> {
        let held = self.held.as_ref().filter(|held| held.opening == opening && held.admits(peer));
        held.map(|held| &held.database)
    }

    pub(super) fn token(&self) -> Option<Token> {
        self.held
            .as_ref()
            .filter(|held| held.is_durable)
            .map(|held| held.database.with_pages(|pages| pages.token()))
    }

    #[cfg(feature = "benchmarks")]
    pub(super) fn usage(&self) -> sealstone_store::Usage {
        self.held
            .as_ref()
            .map(|held| held.database.with_pages(|pages| pages.usage()))
            .unwrap_or_default()
    }
}
