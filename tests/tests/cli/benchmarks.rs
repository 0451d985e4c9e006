//! The benchmarks report what they promise. Their speed is not tested.

use serde_json::Value;

use crate::folder::{Folder, runtimes};

fn measure(arguments: &str, runtime: &str) -> Value {
    let arguments =
        format!("bench {arguments} --runs 1 --threads 2 --format json --runtime {runtime}");
    let (status, output, errors) = Folder::with(&[]).with_large_heap().run(&arguments);
    assert_eq!(status, Some(0), "{errors}");
    let result: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((&result["runtime"], &result["threads"]), (&runtime.into(), &2.into()));
    assert!(result["isa"].is_string() && result["cold_seconds"].as_f64() > Some(0.0));
    let entries = if runtime == "native" { 0 } else { 2 };
    assert_eq!(
        (&result["enclave_entries"], &result["enclave_exits"]),
        (&entries.into(), &0.into())
    );
    result
}

#[test]
fn a_join_gives_one_answer_in_every_runtime() {
    let mut checksums = Vec::new();
    for (runtime, data) in runtimes().into_iter().zip(["inside", "outside"].iter().cycle()) {
        let result = measure(&format!("join --keys sparse --data {data}"), runtime);
        let number = |name: &str| result[name].as_f64().unwrap();
        let rows = ["build_rows", "probe_rows", "matches"].map(number);
        assert_eq!(rows, [1_310_720.0, 5_242_880.0, 5_242_880.0]);
        assert!((number("rows_per_second") * number("seconds") - 6_553_600.0).abs() < 1.0);
        let phases = result["phases"].as_object().unwrap();
        assert_eq!(phases.keys().collect::<Vec<_>>(), ["histogram", "scatter", "build", "probe"]);
        assert!(phases.values().map(|s| s.as_f64().unwrap()).sum::<f64>() <= number("seconds"));
        assert!(number("copy_seconds") > 0.0 && result["algorithm"] == "rho");
        checksums.push(result["checksum"].as_u64().unwrap());
    }
    assert!(checksums.iter().all(|&checksum| checksum == checksums[0]));
}

#[test]
fn a_scan_selects_its_share_at_every_width() {
    for runtime in runtimes() {
        for (bits, output) in [(8, "count"), (16, "bitvector"), (32, "rowids"), (64, "count")] {
            let arguments =
                format!("scan --size 1MiB --selectivity 0.25 --bits {bits} --output {output}");
            let result = measure(&arguments, runtime);
            let share = result["matches"].as_f64().unwrap() / f64::from((8 << 20) / bits);
            assert!((share - 0.25).abs() < 0.01, "{arguments}: {share}");
            assert!(
                ["bytes_per_second", "read_bytes_per_second"]
                    .iter()
                    .all(|name| result[name].is_f64())
            );
        }
    }
}
