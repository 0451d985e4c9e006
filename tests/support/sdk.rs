//! Signed images for tests, where Intel's SDK is installed.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, Once};
use std::{env, io};

/// Says that part of a test did not run, past the harness, which shows only what failed.
pub(crate) fn skipped(what: &str) {
    _ = writeln!(io::stderr(), "skipped: {what}");
}

pub(crate) fn is_installed() -> bool {
    static NOTICE: Once = Once::new();
    let is_installed = env::var_os("SGX_SDK").is_some_and(|folder| !folder.is_empty());
    if !is_installed {
        NOTICE.call_once(|| skipped("everything under sim, and signing, since SGX_SDK is not set"));
    }
    is_installed
}

pub(crate) fn build_enclave(flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["xtask", "build-enclave"]);
    command.args(flags.split(' '));
    command
}

/// An image for `sim` with this heap and number of thread slots, built on first use.
pub(crate) fn image(heap_mib: usize, threads: usize) -> PathBuf {
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let path =
        env::current_exe().unwrap().with_file_name(format!("sim-{heap_mib}-{threads}.signed.so"));
    let mut built = BUILT.lock().unwrap();
    if !built.contains(&path) {
        let flags = format!("--mode sim --heap {heap_mib}MiB --threads {threads} -o");
        let output = build_enclave(&flags).arg(&path).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        built.push(path.clone());
    }
    path
}
