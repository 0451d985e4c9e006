//! Who may run what. An error is the reason that the client is given.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Public, digest};
use sealstone_protocol::client::{Grant, Pin};

/// Grants are outside the budget, and each came in one frame.
const MAX_GRANTS: usize = 128;

/// By owner and name, each with the id of its table.
#[derive(Default)]
pub(super) struct Grants(BTreeMap<(Public, String), (Public, Grant)>);

pub(super) fn check_owner(client: Public, grant: &Grant) -> Result<(), String> {
    let is_owner = Identity::of(&grant.keys.footer).public() == client;
    is_owner.then_some(()).ok_or_else(|| "a table can be granted only under its own key".into())
}

impl Grants {
    pub(super) fn add(&mut self, owner: Public, grant: Grant) -> Result<(), String> {
        let key = (owner, grant.name.clone());
        if self.0.len() == MAX_GRANTS && !self.0.contains_key(&key) {
            return Err(format!("the server holds the limit of {MAX_GRANTS} grants"));
        }
        self.0.insert(key, (digest::table_id(owner, grant.digest), grant));
        Ok(())
    }

    pub(super) fn revoke(&mut self, owner: Public, name: &str) -> Result<(), String> {
        let removed = self.0.remove(&(owner, name.into()));
        removed
            .map(drop)
            .ok_or_else(|| format!("this enclave has no grant of {name:?} under this key"))
    }

    /// The grant of each of `tables`, if every one lets `analyst` run `text` on all of them.
    pub(super) fn allow(
        &self,
        analyst: Public,
        text: &str,
        tables: &[Pin],
    ) -> Result<Vec<&Grant>, String> {
        let find = |(index, (name, id)): (usize, &Pin)| {
            if tables[..index].iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase())
            {
                return Err(format!("there is more than one table {name:?}"));
            }
            // A stranger is not told whether there is such a table.
            let is_it = |(own, grant): &&(Public, Grant)| {
                own == id && grant.name == *name && grant.analysts.contains(&analyst)
            };
            let found = self.0.values().find(is_it).map(|(_, grant)| grant);
            found.ok_or_else(|| {
                format!("no table {name:?} with the id {id} has been granted to {analyst}")
            })
        };
        let grants = tables.iter().enumerate().map(find).collect::<Result<Vec<_>, _>>()?;
        let statement = digest::of_statement(text);
        for Grant { name, statements, others, .. } in &grants {
            if statements.as_ref().is_some_and(|approved| !approved.contains(&statement)) {
                return Err(format!(
                    "the owner of {name:?} has not approved this statement, letter for letter"
                ));
            }
            if let Some((other, id)) =
                tables.iter().find(|&pin| pin.0 != *name && !others.contains(pin))
            {
                return Err(format!(
                    "the owner of {name:?} has not allowed it to be read with {other}={id}"
                ));
            }
        }
        // Or any stranger could keep the server busy.
        if grants.is_empty() {
            Err("a served statement must read a table".into())
        } else {
            Ok(grants)
        }
    }
}
