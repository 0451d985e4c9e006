//! Runs lines of SQL, and the commands that start with a dot.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sealstone_files::check_output;
use sealstone_files::input::ReadOptions;
use sealstone_files::output::Destination;
use sealstone_protocol::store::{CopyKind, MAX_VALUE_BYTES};
use sealstone_store::sqlite::script::{Script, first_keyword};
use sealstone_terminal::{notice, print_line, quote};

use super::parameters::Parameters;
use super::{rows, whole};
use crate::store::copies::copy;
use crate::store::import::import;
use crate::store::session::Session;

const HELP: &str = "\
SQL ends with a semicolon. Besides:
  .import FILE TABLE  Copy a CSV or Parquet file into a table, which is made if need be
  .tables             List the tables and views
  .schema             Show the statements that made them
  .dump [FILE]        Write the whole database as SQL, unencrypted
  .backup FILE        Write an encrypted copy of the last commit
  .help               Show this
  .quit               Leave, rolling back any open transaction";

const OWN: &str = r"FROM sqlite_schema WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\'";

pub(super) struct Interpreter {
    pub(super) session: Session,
    pub(super) destination: Destination,
    /// The other files that the command names.
    pub(super) used: Vec<PathBuf>,
    pub(super) reading: ReadOptions,
    pub(super) parameters: Parameters,
    pub(super) script: Script,
    /// Whether errors name the line.
    pub(super) counts_lines: bool,
    pub(super) has_result: bool,
    pub(super) has_quit: bool,
}

impl Interpreter {
    /// `line` has its line break, unless it is the last.
    pub(super) fn take_line(&mut self, line: &str) -> Result<()> {
        if line.trim_start().starts_with('.') && self.script.is_between_statements() {
            self.script.push("\n");
            return self.command(line.trim());
        }
        self.script.push(line);
        self.run_statements(false)?;
        self.check_length(0)
    }

    /// Fails if a statement, with `more_bytes` of its last line, is too long already.
    pub(super) fn check_length(&self, more_bytes: usize) -> Result<()> {
        ensure!(
            self.script.pending_bytes() + more_bytes <= MAX_VALUE_BYTES,
            "a line or a statement is longer than the limit of 64 MiB"
        );
        Ok(())
    }

    pub(super) fn run_statements(&mut self, has_ended: bool) -> Result<()> {
        while let Some((line, sql)) = self.script.next_statement(has_ended) {
            let sql = sql.to_owned();
            match self.statement(&sql) {
                Err(error) if self.counts_lines => {
                    return Err(error.context(format!("line {line}")));
                }
                ran => ran?,
            }
        }
        Ok(())
    }

    fn statement(&mut self, sql: &str) -> Result<()> {
        if self.has_result && self.destination.path().is_some() {
            ensure!(
                self.session.prepare(sql)?.1.is_empty(),
                "-o takes one result, and this would be the second"
            );
        }
        // A pragma has no parameters, and acts as it is prepared.
        let values = match self.parameters.is_empty() || first_keyword(sql) == Some("PRAGMA") {
            true => Vec::new(),
            false => self.parameters.values(&self.session.prepare(sql)?.0)?,
        };
        self.has_result |= rows::write(&mut self.session, sql, &values, &self.destination)?;
        Ok(())
    }

    pub(super) fn import(&mut self, path: &Path, table: &str) -> Result<()> {
        if let Some(output) = self.destination.path().filter(|_| !self.has_result) {
            check_output(output, [path])?;
        }
        let rows = import(&mut self.session, path, table, &self.reading)?;
        notice(format_args!("imported {rows} rows into {}", quote(table)));
        Ok(())
    }

    /// Fails if writing `path` would change a file that the command uses.
    fn unused<'a>(&self, path: &'a str) -> Result<&'a Path> {
        let used = self.used.iter().map(PathBuf::as_path).chain(self.destination.path());
        check_output(Path::new(path), used).map(|()| Path::new(path))
    }

    fn command(&mut self, line: &str) -> Result<()> {
        let words = shlex::split(line)
            .with_context(|| format!("a quote is not closed in {}", quote(line)))?;
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            [".import", "-", _] => bail!(
                "standard input is the script; use --import TABLE=-, with the SQL as an argument"
            ),
            [".import", path, table] => self.import(Path::new(path), table),
            [".tables"] => self.statement(&format!(
                "SELECT name {OWN} AND type IN ('table', 'view') ORDER BY name"
            )),
            [".schema"] => self.statement(&format!("SELECT sql {OWN} AND sql NOT NULL")),
            [".dump"] => whole::write_dump(&mut self.session, None),
            [".dump", path] => {
                let path = self.unused(path)?;
                whole::write_dump(&mut self.session, Some(path))
            }
            [".backup", path] => {
                let path = self.unused(path)?;
                copy(&mut self.session, CopyKind::Backup, path)
            }
            [".help"] => print_line(HELP),
            [".quit" | ".exit"] => {
                self.has_quit = true;
                Ok(())
            }
            _ => bail!(
                "{} is not a command; there are .import FILE TABLE, .tables, .schema, .dump, .backup FILE, .help and .quit",
                quote(line)
            ),
        }
    }
}
