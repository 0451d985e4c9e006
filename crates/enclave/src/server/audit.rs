//! What goes into whose audit log.
//!
//! An entry has its number as soon as it is recorded, and an owner is told the latest number. So a host
//! that does not store an entry leaves a gap.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_crypto::{Key, Public};
use sealstone_protocol::client::{Query, Tables};
use sealstone_protocol::cluster::Role;
use sealstone_protocol::log::{self, Asked, Entry, Event, Mark, Segment};
use sealstone_protocol::policy::Policy;
use sealstone_protocol::sql::Sql;

use super::grants::{Account, Granted, Grants};
use super::policy::Permit;
use crate::mailbox::Mailbox;

/// The entries that wait for the host. One that never takes them loses the oldest. Another takes them after
/// each request, and so has at most one refusal for each connection.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// Of a statement that is refused, and of any reason.
const MAX_TEXT_BYTES: usize = 1024;
/// A refusal keeps so many tables and parameters, and so much of each name and value.
const MAX_REFUSED_ITEMS: usize = 16;
const MAX_NAME_BYTES: usize = 100;
/// Anyone who knows of a table can be refused, and must not fill the disk so.
const MAX_STRANGERS_REFUSED: u64 = 1000;

/// This enclave's segment of one log.
pub(super) struct Log {
    id: Public,
    segment_id: Public,
    segment: Segment,
    entries: AtomicU64,
    strangers_refused: AtomicU64,
}

impl Log {
    /// `segment_id` must be random.
    pub(super) fn new(owner: Public, study: &str, key: &Key, segment_id: Public) -> Self {
        Self {
            id: log::id(owner, study),
            segment_id,
            segment: Segment::new(key, segment_id),
            entries: 0.into(),
            strangers_refused: 0.into(),
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { segment: self.segment_id, entries: self.entries.load(Relaxed) }
    }
}

#[derive(Default)]
pub(super) struct Audit {
    waiting: VecDeque<Waiting>,
    bytes: usize,
}

/// One event, with its number in each log that is to have it.
struct Waiting {
    places: Vec<(Arc<Account>, u64)>,
    who: Public,
    event: Event,
    bytes: usize,
}

impl Audit {
    /// Records `event` once in each log of these `grants`.
    pub(super) fn record<'g>(
        &mut self,
        grants: impl IntoIterator<Item = &'g Granted>,
        who: Public,
        event: Event,
    ) {
        let grants = grants.into_iter().filter(|granted| granted.is_logged());
        let logs = BTreeMap::from_iter(
            grants.map(|granted| (granted.account.log.segment_id, &granted.account)),
        );
        let places = Vec::from_iter(
            logs.into_values().map(|own| (own.clone(), own.log.entries.fetch_add(1, Relaxed))),
        );
        if places.is_empty() {
            return;
        }
        let event_bytes =
            postcard::experimental::serialized_size(&event).expect("an event can be encoded");
        // It may be all that keeps a log in memory.
        let bytes = event_bytes + places.len() * 1024;
        self.waiting.push_back(Waiting { places, who, event, bytes });
        self.bytes += bytes;
        while self.bytes > MAX_WAITING_BYTES && self.waiting.len() > 1 {
            self.bytes -= self.waiting.pop_front().map_or(0, |oldest| oldest.bytes);
        }
    }

    /// Posts all that has been recorded, with the time that the host gives.
    pub(super) fn post(&mut self, micros: i64, mailbox: &Mailbox<'_>) -> Option<()> {
        while let Some(Waiting { places, who, event, bytes }) = self.waiting.pop_front() {
            self.bytes -= bytes;
            let entry = Entry { micros, who, event };
            for (account, number) in places {
                let log = &account.log;
                let sealed = log.segment.seal(number, &entry);
                mailbox.post_bytes(&[&log.id.0[..], &log.segment_id.0, &sealed].concat()).ok()?;
            }
        }
        Some(())
    }

    /// A log that `is_new` also learns of the partners that have come before it.
    pub(super) fn granted(&mut self, grants: &Grants, new: &Granted, is_new: bool) {
        let others = grants
            .held()
            .map(|held| &held.granted)
            .filter(|other| is_new && other.owner != new.owner);
        for other in others.filter(|other| new.is_partner_of(other)) {
            self.record(
                [new],
                other.owner,
                Event::InForce(other.version.clone(), summary(&other.policy)),
            );
        }
        let event = Event::Granted(new.version.clone(), summary(&new.policy));
        self.record(concerned(grants, new), new.owner, event);
    }

