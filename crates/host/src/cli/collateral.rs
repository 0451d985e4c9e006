//! `sealstone collateral`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use clap::Args;
use sealstone_files::{Replacement, check_output};
use sealstone_runtime::flags::Settings;
use sealstone_terminal::notice;

use crate::serving::{collateral, verify_quote};

/// A quote travels in one frame.
const MAX_QUOTE_BYTES: u64 = 64 << 10;

/// Fetch Intel's statements on a server's platform, with which clients check its quote
#[derive(Args)]
#[command(after_help = "Example:\n  sealstone collateral -o collateral.json")]
pub(super) struct Collateral {
    /// The file, which is replaced only on success
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A quote that serve --save-quote has saved [default: one of this machine]
    #[arg(long, value_name = "FILE")]
    quote: Option<PathBuf>,
    /// Intel's service, or a cache of it (a PCCS)
    #[arg(long, value_name = "URL", default_value = collateral::INTEL_SERVICE)]
    from: String,
}

impl Collateral {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        check_output(&self.output, &self.quote)?;
        let quote = match &self.quote {
            Some(path) => {
                read_quote(path).with_context(|| format!("cannot read {}", path.display()))?
            }
            None => own_quote(settings).context("without --quote, this machine must make one")?,
        };
        let fetched = collateral::fetch(&self.from, &quote)?;
        let verified = verify_quote(&quote, &fetched, SystemTime::UNIX_EPOCH.elapsed()?.as_secs())
            .with_context(|| format!("{} does not vouch for the platform", self.from))?;
        Replacement::write_whole(&self.output, &serde_json::to_vec(&fetched)?)
            .with_context(|| format!("cannot write {}", self.output.display()))?;
        notice(format_args!(
            "the platform has the status {}, and the advisories [{}]",
            verified.status,
            verified.advisory_ids.join(", ")
        ));
        Ok(())
    }
}

fn read_quote(path: &Path) -> Result<Vec<u8>> {
    let mut quote = Vec::new();
    File::open(path)?.take(MAX_QUOTE_BYTES).read_to_end(&mut quote)?;
    Ok(quote)
}

#[cfg(has_images)]
fn own_quote(settings: &Settings) -> Result<Vec<u8>> {
    use sealstone_runtime::{Kind, Options, Runtime};
    crate::serving::quoting::trial_quote(Runtime::start(&Options {
        kind: Kind::Hw,
        ..settings.options()
    })?)
}

#[cfg(not(has_images))]
fn own_quote(_: &Settings) -> Result<Vec<u8>> {
    anyhow::bail!("enclaves need x86-64 Linux")
}
