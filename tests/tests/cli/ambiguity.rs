//! What a file leaves open is never guessed, and what is an identifier is never altered.

use std::fs;
use std::sync::Arc;

use arrow_array::{Decimal128Array, Int64Array, StringArray, TimestampMillisecondArray};

use crate::folder::Folder;

#[test]
fn a_message_names_the_flag_that_settles_it() {
    for (text, cause, flag, expected) in [
        ("v,w\n01/02/2024,a\n", "day or the month", "--date-order mdy", "2024-01-02"),
        ("v,w\n01/02/2024,a\n", "day or the month", "--type v=text", "01/02/2024"),
        ("v;w\n1.234;a\n", "fraction or thousands", "--decimal comma", "1234"),
        ("v,w\n\"1,234\",a\n", "fraction or thousands", "--decimal comma", "1.234"),
        ("v,w\n1.234,\"1,5\"\n", "fraction or thousands", "--decimal point", "1.234"),
        ("v,w\n13/01/2024,a\n01/13/2024,b\n", "the other way round", "--type v=text", "13/01/2024"),
    ] {
        let (folder, query) =
            (Folder::with(&[("t.csv", text)]), "query SELECT~max(v)~FROM~t --tables .");
        for message in [folder.error(query), folder.error("scan t.csv --column v")] {
            assert!(message.contains(cause) && message.contains(flag), "{message}");
        }
        assert_eq!(folder.native(&format!("{query} {flag}")), format!("max(v)\n{expected}\n"));
    }
}

#[test]
fn the_rest_of_a_file_can_settle_its_decimal_mark() {
    for (text, expected) in [
        ("v,w\n1.234,a\n", "1.234"),
        ("v,w\n\"1,200,000\",a\n(5),b\n", "1200000\n-5"),
        ("v,w\n\"1,234\",0.5\n", "1234"),
        ("v;w\n1.234;0,5\n", "1234"),
        ("v;w\n1,234;0,5\n", "1.234"),
    ] {
        let printed = Folder::with(&[("t.csv", text)]).native("query SELECT~v~FROM~t --tables .");
        assert_eq!(printed, format!("v\n{expected}\n"), "{text}");
    }
}

#[test]
fn identifiers_stay_as_they_are_even_where_they_are_also_numbers() {
    let text = "zip,phone,code,tax,release,name,part\n\
        01001,+49301,1e5,2.345.678,1.2.10,Nan,1001-1-2\n\
        1001,+33142,200,87.654.321,1.2.11,Inf,1002-1-3\n";
    let folder = Folder::with(&[("t.csv", text), ("u.csv", "zip\n1001\n")]);
    assert_eq!(folder.output("query SELECT~*~FROM~t --tables ."), text);
    let sums =
        "query SELECT~zip,sum(zip)~AS~s~FROM~t~WHERE~zip>1000~GROUP~BY~zip~ORDER~BY~1 --tables .";
    assert_eq!(folder.output(sums), "zip,s\n01001,1001\n1001,1001\n");
    assert!(folder.run(sums).2.contains("to sort it by number, pass --type zip=decimal"));
    let join = "query SELECT~count(*)~AS~n~FROM~t~JOIN~u~USING~(zip) --tables .";
    assert!(folder.run(join).2.contains("cannot mix text with integer"));
    assert_eq!(folder.output(&format!("{join} --type zip=text")), "n\n1\n");
    assert_eq!(folder.count("join t.csv u.csv --on zip --type zip=integer"), 2);
}

#[test]
fn one_stray_value_is_named_with_its_remedy() {
    let folder = Folder::with(&[("t.csv", "id,cost\n1,9\n2,n/a\n3,10\n")]);
    let sum = "query SELECT~sum(cost)~AS~s~FROM~t --tables .";
    for command in [sum, "query SELECT~max(cost)~FROM~t --tables .", "scan t.csv --column cost"] {
        let errors = folder.run(command).2;
        assert!(
            errors.contains("row 2 has \"n/a\"; if that means no value, pass --null n/a"),
            "{errors}"
        );
    }
    assert_eq!(folder.run(sum).0, Some(1));
    assert_eq!(folder.output(&format!("{sum} --null n/a")), "s\n19\n");
}

