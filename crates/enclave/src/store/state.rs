//! The open database, and who may use it.
//!
//! A `peer` of `None` is the host of an enclave that does not serve, which may do anything.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, Public, digest};
use sealstone_protocol::store::{
    Answer, CopyKind, Granted, MAX_CLIENTS, Opening, Origin, RefusalKind, Refused, Role, Token,
};
use sealstone_store::sqlite::{AnyPages, Database, Result};
use sealstone_store::{Error, GrantName, NO_GRANT, Options, Pages, Snapshot};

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
    origin: Origin,
    owner: Public,
    granted: Granted,
    /// The change that opened it.
    opening: u64,
}

/// What a client has been let into. It ends when the database is closed, or the client's role changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Admission {
    opening: u64,
    pub(super) role: Role,
}

impl Held {
    fn admission_of(&self, peer: Option<Public>) -> Option<Admission> {
        let role = match peer {
            Some(peer) if peer != self.owner => *self.granted.clients.get(&peer)?,
            _ => Role::Administrator,
        };
        let role = if self.origin == Origin::ReadOnly { Role::Reader } else { role };
        Some(Admission { opening: self.opening, role })
    }

    /// Leaves `grant` as the only sealed one that opens the file from now on.
    fn record_grant(&self, grant: GrantName) -> Result<()> {
        if self.origin == Origin::Volatile {
            return Ok(());
        }
        self.database.with_pages(|pages| pages.record_grant(grant)).map_err(|error| {
            let reason = "the change is in force, but an earlier sealed grant could undo it";
            Refused::new(RefusalKind::Storage, format_args!("{reason}, since {error}"))
        })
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
        if peer.is_some() && opening.origin.is_in_file() && !says_which {
            return Err(Refused::because("a grant must say which database it is for"));
        }
        let salt = self.random();
        let sealer = opening.is_sealed.then(|| Sealer::new(salt, platform)).transpose()?;
        let was_repaired = self.hold(owner, &opening, None, has_sqlite)?;
        let held = self.held.as_ref().expect("it is now");
        let id = held.granted.id;
        if peer.is_some() {
            held.record_grant(sealer.as_ref().map_or(NO_GRANT, Sealer::name))?;
            opening.origin = Origin::Existing;
            opening.id = Some(id);
            opening.tokens = Vec::from_iter(self.token());
            self.keep(&sealer.map_or(vec![], |sealer| sealer.seal(&opening)))?;
        }
        Ok(Answer::Opened { id, was_repaired })
    }

    fn random(&mut self) -> [u8; 32] {
        *self.randomness.draw().bytes().first_chunk().expect("it is as long")
    }

    /// Opens the database, unless it is open and sound, and tells whether its header was repaired.
    /// The opening may be a `sealed` grant.
    fn hold(
        &mut self,
        owner: Public,
        opening: &Opening,
        sealed: Option<GrantName>,
        has_sqlite: bool,
    ) -> Result<bool> {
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
        let random = &self.random();
        let mut pages = match origin {
            _ if origin.is_in_file() => Pages::open(stores, key, random, options)?,
            _ if stores[0].slots() > 0 => {
                return Err(Refused::because("a database is there already"));
            }
            _ => Pages::create(stores, key, random, options)?,
        };
        let granted = check(opening, owner, &mut pages)?;
        if let Some(sealed) = sealed {
            if pages.grant() != sealed {
                return Err(Refused::because(
                    "it has been replaced or revoked, or the database has been changed elsewhere",
                ));
            }
            pages.record_grant(sealed)?;
        }
        self.token().map_or(Ok(()), |before_failure| pages.check(before_failure))?;
        let was_repaired = pages.was_repaired();
        let is_durable = *origin != Origin::Volatile;
        let database = Database::new(pages, self.randomness.draw(), is_durable)?;
        self.changes += 1;
        self.held = Some(Held { database, origin: *origin, owner, granted, opening: self.changes });
        Ok(was_repaired)
    }

    /// The database goes with its last connection. Returns its last token.
    pub(super) fn close(&mut self, peer: Option<Public>) -> Result<Option<Token>> {
        let held = self.held.as_ref().filter(|held| peer.is_none_or(|peer| peer == held.owner));
        let held = held.ok_or_else(|| Refused::because("no database of yours is open"))?;
        let recorded = peer.map_or(Ok(()), |_| held.record_grant(NO_GRANT));
        let token = self.token();
        self.held = None;
        self.changes += 1;
        peer.map_or(Ok(()), |_| recorded.and(self.keep(&[]))).and(Ok(token))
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
        let (opening, name) = sealing::unseal(sealed, platform)?;
        self.hold(Identity::of(&opening.key).public(), &opening, Some(name), true).map(drop)
    }

    pub(super) fn enter(
        &self,
        peer: Option<Public>,
        id: Public,
        tokens: &[Token],
    ) -> Result<Admission> {
        let held = self.held.as_ref().filter(|held| held.granted.id == id);
        let admitted = held.and_then(|held| Some((held, held.admission_of(peer)?)));
        let (held, admission) = admitted.ok_or_else(|| {
            Refused::because(
                "no database with that id is open here, or its owner has not admitted you",
            )
        })?;
        held.database
            .with_pages(|pages| tokens.iter().try_for_each(|&token| pages.check(token)))?;
        Ok(admission)
    }

    /// The database, if `peer` still has this `admission` to it.
    pub(super) fn database_for(
        &self,
        peer: Option<Public>,
        admission: Admission,
    ) -> Option<&Database> {
        let held = self.held.as_ref().filter(|held| held.admission_of(peer) == Some(admission));
        held.map(|held| &held.database)
    }

    /// Begins a copy of `database`, which is the one that is open.
    pub(super) fn snapshot(&mut self, database: &Database, kind: &CopyKind) -> Result<Snapshot> {
        self.token().ok_or_else(|| Refused::because("a database in memory can only be dumped"))?;
        Ok(database.with_pages(|pages| pages.snapshot(kind, &self.random())))
    }

    pub(super) fn token(&self) -> Option<Token> {
        self.held
            .as_ref()
            .filter(|held| held.origin != Origin::Volatile)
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
