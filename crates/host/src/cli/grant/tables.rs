//! Grants of tables.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::channel::{Identity, MAX_PAYLOAD_BYTES};
use sealstone_crypto::{IdKind, Key, Public, digest};
use sealstone_files::input::{KeySource, Mapped, folders};
use sealstone_protocol::client::{self, ClientRequest, History};
use sealstone_protocol::log::{self, Findings, Version};
use sealstone_protocol::policy::{Oblivious, Partners, Policy};
use sealstone_protocol::rules::{DEFAULT_MIN_GROUP, Rules};
use sealstone_protocol::sql::{Keys, TableInfo};
use sealstone_protocol::store::Refused;
use sealstone_sql::{MAX_STATEMENT_BYTES, disclosure};
use sealstone_terminal::{notice, print_line, quote};

use super::{Grant, report, statements};
use crate::agreement::Agreement;
use crate::audit::Trail;
use crate::serving::{Client, Received, Wanted};
use crate::{cli, text_file};

impl Grant {
    /// Every table is checked before any key is sent.
    pub(super) fn grant_tables(&self, agreement: Option<&Agreement>, key: &Key) -> Result<()> {
        let (owner, source) = (Identity::of(key).public(), self.keys.source_with(key.clone())?);
        ensure!(
            agreement.is_some() || self.table.len() == 1,
            "without an agreement, grant one table at a time"
        );
        agreement.map_or(Ok(()), Agreement::check_in_force)?;
        let compose =
            |(name, path): &(String, PathBuf)| self.compose(name, path, agreement, owner, &source);
        let composed =
            self.own_tables(agreement, owner)?.iter().map(compose).collect::<Result<Vec<_>>>()?;

        let mut client = self.trust.connect(&self.address, key, Wanted::Tables)?;
        let study = agreement.map_or("", |agreement| &agreement.name);
        let trail = cli::log::fetch(&mut client, key, study, &self.address)
            .context("cannot read your audit log")?;
        self.check_trail(&trail, agreement)?;
        let mut history =
            self.history(&trail, agreement, owner, composed.iter().map(|(_, policy)| policy));
        let names = Vec::from_iter(composed.iter().map(|(_, policy)| policy.name.clone()));
        if let Some(name) = names
            .iter()
            .enumerate()
            .find_map(|(at, name)| names[..at].contains(name).then_some(name))
        {
            bail!("there is more than one table {}", quote(name));
        }
        let (count, mut partners) = (composed.len(), Vec::new());
        for (index, (keys, policy)) in composed.into_iter().enumerate() {
            let grant = client::Grant {
                keys,
                policy: policy.clone(),
                log_key: log::key(key, study),
                history: history.clone(),
            };
            let answer = self.send(grant, &mut client, key)?;
            history.findings = Findings::default();
            if index + 1 == count {
                let others = answer
                    .policies()?
                    .into_iter()
                    .filter(|old| !names.contains(&old.name) || old.study() != study);
                report::announce_others(&Vec::from_iter(others), &policy);
            }
            partners = answer.partners;
        }
        agreement.inspect(|agreement| announce_partners(agreement, owner, &partners, &trail));
        Ok(())
    }

