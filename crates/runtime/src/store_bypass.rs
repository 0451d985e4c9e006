//! Speculative store bypass, which an enclave never has and a plain thread can give up.

use anyhow::Result;

/// Disables it for the calling thread, and reads that back.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub fn disable() -> Result<()> {
    use libc::{
        PR_GET_SPECULATION_CTRL, PR_SET_SPECULATION_CTRL, PR_SPEC_DISABLE, PR_SPEC_STORE_BYPASS,
        c_ulong,
    };
    let control = |option, value: u32| {
        let (feature, unused) = (PR_SPEC_STORE_BYPASS as c_ulong, 0 as c_ulong);
        // SAFETY: these options take only numbers.
        let result = unsafe { libc::prctl(option, feature, c_ulong::from(value), unused, unused) };
        u32::try_from(result).map_err(|_| std::io::Error::last_os_error())
    };
    let request = control(PR_SET_SPECULATION_CTRL, PR_SPEC_DISABLE);
    judge(request, control(PR_GET_SPECULATION_CTRL, 0).unwrap_or(0))
}

/// A kernel that has it disabled for everyone refuses the request, which is then no failure.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn judge(request: std::io::Result<u32>, state: u32) -> Result<()> {
    match request {
        _ if state & (libc::PR_SPEC_DISABLE | libc::PR_SPEC_FORCE_DISABLE) != 0 => Ok(()),
        Err(error) => anyhow::bail!("the kernel refuses to disable store bypass: {error}"),
        Ok(_) => anyhow::bail!("the kernel agreed to disable store bypass, but has not"),
    }
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub fn disable() -> Result<()> {
    anyhow::bail!("store bypass can be disabled only on x86-64 Linux")
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use std::{fs, io};

    use super::super::{Kind, Options, Runtime};
    use super::*;

    #[test]
    fn only_the_state_that_is_read_back_counts() {
        let refusal = || Err(io::Error::from_raw_os_error(libc::ENXIO));
        let enabled = libc::PR_SPEC_PRCTL | libc::PR_SPEC_ENABLE;
        assert!(judge(refusal(), libc::PR_SPEC_DISABLE).is_ok());
        assert!(judge(refusal(), enabled).unwrap_err().to_string().contains("refuses"));
        assert!(judge(Ok(0), enabled).unwrap_err().to_string().contains("has not"));
    }

    #[test]
    fn the_mitigation_reaches_every_worker_or_is_refused() {
        let options = Options { mitigation: true, threads: Some(3), ..Options::new(Kind::Native) };
        let runtime = match Runtime::start(&options) {
            Ok(runtime) => runtime,
            Err(error) => return assert_eq!(error.to_string(), "cannot apply --mitigation"),
        };
        for status in runtime.pool.broadcast(|_| fs::read_to_string("/proc/thread-self/status")) {
            let status = status.unwrap();
            let line = status.lines().find(|line| line.starts_with("Speculation_Store_Bypass"));
            assert!(line.unwrap().ends_with("mitigated"), "{line:?}");
        }
    }
}
