//! The benchmarks report what they promise. Their speed is not tested.

use sealstone_operators::join::Method;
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
        assert_eq!(phases.keys().collect::<Vec<_>>(), ["sample", "partition", "build", "probe"]);
        assert!(phases.values().map(|s| s.as_f64().unwrap()).sum::<f64>() <= number("seconds"));
        assert!(number("copy_seconds") > 0.0 && result["algorithm"] == "auto");
        assert!(result["choice"].as_str().unwrap().ends_with(" hash tables"));
        checksums.push(result["checksum"].as_u64().unwrap());
    }
    assert!(checksums.iter().all(|&checksum| checksum == checksums[0]));
}

#[test]
fn a_sealed_join_gives_the_plain_answer_and_reports_each_part() {
    for runtime in runtimes() {
        for (flags, chunk) in [
            ("--key-bits 32", 16),
            ("--key-bits 64 --duplicates 3", 4096),
            ("--selectivity 0", 1 << 20),
        ] {
            let join = format!("join --build 3000 --probe 20001 {flags}");
            let [plain, sealed] = [join.clone(), format!("{join} --sealed --chunk-size {chunk}B")]
                .map(|join| measure(&join, runtime));
            assert_eq!(
                [&sealed["matches"], &sealed["checksum"]],
                [&plain["matches"], &plain["checksum"]]
            );
            assert_eq!(sealed["chunk_bytes"], chunk);
            let parts: f64 =
                sealed["phases"].as_object().unwrap().values().flat_map(Value::as_f64).sum();
            assert!((parts / sealed["seconds"].as_f64().unwrap() - 1.0).abs() < 1e-4, "{sealed}");
            assert!(sealed["phases"].as_object().unwrap().keys().eq([
                "unseal",
                "join",
                "materialise",
                "seal"
            ]));
        }
    }
}

