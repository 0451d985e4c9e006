//! The checks that concern SGX: processor, driver, libraries, and a trial of each enclave.

use std::arch::x86_64::{__cpuid_count, CpuidResult};
use std::fs::OpenOptions;

use anyhow::{Result, bail};
use sealstone_protocol::{Answer, Identity, Size, Task};

use super::Finding;
use crate::runtime::{Kind, Options, Runtime, sgx};

const SGX_LEAF: u32 = 0x12;

pub(super) fn examine(options: &Options) -> Vec<Finding> {
    let highest_leaf = __cpuid_count(0, 0).eax;
    let zeros = CpuidResult { eax: 0, ebx: 0, ecx: 0, edx: 0 };
    let cpuid =
        |leaf, subleaf| if leaf <= highest_leaf { __cpuid_count(leaf, subleaf) } else { zeros };
    let mut findings = Vec::from(processor(cpuid));
    findings.extend([device(), sdk(), libraries()]);
    findings.extend([(Kind::Hw, "hw enclave"), (Kind::Sim, "sim enclave")].map(
        |(kind, subject)| match identify(&Options { kind, ..options.clone() }) {
            Ok(identity) => Finding::present(subject, describe(&identity)),
            Err(error) => Finding::missing(subject, "does not start", format!("{error:#}")),
        },
    ));
    findings
}

/// As laid down in Intel's Software Developer's Manual, under `CPUID` leaves 7 and 0x12.
fn processor(cpuid: impl Fn(u32, u32) -> CpuidResult) -> [Finding; 3] {
    let is_supported = cpuid(7, 0).ebx & (1 << 2) != 0;
    let versions = if is_supported { cpuid(SGX_LEAF, 0).eax } else { 0 };
    let sections = (2..64).map(|subleaf| cpuid(SGX_LEAF, subleaf));
    let epc_bytes: u64 = sections
        .take_while(|section| versions & 1 != 0 && section.eax & 0xf == 1)
        .map(|section| u64::from(section.edx & 0xf_ffff) << 32 | u64::from(section.ecx & !0xfff))
        .sum();
    [
        match (is_supported, versions & 1 != 0) {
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
        match versions & 2 {
            0 => Finding::missing(
                "SGX2",
                "no",
                "Benchmarks and --edmm need an Ice Lake or later Xeon.",
            ),
            _ => Finding::present("SGX2", "yes"),
        },
        match epc_bytes {
            0 => Finding::missing(
                "EPC",
                "none",
                "Set the size of the reserved memory (PRMRR) in the firmware.",
            ),
            bytes => Finding::present("EPC", Size(bytes as usize)),
        },
    ]
}

fn device() -> Finding {
    let Some(path) = sgx::device() else {
        return Finding::missing("Device", "no /dev/sgx_enclave", sgx::NO_DEVICE);
    };
    match OpenOptions::new().read(true).write(true).open(path) {
        Ok(_) => Finding::present("Device", format!("{path}, readable and writable")),
        Err(error) => Finding::missing("Device", format!("{path}: {error}"), sgx::NO_PRIVILEGE),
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
    // SAFETY: the task points to nothing.
    match unsafe { Runtime::start(options)?.run(Task::Identify, &mut |_| Ok(())) }?.answer {
        Answer::Identity(Some(identity)) => Ok(identity),
        _ => bail!("the enclave did not say what it is"),
    }
}

fn describe(identity: &Identity) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    format!(
        "MRENCLAVE {}, MRSIGNER {}, sealing key {}, {}",
        hex(&identity.measurement),
        hex(&identity.signer),
        hex(&identity.sealing_key_id[..4]),
        if identity.is_debug { "open to debuggers" } else { "closed to debuggers" },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(versions: u32) -> [String; 3] {
        let cpuid = |leaf, subleaf| {
            let [eax, ebx, ecx, edx] = match (leaf, subleaf) {
                (7, 0) => [0, 1 << 2, 0, 0],
                (SGX_LEAF, 0) => [versions, 0, 0, 0],
                // 63.5 GiB on each of two sockets.
                (SGX_LEAF, 2 | 3) => [0x0040_0001, 0x30, 0xe000_0002, 0xf],
                _ => [0; 4],
            };
            CpuidResult { eax, ebx, ecx, edx }
        };
        processor(cpuid).map(|finding| finding.found)
    }

    #[test]
    fn the_processor_is_read_from_cpuid() {
        assert_eq!(findings(0b11), ["enabled", "yes", "127 GiB"]);
        assert_eq!(findings(0b01), ["enabled", "no", "127 GiB"]);
        assert_eq!(findings(0), ["disabled", "no", "none"]);
    }
}
