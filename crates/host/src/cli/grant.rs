//! `sealstone grant`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key, Public, digest};
use sealstone_engine::MAX_STATEMENT_BYTES;
use sealstone_protocol::client::{self, Oblivious, Order, Pin};
use sealstone_protocol::store::{Ask, Opening, Origin};

use super::algorithms::padding_parser;
use super::db::REPAIRED;
use super::db::flags::Expected;
use super::keys::{KeyOptions, digest_of};
use super::pairs::pair;
use super::remote::Trust;
use crate::output::print_line;
use crate::serving::Wanted;
use crate::store::session::Session;
use crate::terminal::{notice, quote};

/// Give a server's enclave the key of your table or database, and say who may run what; prints its id
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone grant --revoke patients --key hospital.key \
    --connect localhost:7343 --insecure-simulation")]
#[command(mut_group("Expected", |group| group.conflicts_with_all(["table", "revoke", "revoke_database"])))]
#[command(group = ArgGroup::new("whole").args(["database", "revoke_database"])
    .conflicts_with_all(["table", "revoke", "approved", "with", "oblivious", "column_key", "aad_prefix"]))]
#[command(group = ArgGroup::new("approved").args(["statement", "statement_file", "any_statement"]).multiple(true))]
pub(super) struct Grant {
    /// The server's name for the table, and your copy of its encrypted files
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    #[arg(required_unless_present_any = ["revoke", "database", "revoke_database"], requires_all = ["analyst", "approved"])]
    table: Option<(String, PathBuf)>,
    /// Who may query it, as `sealstone identity` prints; may be repeated
    #[arg(long, value_name = "IDENTITY", value_parser = |text: &str| IdKind::Identity.parse(text))]
    analyst: Vec<Public>,
    /// A statement that they may run, letter for letter; may be repeated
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
    /// Open the server's database, which you and the analysts may then read and change
    #[arg(long)]
    database: bool,
    /// Let the server keep that grant sealed, and so open the database by itself when it starts
    #[arg(long, conflicts_with_all = ["table", "revoke", "revoke_database"])]
    seal: bool,
    #[command(flatten)]
    expected: Expected,
    /// Close the database, and have the enclave forget its key
    #[arg(long, conflicts_with = "analyst")]
    revoke_database: bool,
    /// The server
    #[arg(long, value_name = "HOST:PORT")]
    connect: String,
    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    trust: Trust,
}

impl Grant {
    pub(super) fn run(self) -> Result<()> {
        let keys = self.keys.read()?;
        if self.database || self.revoke_database {
            return self.run_on_database(keys.footer);
        }
        let (owner, mut id) = (keys.footer.clone(), None);
        let (order, done) = match (self.revoke, self.table) {
            (Some(name), _) => {
                (Order::Revoke(name.clone()), format!("has forgotten the key of {}", quote(&name)))
            }
            (_, Some((name, path))) => {
                let read = |path: &PathBuf| {
                    read_statement(path).with_context(|| format!("cannot read {}", path.display()))
                };
                let texts =
                    self.statement.into_iter().map(Ok).chain(self.statement_file.iter().map(read));
                let statements =
                    texts.map(|text| Ok(digest::of_statement(&text?))).collect::<Result<_>>()?;
                let (digest, done) = (
                    digest_of(&path, &keys)?,
                    format!("holds the key of {} until it stops", quote(&name)),
                );
                id = Some(digest::table_id(Identity::of(&owner).public(), digest));
                let (analysts, statements) = (
                    self.analyst.into_iter().collect(),
                    (!self.any_statement).then_some(statements),
                );
                (
                    Order::Grant(client::Grant {
                        name,
                        digest,
                        keys,
                        analysts,
                        statements,
                        others: self.with,
                        oblivious: self.oblivious.then_some(Oblivious { padded_rows: self.pad }),
                    }),
                    done,
                )
            }
            (None, None) => bail!("either --table or --revoke is needed"),
        };
        let mut client = self.trust.connect(&self.connect, &owner, Wanted::Tables)?;
        client.order(&order).context("the enclave has not acknowledged it")?;
        notice(format_args!("the enclave with the key {} {done}", client.enclave()));
        id.map_or(Ok(()), |id| print_line(IdKind::Table.format(id)))
    }

    fn run_on_database(self, key: Key) -> Result<()> {
        let mut token_file = self.expected.token_file()?;
        let client =
            self.trust.connect(&self.connect, &key, Wanted::Database { by_rdma: false })?;
        let (enclave, mut session) = (client.enclave(), Session::new(client));
        if self.revoke_database {
            session.ask(&Ask::Close).context("the enclave has not acknowledged it")?;
            notice(format_args!(
                "the enclave with the key {enclave} has forgotten the key of the database"
            ));
            return Ok(());
        }
        let (protection, token, clients) =
            (self.expected.protection(), token_file.token, self.analyst.into_iter().collect());
        let opening = Opening {
            key,
            protection,
            origin: Origin::Existing,
            token,
            clients,
            is_sealed: self.seal,
        };
        let (id, was_repaired) =
            session.open(opening).context("the enclave cannot open the database")?;
        if was_repaired {
            notice(format_args!("warning: {REPAIRED}"));
        }
        notice(format_args!("the enclave with the key {enclave} holds the key of the database"));
        token_file.update(session.token).and_then(|()| print_line(IdKind::Database.format(id)))
    }
}

fn pin(text: &str) -> Result<Pin, String> {
    let (name, id) = pair::<String>(text)?;
    Ok((name, IdKind::Table.parse(&id)?))
}

fn read_statement(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_STATEMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_STATEMENT_BYTES,
        "it is longer than the limit of {MAX_STATEMENT_BYTES} bytes"
    );
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.trim().is_empty(), "it is empty, or is not Unicode text");
    Ok(text.into())
}
