//! `sealstone serve`.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, value_parser};
use sealstone_files::{Replacement, check_output};
use sealstone_protocol::Size;
use sealstone_runtime::flags::Settings;
use sealstone_terminal::{notice, print_line};

use super::db::flags::{Warmth, limit_sqlite};
use super::pairs::pair;
use crate::audit::LogStore;
use crate::serving::{
    Limits, MAX_SEATS, ServedCatalog, Transport, activity_log, collateral, serve_database,
    serve_tables, verify_quote,
};
use crate::state::State;

/// Answer approved statements on encrypted tables, or hold a database; only the enclave is given keys
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone serve --tables encrypted")]
#[command(mut_group("Warmth", |group| group.conflicts_with_all(["named", "folders"])))]
#[command(group = ArgGroup::new("files").args(["named", "folders", "database"]).required(true).multiple(true))]
pub(super) struct Serve {
    /// An encrypted Parquet file, or a folder of parts
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    named: Vec<(String, PathBuf)>,
    /// A folder in which each Parquet file and subfolder, now or later, is a table of that name
    #[arg(long = "tables", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where to keep the owners' audit logs, which only they can read [default: under $XDG_STATE_HOME]
    #[arg(long, value_name = "DIR", conflicts_with = "database")]
    logs: Option<PathBuf>,
    /// A file that `db` has made, in place of tables
    #[arg(long, value_name = "FILE", conflicts_with_all = ["named", "folders", "max_result"])]
    database: Option<PathBuf>,
    /// How requests reach that database
    #[arg(long, value_enum, default_value_t = Transport::Tcp, conflicts_with_all = ["named", "folders"])]
    transport: Transport,
    #[command(flatten)]
    warmth: Warmth,
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7343")]
    listen: String,
    /// How many clients are served at once; others are told that the server is busy
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_SEATS as u64))]
    max_connections: usize,
    /// How long a client may take to send a frame, or to take some bytes
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    max_idle: u32,
    /// How long a statement may run, or in a database take for its next rows; others wait for it
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    max_time: u32,
    /// How long a result may be
    #[arg(long, value_name = "SIZE", default_value = "4GiB")]
    max_result: Size,
    /// Save the quote, for which collateral can then be fetched
    #[arg(long, value_name = "FILE")]
    save_quote: Option<PathBuf>,
    /// Pass this on to clients, as `collateral` fetches it; it may be replaced while the server runs
    #[arg(long, value_name = "FILE")]
    collateral: Option<PathBuf>,
}

impl Serve {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        for path in self.named.iter().map(|(_, path)| path).chain(&self.folders) {
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        if let Some(path) = &self.save_quote {
            let served = self.named.iter().map(|(_, path)| path);
            check_output(path, served.chain(&self.database).chain(&self.collateral))?;
        }
        let passed_on = self.collateral.as_deref().map(collateral::read).transpose()?;
        let listener = TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let limits = Limits {
            connections: self.max_connections,
            idle: Duration::from_secs(self.max_idle.into()),
            statement: Duration::from_secs(self.max_time.into()),
            // The replies of a handshake count too.
            result_bytes: self.max_result.0.max(64 << 10),
        };
        let runtime = settings.start_runtime()?;
        let mut server = match self.database.as_deref() {
            None => {
                let usual = || State::locate(None).map(|state| state.served_logs());
                let logs = self.logs.map_or_else(usual, Ok)?;
                notice(format_args!("audit logs are kept in {}", logs.display()));
                serve_tables(
                    runtime,
                    ServedCatalog::new(self.named, self.folders),
                    LogStore::open(logs)?,
                    limits,
                )?
            }
            path => {
                serve_database(
                    limit_sqlite(runtime),
                    path,
                    self.warmth.terms(),
                    self.transport,
                    &limits,
                )?
                .0
            }
        };
        if let Some(path) = &self.save_quote {
            let quote =
                server.greeting.quote.as_ref().context("only the hw runtime has a quote")?;
            Replacement::write_whole(path, quote)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if let Some((quote, passed_on)) = server.greeting.quote.as_ref().zip(passed_on) {
            verify_quote(quote, &passed_on, SystemTime::UNIX_EPOCH.elapsed()?.as_secs())
                .context("clients would refuse this server; run `sealstone collateral` again")?;
        }
        server.collateral = self.collateral;
        server.activity = activity_log();
        notice(format_args!(
            "the {} enclave has the key {}",
            server.greeting.runtime, server.greeting.public
        ));
        print_line(format_args!("listening on {}", listener.local_addr()?))?;
        server.run(&listener)
    }
}
