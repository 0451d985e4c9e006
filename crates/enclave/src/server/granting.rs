//! Carries out grants and revocations. `None` ends the connection.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_crypto::{Public, digest};
use sealstone_protocol::client::{Grant, History, Reply};
use sealstone_protocol::log::{Event, Findings, Version};
use sealstone_protocol::relay::Relayed;

use super::State;
use super::audit::Log;
use super::client::{Client, Outcome};
use super::grants::{Account, Granted};
use super::tickets::RunSecret;
use crate::mailbox::Mailbox;

impl State {
    /// Adds the running client's grant, whose files have been checked and have so many `rows`.
    pub(super) fn grant(
        &mut self,
        grant: Grant,
        rows: usize,
        mailbox: &Mailbox<'_>,
    ) -> Option<Outcome> {
        let Grant { keys, policy, log_key, history: History { findings, runs, pins } } = grant;
        let (connection, client) = (self.running?, self.running_client()?);
        if client.is_outdated {
            return Some(Err(
                "another grant or revocation under this key has come first; try again".into(),
            ));
        }
        let owner = client.channel.peer();
        let before = self.grants.encoded_policies(owner);
        let [segment, cache_id] = [(); 2].map(|()| self.draw_id());
        let known = self.grants.account(owner, policy.study()).cloned();
        let is_new = known.is_none();
        let account = known.unwrap_or_else(|| {
            Arc::new(Account {
                log: Log::new(owner, policy.study(), &log_key, Public(segment)),
                usage: Default::default(),
            })
        });
        let id = digest::table_id(owner, policy.digest);
        let version = Version { name: policy.name.clone(), id, rows: rows as u64 };
        let granted = Arc::new(Granted { owner, version, policy, account });
        let run_secret = RunSecret::new(&granted, &log_key, &keys);
        let displaced = match self.grants.add(granted.clone(), keys, cache_id, run_secret) {
            Ok(displaced) => displaced,
            Err(reason) => return Some(Err(reason)),
        };
        for old in displaced {
            self.audit.revoked(&self.grants, &old, owner);
            self.outdate(old.owner, connection);
        }
        if findings != Findings::default() {
            self.audit.record([&*granted], owner, Event::Checked(findings));
        }
        self.audit.granted(&self.grants, &granted, is_new);

        let partners = self.renew_usage(&granted, runs, pins);
        let client = self.announce_change(connection, &before, mailbox)?;
        partners
            .into_iter()
            .try_for_each(|partner| client.send(&Reply::Partner(partner), mailbox))?;
        client.send_mark(&granted, mailbox).map(Ok)
    }

    /// Takes what an owner's [`History`] says, and returns the tables that partners have granted.
    fn renew_usage(
        &self,
        new: &Granted,
        runs: BTreeMap<String, u32>,
        pins: Option<BTreeMap<String, Public>>,
    ) -> Vec<Version> {
        let all = self.grants.held().map(|held| &held.granted);
        let partners =
            all.clone().filter(|other| other.owner != new.owner && new.is_partner_of(other));
        let partners = Vec::from_iter(partners.map(|other| other.version.clone()));
        let present = partners.iter().map(|partner| (partner.name.clone(), partner.id));
        let pins =
            pins.map(|absent| absent.into_iter().chain(present).collect()).unwrap_or_default();
        let approvals = all
            .filter(|own| Arc::ptr_eq(&own.account, &new.account))
            .flat_map(|own| own.policy.statements.iter().flatten());
        let named = BTreeSet::from_iter(
            approvals.filter_map(|approval| Some(&approval.conditions.as_ref()?.name)),
        );
        new.account.usage.lock().renew(&named, runs, pins);
        partners
    }

    pub(super) fn revoke(
        &mut self,
        connection: usize,
        name: &str,
        study: Option<&str>,
        mailbox: &Mailbox<'_>,
    ) -> Option<Relayed> {
        let owner = self.clients.get(&connection)?.channel.peer();
        let before = self.grants.encoded_policies(owner);
        let revoked = self.grants.revoke(|one| {
            one.owner == owner
                && one.policy.name == name
                && study.is_none_or(|study| study == one.policy.study())
        });
        revoked.iter().for_each(|old| self.audit.revoked(&self.grants, old, owner));
        let client = self.announce_change(connection, &before, mailbox)?;
        revoked.iter().try_for_each(|old| client.send_mark(old, mailbox))?;
        client.conclude(Ok(()), mailbox)
    }

    /// Outdates the other connections of an owner, and tells this one what it had granted `before`.
    fn announce_change(
        &mut self,
        connection: usize,
        before: &[u8],
        mailbox: &Mailbox<'_>,
    ) -> Option<&mut Client> {
        let owner = self.clients.get(&connection)?.channel.peer();
        self.outdate(owner, connection);
        let client = self.clients.get_mut(&connection)?;
        client.send_policies(before, mailbox).map(|()| &mut **client)
    }

    /// Keeps the connections of `owner`, other than this one, from granting.
    fn outdate(&mut self, owner: Public, connection: usize) {
        for (&other, client) in &mut self.clients {
            client.is_outdated |= other != connection && client.channel.peer() == owner;
        }
    }
}
