//! `sealstone grant`.

mod database;
mod report;
mod statements;
mod tables;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, Public};
use sealstone_protocol::client::Pin;
use sealstone_runtime::flags::padding_parser;
use sealstone_terminal::notice;

use super::db::flags::Expected;
use super::keys::KeyOptions;
use super::pairs::pair;
use super::remote::Trust;
use crate::serving::Wanted;
use crate::state::{Holders, State};

/// Give a server's enclave the key of your table or database, and say who may run what; prints its id
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone grant --revoke patients --key hospital.key \
    --connect localhost:7343 --insecure-simulation")]
#[command(mut_group("Expected", |group| group.conflicts_with_all(["table", "revoke", "revoke_database", "list"])))]
#[command(group = ArgGroup::new("whole").args(["database", "revoke_database"])
    .conflicts_with_all(["table", "revoke", "approved", "with", "oblivious", "column_key", "kms_command", "aad_prefix"]))]
#[command(group = ArgGroup::new("approved").args(["statement", "statement_file", "any_statement"]).multiple(true))]
#[command(mut_arg("key", |key| key.required(true)))]
pub(super) struct Grant {
    /// The server's name for the table, and your copy of its encrypted files
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    #[arg(required_unless_present_any = ["revoke", "database", "revoke_database", "list"], requires_all = ["analyst", "approved"])]
    table: Option<(String, PathBuf)>,
    /// Who may query it, as `sealstone identity` prints; may be repeated
    #[arg(long, value_name = "IDENTITY", value_parser = |text: &str| IdKind::Identity.parse(text))]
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
    /// Another table that a statement may read together with yours; may be repeated
    #[arg(long, value_name = "NAME=ID", value_parser = pin)]
    with: Vec<Pin>,
    /// Allow only joins of two tables that hide which rows match
    #[arg(long)]
    oblivious: bool,
    /// Also hide how many match, by padding each result to this many rows; a longer one fails
    #[arg(long, value_name = "ROWS", requires = "oblivious", value_parser = padding_parser())]
    pad: Option<usize>,
    /// Take back your grant of this table
    #[arg(long, value_name = "NAME", conflicts_with_all = ["table", "analyst", "approved", "with", "oblivious"])]
    revoke: Option<String>,
    /// Open the server's database, which you and the analysts may then read and change. Name it by its
    /// id or by your file, unless --token says which it is, or your key's only one was made here
    #[arg(long, value_name = "ID|FILE", num_args = 0..=1)]
    database: Option<Option<String>>,
    /// Let the server keep that grant sealed, and so open the database by itself when it starts
    #[arg(long, conflicts_with_all = ["table", "revoke", "revoke_database"])]
    seal: bool,
    #[command(flatten)]
    expected: Expected,
    /// Close the database, and have the enclave forget its key
    #[arg(long, conflicts_with = "analyst")]
    revoke_database: bool,
    /// Show all that the enclave holds under your key
    #[arg(long, conflicts_with_all = ["table", "revoke", "whole", "analyst", "approved", "with", "oblivious", "seal"])]
    list: bool,
    /// Take it that any other enclave that was given this grant has stopped, as after a restart
    #[arg(long, conflicts_with = "list")]
    assume_stopped: bool,
    /// The server
    #[arg(long, value_name = "HOST:PORT")]
    connect: String,
    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    trust: Trust,
}

fn pin(text: &str) -> Result<Pin, String> {
    let (name, id) = pair::<String>(text)?;
    Ok((name, IdKind::Table.parse(&id)?))
}

impl Grant {
    pub(super) fn run(self) -> Result<()> {
        let key = self.keys.own_key()?;
        match (&self.table, &self.revoke, &self.database) {
            (Some((name, path)), ..) => self.grant_table(name, path, &key),
            (_, Some(name), _) => self.revoke_table(name, &key),
            (.., Some(which)) => self.grant_database(which.as_deref(), key),
            _ if self.revoke_database => self.revoke_database(&key),
            _ => self.list(&key),
        }
    }

    fn list(&self, key: &Key) -> Result<()> {
        let client = self.trust.connect(&self.connect, key, Wanted::Either)?;
        notice(format_args!("the enclave with the key {} has answered", client.enclave()));
        if client.has_database { database::list(client) } else { tables::list(client, key) }
    }

    /// The enclaves that this machine has given the table `name`, or without one a database.
    fn holders(key: &Key, name: Option<&str>) -> Result<Holders> {
        Ok(Holders::of(&State::locate(None)?, Identity::of(key).public(), name))
    }

    /// What to say if others than the enclave that has `answered` may still hold a grant.
    fn unconfirmed(&self, holders: &Holders, answered: Public) -> Result<Option<String>> {
        let mut others = holders.all()?;
        others.retain(|&(enclave, _)| enclave != answered);
        if self.assume_stopped {
            others.drain(..).try_for_each(|(enclave, _)| holders.remove(enclave).map(drop))?;
        }
        let others: Vec<_> =
            others.iter().map(|(enclave, address)| format!("{enclave} at {address}")).collect();
        Ok((!others.is_empty()).then(|| {
            format!(
                "another enclave was given this grant, and has not confirmed a revocation: {}; \
                 revoke it there too, or if you know that it has stopped, pass --assume-stopped",
                others.join(", ")
            )
        }))
    }

    /// Ends a revocation that the enclave has `answered`, having `held` the grant or not.
    fn conclude_revocation(
        &self,
        holders: &Holders,
        answered: Public,
        held: bool,
        what: &str,
    ) -> Result<()> {
        let was_given = holders.remove(answered)?;
        match self.unconfirmed(holders, answered)? {
            Some(others) if held => bail!(others),
            Some(others) => {
                bail!("this enclave has no grant of {what} under this key, but {others}")
            }
            None if held && !was_given => {
                notice(
                    "the grant was not made from here, so check that this is the enclave that was given it",
                );
            }
            None if held || was_given || self.assume_stopped => {}
            None => bail!("this enclave has no grant of {what} under this key"),
        }
        Ok(())
    }
}
