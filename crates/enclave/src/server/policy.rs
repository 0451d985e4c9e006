//! Who may run what. An error is the reason that the client is given.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_crypto::{IdKind, Public, digest};
use sealstone_engine::{Table, bind_with_rules};
use sealstone_protocol::client::{OwnedTable, Query, Tables};
use sealstone_protocol::cluster::Role;
use sealstone_protocol::log::Version;
use sealstone_protocol::policy::{Partners, Pin, Policy};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::Sql;
use sealstone_sql::canonical_statement;

use super::grants::{Granted, Grants, Held};

/// Leave to run a statement.
pub(super) struct Permit {
    /// Wherever an owner has approved statements, it is the very text that they were shown, and no more.
    pub(super) sql: Sql,
    /// What an agreement calls it.
    pub(super) name: Option<String>,
    /// The grant of each table.
    pub(super) held: Vec<Arc<Held>>,
}

impl Permit {
    /// Fails unless the grant of every table of `query` lets `analyst` run it on all of them. An agreement
    /// has expired if either the analyst's clock or that of the host says so.
    pub(super) fn new(
        grants: &Grants,
        analyst: Public,
        query: &Query,
        host_micros: Option<i64>,
    ) -> Result<Self, String> {
        let mut names = Vec::from_iter(query.tables.names().iter().map(|name| name.to_lowercase()));
        names.sort_unstable();
        if let Some([name, _]) = names.array_windows().find(|[a, b]| a == b) {
            return Err(format!("there is more than one table {name:?}"));
        }
        // Or any stranger could keep the server busy.
        if names.is_empty() {
            return Err("a served statement must read a table".into());
        }
        let permit = match &query.tables {
            Tables::Pinned(pins) => Self::of_pins(grants, analyst, &query.sql, pins),
            Tables::Agreed { study, digest, statement, tables } => {
                let held = find_agreed(grants, analyst, study, *digest, tables)?;
                check_in_force(&held, query.sql.now_micros.max(host_micros))?;
                check_versions(&held, tables)?;
                Self::of_agreement(held, analyst, statement, &query.sql)
            }
        }?;
        // Or each worker would count runs of its own.
        if permit.policies().any(|policy| policy.role == Role::Worker) {
            return Err("an owner has made this server a worker, which starts no statement".into());
        }
        Ok(permit)
    }

    fn of_pins(grants: &Grants, analyst: Public, sql: &Sql, pins: &[Pin]) -> Result<Self, String> {
        let find = |(name, id): &Pin| {
            // A stranger is not told whether there is such a table.
            let is_it = |held: &&Arc<Held>| {
                let policy = &held.granted.policy;
                held.granted.version.id == *id
                    && policy.name == *name
                    && policy.terms().is_none()
                    && policy.analysts.contains(&analyst)
            };
            grants.held().find(is_it).cloned().ok_or_else(|| {
                let id = IdKind::Table.format(*id);
                let analyst = IdKind::Identity.format(analyst);
                format!("no table {name:?} with the id {id} has been granted to {analyst}")
            })
        };
        let held = pins.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        let policies = || held.iter().map(|held| &held.granted.policy);
        // With a parameter or a time of its choice, an analyst could ask what no owner has seen.
        let sql = match policies().any(|policy| policy.statements.is_some()) {
            true if !sql.parameters.is_empty() => {
                return Err(
                    "an approved statement cannot have parameters, unless an agreement bounds them"
                        .into(),
                );
            }
            true => canonical(sql)?,
            false => sql.clone(),
        };
        let statement = digest::hash(sql.text.as_bytes());
        for Policy { name, statements, partners, .. } in policies() {
            if statements.as_ref().is_some_and(|all| all.iter().all(|one| one.digest != statement))
            {
                return Err(format!("the owner of {name:?} has not approved this statement"));
            }
            let is_allowed =
                |pin: &Pin| matches!(partners, Partners::Pinned(others) if others.contains(pin));
            if let Some((other, id)) = pins.iter().find(|&pin| pin.0 != *name && !is_allowed(pin)) {
                let id = IdKind::Table.format(*id);
                return Err(format!(
                    "the owner of {name:?} has not allowed it to be read with {other}={id}"
                ));
            }
        }
        Ok(Self { sql, name: None, held })
    }

    /// Each grant is asked for itself, since its owner need not have compiled it honestly.
    fn of_agreement(
        held: Vec<Arc<Held>>,
        analyst: Public,
        name: &str,
        asked: &Sql,
    ) -> Result<Self, String> {
        let mut sql = canonical(asked)?;
        let statement = digest::hash(sql.text.as_bytes());
        for (index, one) in held.iter().enumerate() {
            let table = &one.granted.policy.name;
            let approvals = one
                .granted
                .policy
                .statements
                .iter()
                .flatten()
                .filter(|approval| approval.digest == statement);
            let conditions = approvals
                .filter_map(|approval| approval.conditions.as_ref())
                .find(|own| own.name == name);
            let conditions = conditions
                .ok_or_else(|| format!("the owner of {table:?} has not approved this statement"))?;
            if !conditions.analysts.contains(&analyst) {
                return Err(format!("you are not among the analysts of {name:?}"));
            }
            let values = conditions.values(&asked.parameters)?;
            if index > 0 && values != sql.parameters {
                return Err("the owners have given a parameter different types".into());
            }
            sql.parameters = values;
            let runs = one.granted.account.usage.lock().runs(name);
            if let Some(limit) = conditions.max_runs.filter(|&limit| runs >= limit) {
                return Err(format!("{name:?} has reached its limit of {limit} runs"));
            }
        }
        Ok(Self { sql, name: Some(name.into()), held })
    }

