//! Revocations, which hold only once every enclave that was given the grant has confirmed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use sealstone_crypto::Public;
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::policy::Policy;
use sealstone_terminal::quote;

use super::{Party, report};
use crate::serving::{Client, Wanted};
use crate::state::{Holders, State};

/// What one enclave has said to the revocation of one table.
struct Confirmation<'a> {
    enclave: Public,
    address: &'a str,
    was_held: bool,
    /// Whether it still has the table, for another study.
    is_kept: bool,
}

impl Party {
    /// Revokes the table `name`, or all of its agreement's. Without an agreement, it is for every study too.
    ///
    /// No failure keeps a later table granted, or a later server from being told. The lead is the first.
    pub(crate) fn revoke_tables(&self, name: Option<&str>) -> Result<()> {
        let named = match (&self.agreement, name) {
            (Some(agreement), Some(name)) => {
                Some(agreement.table_of(self.identity(), name).map_or(name, |own| &own.info.name))
            }
            (None, None) => bail!("--revoke needs the name of a table, or an agreement"),
            (_, name) => name,
        };
        let (mut confirmed, mut failures) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for address in [&*self.address].into_iter().chain(self.other_workers()) {
            let mut revoke = || {
                let mut client = match address == self.address {
                    true => self.connect(Wanted::Tables)?,
                    false => self.connect_again(address)?,
                };
                let names = named.map(|name| Ok(BTreeSet::from([name.into()])));
                for name in names.unwrap_or_else(|| self.agreed_names(&mut client))? {
                    match self.revoke_table(&name, &mut client, address) {
                        Ok(confirmation) => confirmed.entry(name).or_default().push(confirmation),
                        Err(failure) => failures.push(failure),
                    }
                }
                anyhow::Ok(())
            };
            let unreached = revoke().err();
            failures.extend(unreached);
        }
        let conclude = |(table, all): (&String, &Vec<_>)| self.conclude(table, all, name.is_some());
        failures.extend(confirmed.iter().map(conclude).filter_map(Result::err));
        let last = failures.pop();
        failures.iter().for_each(|failure| self.notices.give(format_args!("error: {failure:#}")));
        last.map_or(Ok(()), Err)
    }

    /// The party's tables. An earlier version of the agreement may have had others, or other owners.
    fn agreed_names(&self, client: &mut Client) -> Result<BTreeSet<String>> {
        let held = client.request(&ClientRequest::List);
        let held = held.context("the enclave has not acknowledged it")?.policies()?.into_iter();
        let own = held.filter(|policy| policy.study() == self.study());
        let mut names = BTreeSet::from_iter(own.map(|policy| policy.name));
        match self.agreed()?.tables_of(self.identity()) {
            Err(stranger) if names.is_empty() => return Err(stranger),
            own => names.extend(own.into_iter().flatten().map(|table| table.info.name.clone())),
        }
        Ok(names)
    }

    fn revoke_table<'a>(
        &self,
        name: &str,
        client: &mut Client,
        address: &'a str,
    ) -> Result<Confirmation<'a>> {
        let (enclave, study) = (client.enclave(), self.agreement.as_ref().map(|own| &*own.name));
        let answer = client
            .request(&ClientRequest::Revoke { name: name.into(), study: study.map(String::from) });
        let answer = answer.context("the enclave has not acknowledged it")?;
        let is_revoked =
            |old: &Policy| old.name == name && study.is_none_or(|study| study == old.study());
        let (revoked, kept): (Vec<_>, Vec<_>) =
            answer.policies()?.into_iter().partition(is_revoked);
        if let Some(revoked) = revoked.first() {
            let done = if kept.is_empty() { "has forgotten the key of" } else { "has revoked" };
            self.notices
                .give(format_args!("the enclave with the key {enclave} {done} {}", quote(name)));
            report::announce_others(&kept, revoked, &self.notices);
        }
        self.keep_marks(&answer)?;
        let is_kept = kept.iter().any(|other| other.name == name);
        if is_kept && revoked.is_empty() {
            bail!(
                "{} is still granted, but not for this study; without --agreement, --revoke ends all its grants",
                quote(name)
            );
        }
        Ok(Confirmation { enclave, address, was_held: !revoked.is_empty(), is_kept })
    }

    /// Unless the table `is_named`, it is no mistake that it has never been granted.
    fn conclude(&self, name: &str, all: &[Confirmation<'_>], is_named: bool) -> Result<()> {
        let (holders, was_held) = (self.holders(Some(name))?, all.iter().any(|one| one.was_held));
        if !is_named && !was_held && holders.all()?.is_empty() {
            self.notices
                .give(format_args!("this enclave has no grant of {} under this key", quote(name)));
            return Ok(());
        }
        let answered = Vec::from_iter(all.iter().map(|one| one.enclave));
        let concluded = self.conclude_revocation(&holders, &answered, was_held, &quote(name));
        for one in all.iter().filter(|one| one.is_kept) {
            holders.add(one.enclave, one.address)?;
        }
        concluded
    }

    /// The enclaves that this machine has given the table `name`, or without one a database.
    pub(crate) fn holders(&self, name: Option<&str>) -> Result<Holders> {
        Ok(Holders::of(&State::locate(None)?, self.identity(), name))
    }

    /// What to say if others than the enclaves that have `answered` may still hold a grant.
    pub(crate) fn unconfirmed(
        &self,
        holders: &Holders,
        answered: &[Public],
    ) -> Result<Option<String>> {
        let mut others = holders.all()?;
        others.retain(|(enclave, _)| !answered.contains(enclave));
        if self.assumes_stopped {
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

    /// Ends a revocation that some enclaves have `answered`, of which one has `held` the grant or none.
    pub(crate) fn conclude_revocation(
        &self,
        holders: &Holders,
        answered: &[Public],
        held: bool,
        what: &str,
    ) -> Result<()> {
        let mut was_given = false;
        for &enclave in answered {
            was_given |= holders.remove(enclave)?;
        }
        match self.unconfirmed(holders, answered)? {
            Some(others) if held => bail!(others),
            Some(others) => {
                bail!("this enclave has no grant of {what} under this key, but {others}")
            }
            None if held && !was_given => self.notices.give(
                "the grant was not made from here, so check that this is the enclave that was given it",
            ),
            None if held || was_given || self.assumes_stopped => {}
            None => bail!("this enclave has no grant of {what} under this key"),
        }
        Ok(())
    }
}
