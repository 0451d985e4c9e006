//! What a report says of the machine.

use std::path::Path;
use std::{fs, thread};

use sealstone_runtime::{Kind, Runtime, default_threads, numa, store_bypass, total_memory_bytes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Machine {
    pub(super) name: String,
    pub(super) processor: String,
    pub(super) cores: usize,
    pub(super) isa: String,
    pub(super) memory_bytes: Option<usize>,
    pub(super) numa_nodes: usize,
    pub(super) epc_bytes: usize,
    pub(super) system: String,
    /// What protects the machine as a whole, if it is a confidential virtual one.
    pub(super) confidential_vm: Option<String>,
    /// Why there are no figures from SGX hardware.
    pub(super) lacks_sgx: Option<String>,
    /// Why store bypass cannot be disabled.
    pub(super) lacks_mitigation: Option<String>,
    /// Whether it is disabled even for the plain setting.
    #[serde(default)]
    pub(super) is_always_mitigated: bool,
    pub(super) has_hardware_counters: bool,
}

impl Machine {
    pub(super) fn examine(runtime: &Runtime, name: Option<String>) -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let cpuinfo = read("/proc/cpuinfo");
        let processor = field(&cpuinfo, "model name").unwrap_or(std::env::consts::ARCH);
        let epc_bytes = sealstone_runtime::epc_bytes();
        // On a thread of its own, since children would inherit it.
        let mitigation = thread::scope(|scope| scope.spawn(store_bypass::disable).join());
        Self {
            name: name.unwrap_or_else(|| processor.into()),
            processor: processor.into(),
            cores: default_threads(),
            isa: runtime.settings().instruction_set.to_string(),
            memory_bytes: total_memory_bytes(),
            numa_nodes: numa::nodes().len().max(1),
            epc_bytes,
            system: format!(
                "{} {}",
                std::env::consts::OS,
                read("/proc/sys/kernel/osrelease").trim()
            ),
            confidential_vm: confidential_vm(&cpuinfo, |path| Path::new(path).exists())
                .map(Into::into),
            lacks_sgx: match (runtime.kind(), epc_bytes) {
                (Kind::Hw, _) => None,
                (_, 0) => Some("This machine has no SGX.".into()),
                (kind, _) => Some(format!("This machine has SGX, but the runtime was {kind}.")),
            },
            lacks_mitigation: mitigation.ok().and_then(Result::err).map(|error| error.to_string()),
            is_always_mitigated: field(&read("/proc/self/status"), "Speculation_Store_Bypass")
                .is_some_and(|state| state.ends_with("mitigated")),
            has_hardware_counters: runtime
                .counters()
                .read()
                .iter()
                .any(|&(name, _)| name == "cycles"),
        }
    }

    /// The size of the memory and the kernel's release may change with a restart.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let (name, system) = (self.name.clone(), self.system.clone());
        *self == Self { name, system, memory_bytes: self.memory_bytes, ..other.clone() }
    }
}

fn field<'a>(lines: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = lines.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// As the guest's kernel tells it, which is no attestation. A host that can run SEV guests has
/// their flags too, but is under no hypervisor.
fn confidential_vm(cpuinfo: &str, exists: impl Fn(&str) -> bool) -> Option<&'static str> {
    let has =
        |flag| field(cpuinfo, "flags").is_some_and(|all| all.split(' ').any(|one| one == flag));
    if has("tdx_guest") || exists("/dev/tdx_guest") {
        Some("Intel TDX")
    } else if exists("/dev/sev-guest") || has("hypervisor") && has("sev_snp") {
        Some("AMD SEV-SNP")
    } else {
        (has("hypervisor") && has("sev")).then_some("AMD SEV")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confidential_guest_is_told_from_its_host() {
        for (flags, device, expected) in [
            ("fpu hypervisor", "", None),
            ("sev sev_snp", "/dev/sev", None),
            ("hypervisor sev", "", Some("AMD SEV")),
            ("hypervisor", "/dev/sev-guest", Some("AMD SEV-SNP")),
            ("hypervisor tdx_guest", "", Some("Intel TDX")),
        ] {
            let cpuinfo = format!("model name\t: x\nflags\t\t: {flags}\n");
            assert_eq!(confidential_vm(&cpuinfo, |path| path == device), expected, "{flags}");
        }
    }
}
