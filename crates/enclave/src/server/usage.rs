//! What has been done under one owner's grants for a study.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;

use sealstone_crypto::Public;
use sealstone_protocol::log::Version;

#[derive(Default)]
pub(super) struct Usage {
    /// How often each statement has been run, in earlier enclaves too.
    runs: BTreeMap<String, u32>,
    /// The one version of each other owner's table that the owner's tables may be read with.
    pins: BTreeMap<String, Public>,
}

impl Usage {
    /// Starts again for a new grant, after which the owner has approved the `named` statements.
    pub(super) fn renew(
        &mut self,
        named: &BTreeSet<&String>,
        logged_runs: BTreeMap<String, u32>,
        pins: BTreeMap<String, Public>,
    ) {
        // The host may have let statements run since the owner read the log.
        for (name, logged) in logged_runs {
            let runs = self.runs.entry(name).or_default();
            *runs = logged.max(*runs);
        }
        self.runs.retain(|name, _| named.contains(name));
        self.pins = pins;
    }

    pub(super) fn runs(&self, statement: &str) -> u32 {
        self.runs.get(statement).copied().unwrap_or(0)
    }

    pub(super) fn allows(&self, partner: &Version) -> bool {
        self.pins.get(&partner.name).is_none_or(|&id| id == partner.id)
    }

    /// Counts a run, and pins the `partners` that it reads.
    pub(super) fn add_run<'a>(
        &mut self,
        statement: &str,
        partners: impl Iterator<Item = &'a Version>,
    ) {
        let runs = self.runs.entry(statement.into()).or_default();
        *runs = runs.saturating_add(1);
        self.pins.extend(partners.map(|partner| (partner.name.clone(), partner.id)));
    }
}
