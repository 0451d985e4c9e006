//! Has the machine's quoting enclave sign a report, through Intel's DCAP library.

use anyhow::{Context, Result, bail, ensure};
use dcap_qvl::quote::Quote;
use libloading::Library;
use sealstone_protocol::relay::{Relay, Relayed};
use sealstone_protocol::{Answer, Task};
use sealstone_runtime::{Runtime, random_bytes};
use sgx_types::{sgx_report_t, sgx_target_info_t};

const LIBRARY: &str = "libsgx_dcap_ql.so.1";
pub(crate) const NO_PRIVILEGE: &str = "join the group that owns /dev/sgx_provision \
    (usermod -aG sgx_prv $USER), and log in again; give a container --device /dev/sgx_provision";
pub(crate) const NO_PROVIDER: &str = "install libsgx-dcap-default-qpl, and name your caching \
    service (PCCS) or your cloud's in /etc/sgx_default_qcnl.conf";

/// The type of certification data that is the platform's whole chain of certificates.
const PCK_CERT_CHAIN: u16 = 5;

pub(super) struct Quoting(Library);

/// The statuses are those of Intel's `sgx_ql_lib_common.h`.
fn check(function: &str, status: u32) -> Result<()> {
    const SERVICE: &str = "check pccs_url and use_secure_cert in /etc/sgx_default_qcnl.conf";
    const REGISTER: &str = "register this machine with the caching service, for instance with \
        PCKIDRetrievalTool, and do so again after any change of firmware";
    let (cause, remedy) = match status {
        0 => return Ok(()),
        0xe011 => ("the caching service has no certificate for this platform", REGISTER),
        0xe019 => ("the caching service cannot be reached", SERVICE),
        0xe035 => ("this user may not use the provisioning key", NO_PRIVILEGE),
        0xe040 => (
            "the service is unavailable",
            "start the caching service, or if SGX_AESM_ADDR is set, start aesmd",
        ),
        0xe047 => ("the caching service does not know this platform", REGISTER),
        _ => ("Intel's quoting library has failed", "`sealstone doctor` may show why"),
    };
    bail!("cannot get a quote: {cause} (status {status:#06x} of {function}); {remedy}")
}

/// Without a quote provider, Intel's library makes a quote all the same, which no client can verify.
fn check_certification(quote: &[u8]) -> Result<()> {
    let kind = Quote::parse(quote).context("the quote cannot be decoded")?.inner_cert_type();
    ensure!(
        kind == PCK_CERT_CHAIN,
        "the quote lacks the platform's certificates (its certification type is {kind}); {NO_PROVIDER}"
    );
    Ok(())
}

/// A quote of this machine. The enclave of `runtime` is of no further use.
pub(crate) fn trial_quote(runtime: Runtime) -> Result<Vec<u8>> {
    let quoting = Quoting::open()?;
    let start = Relay::Start { entropy: *random_bytes()?, target: Some(quoting.target()?) };
    // SAFETY: the task points to nothing.
    match unsafe { runtime.run(Task::Serve(start), &mut |_| Ok(())) }?.answer {
        Answer::Relayed(Relayed::Started { report: Some(report), .. }) => quoting.quote(&report),
        _ => bail!("the enclave made no report"),
    }
}

impl Quoting {
    pub(super) fn open() -> Result<Self> {
        // SAFETY: loading Intel's library has no preconditions.
        let library = unsafe { Library::new(LIBRARY) };
        library.map(Self).with_context(|| format!("cannot load {LIBRARY}; install libsgx-dcap-ql"))
    }

    /// Describes the quoting enclave, for which the report must be made.
    pub(super) fn target(&self) -> Result<Vec<u8>> {
        const NAME: &str = "sgx_qe_get_target_info";
        let mut target = [0_u64; size_of::<sgx_target_info_t>() / 8];
        // SAFETY: this is the function's signature, and the array has the size that it writes.
        check(NAME, unsafe {
            self.0.get::<unsafe extern "C" fn(*mut u64) -> u32>(NAME)?(target.as_mut_ptr())
        })?;
        Ok(bytemuck::cast_slice(&target).into())
    }

    pub(super) fn quote(&self, report: &[u8]) -> Result<Vec<u8>> {
        const NAMES: [&str; 2] = ["sgx_qe_get_quote_size", "sgx_qe_get_quote"];
        let report =
            bytemuck::try_pod_read_unaligned::<[u64; size_of::<sgx_report_t>() / 8]>(report);
        let (report, mut len) = (report.ok().context("the report has the wrong length")?, 0);
        // SAFETY: this is the function's signature.
        check(NAMES[0], unsafe {
            self.0.get::<unsafe extern "C" fn(*mut u32) -> u32>(NAMES[0])?(&raw mut len)
        })?;
        let mut quote = vec![0; len as usize];
        // SAFETY: this is the function's signature, and both buffers have the sizes that it uses.
        check(NAMES[1], unsafe {
            let get =
                self.0.get::<unsafe extern "C" fn(*const u64, u32, *mut u8) -> u32>(NAMES[1])?;
            get(report.as_ptr(), len, quote.as_mut_ptr())
        })?;
        check_certification(&quote).map(|()| quote)
    }
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;

    #[test]
    fn a_quote_without_certificates_is_refused() {
        let mut quote = sample::quote();
        check_certification(&quote).unwrap();
        // The type and the length of the certification data come just before it.
        let at = memchr::memmem::find(&quote, b"-----BEGIN CERTIFICATE").unwrap() - 6;
        quote[at] = 3;
        let refusal = check_certification(&quote).unwrap_err().to_string();
        assert!(refusal.contains("type is 3") && refusal.contains("libsgx-dcap-default-qpl"));
    }

    #[test]
    fn the_usual_statuses_have_a_remedy() {
        for (status, remedy) in [
            (0xe011, "register"),
            (0xe019, "pccs_url"),
            (0xe035, "sgx_prv"),
            (0xe040, "start the"),
            (0xe047, "register"),
        ] {
            assert!(check("f", status).unwrap_err().to_string().contains(remedy), "{status:#x}");
        }
    }
}
