//! Who may run what. An error is the reason that the client is given.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sealstone_crypto::{IdKind, Public, digest};
use sealstone_engine::TableId;
use sealstone_protocol::Size;
use sealstone_protocol::client::{Grant, Pin, Policy};
use sealstone_protocol::sql::{Keys, Sql};
use sealstone_sql::canonical_statement;

/// Grants are outside the budget. Each counts with the encoded length of its policy, and as at least the
/// last. Its keys count towards the first alone.
const MAX_BYTES: usize = 8 << 20;
const MAX_OWNER_BYTES: usize = 1 << 20;
const MIN_GRANT_BYTES: usize = 4 << 10;

/// Each key is an owner, so whoever can replace a file can make any number of owners of its name.
/// A server has one file of that name at a time, and only so many grants are kept for it.
const MAX_GRANTS_OF_NAME: usize = 4;

/// The oldest is first.
#[derive(Default)]
pub(super) struct Grants(Vec<Arc<Held>>);

struct Held {
    owner: Public,
    id: Public,
    /// This grant's own, so that no other, which may have fewer keys, finds its columns in the cache.
    cache_id: TableId,
    grant: Grant,
    bytes: usize,
    /// For a statement that is running.
    is_revoked: AtomicBool,
}

/// Leave to run a statement.
pub(super) struct Permit {
    /// Wherever an owner has approved statements, it is the very text that they were shown, and no more.
    pub(super) sql: Sql,
    held: Vec<Arc<Held>>,
}

impl Permit {
    /// That of each table.
    pub(super) fn grants(&self) -> Vec<&Grant> {
        self.held.iter().map(|held| &held.grant).collect()
    }

    /// What the columns of each table are cached under.
    pub(super) fn ids(&self) -> impl Iterator<Item = TableId> {
        self.held.iter().map(|held| held.cache_id)
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.held.iter().any(|held| held.is_revoked.load(Relaxed))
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
    pub(super) fn add(
        &mut self,
        owner: Public,
        grant: Grant,
        cache_id: TableId,
    ) -> Result<(), String> {
        let bytes = postcard::experimental::serialized_size(&grant.policy)
            .map_err(|error| error.to_string())?;
        let bytes = bytes.max(MIN_GRANT_BYTES);
        let name = &grant.policy.name;
        let rivals: Vec<_> = self.0.iter().filter(|held| held.grant.policy.name == *name).collect();
        let oldest = rivals.first().filter(|_| rivals.len() >= MAX_GRANTS_OF_NAME);
        let displaced =
            rivals.iter().find(|held| held.owner == owner).or(oldest).map(|held| held.owner);

        let kept = self
            .0
            .iter()
            .filter(|held| Some(held.owner) != displaced || held.grant.policy.name != *name);
        let own = kept.clone().filter(|held| held.owner == owner);
        if bytes + own.map(|held| held.bytes).sum::<usize>() > MAX_OWNER_BYTES {
            let limit = Size(MAX_OWNER_BYTES);
            return Err(format!(
                "the grants under this key would exceed the limit of {limit}; revoke one"
            ));
        }
        let others = kept.map(|held| held.bytes + bytes_of_keys(&held.grant.keys)).sum::<usize>();
        if bytes + bytes_of_keys(&grant.keys) + others > MAX_BYTES {
            return Err(format!(
                "the server's grants would exceed the limit of {}",
                Size(MAX_BYTES)
            ));
        }
        if let Some(displaced) = displaced {
            self.revoke(displaced, name);
        }
        let id = digest::table_id(owner, grant.policy.digest);
        self.0.push(Arc::new(Held { owner, id, cache_id, grant, bytes, is_revoked: false.into() }));
        Ok(())
    }

    pub(super) fn revoke(&mut self, owner: Public, name: &str) {
        let is_it = |held: &mut Arc<Held>| held.owner == owner && held.grant.policy.name == name;
        self.0.extract_if(.., is_it).for_each(|held| held.is_revoked.store(true, Relaxed));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn cache_ids(&self) -> BTreeSet<TableId> {
        self.0.iter().map(|held| held.cache_id).collect()
    }

    /// The list of all that `owner` has granted.
    pub(super) fn encoded_policies(&self, owner: Public) -> Vec<u8> {
        let own = self.0.iter().filter(|held| held.owner == owner).map(|held| &held.grant.policy);
        postcard::to_allocvec(&Vec::from_iter(own)).expect("policies can be encoded")
    }

    /// Fails unless the grant of every one of `tables` lets `analyst` run `sql` on all of them.
    pub(super) fn allow(
        &self,
        analyst: Public,
        sql: &Sql,
        tables: &[Pin],
    ) -> Result<Permit, String> {
        let find = |(index, (name, id)): (usize, &Pin)| {
            if tables[..index].iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase())
            {
                return Err(format!("there is more than one table {name:?}"));
            }
            // A stranger is not told whether there is such a table.
            let is_it = |held: &&Arc<Held>| {
                let policy = &held.grant.policy;
                held.id == *id && policy.name == *name && policy.analysts.contains(&analyst)
            };
            self.0.iter().find(is_it).cloned().ok_or_else(|| {
                let id = IdKind::Table.format(*id);
                let analyst = IdKind::Identity.format(analyst);
                format!("no table {name:?} with the id {id} has been granted to {analyst}")
            })
        };
        let held = tables.iter().enumerate().map(find).collect::<Result<Vec<_>, _>>()?;
        // Or any stranger could keep the server busy.
        if held.is_empty() {
            return Err("a served statement must read a table".into());
        }
        let policies = || held.iter().map(|held| &held.grant.policy);
        // With a parameter or a time of its choice, an analyst could ask what no owner has seen.
        let sql = match policies().any(|policy| policy.statements.is_some()) {
            true if !sql.parameters.is_empty() => {
                return Err("an approved statement cannot have parameters".into());
            }
            true => Sql::from(&*canonical_statement(&sql.text).map_err(|error| error.to_string())?),
            false => sql.clone(),
        };
        let statement = digest::hash(sql.text.as_bytes());
        for Policy { name, statements, others, .. } in policies() {
            if statements.as_ref().is_some_and(|all| all.iter().all(|one| one.digest != statement))
            {
                return Err(format!("the owner of {name:?} has not approved this statement"));
            }
            if let Some((other, id)) =
                tables.iter().find(|&pin| pin.0 != *name && !others.contains(pin))
            {
                let id = IdKind::Table.format(*id);
                return Err(format!(
                    "the owner of {name:?} has not allowed it to be read with {other}={id}"
                ));
            }
        }
        Ok(Permit { sql, held })
    }
}
