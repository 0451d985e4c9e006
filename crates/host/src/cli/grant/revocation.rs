//! Revocations, which hold only once every enclave that was given the grant has confirmed.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{Key, Public};
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::policy::Policy;
use sealstone_terminal::{notice, quote};

use super::{Grant, report};
use crate::agreement::Agreement;
use crate::serving::{Client, Wanted};
use crate::state::{Holders, State};

impl Grant {
    /// Without an `agreement`, it revokes the table `name` for every study too.
    pub(super) fn revoke_tables(
        &self,
        name: Option<&str>,
        agreement: Option<&Agreement>,
        key: &Key,
    ) -> Result<()> {
        let owner = Identity::of(key).public();
        let named = match (agreement, name) {
            (Some(agreement), Some(name)) => {
                Some(agreement.table_of(owner, name).map_or(name, |table| &table.info.name))
            }
            (None, None) => bail!("--revoke needs the name of a table, or an agreement"),
            (_, name) => name,
        };
        let mut client = self.trust.connect(&self.address, key, Wanted::Tables)?;
        let study = agreement.map(|agreement| &*agreement.name);
        let mut names = BTreeSet::from_iter(named.map(String::from));
        if let (Some(agreement), None) = (agreement, name) {
            // An earlier version of the agreement may have had other tables, or other owners.
            let held = client
                .request(&ClientRequest::List)
                .context("the enclave has not acknowledged it")?
                .policies()?;
            names.extend(
                held.into_iter()
                    .filter(|policy| policy.study() == agreement.name)
                    .map(|policy| policy.name),
            );
            match agreement.tables_of(owner) {
                Err(stranger) if names.is_empty() => return Err(stranger),
                own => names.extend(own.into_iter().flatten().map(|table| table.info.name.clone())),
            }
        }
        // No failure keeps a later table granted.
        let revoke = |one: &String| self.revoke_table(one, study, name.is_some(), &mut client, key);
        let mut failures = Vec::from_iter(names.iter().map(revoke).filter_map(Result::err));
        let last = failures.pop();
        failures.iter().for_each(|failure| notice(format_args!("error: {failure:#}")));
        last.map_or(Ok(()), Err)
    }

    /// Unless the table `is_named`, it is no mistake that it has never been granted.
    fn revoke_table(
        &self,
        name: &str,
        study: Option<&str>,
        is_named: bool,
        client: &mut Client,
        key: &Key,
    ) -> Result<()> {
        let enclave = client.enclave();
        let answer = client
            .request(&ClientRequest::Revoke { name: name.into(), study: study.map(String::from) });
        let answer = answer.context("the enclave has not acknowledged it")?;
        let is_revoked =
            |old: &Policy| old.name == name && study.is_none_or(|study| study == old.study());
        let (revoked, kept): (Vec<_>, Vec<_>) =
            answer.policies()?.into_iter().partition(is_revoked);
        if let Some(revoked) = revoked.first() {
            let done = if kept.is_empty() { "has forgotten the key of" } else { "has revoked" };
            notice(format_args!("the enclave with the key {enclave} {done} {}", quote(name)));
            report::announce_others(&kept, revoked);
        }
        self.keep_marks(&answer, key)?;
        let is_kept = kept.iter().any(|other| other.name == name);
        if is_kept && revoked.is_empty() {
            bail!(
                "{} is still granted, but not for this study; without --agreement, --revoke ends all its grants",
                quote(name)
            );
        }
        let holders = Self::holders(key, Some(name))?;
        if !is_named && revoked.is_empty() && holders.all()?.is_empty() {
            notice(format_args!("this enclave has no grant of {} under this key", quote(name)));
            return Ok(());
        }
        let concluded =
            self.conclude_revocation(&holders, enclave, !revoked.is_empty(), &quote(name));
        if is_kept {
            holders.add(enclave, &self.address)?;
        }
        concluded
    }

    /// The enclaves that this machine has given the table `name`, or without one a database.
    pub(super) fn holders(key: &Key, name: Option<&str>) -> Result<Holders> {
        Ok(Holders::of(&State::locate(None)?, Identity::of(key).public(), name))
    }

    /// What to say if others than the enclave that has `answered` may still hold a grant.
    pub(super) fn unconfirmed(
        &self,
        holders: &Holders,
        answered: Public,
    ) -> Result<Option<String>> {
        let mut others = holders.all()?;
        others.retain(|&(enclave, _)| enclave != answered);
        if self.assume_stopped {
            others.drain(..).try_for_each(|(enclave, _)| holders.remove(enclave).map(drop))?;
        }
        let others: Vec<_> =
            others.iter().map(|(enclave, address)| format!("{enclave} at {address}")).collect();
        Ok((!others.is_empty()).then(|| {
            format!(
                "another enclave was given this grant, and has not confirmed a revocation: {}; \
                 revoke it there too, or if you know that it has stopped, pass --assume-stopped",
                others.join(", ")
            )
        }))
    }

    /// Ends a revocation that the enclave has `answered`, having `held` the grant or not.
    pub(super) fn conclude_revocation(
        &self,
        holders: &Holders,
        answered: Public,
        held: bool,
        what: &str,
    ) -> Result<()> {
        let was_given = holders.remove(answered)?;
        match self.unconfirmed(holders, answered)? {
            Some(others) if held => bail!(others),
            Some(others) => {
                bail!("this enclave has no grant of {what} under this key, but {others}")
            }
            None if held && !was_given => {
                notice(
                    "the grant was not made from here, so check that this is the enclave that was given it",
                );
            }
            None if held || was_given || self.assume_stopped => {}
            None => bail!("this enclave has no grant of {what} under this key"),
        }
        Ok(())
    }
}