#[test]
fn the_oblivious_joins_can_be_timed() {
    for (method, runtime) in Method::OBLIVIOUS.iter().zip(runtimes().into_iter().rev().cycle()) {
        let result =
            measure(&format!("join --algorithm {method} --build 300 --probe 1000"), runtime);
        assert!(result["algorithm"] == method.name() && result["matches"] == 1000);
    }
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

#[test]
fn all_algorithms_are_compared_on_one_workload_and_a_hopeless_one_is_left_out() {
    let folder = Folder::with(&[]).with_large_heap();
    let results = |flags: &str, runtime: &str| {
        let (status, output, notices) = folder.run(&format!(
            "bench join --algorithm all --runs 1 --format json --runtime {runtime} {flags}"
        ));
        assert_eq!(status, Some(0), "{notices}");
        (
            output.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(),
            notices,
        )
    };
    for runtime in runtimes() {
        let (all, _) = results(
            "--build 64KiB --probe 20000 --zipf 1 --selectivity 0.5 --duplicates 2 --data outside",
            runtime,
        );
        assert!(
            all.iter()
                .map(|result| &result["algorithm"])
                .eq(Method::ALL.iter().map(|method| method.name()))
        );
        for result in all {
            assert_eq!((&result["build_rows"], &result["matches"]), (&8192.into(), &20_000.into()));
            assert_eq!(result["index_seconds"].is_f64(), result["algorithm"] == "inl");
            assert!(result["scratch_bytes"].as_u64() >= Some(64 << 10));
            let names = |field: &str| result[field].as_object().unwrap().keys().collect::<Vec<_>>();
            assert!(!names("phases").is_empty() && names("phases") == names("phase_cycles"));
        }
    }
    let (all, notices) = results("--build 320000 --probe 320000 --sorted", "native");
    assert!(
        all.len() == Method::ALL.len() - 1 && notices.contains("nlj must make 1.0e11 comparisons")
    );
}

#[test]
fn the_papers_configurations_can_be_chosen() {
    let paper = "join --algorithm rho --build 50000 --probe 200000 --radix-bits 7,7 --unroll 1";
    for runtime in runtimes() {
        for output in ["preallocated", "growing"] {
            let result = measure(&format!("{paper} --output {output}"), runtime);
            assert!(result["matches"] == 200_000 && result["phases"]["scatter_2"].is_f64());
        }
        let (status, _, errors) = Folder::with(&[])
            .run(&format!("bench {paper} --queue mutex --runs 1 --runtime {runtime}"));
        let is_refused = status == Some(1) && errors.contains("a mutex must sleep");
        assert!(if runtime == "native" { status == Some(0) } else { is_refused }, "{errors}");
    }
}

#[test]
fn keys_can_be_wide_and_pages_small() {
    for runtime in runtimes() {
        let result =
            measure("join --key-bits 64 --build 1MiB --probe 99999 --no-huge-pages", runtime);
        assert!(result["build_rows"] == 65_536 && result["matches"] == 99_999);
        assert!(result["key_bits"] == 64 && result["huge_pages"] == false);
    }
}

#[test]
fn scratch_memory_can_be_bounded() {
    let result = measure("join --scratch 24MiB", runtimes().pop().unwrap());
    assert!(
        result["scratch_bytes"].as_u64() <= Some(24 << 20) && result["phases"]["select"].is_f64()
    );
}

#[test]
fn random_reads_and_writes_reach_the_same_places() {
    for runtime in runtimes() {
        let [read, write] = ["read", "write"]
            .map(|access| measure(&format!("memory --size 8000 --access {access}"), runtime));
        let mean_position = read["checksum"].as_f64().unwrap() / read["accesses"].as_f64().unwrap();
        assert!((mean_position - 499.5).abs() < 1.0 && read["checksum"] == write["checksum"]);
    }
}

#[test]
fn the_keys_of_files_can_be_timed() {
    let folder = Folder::with(&[
        ("l.csv", "n,wide,text,huge\n1,-1,a,1\n2,5000000000,b,2\n2,7,,3\n,8,b,4\n"),
        (
            "r.csv",
            "n,wide,text,huge\n2.0,-1,b,1\n9.0,4294967295,c,18446744073709551617\n2.0,705032704,b,2\n",
        ),
    ]);
    // The checksum multiplies each left row, counted from 1, by its right one, counted from 2.
    for (on, bits, matches, checksum) in
        [("n", 32, 4, 5 * 6), ("wide", 64, 1, 2), ("text", 32, 4, 6 * 6)]
    {
        let result = folder
            .native(&format!("bench join --files l.csv r.csv --on {on} --runs 1 --format json"));
        let result: Value = serde_json::from_str(&result).unwrap();
        assert_eq!(
            ["key_bits", "matches", "checksum"].map(|name| &result[name]),
            [bits, matches, checksum]
        );
    }
    assert!(folder.error("bench join --files l.csv r.csv --on huge").contains("fit in 64 bits"));
    assert_eq!(folder.run("bench join --files l.csv r.csv --on n --zipf 1").0, Some(2));
}

#[test]
fn tpch_gives_one_answer_from_memory_and_from_files() {
    let storage = "--storage memory,plain,encrypted --compression none,zstd";
    let runtime = runtimes().pop().unwrap();
    let arguments = format!(
        "bench tpch --scale 0.005 --query 1 {storage} --runs 1 --format json --runtime {runtime}"
    );
    let (status, output, errors) = Folder::with(&[]).run(&arguments);
    assert_eq!(status, Some(0), "{errors}");
    let results: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        results.len() == 2 + 4
            && results[5]["storage"] == "encrypted"
            && results[5]["compression"] == "zstd"
    );
    assert!(
        results
            .iter()
            .all(|result| result["rows"] == 4 && result["checksum"] == results[0]["checksum"])
    );
}

#[test]
fn a_missing_numa_node_or_join_or_a_lack_of_memory_is_named() {
    let folder = Folder::with(&[]);
    for flag in ["--data-node", "--worker-node"] {
        assert!(folder.error(&format!("bench scan {flag} 9999")).contains("no NUMA node 9999"));
    }
    assert!(folder.error("bench memory --memory 1MiB").starts_with("out of memory"));
    assert!(
        folder
            .error("bench join --algorithm own --build 9 --probe 9")
            .contains("build-enclave --crate")
    );
}
