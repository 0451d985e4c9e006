//! Grants of tables.

use std::path::Path;

use anyhow::{Context, Result};
use sealstone_crypto::channel::{Identity, MAX_PAYLOAD_BYTES};
use sealstone_crypto::{IdKind, Key, digest};
use sealstone_files::input::{KeySource, Mapped};
use sealstone_protocol::client::{self, Approval, ClientRequest, Oblivious, Policy};
use sealstone_protocol::sql::{Keys, TableInfo};
use sealstone_protocol::store::Refused;
use sealstone_terminal::{notice, print_line, quote};

use super::{Grant, report, statements};
use crate::serving::{Client, Wanted};

impl Grant {
    pub(super) fn grant_table(&self, name: &str, path: &Path, key: &Key) -> Result<()> {
        let owner = Identity::of(key).public();
        let (early_keys, grant) = self.compose(name, path, &self.keys.source_with(key.clone())?)?;
        let policy = grant.policy.clone();

        let mut client = self.trust.connect(&self.connect, key, Wanted::Tables)?;
        let enclave = client.enclave();
        let holders = Self::holders(key, Some(name))?;
        for keys in early_keys {
            client
                .request(&ClientRequest::Keys(keys))
                .context("the enclave has not taken the keys")?;
        }
        // Noted first, since the host could keep back the answer.
        let is_new = holders.add(enclave, &self.connect)?;
        let before = match client.request(&ClientRequest::Grant(grant)) {
            Err(error) if error.is::<Refused>() => {
                if is_new {
                    holders.remove(enclave)?;
                }
                return Err(error.context("the enclave has refused the grant"));
            }
            answer => answer.context("the enclave has not acknowledged it")?.policies()?,
        };

        notice(format_args!(
            "the enclave with the key {enclave} holds the key of {} until it stops",
            quote(name)
        ));
        if let Some(replaced) = before.iter().find(|old| old.name == name) {
            let terms = [replaced, &policy].map(|policy| report::terms_of_table(owner, policy));
            report::announce_replacement(&quote(name), &terms[0], &terms[1]);
        }
        announce_others(&before, &policy);
        self.unconfirmed(&holders, enclave)?.into_iter().for_each(notice);
        print_line(IdKind::Table.format(digest::table_id(owner, policy.digest)))
    }

    /// The keys that go ahead of the grant, a frame at a time, and the grant.
    fn compose(
        &self,
        name: &str,
        path: &Path,
        source: &KeySource,
    ) -> Result<(Vec<Vec<Keys>>, client::Grant)> {
        let files = Mapped::open(path)?;
        let mut keys = files.keys(source)?;
        let table = files.describe(name, &keys)?;
        if files.has_folders() {
            notice(format_args!(
                "the server can read the names of the folders in {}",
                path.display()
            ));
        }
        let early_keys = in_frames(keys.drain(..keys.len() - 1))?;
        let statements = (!self.any_statement).then(|| self.approvals(&table)).transpose()?;
        let policy = Policy {
            name: name.into(),
            digest: files.digest(),
            analysts: self.analyst.iter().copied().collect(),
            statements,
            others: self.with.clone(),
            oblivious: self.oblivious.then_some(Oblivious { padded_rows: self.pad }),
        };
        files.check_unchanged()?;
        let mut grant = client::Grant { keys, policy };
        // The request has a byte for its kind.
        let excess_bytes = (1 + postcard::experimental::serialized_size(&grant)?)
            .saturating_sub(MAX_PAYLOAD_BYTES);
        if let Some(approvals) = &mut grant.policy.statements {
            statements::shorten(approvals, excess_bytes);
        }
        Ok((early_keys, grant))
    }

    fn approvals(&self, table: &TableInfo<()>) -> Result<Vec<Approval>> {
        let from_files = self.statement_file.iter().map(|path| statements::read(path));
        let texts = self.statement.iter().cloned().map(Ok).chain(from_files);
        texts.map(|text| statements::approve(&text?, table, &self.with)).collect()
    }

    pub(super) fn revoke_table(&self, name: &str, key: &Key) -> Result<()> {
        let mut client = self.trust.connect(&self.connect, key, Wanted::Tables)?;
        let enclave = client.enclave();
        let answer = client.request(&ClientRequest::Revoke(name.into()));
        let before = answer.context("the enclave has not acknowledged it")?.policies()?;
        let revoked = before.iter().find(|old| old.name == name);
        if let Some(revoked) = revoked {
            let done = if before.len() == 1 { "has forgotten the key of" } else { "has revoked" };
            notice(format_args!("the enclave with the key {enclave} {done} {}", quote(name)));
            announce_others(&before, revoked);
        }
        self.conclude_revocation(
            &Self::holders(key, Some(name))?,
            enclave,
            revoked.is_some(),
            &quote(name),
        )
    }
}

/// Groups `keys` so that each group fits in a frame.
fn in_frames(keys: impl Iterator<Item = Keys>) -> Result<Vec<Vec<Keys>>> {
    /// For the kind of the request, and the length of its list.
    const HEAD_BYTES: usize = 4;
    let (mut frames, mut free_bytes) = (Vec::<Vec<Keys>>::new(), 0);
    for of_part in keys {
        let bytes = postcard::experimental::serialized_size(&of_part)?;
        match frames.last_mut().filter(|_| bytes <= free_bytes) {
            Some(frame) => frame.push(of_part),
            None => {
                frames.push(vec![of_part]);
                free_bytes = MAX_PAYLOAD_BYTES - HEAD_BYTES;
            }
        }
        free_bytes = free_bytes.saturating_sub(bytes);
    }
    Ok(frames)
}

/// Says which of `all` grants remain beside `this`.
fn announce_others(all: &[Policy], this: &Policy) {
    let others = all.iter().filter(|other| other.name != this.name).map(|other| {
        let is_same = if other.digest == this.digest { " (the same file)" } else { "" };
        quote(&other.name) + is_same
    });
    let others = Vec::from_iter(others).join(", ");
    if !others.is_empty() {
        notice(format_args!("it still holds this key for {others}; grant --list shows all"));
    }
}

pub(super) fn list(mut client: Client, key: &Key) -> Result<()> {
    let owner = Identity::of(key).public();
    let policies = client.request(&ClientRequest::List)?.policies()?;
    report::print(&Vec::from_iter(
        policies.iter().map(|one| (&*one.name, report::terms_of_table(owner, one))),
    ))
}
