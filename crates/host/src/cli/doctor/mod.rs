//! `sealstone doctor`.

#[cfg(has_images)]
mod sgx;

use std::fs;
use std::io::ErrorKind;

use anyhow::Result;
use sealstone_operators::{InstructionSet, Isa};
use sealstone_runtime::flags::Settings;
use sealstone_runtime::{Counters, store_bypass};
use sealstone_terminal::{escape, print_line};

/// One thing that was looked for.
struct Finding {
    subject: &'static str,
    found: String,
    /// What to do, if it is missing.
    next_step: Option<String>,
}

impl Finding {
    fn present(subject: &'static str, found: impl ToString) -> Self {
        Self { subject, found: found.to_string(), next_step: None }
    }

    fn missing(subject: &'static str, found: impl ToString, next_step: impl ToString) -> Self {
        Self { next_step: Some(next_step.to_string()), ..Self::present(subject, found) }
    }
}

#[cfg_attr(not(has_images), expect(unused_variables))]
pub(super) fn run(settings: &Settings) -> Result<()> {
    #[cfg(has_images)]
    let mut findings = sgx::examine(&settings.options());
    #[cfg(not(has_images))]
    let mut findings = vec![Finding::missing("SGX", "no", "Enclaves need x86-64 Linux.")];
    findings.extend([vectors(), store_bypass(), numa_nodes(), huge_pages(), counters()]);

    for Finding { subject, found, next_step } in findings {
        let mark = if next_step.is_some() { "missing" } else { "ok" };
        print_line(format_args!("{mark:8}{subject:20}{}", escape(&found)))?;
        if let Some(next_step) = next_step {
            print_line(format_args!("{:28}{}", "", escape(&next_step)))?;
        }
    }
    Ok(())
}

fn vectors() -> Finding {
    match Isa::best().instruction_set() {
        InstructionSet::Avx512 => Finding::present("AVX-512", "F, BW, DQ and VL"),
        best => Finding::missing(
            "AVX-512",
            format!("no; the {best} kernels are used"),
            "The image for hardware needs it: use an Ice Lake or later performance-core Xeon.",
        ),
    }
}

fn store_bypass() -> Finding {
    // On a thread of its own, since the change cannot always be undone.
    match std::thread::spawn(store_bypass::disable).join().expect("it does not panic") {
        Ok(()) => Finding::present("Store bypass", "--mitigation can disable it"),
        Err(error) => Finding::missing(
            "Store bypass",
            format!("{error:#}"),
            "For --mitigation, boot Linux with spec_store_bypass_disable=prctl.",
        ),
    }
}

fn numa_nodes() -> Finding {
    match fs::read_to_string("/sys/devices/system/node/online").as_deref().map(str::trim) {
        Ok("0") => Finding::present("NUMA nodes", "one"),
        Ok(nodes) => Finding::present(
            "NUMA nodes",
            format!("{nodes}; an enclave is fastest on one, under `numactl -N 0 -m 0`"),
        ),
        Err(_) => Finding::present("NUMA nodes", "none reported"),
    }
}

fn huge_pages() -> Finding {
    const PATH: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
    let modes = fs::read_to_string(PATH).unwrap_or_default();
    match modes.split(['[', ']']).nth(1) {
        Some(mode @ ("always" | "madvise")) => {
            Finding::present("Huge pages", format!("{mode}; a hardware enclave never has them"))
        }
        _ => Finding::missing("Huge pages", "off", format!("As root: echo madvise > {PATH}")),
    }
}

fn counters() -> Finding {
    const SUBJECT: &str = "Hardware counters";
    match Counters::check_hardware().map_err(|error| error.kind()) {
        Ok(()) => Finding::present(SUBJECT, "available"),
        Err(_) if cfg!(not(target_os = "linux")) => {
            Finding::missing(SUBJECT, "none", "They are read only on Linux.")
        }
        Err(ErrorKind::PermissionDenied) => Finding::missing(
            SUBJECT,
            "not permitted",
            "As root: sysctl kernel.perf_event_paranoid=2",
        ),
        Err(_) => Finding::missing(
            SUBJECT,
            "none",
            "In a virtual machine, have the hypervisor pass on the performance monitoring unit.",
        ),
    }
}
