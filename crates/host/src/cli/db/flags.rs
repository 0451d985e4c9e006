//! The flags that `db` shares with `serve`, `grant` and `bench db`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sealstone_protocol::Size;
use sealstone_protocol::store::{Mode, Protection};
use sealstone_runtime::Runtime;
use sealstone_runtime::flags::Named;
use sealstone_runtime::switchless::Terms;
use sealstone_store::sqlite::heap;
use sealstone_terminal::Notices;

use crate::store::tokens::{TokenOptions, read_token};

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

/// Gives the SQLite of this process, which is that of `native`, the share that an image gives its own.
pub(in crate::cli) fn limit_sqlite(runtime: Runtime) -> Runtime {
    heap::limit_process(runtime.settings().memory_bytes / 4);
    runtime
}

/// What a client expects of a database.
#[derive(Args)]
pub(in crate::cli) struct Expected {
    /// The database is not encrypted, and only changes to it are detected
    #[arg(long)]
    integrity_only: bool,
    /// Keep the token of the last commit here too, so that another machine can refuse an older database
    #[arg(long, value_name = "FILE")]
    pub(in crate::cli) token: Option<PathBuf>,
    /// Take the database as it is, even if it is older than one that you have seen; this restores a backup
    #[arg(long)]
    accept_rollback: bool,
}

impl Expected {
    pub(in crate::cli) fn protection(&self) -> Protection {
        if self.integrity_only { Protection::IntegrityOnly } else { Protection::Encrypted }
    }

    pub(in crate::cli) fn tokens(&self) -> Result<TokenOptions> {
        Ok(TokenOptions {
            given: self.token.as_deref().map(read_token).transpose()?.flatten(),
            file: self.token.clone(),
            accepts_rollback: self.accept_rollback,
            state_home: None,
            notices: Notices::printed(),
        })
    }
}
