//! Decides from a server's quote whether its key belongs to the right enclave, on sound hardware.

use anyhow::{Context, Result, anyhow, bail, ensure};
use dcap_qvl::QuoteCollateralV3;
use dcap_qvl::verify::{QuoteVerifier, VerifiedReport};
use sealstone_crypto::Public;

/// Bits of the first byte of an enclave's attributes: each with whether it must be set, and what the
/// enclave is otherwise.
const ATTRIBUTES: [(u8, bool, &str); 5] = [
    (0x01, true, "an enclave that has not been initialised"),
    (0x02, false, "a debug enclave, whose memory the host can read"),
    (0x04, true, "an enclave that does not run in 64-bit mode"),
    (0x10, false, "an enclave that can get the provisioning key"),
    (0x20, false, "an enclave that can get the launch key"),
];

/// Stale data leaks through MMIO, and through the xAPIC, if an enclave accesses host memory in less than
/// whole, aligned words. Ours does so only through the enclave crate's `untrusted`, which never does.
const MITIGATED_ADVISORIES: [&str; 2] = ["INTEL-SA-00615", "INTEL-SA-00657"];

/// What a client demands of a server.
pub(crate) struct Expectations {
    pub(crate) measurement: Public,
    /// The TCB statuses that will do, beside those of a platform that is up to date.
    pub(crate) allowed_statuses: Vec<String>,
    /// The advisories that will do, beside those that the enclave mitigates.
    pub(crate) allowed_advisories: Vec<String>,
}

/// Checks the signatures and dates of a quote and its collateral, which anyone may have passed on.
/// `now` is in seconds since 1970.
pub(crate) fn verify_quote(
    quote: &[u8],
    collateral: &QuoteCollateralV3,
    now: u64,
) -> Result<VerifiedReport> {
    // A chain in the collateral would take the place of the quote's, and is of one machine only.
    let collateral = QuoteCollateralV3 { pck_certificate_chain: None, ..collateral.clone() };
    // The flag is checked with the other attributes, where the message can say what it means.
    let verified = QuoteVerifier::new_prod().allow_debug(true).verify(quote, &collateral, now);
    verified.map_err(|error| anyhow!("its quote is not valid, or the collateral is not: {error:#}"))
}

impl Expectations {
    /// `binding` is what the report must carry.
    pub(crate) fn check(&self, verified: &VerifiedReport, binding: [u8; 64]) -> Result<()> {
        let report = verified.report.as_sgx().context("its quote is not of an SGX enclave")?;
        let found = Public(report.mr_enclave);
        ensure!(found == self.measurement, "its MRENCLAVE is {found}, not {}", self.measurement);
        for (bit, is_wanted, otherwise) in ATTRIBUTES {
            ensure!((report.attributes[0] & bit != 0) == is_wanted, "it is {otherwise}");
        }
        ensure!(
            report.report_data == binding,
            "its quote vouches for another key than that of the channel"
        );
        self.check_platform(&verified.status, &verified.advisory_ids)
    }

