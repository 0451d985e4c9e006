//! Results larger than memory.

use std::io::{BufRead, BufReader};
use std::iter::repeat_n;
use std::process::Stdio;

use crate::folder::{Folder, key_file, runtimes};

/// Ten billion rows, were they all read.
#[test]
fn a_huge_result_starts_to_arrive_and_a_closed_pipe_ends_it_quietly() {
    let folder = Folder::with(&[("t.csv", &key_file(repeat_n(1, 100_000)))]);
    for runtime in runtimes() {
        let arguments =
            format!("join t.csv t.csv --on k --memory 32MiB --threads 2 --runtime {runtime}");
        let mut command = folder.command(&arguments);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.take(3).collect::<Vec<_>>(), ["k", "1", "1"]);
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{runtime}");
    }
}

#[test]
fn a_result_of_several_windows_is_whole() {
    let folder = Folder::with(&[("t.csv", &key_file(repeat_n(1, 2_200)))]);
    let runtime = runtimes().pop().unwrap();
    let (_, output, _) = folder.run(&format!("join t.csv t.csv --on k --runtime {runtime}"));
    assert!(output == key_file(repeat_n(1, 2_200 * 2_200)));
}

/// Forty copies of the value are more than one batch may hold.
#[test]
fn a_very_long_value_is_repeated_whole() {
    let long = "x".repeat(1 << 20);
    let folder = Folder::with(&[
        ("l.csv", &key_file(repeat_n(1, 40).chain([2]))),
        ("r.csv", &format!("k,v\n1,{long}\n")),
    ]);
    let (_, output, _) = folder.run("join l.csv r.csv --on k --how left --runtime native");
    assert!(output == format!("k,v\n{}2,\n", format!("1,{long}\n").repeat(40)));
}
