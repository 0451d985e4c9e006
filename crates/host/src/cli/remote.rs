//! The flags with which a client reaches a server, and decides whether to trust it.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use sealstone_crypto::{Key, Public};

use crate::serving::{Client, Expectations};

const MAX_COLLATERAL_BYTES: u64 = 16 << 20;

/// Those that a client can choose to accept. `Revoked` is not among them.
const STATUSES: [&str; 5] = [
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
];

/// A command that has these also has a flag `connect`.
#[derive(Args)]
#[command(next_help_heading = "Trusting a server")]
pub(super) struct Trust {
    /// The measurement that its enclave must have
    #[arg(long, value_name = "HEX", requires_all = ["connect", "collateral"])]
    mrenclave: Option<Public>,
    /// Intel's collateral for its platform, in the JSON of dcap-qvl
    #[arg(long, value_name = "FILE", requires = "mrenclave")]
    collateral: Option<PathBuf>,
    /// Accept a platform with this status, as well as one that is up to date
    #[arg(long, value_name = "STATUS", value_parser = STATUSES, requires = "mrenclave")]
    allow_tcb: Vec<String>,
    /// Check nothing, and so let the server read all keys and rows; for trials
    #[arg(long, requires = "connect", conflicts_with = "mrenclave")]
    insecure_simulation: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, value_parser = value_parser!(u32).range(1..))]
    wait: u32,
}

impl Trust {
    pub(super) fn connect(&self, address: &str, key: &Key) -> Result<Client> {
        let expectations = match self.mrenclave.zip(self.collateral.as_deref()) {
            Some((measurement, path)) => Some(Expectations {
                measurement,
                collateral: read_collateral(path)
                    .with_context(|| format!("cannot read {}", path.display()))?,
                allowed_statuses: self.allow_tcb.clone(),
            }),
            None if self.insecure_simulation => None,
            None => bail!(
                "a server is trusted only with --mrenclave and --collateral; \
                 for a trial without SGX, pass --insecure-simulation"
            ),
        };
        Client::connect(address, key, expectations.as_ref(), Duration::from_secs(self.wait.into()))
    }
}

fn read_collateral(path: &Path) -> Result<dcap_qvl::QuoteCollateralV3> {
    Ok(serde_json::from_reader(BufReader::new(File::open(path)?.take(MAX_COLLATERAL_BYTES)))?)
}
