//! The flags with which a client reaches a server, and decides whether to trust it.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use sealstone_crypto::{Key, Public, channel};
use sealstone_protocol::client::Greeting;

use crate::serving::{Client, Expectations, Wanted};
use crate::terminal::{notice, quote};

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
    pub(super) fn connect(&self, address: &str, key: &Key, wanted: Wanted) -> Result<Client> {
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
        let attest = |greeting: &Greeting| attest(greeting, expectations.as_ref());
        Client::connect(address, key, &attest, wanted, Duration::from_secs(self.wait.into()))
    }
}

/// Without `expectations`, all servers pass.
fn attest(greeting: &Greeting, expectations: Option<&Expectations>) -> Result<()> {
    match (&greeting.quote, expectations) {
        (_, None) => {
            notice("warning: with --insecure-simulation, the server may read all keys and rows");
            Ok(())
        }
        (None, _) => bail!(
            "its runtime, {}, has no quote and protects nothing; --insecure-simulation accepts that",
            quote(&greeting.runtime)
        ),
        (Some(quote), Some(expectations)) => {
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
            expectations.check(quote, channel::report_data(greeting.public), now)
        }
    }
}

fn read_collateral(path: &Path) -> Result<dcap_qvl::QuoteCollateralV3> {
    Ok(serde_json::from_reader(BufReader::new(File::open(path)?.take(MAX_COLLATERAL_BYTES)))?)
}
