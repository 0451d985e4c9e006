//! Grants of tables.

use anyhow::{Result, bail};
use sealstone_crypto::Public;
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::cluster::Role;
use sealstone_protocol::policy::{Oblivious, Partners, Policy};
use sealstone_protocol::rules::{DEFAULT_MIN_GROUP, Rules};
use sealstone_protocol::sql::TableInfo;
use sealstone_sql::{MAX_STATEMENT_BYTES, disclosure};
use sealstone_terminal::{notice, print_line};

use super::{Grant, print_terms, statements};
use crate::remote::{Party, report};
use crate::serving::Client;
use crate::text_file;

impl Grant {
    /// Every table is checked before any key is sent.
    pub(super) fn grant_tables(&self, party: &Party) -> Result<()> {
        let source = &self.keys.source_with(party.key.clone())?;
        let tables = match (&self.folder, &self.table[..]) {
            (Some(folder), _) => party.compose_agreed(&party.own_tables(folder)?, source)?,
            (_, named) if party.agreement.is_some() => party.compose_agreed(named, source)?,
            (_, [(name, path)]) => {
                let policy = |table: &_, digest| self.policy_of_flags(table, digest);
                vec![party.compose(name, path, source, policy)?]
            }
            _ => bail!("without an agreement, grant one table at a time"),
        };
        party.grant(&tables, self.accept_log_loss, &mut |_, id| print_line(id))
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
            role: Role::Alone,
        })
    }
}

pub(super) fn list(mut client: Client, owner: Public) -> Result<()> {
    let policies = client.request(&ClientRequest::List)?.policies()?;
    print_terms(&Vec::from_iter(
        policies.iter().map(|one| (&*one.name, report::terms_of_table(owner, one))),
    ))
}
