//! `sealstone grant`.

mod database;
mod statements;
mod tables;

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args, value_parser};
use sealstone_crypto::{IdKind, Public};
use sealstone_protocol::policy::Pin;
use sealstone_protocol::rules::MAX_MIN_GROUP;
use sealstone_runtime::flags::padding_parser;
use sealstone_terminal::notice;

use super::db::flags::Expected;
use super::keys::KeyOptions;
use super::pairs::pair;
use super::remote::Trust;
use super::rows::print_rows;
use crate::agreement::Agreement;
use crate::remote::Party;
use crate::remote::report::{self, Term};
use crate::serving::Wanted;

/// Give a server's enclave the key of your table or database, and say who may run what; prints its id
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone grant --agreement study.toml --table patients=patients.parquet --key hospital.key"
)]
#[command(mut_group("Expected", |group| group.conflicts_with_all(["table", "revoke", "revoke_database", "list"])))]
#[command(group = ArgGroup::new("whole").args(["database", "revoke_database"])
    .conflicts_with_all(["table", "revoke", "agreement", "approved", "rules", "with", "oblivious", "pad", "column_key", "kms_command", "aad_prefix"]))]
#[command(group = ArgGroup::new("server").args(["connect", "agreement"]).multiple(true).required(true))]
#[command(group = ArgGroup::new("who").args(["analyst", "agreement"]))]
#[command(group = ArgGroup::new("what").args(["statement", "statement_file", "any_statement", "agreement"]).multiple(true))]
#[command(group = ArgGroup::new("rules").args(["min_group", "person", "join_only", "allow_rows"]).multiple(true))]
#[command(group = ArgGroup::new("approved").args(["statement", "statement_file", "any_statement"]).multiple(true))]
#[command(mut_arg("key", |key| key.required(true)))]
pub(super) struct Grant {
    /// Allow just what this agreement says, on its server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["approved", "rules", "with", "oblivious", "pad", "seal", "Expected"])]
    agreement: Option<PathBuf>,
    /// The server's name for the table, and your copy of its encrypted files; with an agreement, may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    #[arg(required_unless_present_any = ["revoke", "database", "revoke_database", "list", "folder"], requires_all = ["who", "what"])]
    table: Vec<(String, PathBuf)>,
    /// A folder with your copy of each table that the agreement says is yours
    #[arg(long = "tables", value_name = "DIR", requires = "agreement", conflicts_with_all = ["table", "revoke", "list", "analyst", "whole"])]
    folder: Option<PathBuf>,
    /// Who may query it, as `sealstone identity` prints; may be repeated
    #[arg(long, value_name = "IDENTITY", value_parser = identity)]
    analyst: Vec<Public>,
    /// A statement that they may run; may be repeated
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    statement: Vec<String>,
    /// A file that holds one such statement; may be repeated
    #[arg(long, value_name = "FILE")]
    statement_file: Vec<PathBuf>,
    /// Let them run any statement, and so read the whole table
    #[arg(long, conflicts_with_all = ["statement", "statement_file"])]
    any_statement: bool,
    /// Withhold each row of a result that covers fewer people than this [default: 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_MIN_GROUP)))]
    #[arg(conflicts_with_all = ["any_statement", "allow_rows"])]
    min_group: Option<u32>,
    /// The column that tells people apart [default: each row is a person]
    #[arg(long, value_name = "COL", conflicts_with = "any_statement")]
    person: Option<String>,
    /// A column that may be joined on and counted, but never shown or tested; may be repeated
    #[arg(long, value_name = "COL", conflicts_with = "any_statement")]
    join_only: Vec<String>,
    /// Let the statements show single rows and small groups of your table
    #[arg(long)]
    allow_rows: bool,
    /// Another table that a statement may read together with yours; may be repeated
    #[arg(long, value_name = "NAME=ID", value_parser = pin)]
    with: Vec<Pin>,
    /// Allow only joins of two tables, and groupings of those, that hide which rows match
    #[arg(long)]
    oblivious: bool,
    /// Also hide how many match, by padding each result to this many rows; a longer one fails
    #[arg(long, value_name = "ROWS", requires = "oblivious", value_parser = padding_parser())]
    pad: Option<usize>,
    /// Go on although your audit log is damaged, so that a limit counts only the runs that are left in it
    #[arg(long, conflicts_with_all = ["revoke", "whole", "list"])]
    accept_log_loss: bool,
    /// Take back your grant of this table, or of all your tables in an agreement
    #[arg(long, value_name = "NAME", num_args = 0..=1, conflicts_with_all = ["table", "analyst", "approved", "rules", "with", "oblivious", "pad"])]
    revoke: Option<Option<String>>,
    /// Open the server's database, with you and each --analyst as administrators. Name it by its
    /// id or by your file, unless --token says which it is, or your key's only one was made here
    #[arg(long, value_name = "ID|FILE", num_args = 0..=1)]
    database: Option<Option<String>>,
    /// A client who may only read the database; may be repeated
    #[arg(long, value_name = "IDENTITY", value_parser = identity, conflicts_with_all = NOT_FOR_ROLES)]
    reader: Vec<Public>,
    /// A client who may also change its rows, but not its schema; may be repeated
    #[arg(long, value_name = "IDENTITY", value_parser = identity, conflicts_with_all = NOT_FOR_ROLES)]
    writer: Vec<Public>,
    /// Let the server keep that grant sealed, and so open the database by itself when it starts
    #[arg(long, conflicts_with_all = ["table", "revoke", "revoke_database"])]
    seal: bool,
    #[command(flatten)]
    expected: Expected,
    /// Close the database, and have the enclave forget its key
    #[arg(long, conflicts_with = "analyst")]
    revoke_database: bool,
    /// Show all that the enclave holds under your key
    #[arg(long, conflicts_with_all = ["table", "revoke", "whole", "analyst", "approved", "rules", "with", "oblivious", "pad", "seal"])]
    list: bool,
    /// Take it that any other enclave that was given this grant has stopped, as after a restart
    #[arg(long, conflicts_with = "list")]
    assume_stopped: bool,
    /// The server [default: the agreement's]
    #[arg(long, value_name = "HOST:PORT")]
    connect: Option<String>,
    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    trust: Trust,
}

