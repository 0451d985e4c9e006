//! The file in which `sealstone tune` saves unroll factors.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sealstone_operators::Unroll;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Runtime;

const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 << 10;

/// The best unroll factors of one machine.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    sealstone_profile: u64,
    /// How they were measured.
    pub tuned_for: Conditions,
    /// The factors.
    pub unroll: Unroll,
}

/// What the best factors depend on, apart from the processor.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    runtime: String,
    isa: String,
    mitigation: bool,
}

impl Conditions {
    /// Those under which `runtime` runs.
    pub fn of(runtime: &Runtime) -> Self {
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
    /// One of the current format.
    pub fn new(tuned_for: Conditions, unroll: Unroll) -> Self {
        Self { sealstone_profile: FORMAT_VERSION, tuned_for, unroll }
    }

    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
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

    /// What its file holds.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}
