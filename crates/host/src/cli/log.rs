//! `sealstone log`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::{
    ArrayRef, LargeStringArray, RecordBatch, TimestampMicrosecondArray, UInt64Array,
};
use clap::{ArgGroup, Args};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, Public};
use sealstone_files::key_file;
use sealstone_protocol::log::{self, Asked, Entry, Event, Version};
use sealstone_terminal::notice;

use super::query::write_statement;
use super::remote::Trust;
use super::rows::OutputOptions;
use crate::agreement::Agreement;
use crate::audit::Trail;
use crate::serving::{Client, Wanted};
use crate::state::{Holders, Marks, State};

/// Print your audit log: every grant, revocation, run and refusal; fails if an entry is altered or missing
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone log --agreement study.toml --key hospital.key")]
#[command(group = ArgGroup::new("server").args(["connect", "agreement"]).multiple(true).required(true))]
pub(super) struct Log {
    /// The log of this study [default: that of the grants which you have made without an agreement]
    #[arg(long, value_name = "FILE")]
    agreement: Option<PathBuf>,
    /// The server [default: the agreement's]
    #[arg(long, value_name = "HOST:PORT")]
    connect: Option<String>,
    /// The key with which you grant
    #[arg(long, value_name = "KEYFILE")]
    key: PathBuf,
    #[command(flatten)]
    written: OutputOptions,
    #[command(flatten)]
    trust: Trust,
}

/// One line of the output. A run has two entries, and one line.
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
}

impl Log {
    pub(super) fn run(mut self) -> Result<()> {
        let (key, agreement) = (
            key_file::read(&self.key)?,
            self.agreement.as_deref().map(Agreement::read).transpose()?,
        );
        if let Some(agreement) = &agreement {
            agreement.tables_of(Identity::of(&key).public())?;
        }
        let destination = self.written.destination(&self.agreement)?.private(true);
        let address = self.trust.locate(self.connect.as_deref(), agreement.as_ref())?;
        let mut client = self.trust.connect(&address, &key, Wanted::Tables)?;
        let trail = fetch(
            &mut client,
            &key,
            agreement.as_ref().map_or("", |agreement| &agreement.name),
            &address,
        )?;
        let enclave = client.enclave();
        drop(client);

        let name_of = |who| {
            agreement
                .as_ref()
                .map_or_else(|| IdKind::Identity.format(who), |agreement| agreement.name_of(who))
        };
        let batch = batch_of(&rows_of(&trail, &name_of))?;
        write_statement(&destination, |on_batch| on_batch(batch))?;
        trail
            .damage(true)
            .for_each(|damage| notice(format_args!("you have accepted that {damage}")));
        announce_doubts(&trail, &key, enclave)?;
        trail.faults().map_or(Ok(()), |faults| bail!("the log is damaged: {faults}"))
    }
}

/// Says what could be missing from `trail` unseen, which the `enclave` has answered for.
fn announce_doubts(trail: &Trail, key: &Key, enclave: Public) -> Result<()> {
    let (state, owner) = (State::locate(None)?, Identity::of(key).public());
    let mut holders = BTreeSet::new();
    for name in trail.last_granted(owner).into_keys() {
        holders.extend(
            Holders::of(&state, owner, Some(name))
                .all()?
                .into_iter()
                .filter(|&(other, _)| other != enclave),
        );
    }
    for (other, address) in holders {
        notice(format_args!(
            "warning: the enclave {other} at {address} was also given a grant; if it is running, its latest entries can be missing"
        ));
    }
    if trail.segments.iter().any(|segment| segment.is_cut_short) {
        notice("warning: a segment ends within an entry, as it can after a crash");
    }
    match trail.live {
        None if trail.segments.is_empty() => {
            notice("this log is empty; each agreement has one, and grants by flags have another")
        }
        None => notice(
            "warning: this enclave is not writing the log, so nothing vouches for its end beyond what you have seen before",
        ),
        Some(_) => {}
    }
    Ok(())
}

/// What this machine knows of the log of `study`, which is served at `address`.
pub(super) fn marks(key: &Key, study: &str, address: &str) -> Result<Marks> {
    Ok(Marks::of(&State::locate(None)?, Identity::of(key).public(), study, address))
}

/// Reads and checks that log, and remembers how far it goes.
pub(super) fn fetch(client: &mut Client, key: &Key, study: &str, address: &str) -> Result<Trail> {
    // Read first, so that no other command's later mark is held against what the server sends.
    let marks = marks(key, study, address)?;
    let recorded = marks.all()?;
    let (live, stored) = client.fetch_log(study)?;
    let trail = Trail::new(&stored, &log::key(key, study), live, &recorded);
    marks.advance(&trail.marks())?;
    Ok(trail)
}

fn rows_of(trail: &Trail, name_of: &dyn Fn(Public) -> String) -> Vec<Row> {
    let mut rows = Vec::<Row>::new();
    for segment in &trail.segments {
        // The row of the run that has started and not ended, while no entry is missing.
        let (mut running, mut next) = (None, 0);
        for (&number, Entry { micros, who, event }) in &segment.entries {
            running = running.filter(|_| number == next);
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
                    running = Some(rows.len());
                    rows.push(of_statement(
                        "run",
                        asked,
                        versions(tables),
                        "its end has not been recorded",
                    ));
                }
                &(Event::Finished(sent) | Event::Failed(sent, _)) => {
                    let run = match running.take() {
                        Some(position) => &mut rows[position],
                        None => rows.push_mut(row("run")),
                    };
                    run.rows = Some(sent);
                    run.detail = if let Event::Failed(_, reason) = event {
                        Some(reason.clone())
                    } else {
                        None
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
