//! The statements that analysts write, with DuckDB as the judge.

use std::fs;
use std::path::Path;

use crate::data;
use crate::folder::{Folder, query, runtimes};

const SCRIPT: &str = "analyst.py";

/// Runs each of the named `statements` with `flags`, and keeps it and its result for the judge.
fn run(folder: &Folder, statements: &[(String, String)], label: &str, flags: &str) {
    let failures = statements.iter().filter_map(|(name, sql)| {
        fs::write(folder.path(&format!("{name}.sql")), sql).unwrap();
        let mut command = folder.command(&format!("query {flags}"));
        command.arg("-o").arg(folder.new_path(&format!("results/{name}.{label}.parquet")));
        let output = command.arg("--").arg(sql).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        (!output.status.success()).then(|| format!("{name}: {errors}"))
    });
    assert_eq!(failures.collect::<String>(), "");
}

fn run_everywhere(folder: &Folder, statements: &[(String, String)]) {
    for runtime in runtimes() {
        run(folder, statements, runtime, &format!("--tables tables --runtime {runtime}"));
    }
}

/// The statements of a script in which a comment names each.
fn named(script: &str) -> Vec<(String, String)> {
    let parts = script.split("-- ").skip(1).map(|part| part.split_once('\n').unwrap());
    parts.map(|(name, sql)| (name.into(), sql.into())).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

#[test]
fn functions_windows_and_grouping_sets_agree_with_duckdb() {
    let folder = Folder::with(&[]);
    if folder.python(SCRIPT, "write") {
        run_everywhere(&folder, &named(include_str!("analyst.sql")));
        folder.python(SCRIPT, "check");
    }
}

#[test]
fn tpcds_agrees_with_duckdb() {
    let (Some(files), folder) = (data::files("tpcds"), Folder::with(&[]).with_large_heap()) else {
        return;
    };
    if folder.python(SCRIPT, "write-tpcds") {
        let statements = files.iter().map(|path| (stem(path), fs::read_to_string(path).unwrap()));
        let (statements, runtime) = (Vec::from_iter(statements), runtimes().pop().unwrap());
        assert_eq!(statements.len(), 99);
        run(&folder, &statements, runtime, &format!("--tables tables --runtime {runtime}"));
        folder.python(SCRIPT, "check");
    }
}

#[test]
fn a_study_agrees_with_duckdb_from_text_and_from_encrypted_files() {
    let Some(files) = data::files("synthea") else { return };
    let (folder, mut keys) = (Folder::with(&[("key", &"0".repeat(32))]), String::new());
    for path in files.iter().filter(|path| path.extension().is_some_and(|end| end == "csv")) {
        let name = stem(path);
        fs::copy(path, folder.new_path(&format!("tables/{name}.csv"))).unwrap();
        let encrypted = folder.new_path(&format!("encrypted/{name}.parquet"));
        let mut encrypt = folder.command(&format!("encrypt tables/{name}.csv --key key -o"));
        assert!(encrypt.arg(encrypted).output().unwrap().status.success());
        keys += &format!(" --key {name}=key");
    }
    let script = files.iter().find(|path| path.ends_with("study.sql")).unwrap();
    let statements = named(&fs::read_to_string(script).unwrap());
    run_everywhere(&folder, &statements);
    run(&folder, &statements, "encrypted", &format!("--tables encrypted{keys}"));
    folder.python(SCRIPT, "check");
}

#[test]
fn a_parameter_is_a_value_of_the_type_that_its_place_needs() {
    let folder =
        Folder::with(&[("t.csv", "n,zip,day\n9,01001,2024-02-28\n10,x' OR 1=1,2024-03-09\n")]);
    let command = |sql, values: &str| {
        format!("{} --tables . --param {}", query(sql), values.replace(' ', " --param "))
    };
    for (sql, values, expected) in [
        ("SELECT n FROM t WHERE n > $Least", "least=9", "n\n10\n"),
        ("SELECT n FROM t WHERE zip = ? OR zip = ?", "1=01001 2=", "n\n9\n"),
        ("SELECT n FROM t WHERE zip = $zip", "zip=x'~OR~1=1", "n\n10\n"),
        ("SELECT n * $k AS n FROM t WHERE $all LIMIT $k", "k=1 all=true", "n\n9\n"),
        (
            "SELECT n FROM t WHERE day > $from + INTERVAL ($days) DAY",
            "from=2024-02-20 days=9",
            "n\n10\n",
        ),
    ] {
        assert_eq!(folder.output(&command(sql, values)), expected, "{sql}");
    }
    for (values, cause) in [
        ("n=1~OR~1=1", "cannot read '1 OR 1=1' as an integer"),
        ("m=1", "no parameter \"m\""),
        ("n=1 N=2", "more than one value"),
    ] {
        let error = folder.error(&command("SELECT n FROM t WHERE n = $n", values));
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(
        folder.output("query DESCRIBE~t --tables ."),
        "column_name,column_type\nn,integer\nzip,text\nday,date\n"
    );
}