const NOT_FOR_ROLES: [&str; 5] = ["table", "agreement", "revoke", "revoke_database", "list"];

fn identity(text: &str) -> Result<Public, String> {
    IdKind::Identity.parse(text)
}

fn pin(text: &str) -> Result<Pin, String> {
    let (name, id) = pair::<String>(text)?;
    Ok((name, IdKind::Table.parse(&id)?))
}

impl Grant {
    pub(super) fn run(self) -> Result<()> {
        let key = self.keys.own_key()?;
        let agreement = self.agreement.as_deref().map(Agreement::read).transpose()?;
        let mut party = self.trust.party(key, self.connect.as_deref(), agreement)?;
        party.assumes_stopped = self.assume_stopped;
        match (&self.revoke, &self.database) {
            (Some(name), _) => party.revoke_tables(name.as_deref()),
            (_, Some(which)) => self.grant_database(which.as_deref(), &party),
            _ if self.revoke_database => database::revoke(&party),
            _ if self.list => list(&party),
            _ => self.grant_tables(&party),
        }
    }
}

fn list(party: &Party) -> Result<()> {
    let client = party.connect(Wanted::Either)?;
    notice(format_args!("the enclave with the key {} has answered", client.enclave()));
    if client.has_database {
        database::list(client)
    } else {
        tables::list(client, party.identity())
    }
}

fn print_terms(grants: &[(&str, Vec<Term>)]) -> Result<()> {
    print_rows(report::rows(grants)?)
}
