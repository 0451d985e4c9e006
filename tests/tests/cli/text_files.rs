//! CSV files that tools commonly misread.

use crate::folder::{Folder, key_file};

#[test]
fn leading_zeros_make_a_different_key_and_survive() {
    let folder = Folder::with(&[("l.csv", "k\n01001\n1001\n"), ("r.csv", "k\n1001\n")]);
    assert_eq!(folder.output("join l.csv r.csv --on k --how anti"), "k\n01001\n");
    let (_, _, notices) = folder.run("join l.csv r.csv --on k --runtime native");
    let expected = "comparing keys as text, because in column \"k\" of l.csv row 1 has \"01001\"";
    assert_eq!(notices, format!("sealstone: {expected}\nsealstone: auto chose a merge\n"));
}

#[test]
fn long_numbers_are_never_rounded() {
    for stem in ["1234567890123456789", "123456789012345678901234"] {
        let [a, b] = [0, 1].map(|digit| format!("{stem}{digit}"));
        let folder = Folder::with(&[("l.csv", &key_file([&a, &b])), ("r.csv", &key_file([&b]))]);
        assert_eq!(folder.output("join l.csv r.csv --on k"), key_file([&b]));
    }
}

#[test]
fn only_an_empty_field_is_null() {
    let folder = Folder::with(&[("t.csv", "k,v\nNA,1\nNULL,2\n,3\n\"\",4\n")]);
    let join = "join t.csv t.csv --on k --how semi";
    assert_eq!(folder.output(join), "k,v\nNA,1\nNULL,2\n\"\",4\n");
    assert_eq!(folder.output(&format!("{join} --null=")), "k,v\nNA,1\nNULL,2\n");
    // A writer that quotes everything has no other way to write NULL.
    let folder = Folder::with(&[("t.csv", "\"k\",\"v\"\n\"NA\",\"1\"\n\"\",\"4\"\n")]);
    assert_eq!(folder.output(join), "k,v\nNA,1\n");
}

#[test]
fn types_come_from_the_whole_column() {
    for last in ["9999999999999", "n/a"] {
        let column = format!("{}{last}\n", key_file(0..50_000));
        let folder = Folder::with(&[("l.csv", &column), ("r.csv", &key_file(["3", last]))]);
        assert_eq!(folder.output("join l.csv r.csv --on k"), key_file(["3", last]));
    }
}

#[test]
fn a_mark_and_a_quoted_header_are_read_as_written() {
    let folder =
        Folder::with(&[("t.csv", "\u{feff}\"name, full\",a=b\r\n\"Doe, \"\"J\"\"\r\nJr\",1")]);
    let expected = "\"name, full\",a=b\n\"Doe, \"\"J\"\"\r\nJr\",1\n";
    assert_eq!(folder.output("join t.csv t.csv --on name,~full --on a=b"), expected);
}
