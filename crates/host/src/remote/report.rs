//! Tells an owner what a grant allows, and how it differs from the one before.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use sealstone_crypto::{IdKind, Public, digest};
use sealstone_protocol::cluster;
use sealstone_protocol::policy::{Partners, Policy};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::store::{Granted, Role};
use sealstone_terminal::{Notices, quote};

/// One thing that a grant says.
pub(crate) struct Term {
    /// The flag that says it.
    flag: &'static str,
    /// What tells it from others of that flag. A statement is shown only in part, and has its digest.
    identity: String,
    shown: String,
}

impl Term {
    fn new(flag: &'static str, value: String) -> Self {
        Self { flag, identity: value.clone(), shown: value }
    }
}

fn analysts(all: &BTreeSet<Public>) -> impl Iterator<Item = Term> {
    all.iter().map(|&analyst| Term::new("analyst", IdKind::Identity.format(analyst)))
}

pub(crate) fn terms_of_table(owner: Public, policy: &Policy) -> Vec<Term> {
    let id = IdKind::Table.format(digest::table_id(owner, policy.digest));
    let mut terms = vec![Term::new("table", id)];
    terms.extend(analysts(&policy.analysts));
    terms.extend(policy.statements.is_none().then(|| Term::new("any-statement", String::new())));
    terms.extend(policy.statements.iter().flatten().map(|approval| Term {
        flag: "statement",
        identity: approval.digest.to_string(),
        shown: approval.excerpt.clone(),
    }));
    match &policy.partners {
        Partners::Pinned(pins) => {
            terms.extend(pins.iter().map(|(name, id)| {
                Term::new("with", format!("{name}={}", IdKind::Table.format(*id)))
            }));
        }
        Partners::Agreed(agreed) => {
            terms.push(Term::new("agreement", format!("{} {}", agreed.study, agreed.digest)))
        }
    }
    let Rules { min_group, person, join_only } = &policy.rules;
    terms.extend(min_group.map(|people| Term::new("min-group", people.to_string())));
    terms.extend(
        policy
            .statements
            .as_ref()
            .filter(|_| min_group.is_none())
            .map(|_| Term::new("allow-rows", String::new())),
    );
    terms.extend(person.iter().map(|column| Term::new("person", column.clone())));
    terms.extend(join_only.iter().map(|column| Term::new("join-only", column.clone())));
    if let Some(oblivious) = policy.oblivious {
        terms.push(Term::new("oblivious", String::new()));
        terms.extend(oblivious.padded_rows.map(|rows| Term::new("pad", rows.to_string())));
    }
    terms.extend(match policy.role {
        cluster::Role::Alone => None,
        cluster::Role::Lead { .. } => Some(Term::new("lead", String::new())),
        cluster::Role::Worker => Some(Term::new("worker", String::new())),
    });
    terms
}

pub(crate) fn terms_of_database(granted: &Granted) -> Vec<Term> {
    let mut terms = vec![Term::new("database", IdKind::Database.format(granted.id))];
    terms.extend(granted.clients.iter().map(|(&client, role)| {
        let flag = match role {
            Role::Reader => "reader",
            Role::Writer => "writer",
            Role::Administrator => "analyst",
        };
        Term::new(flag, IdKind::Identity.format(client))
    }));
    terms.extend(granted.is_sealed.then(|| Term::new("seal", String::new())));
    terms
}

/// Says that a grant of `what` has been replaced, with each term that has gone or come.
pub(crate) fn announce_replacement(what: &str, before: &[Term], after: &[Term], notices: &Notices) {
    let mut is_same = true;
    for (verb, terms, others) in [("drops", before, after), ("adds", after, before)] {
        let others = BTreeSet::from_iter(others.iter().map(|term| (term.flag, &term.identity)));
        for term in terms.iter().filter(|term| !others.contains(&(term.flag, &term.identity))) {
            let term = match term.flag {
                "lead" | "worker" => format!("its part as a cluster's {}", term.flag),
                flag => format!("--{flag} {}", term.shown),
            };
            notices.give(format_args!(
                "this replaces the grant of {what}, and {verb} {}",
                term.trim_end()
            ));
            is_same = false;
        }
    }
    if is_same {
        notices.give(format_args!("this replaces the grant of {what}, and changes nothing"));
    }
}

/// Says which `others` remain under the same key as `this`.
pub(crate) fn announce_others<'a>(
    others: impl IntoIterator<Item = &'a Policy>,
    this: &Policy,
    notices: &Notices,
) {
    let others = others.into_iter().map(|other| {
        let study =
            other.terms().map_or(String::new(), |terms| format!(" in {}", quote(&terms.study)));
        quote(&other.name)
            + &study
            + if other.digest == this.digest { " (the same file)" } else { "" }
    });
    let others = Vec::from_iter(others).join(", ");
    if !others.is_empty() {
        notices.give(format_args!("it still holds this key for {others}; grant --list shows all"));
    }
}

/// A row for each term of each named grant.
pub(crate) fn rows(grants: &[(&str, Vec<Term>)]) -> Result<RecordBatch> {
    let rows = grants
        .iter()
        .flat_map(|(name, terms)| terms.iter().map(move |term| [*name, term.flag, &term.shown]));
    let column = |index: usize| {
        let cells = rows.clone().map(|row| Some(row[index]).filter(|cell| !cell.is_empty()));
        Arc::new(cells.collect::<LargeStringArray>()) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("name", column(0)),
        ("term", column(1)),
        ("value", column(2)),
    ])?)
}
