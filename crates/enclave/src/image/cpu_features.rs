//! Tells ring what the processor has, which it would otherwise ask with `cpuid`.

/// Takes the place of ring's function, whose object file the linker then leaves out. If a new
/// version renames it, the audit finds the `cpuid`.
///
/// The answer is what the image was compiled for, so the host has no say in which code runs.
#[unsafe(export_name = "ring_core_0_17_14__OPENSSL_cpuid_setup")]
extern "C" fn describe_processor(registers: &mut [u32; 4]) {
    macro_rules! bits {
        ($($feature:literal: $bit:literal),+) => {
            $(u32::from(cfg!(target_feature = $feature)) << $bit)|+
        };
    }
    let leaf_1_ecx = bits!("pclmulqdq": 1, "ssse3": 9, "sse4.1": 19, "aes": 25, "avx": 28);
    let leaf_7_ebx = bits!("avx2": 5);
    let leaf_7_ecx = bits!("vaes": 9, "vpclmulqdq": 10);
    *registers = [0, leaf_1_ecx, leaf_7_ebx, leaf_7_ecx];
}
