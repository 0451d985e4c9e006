//! What the processor says of SGX.

use std::arch::x86_64::{__cpuid_count, CpuidResult};

const SGX_LEAF: u32 = 0x12;

/// The support that a processor has for SGX.
pub struct Processor {
    /// Whether it has the instructions.
    pub is_supported: bool,
    /// Whether the firmware allows them.
    pub is_enabled: bool,
    /// Whether an enclave can grow, and read the time-stamp counter.
    pub has_sgx2: bool,
    /// The size of the enclave page cache.
    pub epc_bytes: usize,
}

impl Processor {
    /// The one that this runs on.
    pub fn this() -> Self {
        let highest_leaf = __cpuid_count(0, 0).eax;
        let zeros = CpuidResult { eax: 0, ebx: 0, ecx: 0, edx: 0 };
        Self::of(
            |leaf, subleaf| if leaf <= highest_leaf { __cpuid_count(leaf, subleaf) } else { zeros },
        )
    }

    /// As laid down in Intel's Software Developer's Manual, under `CPUID` leaves 7 and 0x12.
    fn of(cpuid: impl Fn(u32, u32) -> CpuidResult) -> Self {
        let is_supported = cpuid(7, 0).ebx & (1 << 2) != 0;
        let versions = if is_supported { cpuid(SGX_LEAF, 0).eax } else { 0 };
        let sections = (2..64).map(|subleaf| cpuid(SGX_LEAF, subleaf));
        let epc_bytes: u64 = sections
            .take_while(|section| versions & 1 != 0 && section.eax & 0xf == 1)
            .map(|section| {
                u64::from(section.edx & 0xf_ffff) << 32 | u64::from(section.ecx & !0xfff)
            })
            .sum();
        let (is_enabled, has_sgx2) = (versions & 1 != 0, versions & 2 != 0);
        Self { is_supported, is_enabled, has_sgx2, epc_bytes: epc_bytes as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(versions: u32) -> (bool, bool, usize) {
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
        let Processor { is_enabled, has_sgx2, epc_bytes, .. } = Processor::of(cpuid);
        (is_enabled, has_sgx2, epc_bytes >> 30)
    }

    #[test]
    fn the_processor_is_read_from_cpuid() {
        assert_eq!(read(0b11), (true, true, 127));
        assert_eq!(read(0b01), (true, false, 127));
        assert_eq!(read(0), (false, false, 0));
    }
}
