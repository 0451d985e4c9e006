//! The flags that act on a database as a whole.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key};
use sealstone_files::{Replacement, key_file};
use sealstone_protocol::store::CopyKind;
use sealstone_terminal::{escape, notice, print};

use crate::store::copies::{copy, rekey};
use crate::store::dump;
use crate::store::local::{self, Source};
use crate::store::session::Session;

const STANDARD_OUTPUT: &str = "-";

#[derive(Args)]
#[group(multiple = false, conflicts_with_all = ["sql", "output", "history", "parameters"])]
pub(super) struct Whole {
    /// Write all of it as SQL, unencrypted, to this file or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STANDARD_OUTPUT)]
    dump: Option<PathBuf>,
    /// Write it to a new file of ordinary SQLite, unencrypted
    #[arg(long, value_name = "FILE")]
    export_sqlite: Option<PathBuf>,
    /// Write an encrypted copy to a new file; others can go on writing meanwhile
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    /// Encrypt it under this key instead
    #[arg(long, value_name = "KEYFILE", requires = "key", conflicts_with_all = ["connect", "read_only"])]
    rekey: Option<PathBuf>,
}

impl Whole {
    pub(super) fn is_asked(&self) -> bool {
        self.rekey.is_some() || self.dump.is_some() || self.output().is_some()
    }

    /// The file that is to be written beside the database.
    pub(super) fn output(&self) -> Option<&Path> {
        let dump = self.dump.as_deref().filter(|path| *path != Path::new(STANDARD_OUTPUT));
        dump.or(self.export_sqlite.as_deref()).or(self.backup.as_deref())
    }

    /// `source` is the file that `session` has open, if that is not a server's.
    pub(super) fn run(&self, mut session: Session, source: Option<&Source<'_>>) -> Result<()> {
        match (self.output(), self.rekey.as_deref().zip(source)) {
            (_, Some((key, source))) => change_key(session, source, key),
            (Some(path), _) if self.backup.is_some() => copy(&mut session, CopyKind::Backup, path),
            (Some(path), _) if self.dump.is_none() => copy(&mut session, CopyKind::Plain, path),
            (path, _) => write_dump(&mut session, path),
        }
    }
}

fn change_key(session: Session, source: &Source<'_>, key_path: &Path) -> Result<()> {
    let Source { path, tokens, .. } = source;
    key_file::check_name(key_path)?;
    let (key, identity) = (key_file::read(key_path)?, |key: &Key| Identity::of(key).public());
    ensure!(identity(&key) != identity(&source.key), "--rekey gives the key that it has already");
    // Others may have a file open that cannot be written, and would go on with the old one.
    ensure!(!local::is_protected(path), "{} cannot be written", path.display());
    let id = rekey(session, path, &key, tokens)
        .with_context(|| format!("cannot change the key of {}", path.display()))?;
    notice(format_args!(
        "{} now opens with {}, and has the id {}; its backups keep their key",
        path.display(),
        key_path.display(),
        IdKind::Database.format(id)
    ));
    Ok(())
}

/// To `path`, whole or not at all, or else to standard output.
pub(super) fn write_dump(session: &mut Session, path: Option<&Path>) -> Result<()> {
    let Some(path) = path else {
        let is_terminal = io::stdout().is_terminal();
        return dump::dump(session, &mut |text| match is_terminal {
            true => print(Vec::from_iter(text.split('\n').map(escape)).join("\n").as_bytes()),
            false => print(text.as_bytes()),
        });
    };
    let mut write = || {
        let mut file = Replacement::open_private(path)?;
        dump::dump(session, &mut |text| file.write(text.as_bytes()))?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
