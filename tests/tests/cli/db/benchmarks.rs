//! `bench db`, which fails unless every phase reads what plain SQLite reads.

use serde_json::Value;

use crate::folder::{Folder, runtimes};

fn reports(flags: &str) -> Vec<Value> {
    let (status, output, errors) =
        Folder::with(&[]).run(&format!("bench db --runs 1 --format json {flags}"));
    assert_eq!(status, Some(0), "{errors}");
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_workload_agrees_with_plain_sqlite_in_every_mode_with_a_tiny_cache() {
    for runtime in runtimes().into_iter().rev().take(2) {
        let all = reports(&format!(
            "--size 300KiB --warm-size 0 --protection encrypted,integrity-only --runtime {runtime}"
        ));
        assert_eq!(all.len(), 3 * 6);
        for report in all {
            assert!(
                report["cold_writes"].as_u64() > Some(50)
                    && report["plain_seconds"].as_f64() > Some(0.0),
                "{report}"
            );
            assert!(
                report["enclave_entries"].as_u64() < Some(40) && report["enclave_exits"] == 0,
                "{report}"
            );
        }
    }
}

#[test]
fn tcp_enters_for_each_request_and_polling_never_does() {
    let (runtime, rdma) =
        (*runtimes().last().unwrap(), if cfg!(feature = "rdma") { ",rdma" } else { "" });
    let all = reports(&format!(
        "--workload reads --size 100KiB --warm-mode cache --transport call,tcp,polled{rdma} --runtime {runtime}"
    ));
    // 75 rows, in a table and a transaction; 10 scans; 750 lookups.
    let requests = if runtime == "native" { 0 } else { 75 + 3 + 10 + 750 };
    all.iter()
        .zip([requests, requests, 0, 0])
        .for_each(|(report, entries)| assert_eq!(report["enclave_entries"], entries, "{report}"));
}

#[test]
fn enclave_memory_stays_within_the_cache_and_the_stated_amount() {
    for runtime in &runtimes()[1..] {
        let all = reports(&format!(
            "--workload reads --size 60MiB --warm-mode pinning --warm-size 2MiB --runtime {runtime}"
        ));
        assert!(all[0]["database_bytes"].as_u64() > Some(55 << 20));
        assert!(
            (2 << 20..10 << 20).contains(&all[0]["enclave_bytes"].as_u64().unwrap()),
            "{}",
            all[0]
        );
    }
}