    /// What the enclave is told of the past, with the `policies` that are about to be granted.
    fn history<'a>(
        &self,
        trail: &Trail,
        agreement: Option<&Agreement>,
        owner: Public,
        mut policies: impl Iterator<Item = &'a Policy>,
    ) -> History {
        let findings = trail.findings(self.accept_log_loss);
        let Some(agreement) = agreement else { return History { findings, ..History::default() } };
        let mut runs = trail.runs();
        runs.retain(|name, _| agreement.statement(name).is_ok());
        // Owners who bring new data together need one grant each, in any order. Any other grant is
        // for just the versions that it shows, or that were last used.
        let granted = trail.last_granted(owner);
        let is_refresh = policies.any(|new| {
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

    /// The name and the path of each.
    fn own_tables(
        &self,
        agreement: Option<&Agreement>,
        owner: Public,
    ) -> Result<Vec<(String, PathBuf)>> {
        let Some((folder, agreement)) = self.folder.as_ref().zip(agreement) else {
            return Ok(self.table.clone());
        };
        let found = Vec::from_iter(
            folders::tables(folder)?
                .into_iter()
                .filter(|(_, path)| folders::can_be_encrypted(path)),
        );
        let find = |name: &String| {
            let own =
                found.iter().find(|(own, _)| own.to_lowercase() == name.to_lowercase()).cloned();
            own.with_context(|| {
                format!("{} has no {name}.parquet, and no folder {name}", folder.display())
            })
        };
        agreement.tables_of(owner)?.iter().map(|table| find(&table.info.name)).collect()
    }

    /// The keys of a table, and its policy.
    fn compose(
        &self,
        name: &str,
        path: &Path,
        agreement: Option<&Agreement>,
        owner: Public,
        source: &KeySource,
    ) -> Result<(Vec<Keys>, Policy)> {
        let declared = agreement.map(|agreement| agreement.table_of(owner, name)).transpose()?;
        let files = Mapped::open(path)?;
        let keys = files.keys(source)?;
        let table = files.describe(name, &keys)?;
        if files.has_folders() {
            notice(format_args!(
                "the server can read the names of the folders in {}",
                path.display()
            ));
        }
        let policy = match agreement.zip(declared) {
            Some((agreement, declared)) => {
                declared
                    .check_columns(&table)
                    .with_context(|| format!("cannot grant {}", path.display()))?;
                agreement.policy(declared, files.digest())
            }
            None => self.policy_of_flags(&table, files.digest())?,
        };
        files.check_unchanged()?;
        Ok((keys, policy))
    }

    fn policy_of_flags(&self, table: &TableInfo<()>, digest: Public) -> Result<Policy> {
        let rules = Rules {
            min_group: (!self.any_statement && !self.allow_rows)
                .then(|| self.min_group.unwrap_or(DEFAULT_MIN_GROUP)),
            person: self.person.clone(),
            join_only: self.join_only.clone(),
        };
        rules
            .person
            .iter()
            .chain(&rules.join_only)
            .try_for_each(|name| disclosure::position(table, name).map(drop))?;
        let from_files =
            self.statement_file.iter().map(|path| text_file::read(path, MAX_STATEMENT_BYTES));
        let texts = self.statement.iter().cloned().map(Ok).chain(from_files);
        let approvals = texts
            .map(|text| statements::approve(&text?, table, &rules, &self.with))
            .collect::<Result<_>>()?;
        if let (Some(rows), None) = (rules.min_group, &rules.person) {
            notice(format_args!(
                "a group must have {rows} of its rows; if one person can have several, pass --person COL"
            ));
        }
        Ok(Policy {
            name: table.name.clone(),
            digest,
            analysts: self.analyst.iter().copied().collect(),
            statements: (!self.any_statement).then_some(approvals),
            partners: Partners::Pinned(self.with.clone()),
            rules,
            oblivious: self.oblivious.then_some(Oblivious { padded_rows: self.pad }),
        })
    }

    /// Runs are counted from the log, so a limit on them needs all of it.
    fn check_trail(&self, trail: &Trail, agreement: Option<&Agreement>) -> Result<()> {
        let Some(faults) = trail.faults() else { return Ok(()) };
        let has_limit = agreement
            .iter()
            .flat_map(|agreement| &agreement.statements)
            .any(|one| one.conditions.max_runs.is_some());
        if has_limit && !self.accept_log_loss {
            bail!(
                "your audit log is damaged, so earlier runs cannot be counted: {faults}; have the operator restore it, or pass --accept-log-loss"
            );
        }
        notice(format_args!("warning: your audit log is damaged: {faults}"));
        Ok(())
    }

    /// Sends one grant, and tells what it has replaced.
    fn send(&self, mut grant: client::Grant, client: &mut Client, key: &Key) -> Result<Received> {
        let (owner, enclave, policy) =
            (Identity::of(key).public(), client.enclave(), grant.policy.clone());
        let name = &policy.name;
        for keys in in_frames(grant.keys.drain(..grant.keys.len() - 1))? {
            client
                .request(&ClientRequest::Keys(keys))
                .context("the enclave has not taken the keys")?;
        }
        // The request has a byte for its kind.
        let excess_bytes = (1 + postcard::experimental::serialized_size(&grant)?)
            .saturating_sub(MAX_PAYLOAD_BYTES);
        if let Some(approvals) = &mut grant.policy.statements {
            statements::shorten(approvals, excess_bytes);
        }
        // Noted first, since the host could keep back the answer.
        let holders = Self::holders(key, Some(name))?;
        let is_new = holders.add(enclave, &self.address)?;
        let answer = match client.request(&ClientRequest::Grant(grant.into())) {
            Err(error) if error.is::<Refused>() => {
                if is_new {
                    holders.remove(enclave)?;
                }
                return Err(error.context("the enclave has refused the grant"));
            }
            answer => answer.context("the enclave has not acknowledged it")?,
        };
        self.keep_marks(&answer, key)?;

        notice(format_args!(
            "the enclave with the key {enclave} holds the key of {} until it stops",
            quote(name)
        ));
        if let Some(replaced) =
            answer.policies()?.iter().find(|old| old.name == *name && old.study() == policy.study())
        {
            let terms = [replaced, &policy].map(|policy| report::terms_of_table(owner, policy));
            report::announce_replacement(&quote(name), &terms[0], &terms[1]);
        }
        self.unconfirmed(&holders, enclave)?.into_iter().for_each(notice);
        print_line(IdKind::Table.format(digest::table_id(owner, policy.digest)))?;
        Ok(answer)
    }

    /// Remembers how far the enclave says that it has written the owner's logs.
    pub(super) fn keep_marks(&self, answer: &Received, key: &Key) -> Result<()> {
        answer.marks.iter().try_for_each(|(study, mark)| {
            cli::log::marks(key, study, &self.address)?.advance(&[*mark])
        })
    }
}

/// Says which version of each other owner's table the grant is going to be used with.
fn announce_partners(agreement: &Agreement, owner: Public, granted: &[Version], trail: &Trail) {
    let used = trail.last_read();
    let show =
        |version: &Version| format!("{} ({} rows)", IdKind::Table.format(version.id), version.rows);
    for table in agreement.tables.iter().filter(|table| agreement.parties[&table.owner] != owner) {
        let (name, party) = (&table.info.name, &table.owner);
        match (granted.iter().find(|version| version.name == *name), used.get(&**name).copied()) {
            (Some(new), Some(old)) if new != old => {
                notice(format_args!(
                    "{party} has changed {} since it was last used: from {} to {}",
                    quote(name),
                    show(old),
                    show(new)
                ));
            }
            (Some(version), _) => {
                notice(format_args!("{party} has granted {} as {}", quote(name), show(version)))
            }
            (None, _) => notice(format_args!(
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

pub(super) fn list(mut client: Client, key: &Key) -> Result<()> {
    let owner = Identity::of(key).public();
    let policies = client.request(&ClientRequest::List)?.policies()?;
    report::print(&Vec::from_iter(
        policies.iter().map(|one| (&*one.name, report::terms_of_table(owner, one))),
    ))
}
