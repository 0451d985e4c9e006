//! Runs a test under Valgrind with its secrets marked as undefined, so that Memcheck reports each
//! branch and address that depends on them.

use std::arch::asm;
use std::env;
use std::io::{self, Write};
use std::process::Command;

const MAKE_UNDEFINED: usize = 0x4d43_0001;

pub(crate) fn make_secret<T>(values: &mut [T]) {
    let request =
        [MAKE_UNDEFINED, values.as_mut_ptr().expose_provenance(), size_of_val(values), 0, 0, 0];
    // SAFETY: on a processor this does nothing, and under Valgrind it changes no value.
    unsafe {
        asm!("rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx", in("rax") &request, inout("rdx") 0 => _);
    }
}

pub(crate) fn is_installed() -> bool {
    let is_installed = Command::new("valgrind").arg("--version").output().is_ok();
    if !is_installed {
        // Past the harness, which shows only what failed.
        _ = writeln!(io::stderr(), "skipped: the joins under Memcheck, since there is no valgrind");
    }
    is_installed
}

/// Runs the test `on_secrets` with `SEALSTONE_METHOD` set. For each fault, gives the innermost
/// function that was not inlined.
pub(crate) fn faults(method: &str) -> Vec<String> {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--read-inline-info=no"]).arg(env::current_exe().unwrap());
    let output = valgrind
        .args(["--ignored", "on_secrets"])
        .env("SEALSTONE_METHOD", method)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{report}");
    Vec::from_iter(report.lines().filter(|line| line.contains(" at 0x")).map(String::from))
}
