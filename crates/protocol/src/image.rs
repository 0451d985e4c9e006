//! What a signed image tells the host before it is loaded.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// The ELF section that holds the [`Descriptor`], as JSON.
pub const SECTION: &str = ".sealstone";

/// The target features of the image for hardware, which Ice Lake and later performance-core Xeons
/// have. Without them RustCrypto would choose its code with `cpuid`, which faults in an enclave.
pub const TARGET_FEATURES: [&str; 11] = [
    "aes",
    "pclmulqdq",
    "avx2",
    "bmi1",
    "bmi2",
    "sha",
    "sse4.1",
    "vaes",
    "vpclmulqdq",
    "avx512f",
    "rdrand",
];

/// Whether this processor has `$feature`, one of [`TARGET_FEATURES`]. For callers that have `std`.
#[macro_export]
macro_rules! has_target_feature {
    ($feature:expr) => {
        $crate::has_target_feature!($feature;
            "aes", "pclmulqdq", "avx2", "bmi1", "bmi2", "sha", "sse4.1", "vaes", "vpclmulqdq",
            "avx512f", "rdrand")
    };
    ($feature:expr; $($name:tt),+) => {
        match $feature {
            $(#[cfg(target_arch = "x86_64")] $name => std::is_x86_feature_detected!($name),)+
            _ => false,
        }
    };
}

/// How an image was built. It is neither signed nor measured, and serves only to turn a load that
/// cannot work into a clear error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Descriptor {
    /// The [`VERSION`](crate::VERSION) of the protocol.
    pub version: u64,
    /// Whether it is for hardware, and not for simulation.
    pub is_hardware: bool,
    /// Whether it is signed to allow a debugger.
    pub is_debug: bool,
    /// The size of its heap, headroom included.
    pub heap_bytes: usize,
    /// How many threads can be inside at once.
    pub threads: usize,
    /// What the processor must have.
    pub target_features: Vec<String>,
}
