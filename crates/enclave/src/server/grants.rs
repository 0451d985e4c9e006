//! The grants that an enclave holds. An error is the reason that the client is given.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sealstone_crypto::Public;
use sealstone_engine::TableId;
use sealstone_protocol::Size;
use sealstone_protocol::cluster::Role;
use sealstone_protocol::log::Version;
use sealstone_protocol::policy::{Partners, Policy};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::Keys;
use spin::mutex::SpinMutex;

use super::audit::Log;
use super::tickets::RunSecret;
use super::usage::Usage;

/// Grants are outside the budget. Each counts with the size of its policy, and as at least the last. Its
/// keys count towards the first alone.
const MAX_BYTES: usize = 8 << 20;
const MAX_OWNER_BYTES: usize = 1 << 20;
const MIN_GRANT_BYTES: usize = 4 << 10;
/// What each of a policy's items takes beside its encoding.
const ITEM_BYTES: usize = 64;

/// Each key is an owner, so whoever can replace a file can make any number of owners of its name.
/// A server has one file of that name at a time, and only the grants of so many are kept for it.
const MAX_OWNERS_OF_NAME: usize = 4;
/// So many grants that have ended still tell their owners' logs of whoever asks for their tables.
const MAX_ENDED: usize = 64;

/// The oldest is first.
#[derive(Default)]
pub(super) struct Grants {
    held: Vec<Arc<Held>>,
    ended: VecDeque<Granted>,
}

/// All of a grant that can be kept after a revocation.
#[derive(Clone)]
pub(super) struct Granted {
    pub(super) owner: Public,
    pub(super) version: Version,
    pub(super) policy: Policy,
    pub(super) account: Arc<Account>,
}

/// What all grants of one owner share, for one study or for none.
pub(super) struct Account {
    pub(super) log: Log,
    pub(super) usage: SpinMutex<Usage>,
}

pub(super) struct Held {
    pub(super) granted: Arc<Granted>,
    pub(super) keys: Vec<Keys>,
    /// This grant's own, so that no other, which may have fewer keys, finds its columns in the cache.
    pub(super) cache_id: TableId,
    pub(super) run_secret: RunSecret,
    bytes: usize,
    /// For a statement that is running.
    is_revoked: AtomicBool,
}

impl Granted {
    /// Whether each names the other. If one were enough, anyone could watch the tables of others.
    pub(super) fn is_partner_of(&self, other: &Self) -> bool {
        self.names(other) && other.names(self)
    }

    fn names(&self, other: &Self) -> bool {
        let Version { name, id, .. } = &other.version;
        match &self.policy.partners {
            Partners::Pinned(pins) => pins.iter().any(|pin| pin.0 == *name && pin.1 == *id),
            Partners::Agreed(terms) => {
                terms.study == other.policy.study()
                    && terms.tables.get(name).is_some_and(|table| table.owner == other.owner)
            }
        }
    }

    /// A cluster has one log, which its lead writes.
    pub(super) fn is_logged(&self) -> bool {
        self.policy.role != Role::Worker
    }

    /// Whether it takes the place of `other`.
    fn replaces(&self, other: &Self) -> bool {
        (self.owner, &self.policy.name, self.policy.study())
            == (other.owner, &other.policy.name, other.policy.study())
    }
}

impl Held {
    pub(super) fn is_revoked(&self) -> bool {
        self.is_revoked.load(Relaxed)
    }
}

/// About the memory that `keys` take.
pub(super) fn bytes_of_keys(keys: &[Keys]) -> usize {
    /// Beside the key itself and a name, whose allocation has a least size.
    const KEY_BYTES: usize = 96;
    let of_file = |keys: &Keys| {
        let names = keys.columns.iter().map(|(name, _)| name.len()).sum::<usize>();
        KEY_BYTES * keys.count() + names + keys.aad_prefix.as_ref().map_or(0, Vec::len)
    };
    keys.iter().map(of_file).sum()
}

