//! Grants of tables, to one server or to all of a cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::channel::MAX_PAYLOAD_BYTES;
use sealstone_crypto::{IdKind, Public, digest};
use sealstone_files::input::{KeySource, Mapped, folders};
use sealstone_protocol::client::{ClientRequest, Grant, History};
use sealstone_protocol::cluster::Role;
use sealstone_protocol::log::{self, Findings, Version};
use sealstone_protocol::policy::{Approval, Policy};
use sealstone_protocol::sql::{Keys, TableInfo};
use sealstone_protocol::store::Refused;
use sealstone_terminal::{Notices, quote};

use super::{Party, report};
use crate::agreement::Agreement;
use crate::audit::Trail;
use crate::serving::{Client, Received, Wanted};

/// Each worker checks all of a table's files before it answers, so this many are asked at once.
const WORKERS_AT_ONCE: usize = 32;
/// Ends an excerpt that is not the whole statement.
const ELLIPSIS: &str = "…";

/// A table's keys, and its policy.
pub(crate) type Composed = (Vec<Keys>, Policy);

impl Party {
    /// The name and the path of each table in `folder` that the agreement says is the party's.
    pub(crate) fn own_tables(&self, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
        let mut found = folders::tables(folder)?;
        found.retain(|(_, path)| folders::can_be_encrypted(path));
        let find = |name: &String| {
            let own =
                found.iter().find(|(own, _)| own.to_lowercase() == name.to_lowercase()).cloned();
            own.with_context(|| {
                format!("{} has no {name}.parquet, and no folder {name}", folder.display())
            })
        };
        self.agreed()?
            .tables_of(self.identity())?
            .iter()
            .map(|table| find(&table.info.name))
            .collect()
    }

    /// Opens the owner's copy of a table. `policy` is given its columns and its digest.
    pub(crate) fn compose(
        &self,
        name: &str,
        path: &Path,
        source: &KeySource,
        policy: impl FnOnce(&TableInfo<()>, Public) -> Result<Policy>,
    ) -> Result<Composed> {
        let files = Mapped::open(path)?;
        let keys = files.keys(source)?;
        let table = files.describe(name, &keys)?;
        if files.has_folders() {
            self.notices.give(format_args!(
                "the server can read the names of the folders in {}",
                path.display()
            ));
        }
        let policy = policy(&table, files.digest())?;
        files.check_unchanged()?;
        Ok((keys, policy))
    }

    /// The same for `tables` of its agreement.
    pub(crate) fn compose_agreed(
        &self,
        tables: &[(String, PathBuf)],
        source: &KeySource,
    ) -> Result<Vec<Composed>> {
        let agreement = self.agreed()?;
        agreement.check_in_force()?;
        let compose = |(name, path): &(String, PathBuf)| {
            let declared = agreement.table_of(self.identity(), name)?;
            self.compose(name, path, source, |table, digest| {
                let checked = declared.check_columns(table);
                checked.with_context(|| format!("cannot grant {}", path.display()))?;
                Ok(agreement.policy(declared, digest))
            })
        };
        tables.iter().map(compose).collect()
    }

    /// Grants `tables`, and passes on the name and the id of each once its server has it. In a cluster that
    /// is the lead, which comes last.
    pub(crate) fn grant(
        &self,
        tables: &[Composed],
        accepts_log_loss: bool,
        on_granted: &mut dyn FnMut(&str, String) -> Result<()>,
    ) -> Result<()> {
        let mut names = BTreeSet::new();
        if let Some((_, twice)) = tables.iter().find(|(_, policy)| !names.insert(&policy.name)) {
            bail!("there is more than one table {}", quote(&twice.name));
        }
        let mut client = self.connect(Wanted::Tables)?;
        let trail = self.fetch_trail(&mut client).context("cannot read your audit log")?;
        self.check_trail(&trail, accepts_log_loss)?;
        let mut history = self.history(&trail, tables, accepts_log_loss);

        let (lead, mut enclaves) = (client.enclave(), vec![client.enclave()]);
        if !self.other_workers().is_empty() {
            // It would be idle for too long.
            drop(client);
            enclaves.extend(self.grant_workers(tables, lead)?);
            client = self.connect_again(&self.address)?;
            ensure!(client.enclave() == lead, "the lead has restarted meanwhile; grant again");
            // The enclave checks this only from the start of a connection.
            let changes = self.fetch_trail(&mut client)?.changes_by(self.identity());
            ensure!(
                changes == trail.changes_by(self.identity()),
                "another grant or revocation under this key has come first; grant or revoke again"
            );
        }
        let mut last = None;
        for (keys, policy) in tables {
            let answer = self.send(keys, policy.clone(), &history, &mut client, &self.address)?;
            history.findings = Findings::default();
            self.announce_grant(policy, &answer, &enclaves)?;
            let id = digest::table_id(self.identity(), policy.digest);
            on_granted(&policy.name, IdKind::Table.format(id))?;
            last = Some((policy, answer));
        }
        let Some((policy, answer)) = last else { bail!("there is no table to grant") };
        let mut others = answer.policies()?;
        others.retain(|old| !names.contains(&old.name) || old.study() != self.study());
        report::announce_others(&others, policy, &self.notices);
        if let Some(agreement) = &self.agreement {
            announce_partners(agreement, self.identity(), &answer.partners, &trail, &self.notices);
        }
        Ok(())
    }

