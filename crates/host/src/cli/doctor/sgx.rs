//! The checks that concern SGX: processor, driver, libraries, and a trial of each enclave.

use std::path::Path;

use anyhow::{Context, Result};
use sealstone_crypto::Public;
use sealstone_protocol::{Identity, Size};
use sealstone_runtime::{Kind, Options, Runtime, sgx};

use super::Finding;
use crate::serving::quoting;

pub(super) fn examine(options: &Options) -> Vec<Finding> {
    let mut findings = Vec::from(processor(sgx::Processor::this()));
    findings.extend([device(), sdk(), libraries(), provisioning(), quote_provider()]);
    findings.extend([(Kind::Hw, "hw enclave"), (Kind::Sim, "sim enclave")].map(
        |(kind, subject)| match identify(&Options { kind, ..options.clone() }) {
            Ok(identity) => Finding::present(subject, describe(&identity)),
            Err(error) => Finding::missing(subject, "does not start", format!("{error:#}")),
        },
    ));
    findings.push(quote(options));
    findings
}

fn processor(
    sgx::Processor { is_supported, is_enabled, has_sgx2, epc_bytes }: sgx::Processor,
) -> [Finding; 3] {
    [
        match (is_supported, is_enabled) {
            (true, true) => Finding::present("SGX", "enabled"),
            (true, false) => Finding::missing(
                "SGX",
                "disabled",
                "Enable SGX and memory encryption in the firmware.",
            ),
            (false, _) => Finding::missing(
                "SGX",
                "not offered by this processor",
                "Use an Ice Lake or later Xeon with SGX enabled, or a virtual machine that exposes it.",
            ),
        },
        match has_sgx2 {
            false => Finding::missing(
                "SGX2",
                "no",
                "Benchmarks and --edmm need an Ice Lake or later Xeon.",
            ),
            true => Finding::present("SGX2", "yes"),
        },
        match epc_bytes {
            0 => Finding::missing(
                "EPC",
                "none",
                "Set the size of the reserved memory (PRMRR) in the firmware.",
            ),
            bytes => Finding::present("EPC", Size(bytes)),
        },
    ]
}

fn device() -> Finding {
    let Some(path) = sgx::device() else {
        return Finding::missing("Device", "no /dev/sgx_enclave", sgx::NO_DEVICE);
    };
    match sgx::check_access(path) {
        Ok(()) => Finding::present("Device", format!("{path}, readable and writable")),
        Err(error) => Finding::missing("Device", format!("{path}: {error}"), sgx::NO_PRIVILEGE),
    }
}

fn provisioning() -> Finding {
    const SUBJECT: &str = "Provisioning device";
    let found = ["/dev/sgx_provision", "/dev/sgx/provision"]
        .into_iter()
        .find(|path| Path::new(path).exists());
    match found.map(|path| (path, sgx::check_access(path))) {
        Some((path, Ok(()))) => Finding::present(SUBJECT, format!("{path}, readable and writable")),
        Some((path, Err(error))) => {
            Finding::missing(SUBJECT, format!("{path}: {error}"), quoting::NO_PRIVILEGE)
        }
        None => Finding::missing(SUBJECT, "no /dev/sgx_provision", quoting::NO_PRIVILEGE),
    }
}

fn quote_provider() -> Finding {
    // SAFETY: Intel's library is made to be loaded, and stays so.
    match unsafe { libloading::Library::new("libdcap_quoteprov.so.1") }.map(std::mem::forget) {
        Ok(()) => Finding::present("Quote provider", "installed"),
        Err(_) => Finding::missing("Quote provider", "not found", quoting::NO_PROVIDER),
    }
}

fn quote(options: &Options) -> Finding {
    match Runtime::start(&Options { kind: Kind::Hw, ..options.clone() }).map(quoting::trial_quote) {
        Ok(Ok(_)) => Finding::present("Quote", "made, with the platform's certificates"),
        Ok(Err(error)) => Finding::missing("Quote", "cannot be made", format!("{error:#}")),
        Err(_) => Finding::missing("Quote", "not tried", "It needs the hw enclave, above."),
    }
}

fn sdk() -> Finding {
    match sgx::sdk() {
        Ok(path) => Finding::present("SDK", path.display()),
        Err(error) => Finding::missing("SDK", "not found", error),
    }
}

fn libraries() -> Finding {
    match sgx::Urts::open(Kind::Hw) {
        Ok(_) => Finding::present("Runtime libraries", "installed"),
        Err(error) => Finding::missing("Runtime libraries", "not found", error),
    }
}

fn identify(options: &Options) -> Result<Identity> {
    Runtime::start(options)?.identify()?.context("the enclave did not say what it is")
}

fn describe(identity: &Identity) -> String {
    format!(
        "MRENCLAVE {}, MRSIGNER {}, sealing key {:08x}, {}",
        Public(identity.measurement),
        Public(identity.signer),
        u128::from_be_bytes(identity.sealing_key_id) >> 96,
        if identity.is_debug { "open to debuggers" } else { "closed to debuggers" },
    )
}
