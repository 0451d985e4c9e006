//! What goes wrong is said in one line, and nothing is lost.

use std::fs;

use crate::folder::{Folder, key_file, runtimes};

#[test]
fn mistakes_are_named() {
    let folder = Folder::with(&[
        ("orders.csv", "o_custkey,total,note,note\n1,2,x,y\n"),
        ("ragged.csv", "k,v\n1,a\n2,b,c\n"),
        ("open.csv", "k,v\n1,\"a\n2,b\n"),
        ("words.csv", "k\n1\n\u{1b}[2J\n"),
        ("empty.csv", ""),
        ("long.csv", "k\n1.5\n1234567890123456789012345678901234567.01\n"),
    ]);
    for (arguments, message) in [
        (
            "scan long.csv --column k",
            r#"column "k" of long.csv has numbers with more digits than any type keeps; --type k=float rounds them, or --type k=text keeps the text"#,
        ),
        (
            "scan nowhere.csv --column k",
            "cannot read nowhere.csv: No such file or directory (os error 2)",
        ),
        (
            "scan empty.csv --column k",
            "cannot read empty.csv: it is empty, but must at least have a header",
        ),
        (
            "join orders.csv orders.csv --on custkey",
            r#"orders.csv has no column "custkey"; did you mean "o_custkey"?"#,
        ),
        ("scan ragged.csv --column price", r#"ragged.csv has no column "price"; it has "k", "v""#),
        (
            "scan orders.csv --column note",
            r#"orders.csv has more than one column "note"; give its number, 3 or 4"#,
        ),
        (
            "join orders.csv ragged.csv --on total=k --count",
            "cannot read ragged.csv: line 3 has 3 fields, but the header has 2",
        ),
        (
            "scan open.csv --column k",
            r#"cannot read open.csv: the quote on line 2 is never closed; --quoting backslash reads \" as a quote, and --quoting none reads every quote as text"#,
        ),
        (
            "scan words.csv --column k",
            r#"column "k" of words.csv must hold only numbers, but row 2 has "\u{1b}[2J"; if that means no value, pass --null '\u{1b}[2J'"#,
        ),
        (
            "scan orders.csv --column total --max 1,5",
            r#"--max must be a number for column "total" of orders.csv, not "1,5""#,
        ),
    ] {
        assert_eq!(folder.error(arguments), message);
    }
    assert!(
        folder
            .error("scan orders.csv --column total -o no/t.csv")
            .starts_with("cannot write no/t.csv")
    );
}

#[test]
fn wrong_usage_has_status_2() {
    let folder = Folder::with(&[("t.csv", "k\n1\n")]);
    for flags in [
        "--how outer",
        "--threads 0",
        "--memory lots",
        "--unroll 7",
        "-o t.xlsx",
        "--count -o u.csv",
    ] {
        assert_eq!(folder.run(&format!("join t.csv t.csv --on k {flags}")).0, Some(2), "{flags}");
    }
}

#[test]
fn too_little_memory_is_an_error_that_leaves_the_old_output() {
    let folder = Folder::with(&[("t.csv", &key_file(0..200_000)), ("out.csv", "precious")]);
    for memory in ["0", "4MiB"] {
        let message = folder
            .error(&format!("join t.csv t.csv --on k -o out.csv --threads 1 --memory {memory}"));
        assert!(
            message.starts_with("out of memory: ") && message.contains("--memory is"),
            "{message}"
        );
    }
    assert_eq!(fs::read_to_string(folder.path("out.csv")).unwrap(), "precious");
    assert_eq!(folder.names(), ["out.csv", "t.csv"]);
}

#[test]
fn auto_says_which_runtime_it_took() {
    let (status, output, notices) =
        Folder::with(&[("t.csv", "k\n1\n")]).run("scan t.csv --column k");
    assert_eq!((status, &*output), (Some(0), "k\n1\n"));
    assert!(runtimes().iter().any(|name| notices.contains(&format!("using the {name} runtime"))));
}