    /// Returns the enclave of each.
    fn grant_workers(&self, tables: &[Composed], lead: Public) -> Result<Vec<Public>> {
        let grant = |address: &str| {
            let mut client = self.connect_again(address)?;
            // It may be the lead under another name.
            for (keys, policy) in if client.enclave() == lead { &[] } else { tables } {
                let policy = Policy { role: Role::Worker, ..policy.clone() };
                self.send(keys, policy, &History::default(), &mut client, address)
                    .with_context(|| format!("cannot grant the worker {address}"))?;
            }
            Ok(client.enclave())
        };
        let mut enclaves = Vec::new();
        for some in self.other_workers().chunks(WORKERS_AT_ONCE) {
            let granted: Result<Vec<_>> = thread::scope(|scope| {
                let threads = Vec::from_iter(some.iter().map(|one| scope.spawn(|| grant(one))));
                threads.into_iter().map(|one| one.join().expect("no grant panics")).collect()
            });
            enclaves.extend(granted?);
        }
        self.notices.give(format_args!(
            "workers that hold the keys too, until they stop: {}",
            enclaves.len()
        ));
        Ok(enclaves)
    }

    /// What the enclave is told of the past, with the `tables` that are about to be granted.
    fn history(&self, trail: &Trail, tables: &[Composed], accepts_log_loss: bool) -> History {
        let (findings, owner) = (trail.findings(accepts_log_loss), self.identity());
        let Some(agreement) = &self.agreement else {
            return History { findings, ..History::default() };
        };
        let mut runs = trail.runs();
        runs.retain(|name, _| agreement.statement(name).is_ok());
        // Owners who bring new data together need one grant each, in any order. Any other grant is
        // for just the versions that it shows, or that were last used.
        let granted = trail.last_granted(owner);
        let is_refresh = tables.iter().any(|(_, new)| {
            granted.get(&*new.name).is_none_or(|old| old.id != digest::table_id(owner, new.digest))
        });
        let used = trail.last_read().into_iter().filter(|(name, _)| agreement.table(name).is_ok());
        History {
            findings,
            runs,
            pins: (!is_refresh)
                .then(|| used.map(|(name, version)| (name.into(), version.id)).collect()),
        }
    }

    /// Runs are counted from the log, so a limit on them needs all of it.
    fn check_trail(&self, trail: &Trail, accepts_log_loss: bool) -> Result<()> {
        let Some(faults) = trail.faults() else { return Ok(()) };
        let mut statements = self.agreement.iter().flat_map(|agreement| &agreement.statements);
        if statements.any(|one| one.conditions.max_runs.is_some()) && !accepts_log_loss {
            bail!(
                "your audit log is damaged, so earlier runs cannot be counted: {faults}; have the operator restore it, or pass --accept-log-loss"
            );
        }
        self.notices.give(format_args!("warning: your audit log is damaged: {faults}"));
        Ok(())
    }

