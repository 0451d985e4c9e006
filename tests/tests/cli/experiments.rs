//! `sealstone experiment`: running, resuming, merging, and what the report says.

use std::collections::HashMap;
use std::fs::{self, File};

use serde_json::Value;

use crate::folder::{Folder, runtimes};

const VERSION_1: &str = include_str!("../../fixtures/experiments-1.jsonl");

type Row = HashMap<String, String>;

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.path(name)).unwrap()
}

fn rows(folder: &Folder, name: &str) -> Vec<Row> {
    csv::Reader::from_path(folder.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

fn find<'a>(rows: &'a [Row], cells: &[(&str, &str)]) -> &'a Row {
    let found = rows.iter().find(|row| cells.iter().all(|&(name, cell)| row[name] == cell));
    found.unwrap_or_else(|| panic!("no {cells:?} in {rows:#?}"))
}

#[track_caller]
fn succeed(folder: &Folder, arguments: &str) {
    let (status, output, errors) = folder.run(arguments);
    assert_eq!(status, Some(0), "{errors}");
    assert!(output.ends_with("report.html\n"), "{output}");
}

#[track_caller]
fn refusal(folder: &Folder, arguments: &str) -> String {
    let (status, _, errors) = folder.run(arguments);
    assert_eq!(status, Some(1), "{errors}");
    errors
}

fn with_journals(journals: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(&[]);
    for (name, text) in journals {
        fs::create_dir(folder.path(name)).unwrap();
        fs::write(folder.path(name).join("runs.jsonl"), text).unwrap();
    }
    folder
}

#[test]
fn each_setting_is_measured_or_has_a_reason() {
    let (folder, runtime) = (Folder::with(&[]).with_large_heap(), runtimes().pop().unwrap());
    succeed(&folder, &format!("experiment queue --quick -o out --threads 2 --runtime {runtime}"));
    let (rows, page) = (rows(&folder, "out/results.csv"), read(&folder, "out/report.html"));
    let ours = Vec::from_iter(rows.iter().filter(|row| row["status"] != "published").cloned());
    assert_eq!(ours.len(), 2 * 4);
    assert!(ours.iter().all(|row| row["mean"].is_empty() != row["reason"].is_empty()));
    assert!(page.contains("SGX was not measured") && page.contains("Lutsch et al."));
    find(&rows, &[("status", "published"), ("x", "mutex"), ("mean", "218.948"), ("runtime", "hw")]);
    if runtime != "native" {
        let inside = ("setting", "enclave, data inside");
        find(&ours, &[inside, ("x", "lock-free"), ("runtime", runtime), ("runs", "3")]);
        assert!(find(&ours, &[inside, ("x", "mutex")])["reason"].contains("OCALL"));
        let chart = read(&folder, "out/charts/queue-ratios.svg");
        assert!(chart.contains(&format!("{runtime}, not SGX")) && page.contains(&chart));
    }

    let entry: Value =
        serde_json::from_str(read(&folder, "out/runs.jsonl").lines().nth(1).unwrap()).unwrap();
    let [a, b, c] = [0, 1, 2].map(|run| entry["measured"][0]["values"][run].as_f64().unwrap());
    let deviation = (((a - b).powi(2) + (b - c).powi(2) + (c - a).powi(2)) / 6.0).sqrt();
    let row = find(&ours, &[("command", entry["command"].as_str().unwrap())]);
    for (name, expected) in [("mean", (a + b + c) / 3.0), ("deviation", deviation)] {
        assert!((row[name].parse::<f64>().unwrap() / expected - 1.0).abs() < 1e-6, "{name}");
    }
}

#[test]
fn an_interrupted_run_resumes_only_on_the_same_terms() {
    const RUN: &str = "experiment memory-growth --quick -o out --runtime native --threads 2";
    let folder = Folder::with(&[]);
    succeed(&folder, RUN);
    let whole = read(&folder, "out/runs.jsonl");
    let kept = String::from_iter(whole.split_inclusive('\n').take(3));
    fs::write(folder.path("out/runs.jsonl"), &whole[..kept.len() + 40]).unwrap();
    succeed(&folder, RUN);
    let resumed = read(&folder, "out/runs.jsonl");
    assert!(resumed.starts_with(&kept) && resumed.lines().count() == whole.lines().count());
    assert_ne!(resumed, whole, "the lost runs were made again");

    assert!(refusal(&folder, &RUN.replace(" --quick", "")).contains("another choice of --quick"));
    assert!(refusal(&folder, &RUN.replace('2', "1")).contains("other flags"));
    assert!(refusal(&folder, &format!("{RUN} --unroll 1")).contains("choose --unroll themselves"));
    let lock = File::open(folder.path("out/runs.jsonl")).unwrap();
    lock.lock().unwrap();
    assert!(refusal(&folder, RUN).contains("another run is using it"));
    assert_eq!(read(&folder, "out/runs.jsonl"), resumed);
}

