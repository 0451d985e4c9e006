//! `sealstone log`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use sealstone_files::key_file;

use super::query::write_statement;
use super::remote::Trust;
use super::rows::OutputOptions;
use crate::agreement::Agreement;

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

impl Log {
    pub(super) fn run(self) -> Result<()> {
        let key = key_file::read(&self.key)?;
        let agreement = self.agreement.as_deref().map(Agreement::read).transpose()?;
        let destination = self.written.destination(&self.agreement)?.private(true);
        let log = self.trust.party(key, self.connect.as_deref(), agreement)?.log()?;
        write_statement(&destination, |on_batch| on_batch(log.rows))?;
        log.damage.map_or(Ok(()), |damage| bail!(damage))
    }
}