    /// Counts a run, and pins the versions of the tables for later ones.
    pub(super) fn spend(&self) {
        let Some(name) = &self.name else { return };
        for own in of_each_owner(&self.held) {
            own.account.usage.lock().add_run(name, partners(own, &self.held));
        }
    }

    pub(super) fn policies(&self) -> impl Iterator<Item = &Policy> + Clone {
        self.held.iter().map(|held| &held.granted.policy)
    }

    pub(super) fn rules(&self) -> Vec<&Rules> {
        self.policies().map(|policy| &policy.rules).collect()
    }

    pub(super) fn is_oblivious(&self) -> bool {
        self.policies().any(|policy| policy.oblivious.is_some())
    }

    /// Its statement on `tables`, which keeps to their rules.
    pub(super) fn bind(
        &self,
        tables: &[&dyn Table],
    ) -> sealstone_engine::Result<sealstone_sql::Query> {
        bind_with_rules(&self.sql, tables, &self.rules())
    }

    /// Whether the analyst could simply ask for any value of its tables.
    pub(super) fn shows_everything(&self) -> bool {
        self.policies()
            .all(|policy| policy.statements.is_none() && policy.rules == Rules::default())
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.held.iter().any(|held| held.is_revoked())
    }
}

/// Fails if the agreement of any grant has expired by this time.
pub(super) fn check_in_force(held: &[Arc<Held>], now_micros: Option<i64>) -> Result<(), String> {
    let mut all = held.iter().filter_map(|held| held.granted.policy.terms());
    match all.find(|terms| now_micros.is_some_and(|now| terms.has_expired(now))) {
        Some(terms) => Err(format!("the agreement {:?} has expired", terms.study)),
        None => Ok(()),
    }
}

/// Its text as an owner approves it, without any value that the analyst has chosen.
fn canonical(sql: &Sql) -> Result<Sql, String> {
    Ok(Sql::from(&*canonical_statement(&sql.text).map_err(|error| error.to_string())?))
}

/// The grant of each of `tables` by its owner, if they all have the same terms, which say so too.
fn find_agreed(
    grants: &Grants,
    analyst: Public,
    study: &str,
    digest: Public,
    tables: &[OwnedTable],
) -> Result<Vec<Arc<Held>>, String> {
    let (mut found, mut missing) = (Vec::<Arc<Held>>::new(), Vec::new());
    for OwnedTable { name, owner, party } in tables {
        // A stranger is not told whether there is such a grant.
        let held = grants.held().find_map(|held| {
            let policy = &held.granted.policy;
            let terms = policy.terms().filter(|terms| terms.study == study)?;
            (held.granted.owner == *owner
                && policy.name == *name
                && policy.analysts.contains(&analyst))
            .then_some((held, terms))
        });
        match held {
            None => missing.push(format!("{party} has not granted {name:?}")),
            Some((held, terms))
                if terms.digest == digest
                    && terms.tables.get(name).is_some_and(|table| table.owner == *owner)
                    && found
                        .first()
                        .is_none_or(|first| first.granted.policy.terms() == Some(terms)) =>
            {
                found.push(held.clone());
            }
            Some(_) => missing.push(format!(
                "{party} has granted {name:?} under another version of the agreement"
            )),
        }
    }
    if missing.is_empty() { Ok(found) } else { Err(missing.join(", and ")) }
}

/// The first of the grants of each owner.
fn of_each_owner(held: &[Arc<Held>]) -> impl Iterator<Item = &Granted> {
    let mut seen = BTreeSet::new();
    held.iter().map(|held| &*held.granted).filter(move |granted| seen.insert(granted.owner))
}

/// The tables of `held` that have another owner than `own`.
fn partners<'a>(own: &Granted, held: &'a [Arc<Held>]) -> impl Iterator<Item = &'a Version> {
    held.iter().filter(|other| other.granted.owner != own.owner).map(|other| &other.granted.version)
}

/// A partner that could swap its table freely could ask about one person after another.
fn check_versions(held: &[Arc<Held>], tables: &[OwnedTable]) -> Result<(), String> {
    let outdated = of_each_owner(held).filter_map(|own| {
        let new = partners(own, held).find(|partner| !own.account.usage.lock().allows(partner))?;
        let party = &tables
            .iter()
            .find(|table| table.owner == own.owner)
            .expect("it was found by that")
            .party;
        Some(format!("{party} must grant again, since {:?} has changed", new.name))
    });
    let outdated = Vec::from_iter(outdated);
    if outdated.is_empty() { Ok(()) } else { Err(outdated.join(", and ")) }
}
