//! An owner's audit log, as rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{
    ArrayRef, LargeStringArray, RecordBatch, TimestampMicrosecondArray, UInt64Array,
};
use sealstone_crypto::{IdKind, Public};
use sealstone_protocol::log::{self, Asked, Entry, Event, Version};

use super::Party;
use crate::audit::Trail;
use crate::serving::{Client, Wanted};
use crate::state::{Holders, Marks, State};

/// All that an owner's log has.
#[derive(Debug)]
#[non_exhaustive]
pub struct Log {
    /// One for each grant, revocation, run and refusal, as `sealstone log` prints them.
    pub rows: RecordBatch,
    /// Which entries have been altered or are missing. **With this, the rows are not the whole story.**
    pub damage: Option<String>,
}

/// One line of the output. A run has several entries, and one line.
#[derive(Default)]
struct Row {
    micros: i64,
    event: &'static str,
    who: String,
    statement: Option<String>,
    parameters: Option<String>,
    tables: Option<String>,
    rows: Option<u64>,
    detail: Option<String>,
    sql: Option<String>,
    partitions: Option<u32>,
}

impl Party {
    pub(crate) fn log(&self) -> Result<Log> {
        if let Some(agreement) = &self.agreement {
            agreement.tables_of(self.identity())?;
        }
        let mut client = self.connect(Wanted::Tables)?;
        let trail = self.fetch_trail(&mut client)?;
        let enclave = client.enclave();
        drop(client);

        let name_of = |who| match &self.agreement {
            Some(agreement) => agreement.name_of(who),
            None => IdKind::Identity.format(who),
        };
        for damage in trail.damage(true) {
            self.notices.give(format_args!("you have accepted that {damage}"));
        }
        self.announce_doubts(&trail, enclave)?;
        let damage = trail.faults().map(|faults| format!("the log is damaged: {faults}"));
        Ok(Log { rows: batch_of(&rows_of(&trail, &name_of))?, damage })
    }

    /// Says what could be missing from `trail` unseen, which the `enclave` has answered for.
    fn announce_doubts(&self, trail: &Trail, enclave: Public) -> Result<()> {
        let (state, owner, mut holders) = (State::locate(None)?, self.identity(), BTreeSet::new());
        for name in trail.last_granted(owner).into_keys() {
            holders.extend(Holders::of(&state, owner, Some(name)).all()?);
        }
        // A worker starts no run.
        let workers = self.other_workers();
        holders.retain(|(other, address)| *other != enclave && !workers.contains(&&**address));
        for (other, address) in holders {
            self.notices.give(format_args!(
                "warning: the enclave {other} at {address} was also given a grant; if it is running, its latest entries can be missing"
            ));
        }
        if trail.segments.iter().any(|segment| segment.is_cut_short) {
            self.notices.give("warning: a segment ends within an entry, as it can after a crash");
        }
        match trail.live {
            None if trail.segments.is_empty() => self
                .notices
                .give("this log is empty; each agreement has one, and grants by flags have another"),
            None => self.notices.give(
                "warning: this enclave is not writing the log, so nothing vouches for its end beyond what you have seen before",
            ),
            Some(_) => {}
        }
        Ok(())
    }

    /// What this machine knows of the log of `study`.
    pub(super) fn marks(&self, study: &str) -> Result<Marks> {
        Ok(Marks::of(&State::locate(None)?, self.identity(), study, &self.address))
    }

    /// Reads and checks the log, and remembers how far it goes.
    pub(super) fn fetch_trail(&self, client: &mut Client) -> Result<Trail> {
        // Read first, so that no other command's later mark is held against what the server sends.
        let marks = self.marks(self.study())?;
        let recorded = marks.all()?;
        let (live, stored) = client.fetch_log(self.study())?;
        let trail = Trail::new(&stored, &log::key(&self.key, self.study()), live, &recorded);
        marks.advance(&trail.marks())?;
        Ok(trail)
    }
}

