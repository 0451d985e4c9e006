//! `tune`, its profiles, and `--mitigation`.

use serde_json::{Value, json};

use crate::folder::{Folder, runtimes};

const BENCH: &str = "bench scan --size 1KiB --runs 1 --format json --runtime native";
const VERSION_1: &str = include_str!("../../fixtures/profile-1.json");

#[test]
fn a_later_run_uses_the_factors_that_were_fastest() {
    let (folder, runtime) = (Folder::with(&[]).with_large_heap(), runtimes().pop().unwrap());
    let (status, output, errors) =
        folder.run(&format!("tune --rounds 1 --format json -o p.json --runtime {runtime}"));
    assert_eq!(status, Some(0), "{errors}");
    let times: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(times.len(), sealstone_operators::Factor::ALL.len());

    let result: Value =
        serde_json::from_str(&folder.run(&format!("{BENCH} --profile p.json")).1).unwrap();
    for kernel in ["histogram", "scatter", "build"] {
        let seconds = |row: &&Value| row[format!("{kernel}_seconds")].as_f64().unwrap();
        let fastest = times.iter().min_by(|a, b| seconds(a).total_cmp(&seconds(b))).unwrap();
        assert_eq!(result["unroll"][kernel], fastest["factor"], "{kernel}");
    }
}

#[test]
fn a_profile_of_version_1_is_read_whole() {
    let (_, output, notices) =
        Folder::with(&[("p.json", VERSION_1)]).run(&format!("{BENCH} --profile p.json"));
    let expected = json!({ "histogram": 8, "vector_histogram": 4, "scatter": 5, "build": 3, "shared_build": 6 });
    assert_eq!(serde_json::from_str::<Value>(&output).unwrap()["unroll"], expected);
    assert!(notices.contains("the profile was tuned for hw with avx512, not native"), "{notices}");
}

#[test]
fn a_profile_that_cannot_be_used_is_named() {
    for (text, cause) in [
        ("k\n1\n".to_owned(), "it is not JSON"),
        ("[]".to_owned(), "`tune` did not write it"),
        (VERSION_1.replace("profile\": 1", "profile\": 2"), "needs a newer Sealstone"),
        (VERSION_1.replace("scatter\": 5", "scatter\": 7"), "not compiled for this unroll factor"),
    ] {
        let folder = Folder::with(&[("p.json", &text), ("t.csv", "k\n1\n")]);
        let message = folder.error("scan t.csv --column k --profile p.json");
        assert!(
            message.starts_with("cannot read the profile p.json") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn the_mitigation_is_reported_or_refused() {
    match Folder::with(&[]).run(&format!("{BENCH} --mitigation")) {
        (Some(0), output, _) => assert!(output.contains(r#""mitigation":true"#)),
        (status, _, errors) => {
            assert!(status == Some(1) && errors.contains("cannot apply --mitigation: "))
        }
    }
}
