//! The settings of Lutsch et al., under each of which every experiment runs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Setting {
    Plain,
    Mitigated,
    Inside,
    Outside,
}

impl Setting {
    pub(super) const ALL: [Self; 4] = [Self::Plain, Self::Mitigated, Self::Inside, Self::Outside];
    pub(super) const ENCLAVE: [Self; 2] = [Self::Inside, Self::Outside];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Mitigated => "plain with mitigation",
            Self::Inside => "enclave, data inside",
            Self::Outside => "enclave, data outside",
        }
    }

    /// What runs it, where `enclave` runs the enclave.
    pub(super) fn runtime(self, enclave: &str) -> &str {
        if Self::ENCLAVE.contains(&self) { enclave } else { "native" }
    }

    /// An enclave has small pages, so that only with those does a ratio show what else it costs.
    pub(super) fn flags(self, enclave: &str) -> Vec<&str> {
        let own: &[&str] = match self {
            Self::Plain | Self::Inside => &[],
            Self::Mitigated => &["--mitigation"],
            Self::Outside => &["--data", "outside"],
        };
        [&["--runtime", self.runtime(enclave), "--no-huge-pages"], own].concat()
    }
}