#[cfg(unix)]
#[test]
fn the_names_of_files_columns_and_machines_stay_text() {
    let keys = "<i>{x}\u{1b}\n1\n2\n2\n";
    let folder = Folder::with(&[("=<b>&.csv", keys), ("r.csv", keys)]);
    let files = "--files =<b>&.csv r.csv --on <i>{x}\u{1b}";
    let run = format!(
        "experiment all-joins --quick -o out --runtime native --threads 1 --memory 8MiB {files}"
    );
    succeed(&folder, &format!("{run} --name @<script>"));
    for name in ["report.html", "charts/all-joins.svg"] {
        let text = read(&folder, &format!("out/{name}"));
        assert!(text.contains(r"=&lt;b&gt;&amp;.csv with r.csv on &lt;i&gt;{x}\u{1b}"), "{name}");
        assert!(
            text.contains("@&lt;script&gt;")
                && !text.contains("<script")
                && !text.contains('\u{1b}')
        );
    }
    let rows = rows(&folder, "out/results.csv");
    let own = find(&rows, &[("status", "measured"), ("machine", "'@<script>")]);
    assert!(own["series"].starts_with("'=<b>"), "{own:?}");
    let too_large = find(&rows, &[("series", "cache-exceed"), ("setting", "plain")]);
    assert!(too_large["status"] == "not measured" && too_large["reason"].contains("out of memory"));
}

#[test]
fn journals_of_the_first_format_are_merged_whole() {
    let other = VERSION_1
        .replace(r#""runtime":"emulated""#, r#""runtime":"hw""#)
        .replace(r#""confidential_vm":null"#, r#""confidential_vm":"Intel TDX""#);
    let folder = with_journals(&[("a", VERSION_1), ("b", &other)]);
    succeed(&folder, "experiment merge a b -o both");
    let (results, model) = (rows(&folder, "both/results.csv"), rows(&folder, "both/model.csv"));
    let points = VERSION_1.matches(r#""series":"#).count();
    for machine in ["example", "example (2)"] {
        assert_eq!(results.iter().filter(|row| row["machine"] == machine).count(), points);
    }
    assert!(read(&folder, "both/report.html").contains("confidential virtual machine (Intel TDX)"));

    // Only hardware measures what the model estimates.
    let build =
        |machine| find(&model, &[("machine", machine), ("join", "pht"), ("phase", "build")]);
    assert!(build("example")["measured_slowdown"].is_empty());
    assert!(!build("example (2)")["measured_slowdown"].is_empty());
    let published = build("Published by Lutsch et al.");
    assert!(
        published["measured_slowdown"].starts_with("9.13")
            && published["estimated_slowdown"].starts_with("6.11")
    );
}

#[test]
fn a_journal_that_cannot_be_used_is_named_and_left_alone() {
    for (text, cause) in [
        ("my notes".to_owned(), "did not write it"),
        (VERSION_1.replace(r#"experiments":1"#, r#"experiments":2"#), "needs a newer Sealstone"),
        (VERSION_1.replacen(r#""round""#, "round", 1), "line 2 is damaged"),
        (VERSION_1.replacen(r#""values":["#, r#""values":[-"#, 1), "cannot have been measured"),
        (VERSION_1.to_owned(), ""),
    ] {
        let folder = with_journals(&[("a", &text)]);
        assert!(refusal(&folder, "experiment queue -o a --runtime native").contains(cause));
        assert!(cause.is_empty() || refusal(&folder, "experiment merge a -o b").contains(cause));
        assert_eq!((read(&folder, "a/runs.jsonl"), folder.names()), (text, vec!["a".into()]));
    }
}
