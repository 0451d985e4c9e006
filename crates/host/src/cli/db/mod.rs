//! `sealstone db`.

pub(super) mod flags;
mod interpreter;
mod parameters;
mod reading;
mod rows;
mod whole;

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use sealstone_crypto::IdKind;
use sealstone_files::input::ReadOptions;
use sealstone_files::output::Destination;
use sealstone_files::{Replacement, check_output, key_file};
use sealstone_runtime::flags::Settings;
use sealstone_store::sqlite::script::first_keyword;
use sealstone_terminal::{notice, quote};

use super::pairs::pair;
use super::remote::Trust;
use super::rows::OutputOptions;
use crate::serving::Wanted;
use crate::store::local::{self, Source};
use crate::store::session::Session;
use crate::store::tokens::TokenOptions;
use crate::store::{Value, plain};
use flags::{Expected, Warmth, limit_sqlite};
use interpreter::Interpreter;
use parameters::Parameters;
use whole::Whole;

const MEMORY: &str = ":memory:";

/// Run SQLite inside the enclave, on a database that others can neither read nor alter unnoticed
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone db clinic.db 'SELECT count(*) FROM patients' --key clinic.key"
)]
pub(super) struct Db {
    /// The database, which is made if it does not exist; with --connect, its id [default: :memory:]
    file: Option<PathBuf>,
    /// Statements to run [default: those on standard input]
    #[arg(allow_hyphen_values = true)]
    sql: Option<String>,
    /// The file's key. It and the rows pass through this process, outside the enclave; on a machine
    /// that you do not trust, use serve
    #[arg(long, value_name = "KEYFILE")]
    key: Option<PathBuf>,
    /// First copy a CSV or Parquet file into a table, which is made if need be; may be repeated
    #[arg(long, value_name = "TABLE=FILE", value_parser = pair::<PathBuf>)]
    import: Vec<(String, PathBuf)>,
    /// First create the database from this file of ordinary SQLite
    #[arg(long, value_name = "FILE", requires = "key", conflicts_with = "read_only")]
    import_sqlite: Option<PathBuf>,
    /// The value of :NAME, @NAME or $NAME in the statements, or with a number for NAME, of that ? in them
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameters::parse)]
    parameters: Vec<(String, Value<'static>)>,
    /// Leave the file as it is, and share it with others who only read
    #[arg(long, requires = "key")]
    read_only: bool,
    #[command(flatten)]
    whole: Whole,
    /// Keep what is typed in this file, unencrypted, for the next time
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    #[command(flatten)]
    expected: Expected,
    #[command(flatten)]
    warmth: Warmth,
    /// Use the database of this server
    #[arg(long, value_name = "HOST:PORT", group = "server", requires_all = ["identity", "file"])]
    #[arg(conflicts_with_all = ["key", "Warmth", "integrity_only"])]
    connect: Option<String>,
    /// The key by which the server knows you
    #[arg(long, value_name = "KEYFILE", requires = "connect")]
    identity: Option<PathBuf>,
    /// Reach the server by RDMA
    #[arg(long, requires = "connect")]
    rdma: bool,
    /// How long to wait for another client's transaction
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "connect")]
    busy_timeout: u32,
    #[command(flatten)]
    written: OutputOptions,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Db {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        self.check_arguments()?;
        let (destination, used) = self.files()?;
        let tokens = self.expected.tokens()?;
        let (parameters, source) = (Parameters::new(&self.parameters)?, self.source(&tokens)?);
        let session = match self.connect.as_ref().zip(self.identity.as_ref()) {
            Some((address, identity)) => self.join(address, identity, &tokens)?,
            None => self.open(settings, source.clone())?,
        };
        let is_shell = self.sql.is_none() && io::stdin().is_terminal();
        let counts_lines =
            !is_shell && self.sql.as_ref().is_none_or(|sql| sql.trim().contains('\n'));
        let (reading, (script, has_result, has_quit)) = (self.reading.clone(), Default::default());
        let mut interpreter = Interpreter {
            session,
            destination,
            used,
            reading,
            parameters,
            script,
            counts_lines,
            has_result,
            has_quit,
        };
        self.import.iter().try_for_each(|(table, path)| interpreter.import(path, table))?;
        if self.whole.is_asked() {
            return self.whole.run(interpreter.session, source.as_ref());
        }
        let ran = match &self.sql {
            Some(sql) => reading::script(&mut interpreter, sql.as_bytes()),
            None if is_shell && self.imports().next().is_some() && self.path().is_some() => Ok(()),
            None if is_shell => {
                reading::shell(&mut interpreter, self.history.as_deref(), self.connect.is_none())
            }
            None => reading::script(&mut interpreter, io::stdin().lock()),
        };
        match (ran, interpreter.session.is_in_transaction) {
            (Ok(()), true) if is_shell => notice("the open transaction has been rolled back"),
            (Ok(()), true) => {
                bail!("a transaction was left open, and has been rolled back; end it with COMMIT")
            }
            // These lose their cause, so that a closed pipe is a failure wherever work may be left undone.
            (Err(error), true) => bail!("{error:#}; the open transaction has been rolled back"),
            (Err(error), _)
                if self.sql.as_ref().is_none_or(|sql| {
                    sql.trim_end_matches([';', ' ', '\n']).contains([';', '\n'])
                }) =>
            {
                bail!("{error:#}")
            }
            (ran, _) => ran?,
        }
        Ok(())
    }

    fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new(MEMORY))
    }

    fn imports(&self) -> impl Iterator<Item = &Path> {
        self.import.iter().map(|(_, path)| path.as_path()).chain(self.import_sqlite.as_deref())
    }

    /// Fails if a statement has been taken for a file, or a flag for a statement.
    fn check_arguments(&self) -> Result<()> {
        if let Some(flag) =
            self.sql.as_ref().filter(|sql| sql.starts_with('-') && !sql.contains('\n'))
        {
            bail!("{} is neither a flag nor a statement", quote(flag));
        }
        let file = self.path().filter(|path| !path.exists()).and_then(Path::to_str);
        if let Some(sql) = file.filter(|file| looks_like_statement(file)) {
            bail!(
                "{} looks like a statement, but the database comes first: sealstone db FILE SQL, \
                 where FILE can be {MEMORY}; for a file of that name, put ./ before it",
                quote(sql)
            );
        }
        Ok(())
    }

    /// Where rows go, and all other files that the command uses. Fails if one file is named for two
    /// purposes, or cannot be written.
    fn files(&self) -> Result<(Destination, Vec<PathBuf>)> {
        let script = self.sql.is_none().then_some(Path::new("-"));
        let mut used = Vec::from_iter(self.imports().chain(script).chain(self.path()));
        let written = self.expected.token.iter().chain(&self.history).map(PathBuf::as_path);
        for path in written.chain(self.whole.output()) {
            check_output(path, &used)?;
            used.push(path);
        }
        let is_private = self.path().is_some();
        let destination = self.written.destination(&used)?.private(is_private);
        // Afterwards, a statement may have run already.
        for path in destination.path().into_iter().chain(self.expected.token.as_deref()) {
            Replacement::open(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok((destination, used.into_iter().map(PathBuf::from).collect()))
    }

    /// The file, unless the database is in memory or a server's.
    fn source<'a>(&'a self, tokens: &'a TokenOptions) -> Result<Option<Source<'a>>> {
        Ok(match (self.path(), &self.key) {
            _ if self.connect.is_some() => None,
            (Some(path), Some(key)) => {
                if !path.exists() {
                    let is_filled = self.imports().next().is_some();
                    ensure!(is_filled || !self.whole.is_asked(), "there is no {}", path.display());
                    key_file::check_name(key)?;
                }
                Some(Source {
                    path,
                    key: key_file::read(key)?,
                    tokens,
                    is_read_only: self.read_only,
                })
            }
            (Some(path), None) => {
                bail!(
                    "the file {} needs --key, which keygen can make; for no file, name {MEMORY}",
                    quote(&path.to_string_lossy())
                )
            }
            (None, None) if self.expected.token.is_none() => None,
            (None, _) => bail!("--key and --token are for a file, and none is named"),
        })
    }

    fn open(&self, settings: &Settings, source: Option<Source<'_>>) -> Result<Session> {
        let (runtime, protection) =
            (limit_sqlite(settings.start_runtime()?), self.expected.protection());
        if let Some((file, source)) = self.import_sqlite.as_ref().zip(source.as_ref()) {
            plain::import(file, source, protection)?;
            notice(format_args!("created {} from {}", source.path.display(), file.display()));
        }
        let opened = local::open(source, protection, runtime, &self.warmth.terms())?;
        if let Some(path) = self.path() {
            let created = || opened.is_new.then(|| format!("created {}", path.display()));
            opened.warning(path).or_else(created).into_iter().for_each(notice);
        }
        Ok(opened.session)
    }

    fn join(&self, address: &str, identity: &Path, tokens: &TokenOptions) -> Result<Session> {
        let id = self.file.as_ref().and_then(|id| IdKind::Database.parse(id.to_str()?).ok());
        let id = id.ok_or_else(|| {
            anyhow!("with --connect, FILE is the id that the database's owner has given you")
        })?;
        let party = self.trust.party(key_file::read(identity)?, Some(address), None)?;
        let client = party.connect(Wanted::Database { by_rdma: self.rdma })?;
        Session::join(client, id, tokens, Duration::from_secs(self.busy_timeout.into()))
    }
}

/// Whether `text` is SQL or a command of the shell, rather than a name such as `update 2.db`.
fn looks_like_statement(text: &str) -> bool {
    let extension = Path::new(text).extension().and_then(OsStr::to_str);
    let is_name = extension.is_some_and(|end| ["db", "db3", "sqlite", "sqlite3"].contains(&end));
    let is_command =
        [".tables", ".schema", ".dump", ".help"].contains(&text) || text.starts_with(".import ");
    is_command || (first_keyword(text).is_some() && !is_name)
}