fn rows_of(trail: &Trail, name_of: &dyn Fn(Public) -> String) -> Vec<Row> {
    let mut rows = Vec::<Row>::new();
    for segment in &trail.segments {
        // The rows of the runs that have started or resumed and not ended, while no entry is missing. One
        // can be abandoned while another is running.
        let (mut running, mut next) = (Vec::new(), 0);
        // The row of each that has gone to a cluster.
        let mut distributed = BTreeMap::new();
        for (&number, Entry { micros, who, event }) in &segment.entries {
            running.retain(|_| number == next);
            next = number + 1;
            let row = |event| Row { micros: *micros, event, who: name_of(*who), ..Row::default() };
            let of_table = |event, table: &Version, detail: Option<&String>| Row {
                tables: Some(versions(std::slice::from_ref(table))),
                rows: Some(table.rows),
                detail: detail.cloned(),
                ..row(event)
            };
            let of_statement =
                |event, Asked { name, text, parameters }: &Asked, tables, detail: &str| Row {
                    statement: name.clone(),
                    parameters: parameters
                        .iter()
                        .map(|(name, value)| format!("{name}={value}"))
                        .reduce(|a, b| format!("{a} {b}")),
                    tables: Some(tables),
                    detail: Some(detail.into()),
                    sql: Some(text.clone()),
                    ..row(event)
                };
            match event {
                Event::Checked(findings) => {
                    rows.extend((!findings.accepted.is_empty()).then(|| row("loss accepted")))
                }
                Event::Granted(table, terms) => rows.push(of_table("grant", table, Some(terms))),
                Event::InForce(table, terms) => {
                    rows.push(of_table("earlier grant", table, Some(terms)))
                }
                Event::Revoked(table) => rows.push(of_table("revocation", table, None)),
                Event::Refused(asked, tables, reason) => {
                    rows.push(of_statement("refusal", asked, tables.join(" "), reason))
                }
                Event::Started(asked, tables) => {
                    running = vec![Some(rows.len())];
                    rows.push(of_statement(
                        "run",
                        asked,
                        versions(tables),
                        "its end has not been recorded",
                    ));
                }
                &Event::Distributed(run, partitions) => {
                    if let Some(&Some(position)) = running.last() {
                        rows[position].partitions = Some(partitions);
                        distributed.insert(run, position);
                    }
                }
                Event::Resumed(run) => running.push(distributed.remove(run)),
                &(Event::Finished(sent) | Event::Failed(sent, _)) => {
                    let run = match running.pop().flatten() {
                        Some(position) => &mut rows[position],
                        None => rows.push_mut(row("run")),
                    };
                    run.rows = Some(sent);
                    run.detail = match event {
                        Event::Failed(_, reason) => Some(reason.clone()),
                        _ => run
                            .partitions
                            .map(|count| format!("on a cluster, in {count} partitions")),
                    };
                }
            }
        }
    }
    rows
}

fn versions(tables: &[Version]) -> String {
    Vec::from_iter(
        tables.iter().map(|table| format!("{}={}", table.name, IdKind::Table.format(table.id))),
    )
    .join(" ")
}

fn batch_of(rows: &[Row]) -> Result<RecordBatch> {
    let text = |cell: fn(&Row) -> Option<&str>| {
        Arc::new(rows.iter().map(cell).collect::<LargeStringArray>()) as ArrayRef
    };
    let times = TimestampMicrosecondArray::from_iter_values(
        rows.iter().map(|row| row.micros / 1_000_000 * 1_000_000),
    );
    Ok(RecordBatch::try_from_iter([
        ("time", Arc::new(times.with_timezone("UTC")) as ArrayRef),
        ("event", text(|row| Some(row.event))),
        ("who", text(|row| Some(&row.who))),
        ("statement", text(|row| row.statement.as_deref())),
        ("parameters", text(|row| row.parameters.as_deref())),
        ("rows", Arc::new(rows.iter().map(|row| row.rows).collect::<UInt64Array>())),
        ("detail", text(|row| row.detail.as_deref())),
        ("tables", text(|row| row.tables.as_deref())),
        ("sql", text(|row| row.sql.as_deref())),
    ])?)
}
