//! Decides whether a server is trusted, before anything is sent to it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use dcap_qvl::QuoteCollateralV3;
use sealstone_crypto::{Key, Public, channel};
use sealstone_protocol::client::Greeting;
use sealstone_terminal::{Notices, quote};

use crate::serving::{Client, Expectations, Wanted, collateral, verify_quote};
use crate::{Error, InterruptHandle};

/// Those that a client can choose to accept. `Revoked` is not among them.
pub(crate) const STATUSES: [&str; 5] = [
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
];

/// What a server must prove. By default that is the MRENCLAVE of an agreement, on a platform that is up to date.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trust {
    pub(crate) mrenclave: Option<Public>,
    pub(crate) is_insecure: bool,
    pub(crate) collateral: Option<PathBuf>,
    pub(crate) statuses: Vec<String>,
    pub(crate) advisories: Vec<String>,
    pub(crate) patience: Duration,
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            mrenclave: None,
            is_insecure: false,
            collateral: None,
            statuses: Vec::new(),
            advisories: Vec::new(),
            patience: Duration::from_secs(Self::DEFAULT_WAIT_SECONDS.into()),
        }
    }
}

impl Trust {
    pub(crate) const DEFAULT_WAIT_SECONDS: u32 = 3600;

    /// Checks nothing, and so **lets the server read all keys and rows**. This is for trials without SGX.
    pub fn insecure_simulation() -> Self {
        Self { is_insecure: true, ..Self::default() }
    }

    /// Demands this measurement, in hexadecimal, even after [`insecure_simulation`](Self::insecure_simulation).
    pub fn with_mrenclave(self, hex: &str) -> Result<Self, Error> {
        let parsed =
            hex.trim().parse().map_err(|error| Error::invalid(format!("mrenclave: {error}")));
        Ok(Self { mrenclave: Some(parsed?), is_insecure: false, ..self })
    }

    /// Uses the collateral in this file, as `sealstone collateral` fetches it, and not the server's copy.
    pub fn with_collateral(self, path: impl AsRef<Path>) -> Self {
        Self { collateral: Some(path.as_ref().into()), ..self }
    }

    /// Also accepts a platform that has this TCB status, such as `ConfigurationNeeded`.
    pub fn with_status_allowed(mut self, status: &str) -> Result<Self, Error> {
        if !STATUSES.contains(&status) {
            return Err(Error::invalid(format!("a status must be one of {}", STATUSES.join(", "))));
        }
        self.statuses.push(status.into());
        Ok(self)
    }

    /// Also accepts a platform with this flaw, such as `INTEL-SA-00289`, which Sealstone does not mitigate.
    pub fn with_advisory_allowed(mut self, id: &str) -> Self {
        self.advisories.push(id.into());
        self
    }

    /// Waits so long for each answer, instead of an hour. It is cut to a year.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: patience.min(Duration::from_hours(365 * 24)), ..self }
    }

    pub(crate) fn connect(
        &self,
        address: &str,
        key: &Key,
        wanted: Wanted,
        notices: &Notices,
        interrupt: Option<&InterruptHandle>,
    ) -> Result<Client> {
        ensure!(
            self.mrenclave.is_some() || self.is_insecure,
            "a server is trusted only with --mrenclave; for a trial without SGX, pass --insecure-simulation"
        );
        let own = self.collateral.as_deref().map(collateral::read).transpose()?;
        let attest = |greeting: &Greeting, passed_on: &[u8]| {
            if self.is_insecure {
                notices.give(
                    "warning: with --insecure-simulation, the server may read all keys and rows",
                );
            }
            self.attest(greeting, own.as_ref(), passed_on)
        };
        Client::connect(address, key, &attest, wanted, self.patience, interrupt)
    }

    /// The client's `own` collateral goes before that which the server has `passed_on`.
    fn attest(
        &self,
        greeting: &Greeting,
        own: Option<&QuoteCollateralV3>,
        passed_on: &[u8],
    ) -> Result<()> {
        let Some(measurement) = self.mrenclave else { return Ok(()) };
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
            allowed_statuses: self.statuses.clone(),
            allowed_advisories: self.advisories.clone(),
        };
        let verified =
            verify_quote(server_quote, &collateral, SystemTime::UNIX_EPOCH.elapsed()?.as_secs())?;
        expectations.check(&verified, channel::report_data(greeting.public))
    }
}