    /// `who` is the owner, or whoever has displaced the grant.
    pub(super) fn revoked(&mut self, grants: &Grants, old: &Granted, who: Public) {
        self.record(concerned(grants, old), who, Event::Revoked(old.version.clone()));
    }

    pub(super) fn started(&mut self, permit: &Permit, analyst: Public) {
        let Sql { text, parameters, .. } = &permit.sql;
        let parameters =
            parameters.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
        let asked = Asked { name: permit.name.clone(), text: text.clone(), parameters };
        let versions = permit.held.iter().map(|held| held.granted.version.clone()).collect();
        self.record_run(permit, analyst, Event::Started(asked, versions));
    }

    /// Records `event` for the owner of each table of `permit`.
    pub(super) fn record_run(&mut self, permit: &Permit, analyst: Public, event: Event) {
        self.record(permit.held.iter().map(|held| &*held.granted), analyst, event);
    }

    pub(super) fn ended(
        &mut self,
        permit: &Permit,
        analyst: Public,
        rows: u64,
        failure: Option<&str>,
    ) {
        let event = failure.map_or(Event::Finished(rows), |reason| {
            Event::Failed(rows, cut(reason, MAX_TEXT_BYTES))
        });
        self.record_run(permit, analyst, event);
    }

    /// Tells the owner of each table that `query` has named by its id, or by that owner and its study.
    pub(super) fn refused(
        &mut self,
        grants: &Grants,
        analyst: Public,
        query: &Query,
        reason: &str,
    ) {
        let is_named = |Granted { owner, version, policy, .. }: &&Granted| match &query.tables {
            Tables::Pinned(pins) => pins.iter().any(|(_, id)| *id == version.id),
            Tables::Agreed { study, tables, .. } => {
                policy.study() == study
                    && tables
                        .iter()
                        .any(|table| table.owner == *owner && table.name == version.name)
            }
        };
        let (own, others): (Vec<_>, Vec<_>) = grants
            .known()
            .filter(is_named)
            .partition(|granted| granted.policy.analysts.contains(&analyst));
        let has_account = |all: &[&Granted], one: &Granted| {
            all.iter().any(|other| Arc::ptr_eq(&other.account, &one.account))
        };
        let mut as_stranger = Vec::new();
        for granted in others.into_iter().filter(|granted| !has_account(&own, granted)) {
            if !has_account(&as_stranger, granted)
                && granted.account.log.strangers_refused.fetch_add(1, Relaxed)
                    < MAX_STRANGERS_REFUSED
            {
                as_stranger.push(granted);
            }
        }
        self.record(own, analyst, refusal(query, reason));
        // A stranger is told that there is no grant, which is not why.
        self.record(as_stranger, analyst, refusal(query, "not one of the table's analysts"));
    }
}

fn refusal(Query { sql, tables }: &Query, reason: &str) -> Event {
    let short = |text: &str| cut(text, MAX_NAME_BYTES);
    let parameters = sql.parameters.iter().take(MAX_REFUSED_ITEMS);
    let asked = Asked {
        name: if let Tables::Agreed { statement, .. } = tables {
            Some(short(statement))
        } else {
            None
        },
        text: cut(&sql.text, MAX_TEXT_BYTES),
        parameters: parameters
            .map(|(name, value)| (short(name), short(&value.to_string())))
            .collect(),
    };
    let names = tables.names().iter().take(MAX_REFUSED_ITEMS).map(|name| short(name)).collect();
    Event::Refused(asked, names, cut(reason, MAX_TEXT_BYTES))
}

/// `subject`, and its partners.
fn concerned<'g>(grants: &'g Grants, subject: &'g Granted) -> impl Iterator<Item = &'g Granted> {
    grants.known().filter(|other| other.is_partner_of(subject)).chain([subject])
}

fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

/// What a partner may know of a policy.
fn summary(policy: &Policy) -> String {
    let statements = match (policy.terms(), &policy.statements) {
        (Some(terms), _) => format!("agreement {}", terms.digest),
        (None, Some(all)) => {
            format!("approved statements: {}; analysts: {}", all.len(), policy.analysts.len())
        }
        (None, None) => format!("any statement; analysts: {}", policy.analysts.len()),
    };
    let threshold = policy
        .rules
        .min_group
        .map_or("single rows".into(), |people| format!("groups of {people} or more"));
    format!(
        "{statements}; {threshold}{}{}",
        if policy.oblivious.is_some() { "; oblivious" } else { "" },
        if policy.role == Role::Alone { "" } else { "; with workers" }
    )
}
