//! The flags that `db` shares with `serve`, `grant` and `bench db`.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use sealstone_protocol::Size;
use sealstone_protocol::store::{Mode, Protection, Token};

use crate::cli::names::Named;
use crate::output::Replacement;
use crate::runtime::desk::Terms;

#[derive(Args)]
pub(in crate::cli) struct Warmth {
    /// How a database uses its cache inside the enclave [default: pinning]
    #[arg(long, value_parser = Mode::parser())]
    warm_mode: Option<Mode>,
    /// The size of that cache [default: 70MiB, or half of --memory]
    #[arg(long, value_name = "SIZE")]
    warm_size: Option<Size>,
}

impl Warmth {
    pub(in crate::cli) fn terms(&self) -> Terms {
        Terms {
            mode: self.warm_mode.unwrap_or_default(),
            warm_bytes: self.warm_size.map(|size| size.0),
            ..Terms::default()
        }
    }
}

/// What a client expects of a database.
#[derive(Args)]
pub(in crate::cli) struct Expected {
    /// The database is not encrypted, and only changes to it are detected
    #[arg(long)]
    integrity_only: bool,
    /// Keep the token of the last commit here, and refuse a database that is older or has forked
    #[arg(long, value_name = "FILE")]
    pub(in crate::cli) token: Option<PathBuf>,
}

impl Expected {
    pub(in crate::cli) fn protection(&self) -> Protection {
        if self.integrity_only { Protection::IntegrityOnly } else { Protection::Encrypted }
    }

    pub(in crate::cli) fn token_file(&self) -> Result<TokenFile> {
        let read = |path: &PathBuf| {
            let mut bytes = Vec::new();
            match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file?.take(512).read_to_end(&mut bytes)?,
            };
            encoding_rs::UTF_8
                .decode(&bytes)
                .0
                .trim()
                .parse()
                .map(Some)
                .map_err(|reason| anyhow!("{reason}"))
        };
        let token = self
            .token
            .as_ref()
            .map(|path| read(path).with_context(|| format!("cannot read {}", path.display())));
        Ok(TokenFile { path: self.token.clone(), token: token.transpose()?.flatten() })
    }
}

pub(in crate::cli) struct TokenFile {
    path: Option<PathBuf>,
    /// What it holds.
    pub(in crate::cli) token: Option<Token>,
}

impl TokenFile {
    pub(in crate::cli) fn update(&mut self, latest: Option<Token>) -> Result<()> {
        if let Some((path, token)) = self.path.as_ref().zip(latest).filter(|_| latest != self.token)
        {
            Replacement::write_whole(path, format!("{token}\n").as_bytes()).with_context(|| {
                format!("the database is at {token}, which cannot be written to {}", path.display())
            })?;
            self.token = latest;
        }
        Ok(())
    }
}
