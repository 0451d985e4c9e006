//! Decides from a server's quote whether its key belongs to the right enclave, on sound hardware.

use anyhow::{Context, Result, anyhow, ensure};
use dcap_qvl::QuoteCollateralV3;
use dcap_qvl::verify::{QuoteVerifier, VerifiedReport};
use sealstone_crypto::Public;

/// The bit of an enclave's attributes with which the host can read its memory.
const DEBUG: u8 = 0x02;

/// What a client demands of a server.
pub(crate) struct Expectations {
    pub(crate) measurement: Public,
    /// Intel's signed statements on which platforms are sound. Anyone may have passed them on.
    pub(crate) collateral: QuoteCollateralV3,
    /// The TCB statuses that will do, beside `UpToDate`.
    pub(crate) allowed_statuses: Vec<String>,
}

impl Expectations {
    /// `binding` is what the report must carry, and `now` is in seconds since 1970.
    pub(crate) fn check(&self, quote: &[u8], binding: [u8; 64], now: u64) -> Result<()> {
        // The flag is checked below, where the message can say what it means.
        let verifier = QuoteVerifier::new_prod().allow_debug(true);
        let verified = verifier.verify(quote, &self.collateral, now);
        self.judge(
            &verified.map_err(|error| anyhow!("its quote is not valid: {error:#}"))?,
            binding,
        )
    }

    fn judge(
        &self,
        VerifiedReport { status, advisory_ids, report, .. }: &VerifiedReport,
        binding: [u8; 64],
    ) -> Result<()> {
        let report = report.as_sgx().context("its quote is not of an SGX enclave")?;
        let (found, expected) = (Public(report.mr_enclave), self.measurement);
        ensure!(found == expected, "its MRENCLAVE is {found}, not {expected}");
        ensure!(
            report.attributes[0] & DEBUG == 0,
            "it is a debug enclave, whose memory the host can read"
        );
        ensure!(
            report.report_data == binding,
            "its quote vouches for another key than that of the channel"
        );
        ensure!(
            status == "UpToDate" || self.allowed_statuses.contains(status),
            "its platform has the status {status} ({}); --allow-tcb {status} accepts that",
            advisory_ids.join(", ")
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;
    use std::{env, fs};

    use dcap_qvl::quote::{Quote, Report};

    use super::*;

    const WHEN_VALID: u64 = 1_750_400_000;
    const STATUS: &str = "ConfigurationAndSWHardeningNeeded";

    /// The quote of real hardware that comes with dcap-qvl, what it carries, and what accepts it.
    fn sample() -> (Vec<u8>, [u8; 64], Expectations) {
        let arguments =
            ["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"];
        let metadata = Command::new(env!("CARGO")).args(arguments).output().unwrap().stdout;
        let metadata: serde_json::Value = serde_json::from_slice(&metadata).unwrap();
        let package =
            metadata["packages"].as_array().unwrap().iter().find(|one| one["name"] == "dcap-qvl");
        let folder =
            Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("sample");
        let [quote, collateral] = ["sgx_quote", "sgx_quote_collateral.json"]
            .map(|name| fs::read(folder.join(name)).unwrap());
        let report = *Quote::parse(&quote).unwrap().report.as_sgx().unwrap();
        let (measurement, collateral) =
            (Public(report.mr_enclave), serde_json::from_slice(&collateral).unwrap());
        (
            quote,
            report.report_data,
            Expectations { measurement, collateral, allowed_statuses: vec![STATUS.into()] },
        )
    }

    #[test]
    fn a_real_quote_passes_only_if_every_check_does() {
        let (quote, binding, mut expected) = sample();
        let refusal = |result: Result<()>| result.unwrap_err().to_string();
        expected.check(&quote, binding, WHEN_VALID).unwrap();

        assert!(refusal(expected.check(&quote, [1; 64], WHEN_VALID)).contains("another key"));
        assert!(
            refusal(expected.check(&quote, binding, WHEN_VALID + 200 * 86_400)).contains("expired")
        );
        assert!(refusal(expected.check(&quote[..500], binding, WHEN_VALID)).contains("not valid"));
        // The header, the report, and the signature on both.
        for at in (0..500).step_by(7) {
            let mut altered = quote.clone();
            altered[at] ^= 1;
            assert!(
                refusal(expected.check(&altered, binding, WHEN_VALID)).contains("not valid"),
                "{at}"
            );
        }

        let mut verified =
            dcap_qvl::verify::verify(&quote, &expected.collateral, WHEN_VALID).unwrap();
        let Report::SgxEnclave(report) = &mut verified.report else { unreachable!() };
        report.attributes[0] |= 2;
        assert!(refusal(expected.judge(&verified, binding)).contains("debug enclave"));

        expected.allowed_statuses.clear();
        assert!(refusal(expected.check(&quote, binding, WHEN_VALID)).contains(STATUS));
        expected.measurement.0[31] ^= 1;
        assert!(refusal(expected.check(&quote, binding, WHEN_VALID)).contains("MRENCLAVE"));
    }
}
