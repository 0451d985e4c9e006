//! Files that change while they are read. A named pipe holds the command up at the right moment.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow_array::Int64Array;

use crate::folder::{Folder, key_file};

/// Runs the command, and makes `change` once it has opened `pipe`. It must then fail.
#[track_caller]
fn assert_noticed(folder: &Folder, command: &str, pipe: &str, change: impl FnOnce()) {
    assert!(Command::new("mkfifo").arg(folder.path(pipe)).status().unwrap().success());
    let mut command = folder.command(&format!("{command} --runtime native"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut writer = File::options().write(true).open(folder.path(pipe)).unwrap();
    change();
    writer.write_all(b"k,v\n1,2\n").unwrap();
    drop(writer);
    let output = child.wait_with_output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]), "{errors}");
    assert!(errors.contains("has changed while it was read"), "{errors}");
    fs::remove_file(folder.path(pipe)).unwrap();
}

#[test]
fn a_text_file_that_is_emptied_or_rewritten_is_an_error() {
    let folder = Folder::with(&[]);
    let rows = key_file(100_000..300_000);
    for later in ["", &rows.replace('7', "8"), &rows[..rows.len() / 2]] {
        fs::write(folder.path("t.csv"), &rows).unwrap();
        let change = || fs::write(folder.path("t.csv"), later).unwrap();
        assert_noticed(&folder, "join t.csv pipe --on k --count", "pipe", change);
    }
}

#[test]
fn a_parquet_file_that_is_rewritten_is_an_error_whoever_reads_it() {
    let folder = Folder::with(&[]);
    let write =
        |key| folder.write_parquet("t.parquet", &[("k", Arc::new(Int64Array::from(vec![key])))]);
    for command in [
        "join t.parquet pipe --on k --count",
        "query SELECT~count(*)~FROM~t~JOIN~u~USING~(k) --table t=t.parquet --table u=pipe",
    ] {
        write(1);
        let file = File::options().write(true).open(folder.path("t.parquet")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_noticed(&folder, command, "pipe", || write(2));
    }
}

#[test]
fn a_file_that_is_replaced_between_two_passes_is_an_error() {
    let folder = Folder::with(&[("key", &"0".repeat(32))]);
    fs::create_dir(folder.path("parts")).unwrap();
    for command in ["encrypt parts -o t.parquet --key key", "db :memory: SELECT~1 --import t=parts"]
    {
        for later in ["k\n1\n", "k,v\n3,9\n"] {
            fs::write(folder.path("parts/a.csv"), "k,v\n3,4\n").unwrap();
            assert_noticed(&folder, command, "parts/pipe", || {
                fs::write(folder.path("next"), later).unwrap();
                fs::rename(folder.path("next"), folder.path("parts/a.csv")).unwrap();
            });
        }
    }
    assert!(!folder.path("t.parquet").exists());
}