#[test]
fn keys_are_numbers_or_dates_only_where_both_sides_are() {
    for (left, right, matches) in [
        ("1.0\n20.0", "1\n20", 2),
        ("1\n1.0\n1.00", "1", 1),
        ("1.5\n2.25", "1.5\n3.5", 1),
        ("2.5\n0.30000000000000004", "2.5\n3", 1),
        ("true\nfalse", "TRUE", 1),
        ("\"1,234,567\"\n5", "1234567", 1),
        ("31.01.2024", "2024-01-31", 1),
        ("1/31/2024 1:30 PM", "2024-01-31T14:30:00+01:00", 1),
        ("1.2.10", "1.2.10\n01.02.10", 1),
        ("DE ", "DE", 0),
    ] {
        let folder = Folder::with(&[
            ("l.csv", &format!("k\n{left}\n")),
            ("r.csv", &format!("k\n{right}\n")),
        ]);
        for join in ["join l.csv r.csv --on k --count", "join r.csv l.csv --on k --count"] {
            assert_eq!(folder.native(join), format!("{matches}\n"), "{left} with {right}");
        }
    }
    let folder = Folder::with(&[("l.csv", "k\n1.10\n1.20\n"), ("r.csv", "k\n1.1\n1.2\n")]);
    assert!(folder.error("join l.csv r.csv --on k").contains("--type k=decimal makes them equal"));
    assert_eq!(
        ["decimal", "text"]
            .map(|kind| folder.count(&format!("join l.csv r.csv --on k --type k={kind}"))),
        [2, 0]
    );
    let folder = Folder::with(&[("l.csv", "k\n01/02/2024\n"), ("r.csv", "k\n02/01/2024\n")]);
    assert!(folder.error("join l.csv r.csv --on k").contains("--date-order"));
    let both = "join l.csv r.csv --on k --date-order dmy --date-order r.csv=mdy";
    assert_eq!(folder.output(both), "k\n01/02/2024\n");
}

#[test]
fn decimal_and_timestamp_keys_compare_by_value() {
    let folder = Folder::with(&[("t.csv", "price;at\n1,5;1970-01-02\n2;1970-01-03\n")]);
    let prices = Decimal128Array::from(vec![1500, 2000]).with_precision_and_scale(9, 3).unwrap();
    let times = TimestampMillisecondArray::from(vec![86_400_000, 2 * 86_400_000 + 1]);
    folder.write_parquet(
        "t.parquet",
        &[
            ("price", Arc::new(prices)),
            ("at", Arc::new(times)),
            ("n", Arc::new(Int64Array::from(vec![2, 1500]))),
            ("code", Arc::new(StringArray::from(vec!["002", "x"]))),
        ],
    );
    assert_eq!(folder.count("join t.csv t.parquet --on price"), 2);
    assert_eq!(folder.count("join t.csv t.parquet --on at"), 1);
    assert_eq!(folder.count("join t.parquet t.parquet --on price=n"), 1);
    assert_eq!(folder.count("join t.parquet t.parquet --on code=n --type n=text"), 0);
    assert!(
        folder
            .error("join t.parquet t.parquet --on code=n --type code=integer")
            .contains("row 2 has \"x\"")
    );
}

#[test]
fn repeated_and_missing_names_are_told_apart() {
    let folder = Folder::with(&[("t.csv", ",note,note,note_2\n0,a,b,c\n")]);
    assert_eq!(
        folder.output("scan t.csv --column column1"),
        "column1,note,note_3,note_2\n0,a,b,c\n"
    );
    assert!(folder.error("join t.csv t.csv --on NOTE").ends_with("give its number, 2 or 3"));
    assert_eq!(folder.count("join t.csv t.csv --on 2=note_3"), 0);
}

#[test]
fn other_kinds_of_file_are_named() {
    let folder = Folder::with(&[("parents.csv", "PARENT,PAR1\n1,2\n")]);
    assert_eq!(folder.count("scan parents.csv --column parent"), 1);
    let noise = Vec::from_iter((1..999_u32).map(|at| (at.wrapping_mul(0x9e37_79b1) >> 24) as u8));
    for (bytes, what) in [
        (&b"PK\x03\x04\x14\0\0\0"[..], "it is a workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "it is an old or encrypted Excel workbook"),
        (b"<?xml version=\"1.0\"?>\n", "it is XML"),
        (b"PARE\x40\0\0\0", "it is an encrypted Parquet file"),
        (b"age-encryption.org/v1\n", "it is encrypted with age"),
        (&noise, "it is neither text nor Parquet"),
    ] {
        fs::write(folder.path("t.csv"), bytes).unwrap();
        let message = folder.error("scan t.csv --column k");
        assert!(message.contains(what), "{message}");
    }
}

#[test]
fn rows_and_headers_have_limits() {
    let open = format!("k,v\n1,\"{}", "x\n".repeat(33 << 20));
    let folder = Folder::with(&[("open.csv", &open), ("wide.csv", &"a,".repeat(100_001))]);
    let errors = |name| folder.run(&format!("scan {name} --column k --runtime native")).2;
    assert!(
        errors("open.csv").contains("from line 2 on: a row is longer than the limit of 64 MiB")
    );
    assert!(errors("wide.csv").contains("more columns than the limit of 100000"));
}
