//! Data sets that are not part of the project.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The files of one data set, unless that is absent outside CI.
pub(crate) fn files(name: &str) -> Option<Vec<PathBuf>> {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let workspace = folders.find(|folder| folder.join("Cargo.lock").exists()).unwrap();
    let all =
        env::var_os("SEALSTONE_TEST_DATA").map_or(workspace.join("../shared/data"), PathBuf::from);
    let Ok(entries) = fs::read_dir(all.join(name)) else {
        assert!(env::var("CI").as_deref() != Ok("true"), "CI needs {}", all.join(name).display());
        // Past the harness, which shows only what failed.
        _ = writeln!(
            io::stderr(),
            "skipped: a test on {name}, which is not in SEALSTONE_TEST_DATA"
        );
        return None;
    };
    Some(entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect())
}
