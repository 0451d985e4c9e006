//! `time-statements`, the client of `cargo xtask peers`.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::Scene;

#[test]
fn each_statement_is_answered_even_after_one_is_refused() {
    let scene = Scene::new("");
    scene.grant("b", "--any-statement").unwrap();
    let statements = [
        "SELECT k, name FROM b\nWHERE k > 0 ORDER BY k",
        "SELECT nme FROM b",
        "SELECT k FROM b WHERE k > 8",
    ];
    let input = scene.folder.path("statements");
    fs::write(&input, statements.map(|sql| format!("{}\n", json!(sql))).concat()).unwrap();

    let client = format!("time-statements --identity ann --table b={}", scene.id("b"));
    let mut command = scene.folder.command(&scene.server.client(&client));
    let output = command.stdin(File::open(input).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    let replies: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies[0]["answer"], json!([["7", "Ada"], ["8", "Bo"]]));
    assert!(replies[0]["seconds"].is_f64());
    assert!(replies[1]["error"].as_str().unwrap().contains("nme"));
    assert_eq!((&replies[2]["answer"], replies.len()), (&json!([]), 3));
}
