//! The flags with which a client reaches a server, and decides whether to trust it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use sealstone_crypto::{Key, Public};
use sealstone_terminal::Notices;

use crate::agreement::Agreement;
use crate::remote::{self, Party, STATUSES};

/// A command that has these also has a group `server`, of the flags that name one.
#[derive(Args)]
#[command(next_help_heading = "Trusting a server")]
pub(super) struct Trust {
    /// The measurement that its enclave must have
    #[arg(long, value_name = "HEX", requires = "server")]
    mrenclave: Option<Public>,
    /// Intel's collateral for its platform, as `collateral` fetches it [default: the server's copy]
    #[arg(long, value_name = "FILE", requires = "server", conflicts_with = "insecure_simulation")]
    collateral: Option<PathBuf>,
    /// Accept a platform with this status, as well as one that is up to date
    #[arg(long, value_name = "STATUS", value_parser = STATUSES, requires = "server", conflicts_with = "insecure_simulation")]
    allow_tcb: Vec<String>,
    /// Accept a platform with this flaw, such as INTEL-SA-00289, which Sealstone does not mitigate
    #[arg(long, value_name = "ID", requires = "server", conflicts_with = "insecure_simulation")]
    allow_advisory: Vec<String>,
    /// Check nothing, and so let the server read all keys and rows; for trials
    #[arg(long, requires = "server", conflicts_with = "mrenclave")]
    insecure_simulation: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = remote::Trust::DEFAULT_WAIT_SECONDS, value_parser = value_parser!(u32).range(1..))]
    wait: u32,
}

impl Trust {
    /// The holder of `key`, at the `address` that is given or else at that of the `agreement`.
    pub(super) fn party(
        &self,
        key: Key,
        address: Option<&str>,
        agreement: Option<Agreement>,
    ) -> Result<Party> {
        let trust = remote::Trust {
            mrenclave: self.mrenclave,
            is_insecure: self.insecure_simulation,
            collateral: self.collateral.clone(),
            statuses: self.allow_tcb.clone(),
            advisories: self.allow_advisory.clone(),
            patience: Duration::from_secs(self.wait.into()),
        };
        Party::new(key, trust, address, agreement, Notices::printed())
    }
}
