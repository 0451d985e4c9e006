//! Intel's status codes, as sentences with a remedy.

use std::fmt;

/// What to do where the driver's device is missing.
pub const NO_DEVICE: &str = "Linux 5.11 or later creates it when the firmware has SGX \
    enabled; give a container --device /dev/sgx_enclave";
/// What to do where it cannot be opened.
pub const NO_PRIVILEGE: &str =
    "join the group that owns /dev/sgx_enclave (usermod -aG sgx $USER), and log in again";

/// A plain number, because Teaclave's `sgx_status_t` lacks the newer codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Status(pub(super) u32);

impl Status {
    pub(super) const SUCCESS: Self = Self(0);
    pub(super) const NO_THREAD_SLOT: Self = Self(0x1003);
    pub(super) const CRASHED: Self = Self(0x1006);
    pub(super) const STACK_OVERRUN: Self = Self(0x1009);
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const REBUILD: &str = "build it again with `cargo xtask build-enclave`";
        const SMALLER: &str = "build the image with a smaller --heap";
        const DOCTOR: &str = "`sealstone doctor` may show why";
        const RETRY: &str = "run the command again";
        let (cause, remedy) = match self.0 {
            0x0002 => ("an argument was refused", DOCTOR),
            0x0003 | 0x000a | 0x2007 => ("there is not enough memory or address space", SMALLER),
            0x0004 => ("the enclave was lost, as happens when the machine sleeps", RETRY),
            0x0005 => ("the enclave is busy with another job", RETRY),
            0x0008 => {
                ("the image needs a feature that this machine lacks", "build it without --edmm")
            }
            0x1001 | 0x2000 | 0x2001 => ("this is not a working Sealstone image", REBUILD),
            0x1003 => {
                ("all thread slots are taken", "give fewer --threads, or build the image with more")
            }
            0x1006 => ("the enclave has crashed", "a debug image under sgx-gdb shows where"),
            0x1009 => ("a thread ran out of stack", "build the image with a larger --stack"),
            0x2003 => ("the image has changed since it was signed", REBUILD),
            0x2004 => ("a release image cannot be debugged", "build it without --release"),
            0x2005 => ("the enclave page cache is too small", SMALLER),
            // Its absence has been ruled out before.
            0x2006 => ("/dev/sgx_enclave cannot be opened", NO_PRIVILEGE),
            0x2009 => ("the image is not signed", REBUILD),
            0x200c => ("the SGX device is busy", RETRY),
            0x200d => (
                "the image, this program and Intel's libraries are not of matching versions",
                "update Intel's libraries, and build the image from this program's source",
            ),
            0x200e => {
                ("the image is for the other of hw and sim", "build it with the right --mode")
            }
            0x200f => ("the image cannot be opened", "check --enclave and the file's permissions"),
            0x2010 | 0x3002 => (
                "this machine does not allow the image's attributes",
                "enable flexible launch control in the firmware, or build without --edmm",
            ),
            0x2011 | 0x4001..=0x4003 | 0x4006 => (
                "the launch was not authorised",
                "use the in-kernel driver, with flexible launch control enabled in the firmware",
            ),
            0x5002 => ("this user may not start enclaves", NO_PRIVILEGE),
            _ => ("Intel's runtime failed", DOCTOR),
        };
        write!(f, "{cause} (SGX status {:#06x}); {remedy}", self.0)
    }
}
