//! The file in which `sealstone tune` saves unroll factors.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sealstone_operators::Unroll;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::output::Replacement;
use crate::runtime::Runtime;

const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 << 10;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    sealstone_profile: u64,
    pub(crate) tuned_for: Conditions,
    pub(crate) unroll: Unroll,
}

/// What the best factors depend on, apart from the processor.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conditions {
    runtime: String,
    isa: String,
    mitigation: bool,
}

impl Conditions {
    pub(crate) fn of(runtime: &Runtime) -> Self {
        Self {
            runtime: runtime.kind().to_string(),
            isa: runtime.settings().instruction_set.to_string(),
            mitigation: runtime.has_mitigation(),
        }
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mitigation = if self.mitigation { " and --mitigation" } else { "" };
        write!(f, "{} with {}{mitigation}", self.runtime, self.isa)
    }
}

impl Profile {
    pub(crate) fn new(tuned_for: Conditions, unroll: Unroll) -> Self {
        Self { sealstone_profile: FORMAT_VERSION, tuned_for, unroll }
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            File::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
            let value: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .context("it is not JSON")?;
            let version = value["sealstone_profile"].as_u64().context("`tune` did not write it")?;
            ensure!(version == FORMAT_VERSION, "its format, {version}, needs a newer Sealstone");
            Ok(serde_json::from_value(value)?)
        };
        read().with_context(|| format!("cannot read the profile {}", path.display()))
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = Replacement::open(path)?;
            file.write((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
            file.commit()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
