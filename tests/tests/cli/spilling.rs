//! Statements whose joins, groups and sorts exceed `--memory`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use arrow_array::{Int64Array, StringArray};

use crate::folder::{Folder, query, runtimes};

const ROWS: i64 = 300_000;

fn name(row: i64) -> String {
    format!("someone with the number {:06}", row * 7919 % ROWS)
}

fn folder() -> Folder {
    let folder = Folder::with(&[]);
    let (ids, names) =
        (Int64Array::from_iter_values(0..ROWS), StringArray::from_iter_values((0..ROWS).map(name)));
    folder.write_parquet("t.parquet", &[("id", Arc::new(ids)), ("name", Arc::new(names))]);
    fs::create_dir(folder.path("temporary")).unwrap();
    folder
}

fn command(folder: &Folder, sql: &str, runtime: &str) -> Command {
    let flags = "--table t=t.parquet --memory 20MiB --threads 2";
    let mut command = folder.command(&format!("{} {flags} --runtime {runtime}", query(sql)));
    command.env("TMPDIR", folder.path("temporary"));
    command
}

#[test]
fn what_is_spilled_comes_back_and_leaves_no_file() {
    let folder = folder();
    let mut sorted = Vec::from_iter(0..ROWS);
    sorted.sort_by_cached_key(|&row| name(row));
    for (sql, expected) in [
        ("SELECT id n FROM t ORDER BY name", sorted),
        ("SELECT count(DISTINCT name) n FROM t", vec![ROWS]),
        (
            "SELECT count(*) n FROM t a JOIN t b USING (name) WHERE a.id = b.id + 0 * a.id",
            vec![ROWS],
        ),
    ] {
        let expected = String::from_iter(expected.iter().map(|value| format!("{value}\n")));
        for runtime in runtimes() {
            let output = |sql: &str| {
                let output = command(&folder, sql, runtime).output().unwrap();
                assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8(output.stdout).unwrap()
            };
            assert!(output(sql) == format!("n\n{expected}"), "{sql} under {runtime}");
            let plan = output(&format!("EXPLAIN ANALYZE {sql}"));
            assert!(plan.contains("spilled"), "{plan}");
        }
    }
    assert_eq!(fs::read_dir(folder.path("temporary")).unwrap().count(), 0);
}

#[test]
fn many_threads_share_a_small_budget() {
    let sql = query("SELECT count(*) n FROM t a JOIN t b USING (name)");
    let flags = "--table t=t.parquet --memory 32MiB --threads 16";
    assert_eq!(folder().native(&format!("{sql} {flags}")), format!("n\n{ROWS}\n"));
}

#[test]
fn a_disk_without_room_is_an_error_that_leaves_no_file() {
    let folder = folder();
    for runtime in runtimes() {
        let mut command = command(&folder, "SELECT id FROM t ORDER BY name", runtime);
        command.args(["-o", "out.csv"]);
        // SAFETY: both calls are safe after a fork.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                let limit = libc::rlimit { rlim_cur: 32 << 20, rlim_max: 32 << 20 };
                libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
                Ok(())
            })
        };
        let output = command.output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && errors.contains("cannot spill"), "{errors}");
    }
    assert_eq!(folder.names(), ["t.parquet", "temporary"]);
    assert_eq!(fs::read_dir(folder.path("temporary")).unwrap().count(), 0);
}