    /// Sends one grant to the server at `address`.
    fn send(
        &self,
        keys: &[Keys],
        policy: Policy,
        history: &History,
        client: &mut Client,
        address: &str,
    ) -> Result<Received> {
        let (early, last) = keys.split_at(keys.len() - 1);
        for keys in in_frames(early.iter().cloned())? {
            client
                .request(&ClientRequest::Keys(keys))
                .context("the enclave has not taken the keys")?;
        }
        let (enclave, holders) = (client.enclave(), self.holders(Some(&policy.name))?);
        let log_key = log::key(&self.key, self.study());
        let mut grant = Grant { keys: last.into(), policy, log_key, history: history.clone() };
        // The request has a byte for its kind.
        let excess_bytes = (1 + postcard::experimental::serialized_size(&grant)?)
            .saturating_sub(MAX_PAYLOAD_BYTES);
        if let Some(approvals) = &mut grant.policy.statements {
            shorten(approvals, excess_bytes);
        }
        // Noted first, since the host could keep back the answer.
        let is_new = holders.add(enclave, address)?;
        match client.request(&ClientRequest::Grant(grant.into())) {
            Err(error) if error.is::<Refused>() => {
                if is_new {
                    holders.remove(enclave)?;
                }
                Err(error.context("the enclave has refused the grant"))
            }
            answer => {
                let answer = answer.context("the enclave has not acknowledged it")?;
                self.keep_marks(&answer).map(|()| answer)
            }
        }
    }

    /// Tells what a grant has replaced in the first of the `enclaves` that have taken it.
    fn announce_grant(
        &self,
        policy: &Policy,
        answer: &Received,
        enclaves: &[Public],
    ) -> Result<()> {
        let name = quote(&policy.name);
        self.notices.give(format_args!(
            "the enclave with the key {} holds the key of {name} until it stops",
            enclaves[0]
        ));
        let is_replaced = |old: &&Policy| old.name == policy.name && old.study() == policy.study();
        if let Some(replaced) = answer.policies()?.iter().find(is_replaced) {
            let terms = [replaced, policy].map(|one| report::terms_of_table(self.identity(), one));
            report::announce_replacement(&name, &terms[0], &terms[1], &self.notices);
        }
        let unconfirmed = self.unconfirmed(&self.holders(Some(&policy.name))?, enclaves)?;
        unconfirmed.inspect(|others| self.notices.give(others));
        Ok(())
    }

    /// Remembers how far the enclave says that it has written the owner's logs.
    pub(super) fn keep_marks(&self, answer: &Received) -> Result<()> {
        answer.marks.iter().try_for_each(|(study, mark)| self.marks(study)?.advance(&[*mark]))
    }
}

/// Says which version of each other owner's table the grant is going to be used with.
fn announce_partners(
    agreement: &Agreement,
    owner: Public,
    granted: &[Version],
    trail: &Trail,
    notices: &Notices,
) {
    let used = trail.last_read();
    let show =
        |version: &Version| format!("{} ({} rows)", IdKind::Table.format(version.id), version.rows);
    for table in agreement.tables.iter().filter(|table| agreement.parties[&table.owner] != owner) {
        let (name, party) = (&table.info.name, &table.owner);
        match (granted.iter().find(|version| version.name == *name), used.get(&**name).copied()) {
            (Some(new), Some(old)) if new != old => {
                notices.give(format_args!(
                    "{party} has changed {} since it was last used: from {} to {}",
                    quote(name),
                    show(old),
                    show(new)
                ));
            }
            (Some(version), _) => notices.give(format_args!(
                "{party} has granted {} as {}",
                quote(name),
                show(version)
            )),
            (None, _) => notices.give(format_args!(
                "{party} has yet to grant {}; your log will show which version",
                quote(name)
            )),
        }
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

/// Cuts the excerpts, so that together they have `excess_bytes` less, or else nothing.
fn shorten(approvals: &mut [Approval], excess_bytes: usize) {
    if excess_bytes == 0 {
        return;
    }
    let all_bytes: usize = approvals.iter().map(|approval| approval.excerpt.len()).sum();
    let share = all_bytes.saturating_sub(excess_bytes) / approvals.len().max(1);
    for Approval { excerpt, .. } in approvals.iter_mut().filter(|one| one.excerpt.len() > share) {
        excerpt.truncate(excerpt.floor_char_boundary(share.saturating_sub(ELLIPSIS.len())));
        excerpt.extend((share >= ELLIPSIS.len()).then_some(ELLIPSIS));
    }
}
