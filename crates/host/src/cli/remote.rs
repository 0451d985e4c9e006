//! The flags with which a client reaches a server, and decides whether to trust it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use dcap_qvl::QuoteCollateralV3;
use sealstone_crypto::{Key, Public, channel};
use sealstone_protocol::client::Greeting;
use sealstone_terminal::{notice, quote};

use crate::agreement::Agreement;
use crate::serving::{Client, Expectations, Wanted, collateral, verify_quote};

/// Those that a client can choose to accept. `Revoked` is not among them.
const STATUSES: [&str; 5] = [
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
];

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
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, value_parser = value_parser!(u32).range(1..))]
    wait: u32,
}

impl Trust {
    /// The `address` that is given, or else that of any `agreement`, whose measurement is then expected.
    pub(super) fn locate(
        &mut self,
        address: Option<&str>,
        agreement: Option<&Agreement>,
    ) -> Result<String> {
        if let Some(agreed) = agreement
            .and_then(|agreement| agreement.mrenclave)
            .filter(|_| !self.insecure_simulation)
        {
            ensure!(
                *self.mrenclave.get_or_insert(agreed) == agreed,
                "--mrenclave is not the one of the agreement"
            );
        }
        let address = address.or(agreement.and_then(|agreement| agreement.address.as_deref()));
        address
            .map(String::from)
            .context("the agreement has no address under [server]; pass --connect")
    }

    pub(super) fn connect(&self, address: &str, key: &Key, wanted: Wanted) -> Result<Client> {
        ensure!(
            self.mrenclave.is_some() || self.insecure_simulation,
            "a server is trusted only with --mrenclave; for a trial without SGX, pass --insecure-simulation"
        );
        let own = self.collateral.as_deref().map(collateral::read).transpose()?;
        let attest =
            |greeting: &Greeting, passed_on: &[u8]| self.attest(greeting, own.as_ref(), passed_on);
        Client::connect(address, key, &attest, wanted, Duration::from_secs(self.wait.into()))
    }

    /// The client's `own` collateral goes before that which the server has `passed_on`.
    fn attest(
        &self,
        greeting: &Greeting,
        own: Option<&QuoteCollateralV3>,
        passed_on: &[u8],
    ) -> Result<()> {
        let Some(measurement) = self.mrenclave else {
            notice("warning: with --insecure-simulation, the server may read all keys and rows");
            return Ok(());
        };
        let Some(server_quote) = &greeting.quote else {
            bail!(
                "its runtime, {}, has no quote and protects nothing; --insecure-simulation accepts that",
                quote(&greeting.runtime)
            );
        };
        let collateral = match own {
            Some(own) => own.clone(),
            None if passed_on.is_empty() => bail!(
                "it passes on no collateral; give it or this command --collateral, which `sealstone collateral` fetches"
            ),
            None => collateral::parse(passed_on).context("its collateral cannot be read")?,
        };
        let expectations = Expectations {
            measurement,
            allowed_statuses: self.allow_tcb.clone(),
            allowed_advisories: self.allow_advisory.clone(),
        };
        let verified =
            verify_quote(server_quote, &collateral, SystemTime::UNIX_EPOCH.elapsed()?.as_secs())?;
        expectations.check(&verified, channel::report_data(greeting.public))
    }
}
