//! The harness from end to end, on little data, with the peers that need no Python.

use std::fs;
use std::process::Command;

#[test]
fn every_workload_runs_and_is_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_peers"))
        .args(["--shrink", "1000", "--runs", "1", "--threads", "3", "--chart", "chart.svg"])
        .env_remove("SEALSTONE_PYTHON")
        .env_remove("SEALSTONE_PROGRAM")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let table = String::from_utf8(output.stdout).unwrap();
    let rows_of = |suite| table.lines().filter(|line| line.starts_with(suite)).count();
    assert_eq!(["| join: ", "| row ids: "].map(rows_of), [11, 12], "{table}");
    let chart = fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert!(["hashbrown", "arrow-rs", "many-to-many"].iter().all(|word| chart.contains(word)));
}
