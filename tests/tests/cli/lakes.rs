//! Folders as pyarrow and DuckDB write them, also with keys that a KMS has wrapped, against DuckDB's answers.

use std::{env, fs};

use crate::folder::{Folder, query, runtimes};
use crate::serving::wire::Server;

const SCRIPT: &str = "lakes.py";

/// Each statement, which `run` is given the start of a command for, must give what DuckDB did on `source`.
#[track_caller]
fn assert_answers(folder: &Folder, source: &str, run: impl Fn(String) -> String) {
    for (number, sql) in folder.text("statements").lines().enumerate() {
        assert_eq!(
            run(query(sql)),
            folder.text(&format!("{source}.{number}.csv")),
            "{source}: {sql}"
        );
    }
}

/// The test's KMS, as one argument.
fn kms() -> String {
    let python = env::var("SEALSTONE_PYTHON").unwrap();
    format!("'{python}' -S '{}/python/{SCRIPT}' unwrap", env!("CARGO_MANIFEST_DIR"))
        .replace(' ', "~")
}

#[test]
fn hive_folders_give_duckdbs_answers_and_ours_give_it_the_table() {
    let folder = Folder::with(&[("key", &"0".repeat(32))]);
    if !folder.python(SCRIPT, "write") {
        return;
    }
    for name in ["pyarrow", "duckdb", "duckdb-text"] {
        assert_answers(&folder, name, |sql| folder.output(&format!("{sql} --table t={name}")));
        // For this, the host reads them.
        assert_answers(&folder, name, |sql| {
            folder.native(&format!("{sql} --table t={name}/**/*.* --type id=integer"))
        });
    }
    folder.native("encrypt pyarrow -o ours --key key --partition-by ward,year,month,seen");
    assert_answers(&folder, "pyarrow", |sql| {
        folder.output(&format!("{sql} --table t=ours --key t=key"))
    });
    folder.python(SCRIPT, "check");
}

#[test]
fn wrapped_keys_are_unwrapped_for_queries_decryption_and_grants() {
    let folder = Folder::with(&[("owner", &"1".repeat(32)), ("analyst", &"2".repeat(32))]);
    if !folder.python(SCRIPT, "wrap") {
        return;
    }
    fs::create_dir(folder.path("server")).unwrap();
    let (kms, runtime) = (kms(), runtimes().pop().unwrap());
    let server = Server::start(
        &folder,
        &format!("serve --tables . --listen 127.0.0.1:0 --runtime {runtime}"),
    );
    let analyst = folder.native("identity --key analyst");
    let grant = |name: &str, path: &str| {
        let policy =
            format!("--key owner --kms-command {kms} --analyst {} --any-statement", analyst.trim());
        folder
            .native(&server.client(&format!("grant --table {name}={path} {policy}")))
            .trim()
            .to_owned()
    };
    let ask =
        |sql: &str, pin: &str| server.client(&format!("{sql} --identity analyst --table {pin}"));

    for name in ["single", "double", "signed", "external"] {
        let all = query("SELECT * FROM t ORDER BY id");
        for keys in
            ["", " --key t=owner"].into_iter().filter(|keys| name != "signed" || !keys.is_empty())
        {
            assert!(
                folder.error(&format!("{all} --table t={name}{keys}")).contains("--kms-command"),
                "{name}"
            );
        }
        let rows = folder.text("plain.0.csv");
        assert_eq!(folder.native(&format!("{all} --table t={name} --kms-command t={kms}")), rows);
        folder.native(&format!("decrypt {name} --kms-command {kms} -o out.parquet"));
        assert_eq!(folder.native(&format!("{all} --table t=out.parquet")), rows);

        fs::rename(folder.path(name), folder.path("t")).unwrap();
        let pin = format!("t={}", grant("t", "t"));
        assert_answers(&folder, "plain", |sql| folder.native(&ask(&sql, &pin)));
        // The host moves rows to another year, and keeps the order of the parts.
        fs::rename(folder.path("t/year=2024"), folder.path("t/year=2025")).unwrap();
        assert!(folder.run(&ask(&all, &pin)).2.contains("are not those of its owner"));
        fs::remove_dir_all(folder.path("t")).unwrap();
    }
    assert!(!folder.path("pwned").exists());

    let id = grant("wide", "wide");
    assert_eq!(folder.native(&format!("identity wide --key owner --kms-command {kms}")).trim(), id);
    let sum = query("SELECT sum(k * \"a column with a long name 99\") AS s FROM wide");
    assert_eq!(folder.native(&ask(&sum, &format!("wide={id}"))), "s\n20540\n");
    for (table, command, cause) in [
        ("wide", "false", "has ended with exit status: 1"),
        ("wide", "echo~AAAA", "it must print a key"),
        ("wide", "echo~AAAAAAAAAAAAAAAAAAAAAA==", "does not open its key material"),
        ("wide", "yes", "has not unwrapped a key"),
        ("plain", "false", "no key that a KMS has wrapped"),
    ] {
        let (status, _, errors) = folder.run(&format!("describe {table} --kms-command {command}"));
        assert!(status == Some(1) && errors.contains(cause), "{errors}");
    }
}
