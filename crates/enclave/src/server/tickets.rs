//! The key of a run on a cluster, and the ticket by which a worker finds it.
//!
//! The key follows from a secret of each of the run's grants, and from its random id. So every enclave
//! that holds all those grants has it, and no analyst does, nor one owner among several.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_crypto::{Cipher, Key, NONCE_BYTES, Public, Zeroizing, digest};
use sealstone_protocol::client::PADDED_REPLY_BYTES;
use sealstone_protocol::cluster::{Blueprint, Role, Ticket};
use sealstone_protocol::sql::Keys;

use super::grants::{Granted, Grants, Held};
use super::policy::Permit;

/// The same in each enclave to which an owner has granted one version of a table, on the same terms.
pub(super) struct RunSecret {
    key: Key,
    /// What a ticket calls it.
    handle: Public,
}

impl RunSecret {
    /// `log_key` is known only to the owner, even if others can read the table.
    pub(super) fn new(granted: &Granted, log_key: &Key, keys: &[Keys]) -> Self {
        // All that a plan or a rule depends on, since an owner's word for the digest is not checked.
        let Granted { version, policy, .. } = granted;
        let about = (version, policy.terms(), &policy.rules, policy.oblivious);
        let about = postcard::to_allocvec(&about).expect("it can be encoded");
        let footer = keys.first().map_or(&[][..], |keys| keys.footer.bytes());
        let key = log_key.derive("sealstone grant", &about).derive("sealstone runs", footer);
        Self { handle: digest::hash(key.derive("sealstone handle", &[]).bytes()), key }
    }
}

/// A statement that a lead has allowed and planned.
pub(super) struct Run {
    pub(super) id: Public,
    pub(super) key: Key,
    pub(super) permit: Permit,
    pub(super) blueprint: Blueprint,
}

pub(super) fn key_of(id: Public, held: &[Arc<Held>]) -> Key {
    let mix = |key: Key, held: &Arc<Held>| held.run_secret.key.derive("sealstone run", key.bytes());
    held.iter().fold(Key::of(&id.0), mix)
}

/// It seals one ticket, and so needs no nonce.
fn cipher_of(key: &Key) -> Cipher {
    Cipher::new(&key.derive("sealstone ticket", &[]))
}

impl Run {
    pub(super) fn ticket(&self) -> Ticket {
        let contents = (&self.permit.sql, &self.blueprint);
        let mut sealed = postcard::to_allocvec(&contents).expect("it can be encoded");
        sealed.resize(sealed.len().next_multiple_of(PADDED_REPLY_BYTES), 0);
        let tag = cipher_of(&self.key).seal(&[0; NONCE_BYTES], &[], &mut sealed);
        sealed.extend(tag);
        let grants = self.permit.held.iter().map(|held| held.run_secret.handle).collect();
        Ticket { run: self.id, grants, sealed }
    }

    /// Fails unless this enclave holds each grant of the run, as part of a cluster.
    pub(super) fn of_ticket(ticket: &Ticket, grants: &Grants) -> Result<Self, String> {
        const UNKNOWN: &str = "this worker lacks a grant that the run needs: an owner has revoked \
            it, or has not given it to this enclave";
        let find = |&handle: &Public| {
            let is_it = |held: &&Arc<Held>| {
                held.run_secret.handle == handle && held.granted.policy.role != Role::Alone
            };
            grants.held().find(is_it).cloned()
        };
        let held = ticket.grants.iter().map(find).collect::<Option<Vec<_>>>();
        // Without any, the key would be no secret.
        let held = held.filter(|held| !held.is_empty()).ok_or(UNKNOWN)?;
        let key = key_of(ticket.run, &held);
        let open = || {
            let (sealed, tag) = ticket.sealed.split_last_chunk()?;
            let mut contents = Zeroizing::new(sealed.to_vec());
            cipher_of(&key).open(&[0; NONCE_BYTES], &[], &mut contents, tag).ok()?;
            postcard::from_bytes(&contents).ok()
        };
        let (sql, blueprint) = open().ok_or("the ticket has been altered")?;
        Ok(Self { id: ticket.run, key, permit: Permit { sql, name: None, held }, blueprint })
    }
}