    fn check_platform(&self, status: &str, advisories: &[String]) -> Result<()> {
        let mut flags = Vec::new();
        // What needs hardening is judged by its advisories.
        let is_patched =
            status == "UpToDate" || (status == "SWHardeningNeeded" && !advisories.is_empty());
        if !is_patched && !self.allowed_statuses.iter().any(|allowed| allowed == status) {
            flags.push(format!("--allow-tcb {status}"));
        }
        // Each mitigation is only complete with its microcode.
        let mitigated =
            if status.starts_with("OutOfDate") { &[][..] } else { &MITIGATED_ADVISORIES };
        for advisory in advisories {
            let is_allowed =
                self.allowed_advisories.iter().any(|one| one.eq_ignore_ascii_case(advisory));
            if !is_allowed && !mitigated.contains(&advisory.as_str()) {
                flags.push(format!("--allow-advisory {advisory}"));
            }
        }
        if !flags.is_empty() {
            bail!(
                "its platform has the status {status}, with flaws that Sealstone does not mitigate; \
                 to accept the risk, pass {}",
                flags.join(" ")
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dcap_qvl::quote::Report;

    use super::super::sample::{self, WHEN_VALID};
    use super::*;

    const STATUS: &str = "ConfigurationAndSWHardeningNeeded";

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(Into::into).collect()
    }

    fn refusal<T>(result: Result<T>) -> String {
        result.err().expect("it is refused").to_string()
    }

    #[test]
    fn a_real_quote_is_valid_only_unaltered_and_in_its_time() {
        let quote = sample::quote();
        let mut collateral = sample::collateral();
        verify_quote(&quote, &collateral, WHEN_VALID).unwrap();
        assert!(
            refusal(verify_quote(&quote, &collateral, WHEN_VALID + 200 * 86_400))
                .contains("expired")
        );
        assert!(
            refusal(verify_quote(&quote[..500], &collateral, WHEN_VALID)).contains("not valid")
        );
        // The header, the report, and the signature on both.
        for at in (0..500).step_by(7) {
            let mut altered = quote.clone();
            altered[at] ^= 1;
            assert!(
                refusal(verify_quote(&altered, &collateral, WHEN_VALID)).contains("not valid"),
                "{at}"
            );
        }

        let other_machine = dcap_qvl::quote::Quote::parse(&sample::file("tdx_quote")).unwrap();
        let chain = String::from_utf8_lossy(other_machine.raw_cert_chain().unwrap());
        collateral.pck_certificate_chain = Some(chain.into());
        assert!(dcap_qvl::verify::verify(&quote, &collateral, WHEN_VALID).is_err());
        verify_quote(&quote, &collateral, WHEN_VALID).unwrap();
    }

    #[test]
    fn a_real_quote_passes_only_if_every_check_does() {
        let verified = verify_quote(&sample::quote(), &sample::collateral(), WHEN_VALID).unwrap();
        let report = *verified.report.as_sgx().unwrap();
        let binding = report.report_data;
        let mut expected = Expectations {
            measurement: Public(report.mr_enclave),
            allowed_statuses: words(STATUS),
            allowed_advisories: words("INTEL-SA-00289"),
        };
        expected.check(&verified, binding).unwrap();
        assert!(refusal(expected.check(&verified, [1; 64])).contains("another key"));
        for (bit, cause) in
            [(0, "initialised"), (1, "debug"), (2, "64-bit"), (4, "provisioning"), (5, "launch")]
        {
            let mut report = report;
            report.attributes[0] ^= 1 << bit;
            let altered = VerifiedReport { report: Report::SgxEnclave(report), ..verified.clone() };
            assert!(refusal(expected.check(&altered, binding)).contains(cause));
        }

        expected.allowed_advisories.clear();
        assert!(
            refusal(expected.check(&verified, binding))
                .ends_with("pass --allow-advisory INTEL-SA-00289")
        );
        expected.allowed_statuses.clear();
        assert!(
            refusal(expected.check(&verified, binding)).contains(&format!("--allow-tcb {STATUS}"))
        );
        expected.measurement.0[31] ^= 1;
        assert!(refusal(expected.check(&verified, binding)).contains("MRENCLAVE"));
    }

    #[test]
    fn only_mitigated_advisories_pass_without_being_named() {
        let check = |status: &str, advisories: &str, allowed: &str| {
            let expected = Expectations {
                measurement: Public([0; 32]),
                allowed_statuses: words(allowed),
                allowed_advisories: Vec::new(),
            };
            expected.check_platform(status, &words(advisories))
        };
        check("UpToDate", "", "").unwrap();
        check("SWHardeningNeeded", "INTEL-SA-00615 INTEL-SA-00657", "").unwrap();
        assert!(refusal(check("SWHardeningNeeded", "", "")).contains("--allow-tcb"));
        let lvi = check("SWHardeningNeeded", "INTEL-SA-00334 INTEL-SA-00615", "SWHardeningNeeded");
        assert!(refusal(lvi).ends_with("pass --allow-advisory INTEL-SA-00334"));
        assert!(refusal(check("OutOfDate", "INTEL-SA-00657", "OutOfDate")).contains("00657"));
    }
}
