//! Has the machine's quoting enclave sign a report, through Intel's DCAP library.

use anyhow::{Context, Result, ensure};
use libloading::Library;
use sgx_types::{sgx_report_t, sgx_target_info_t};

const LIBRARY: &str = "libsgx_dcap_ql.so.1";

pub(super) struct Quoting(Library);

fn check(function: &str, status: u32) -> Result<()> {
    ensure!(status == 0, "cannot get a quote: {function} failed with status {status:#06x}");
    Ok(())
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
        Ok(quote)
    }
}