impl Grants {
    /// Returns the grants of another owner that have had to make room.
    pub(super) fn add(
        &mut self,
        granted: Arc<Granted>,
        keys: Vec<Keys>,
        cache_id: TableId,
        run_secret: RunSecret,
    ) -> Result<Vec<Arc<Granted>>, String> {
        let Granted { owner, policy, .. } = &*granted;
        let bytes =
            postcard::experimental::serialized_size(policy).map_err(|error| error.to_string())?;
        let bytes = (bytes + ITEM_BYTES * policy.items()).max(MIN_GRANT_BYTES);
        let mut rivals =
            self.held().map(|held| &held.granted).filter(|other| other.policy.name == policy.name);
        let owners = BTreeSet::from_iter(rivals.clone().map(|rival| rival.owner).chain([*owner]));
        let displaced =
            rivals.next().filter(|_| owners.len() > MAX_OWNERS_OF_NAME).map(|oldest| oldest.owner);
        let is_displaced =
            |other: &Granted| Some(other.owner) == displaced && other.policy.name == policy.name;

        let kept = self
            .held()
            .filter(|held| !granted.replaces(&held.granted) && !is_displaced(&held.granted));
        let own = kept.clone().filter(|held| held.granted.owner == *owner);
        if bytes + own.map(|held| held.bytes).sum::<usize>() > MAX_OWNER_BYTES {
            let limit = Size(MAX_OWNER_BYTES);
            return Err(format!(
                "the grants under this key would exceed the limit of {limit}; revoke one"
            ));
        }
        let others = kept.map(|held| held.bytes + bytes_of_keys(&held.keys)).sum::<usize>();
        if bytes + bytes_of_keys(&keys) + others > MAX_BYTES {
            return Err(format!(
                "the server's grants would exceed the limit of {}",
                Size(MAX_BYTES)
            ));
        }
        let displaced = self.revoke(is_displaced);
        self.revoke(|other| granted.replaces(other));
        self.ended.retain(|other| !granted.replaces(other));
        self.held.push(Arc::new(Held {
            granted,
            keys,
            cache_id,
            run_secret,
            bytes,
            is_revoked: false.into(),
        }));
        Ok(displaced)
    }

    /// Returns the grants that it has ended.
    pub(super) fn revoke(&mut self, is_it: impl Fn(&Granted) -> bool) -> Vec<Arc<Granted>> {
        let revoked = self.held.extract_if(.., |held| is_it(&held.granted)).map(|held| {
            held.is_revoked.store(true, Relaxed);
            held.granted.clone()
        });
        let revoked = Vec::from_iter(revoked);
        self.ended.extend(revoked.iter().map(|old| Granted {
            policy: Policy { statements: None, rules: Rules::default(), ..old.policy.clone() },
            ..Granted::clone(old)
        }));
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
        revoked
    }

    pub(super) fn held(&self) -> core::slice::Iter<'_, Arc<Held>> {
        self.held.iter()
    }

    /// Those that are held, and some that have ended.
    pub(super) fn known(&self) -> impl Iterator<Item = &Granted> {
        self.held().map(|held| &*held.granted).chain(&self.ended)
    }

    pub(super) fn account(&self, owner: Public, study: &str) -> Option<&Arc<Account>> {
        self.known()
            .find(|one| one.owner == owner && one.policy.study() == study)
            .map(|one| &one.account)
    }

    pub(super) fn cache_ids(&self) -> BTreeSet<TableId> {
        self.held().map(|held| held.cache_id).collect()
    }

    /// The list of all that `owner` has granted.
    pub(super) fn encoded_policies(&self, owner: Public) -> Vec<u8> {
        let own =
            self.held().filter(|held| held.granted.owner == owner).map(|held| &held.granted.policy);
        postcard::to_allocvec(&Vec::from_iter(own)).expect("policies can be encoded")
    }
}
