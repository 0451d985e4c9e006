//! Tables of many files: parts that differ, `key=value` folders and patterns, plain and encrypted.

use std::fs;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, NullArray,
    StringArray, TimestampMicrosecondArray, TimestampMillisecondArray,
};

use crate::folder::{Folder, query};

const KEY: (&str, &str) = ("key", "00000000000000000000000000000007");
const VISITS: &str = "id,year,ward,paid,cost\n\
    1,2023,a/b=c,true,1.50\n\
    2,2024,007,false,2.25\n\
    3,,__HIVE_DEFAULT_PARTITION__,,\n\
    4,2024,\"\",true,4.00\n\
    5,2024,../..,true,5.00\n";

fn decimal(cell: i128, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(vec![cell]).with_precision_and_scale(9, scale).unwrap())
}

/// Encrypts each of the parts `names` of `t` by itself, into `e`.
fn encrypt_each(folder: &Folder, names: &[&str]) {
    for name in names {
        folder.new_path(&format!("e/{name}"));
        folder.native(&format!("encrypt t/{name} -o e/{name} --key key"));
    }
}

#[test]
fn parts_are_matched_by_name_and_widened_by_every_reader() {
    let folder = Folder::with(&[KEY, ("t/empty.parquet", ""), ("t/_SUCCESS", "")]);
    folder.write_parquet(
        "t/a.parquet",
        &[
            ("n", Arc::new(Int32Array::from(vec![1]))),
            ("at", Arc::new(TimestampMillisecondArray::from(vec![1]))),
            ("price", decimal(105, 1)),
            ("x", Arc::new(Int64Array::from(vec![3]))),
            ("note", Arc::new(NullArray::new(1))),
        ],
    );
    folder.write_parquet(
        "t/b.parquet",
        &[
            ("PRICE", decimal(1025, 2)),
            ("added", Arc::new(StringArray::from(vec!["new"]))),
            ("note", Arc::new(StringArray::from(vec!["é"]))),
            ("x", Arc::new(Float64Array::from(vec![0.5]))),
            ("at", Arc::new(TimestampMicrosecondArray::from(vec![1]))),
            ("n", Arc::new(Int64Array::from(vec![1 << 40]))),
        ],
    );
    folder.write_parquet(
        "t/c.parquet",
        &[("at", Arc::new(Date32Array::from(vec![1]))), ("n", Arc::new(Int32Array::from(vec![2])))],
    );
    encrypt_each(&folder, &["a.parquet", "b.parquet", "c.parquet"]);
    let expected = "n,at,price,x,note,added\n\
        1,1970-01-01T00:00:00.001,10.50,3.0,,\n\
        1099511627776,1970-01-01T00:00:00.000001,10.25,0.5,é,new\n\
        2,1970-01-02T00:00:00,,,,\n";
    let commands = [
        "query SELECT~*~FROM~t --table t=t",
        "query SELECT~*~FROM~t --table t=e --key t=key",
        "scan t --column n",
        "decrypt e --key key",
    ];
    commands.iter().for_each(|command| assert_eq!(folder.output(command), expected, "{command}"));
    for test in ["price = 10.5", "t.at > '1970-01-01 12:00:00'", "added = 'new'"] {
        let count = query(&format!("SELECT count(*) AS n FROM t WHERE {test}")) + " --table t=t";
        assert_eq!(folder.output(&count), "n\n1\n", "{test}");
    }

    for (column, cause) in [
        (
            Arc::new(StringArray::from(vec!["1"])) as ArrayRef,
            "column \"x\" is float in b.parquet, but text in d.parquet",
        ),
        (Arc::new(Int64Array::from(vec![(1 << 53) + 1])), "column \"x\""),
    ] {
        folder.write_parquet("t/d.parquet", &[("x", column)]);
        encrypt_each(&folder, &["d.parquet"]);
        for command in commands {
            let (status, _, errors) = folder.run(command);
            assert!(
                status == Some(1) && errors.lines().last().unwrap().contains(cause),
                "{command}: {errors}"
            );
        }
        assert_eq!(folder.output("query SELECT~count(n)~FROM~t --table t=t"), "count(n)\n3\n");
    }
}

#[test]
fn parts_of_text_have_one_schema() {
    let folder = Folder::with(&[
        KEY,
        ("t/y=2023/a.csv", "id,price,zip\n1,10.5,10115\n"),
        ("t/y=2024/a.csv", "zip;note;ID;price\n01067;\"\";2;10.25\n"),
        ("t/y=2024/b.csv", ""),
    ]);
    let expected = "id,price,zip,note,y\n1,10.50,10115,,2023\n2,10.25,01067,\"\",2024\n";
    assert_eq!(folder.output("query SELECT~*~FROM~t --tables ."), expected);
    folder.native("encrypt t -o e.parquet --key key");
    assert_eq!(folder.native("decrypt e.parquet --key key"), expected);
    assert_eq!(folder.count("join t t --on y"), 2);
}

#[test]
fn a_folder_called_null_is_null_among_numbers_alone() {
    let folder = Folder::with(&[
        ("t/y=10/w=a/p", "k\n1\n"),
        ("t/y=NULL/w=NULL/p", "k\n2\n"),
        ("t/y=9/w=a/p", "k\n3\n"),
    ]);
    let sql = query("SELECT max(y) AS y, count(y) AS n, count(w) AS m FROM t") + " --table t=t";
    assert_eq!(folder.output(&sql), "y,n,m\n10,2,3\n");
}

#[test]
fn patterns_pick_parts_and_what_is_no_table_is_refused() {
    let folder = Folder::with(&[
        ("t/y=1/a.csv", "k\n1\n"),
        ("t/y=1/_tmp/a.csv", "k\n9\n"),
        ("t/y=2/a.csv", "k\n2\n"),
        ("t/y=2/b.txt", "k\n3\n"),
        ("u/2024/01/a.csv", "k\n4\n"),
        ("[a].csv", "k\n5\n"),
        ("d/_delta_log/0.json", "{}"),
        ("d/a.csv", "k\n6\n"),
    ]);
    let scan = |path: &str| format!("scan {path} --column k");
    for (path, rows) in [
        ("t/**/*.csv", "k,y\n1,1\n2,2\n"),
        ("./t/y=2/*", "k,y\n2,2\n3,2\n"),
        ("t/y=[2-9]", "k,y\n2,2\n3,2\n"),
        ("t/y=1", "k\n1\n"),
        ("u/*/*/?.csv", "k\n4\n"),
        ("[a].csv", "k\n5\n"),
    ] {
        assert_eq!(folder.native(&scan(path)), rows, "{path}");
    }
    for (path, cause) in [
        ("t/*.csv", "no file with any bytes matches"),
        ("u", "give a pattern such as 'u/**/*.parquet'"),
        ("d", "Delta Lake"),
        ("d/*.csv", "Delta Lake"),
        ("[tu]/**/a.csv", "is in other key=value folders than"),
        ("t/**/*.csv -o t/y=1/new.csv", "it would become a part"),
        ("t -o t/y=1/new.csv", "it would become a part"),
    ] {
        let message = folder.error(&scan(path));
        assert!(message.contains(cause), "{path}: {message}");
    }
}

#[test]
fn only_the_folders_that_a_statement_needs_are_read() {
    let folder = Folder::with(&[KEY]);
    let names =
        ["d=2024-01-31/w=a/p", "d=2024-02-29/w=b%20c/p", "d=__HIVE_DEFAULT_PARTITION__/w=a/p"];
    for (k, name) in (1..).zip(names) {
        folder.write_parquet(&format!("t/{name}"), &[("k", Arc::new(Int64Array::from(vec![k])))]);
    }
    encrypt_each(&folder, &names);
    for table in ["t", "e"] {
        let path = folder.path(&format!("{table}/{}", names[0]));
        let mut bytes = fs::read(&path).unwrap();
        bytes[8..30].fill(0xff);
        fs::write(path, bytes).unwrap();
        let key = if table == "e" { " --key t=key" } else { "" };
        let sum = |test: &str| {
            format!(
                "{} --table t={table}{key}",
                query(&format!("SELECT sum(k) AS s FROM t WHERE {test}"))
            )
        };
        for (test, expected) in [
            ("w = 'b c'", 2),
            ("d > '2024-01-31'", 2),
            ("d IS NULL", 3),
            ("extract(month FROM d) = 2 OR d IS NULL", 5),
            ("w LIKE 'b%' AND k < 9", 2),
            ("w NOT IN ('a', 'z')", 2),
        ] {
            assert_eq!(folder.output(&sum(test)), format!("s\n{expected}\n"), "{test}");
        }
        for test in ["w = 'a'", "w = 'b c' OR k = 1", "d IS NOT NULL"] {
            assert!(folder.error(&sum(test)).starts_with("cannot read"), "{test}");
        }
    }
}

#[test]
fn encrypt_writes_folders_and_adds_to_them() {
    const ALL: &str = "query SELECT~*~FROM~t~ORDER~BY~id --table t=e --key t=key";
    let folder = Folder::with(&[KEY, ("other", &"1".repeat(32)), ("t.csv", VISITS)]);
    let encrypt = "encrypt t.csv -o e --key key";
    folder.native(&format!("{encrypt} --partition-by year,ward,paid"));
    assert!(folder.path("e/year=2023/ward=a%2Fb%3Dc/paid=true/part-00000.parquet").is_file());
    assert_eq!(folder.output(ALL), VISITS);
    let decrypted = folder.native("decrypt e --key key");
    let mut lines = Vec::from_iter(decrypted.split_inclusive('\n'));
    lines[1..].sort_unstable();
    assert_eq!(lines.concat(), VISITS);

    let id = folder.native("identity e --key key");
    for (text, flags, cause) in [
        (VISITS, "", "--append adds to the table"),
        (VISITS, " --append --partition-by ward", "it is partitioned otherwise"),
        (
            "id,year,ward,paid\nx,2025,a,true\n",
            " --append",
            "column \"id\" is integer in the table, but text in the new rows",
        ),
        ("id,ward,paid\n6,a,true\n", " --append", "has no column \"year\""),
        ("id,year,ward,paid\n6,2025,a,true\n7,2025\n", " --append", "line 3"),
    ] {
        fs::write(folder.path("t.csv"), text).unwrap();
        let message = folder.error(&format!("{encrypt}{flags}"));
        assert!(message.contains(cause), "{message}");
    }
    fs::write(
        folder.path("t.csv"),
        "paid,ward,year,cost,id\nfalse,007,2024,6.125,6\ntrue,12,2025,7,7\n",
    )
    .unwrap();
    assert!(folder.error("encrypt t.csv -o e --key other --append").contains("a key is wrong"));
    assert_eq!(folder.native("identity e --key key"), id);
    folder.native(&format!("{encrypt} --append --decimal point"));
    assert!(
        folder
            .output(ALL)
            .ends_with("5,2024,../..,true,5.000\n6,2024,007,false,6.125\n7,2025,12,true,7.000\n")
    );
    assert_eq!(
        (folder.names(), fs::read_dir(folder.path("e")).unwrap().count()),
        (["e", "key", "other", "t.csv"].map(String::from).into(), 4)
    );

    fs::rename(folder.path("e/year=2023"), folder.path("e/year=2022")).unwrap();
    for command in [ALL, "decrypt e --key key"] {
        assert!(
            folder
                .error(command)
                .contains("has been moved: it was written for the folder year=2023")
        );
    }
}

#[test]
fn no_addition_makes_a_table_unreadable() {
    for (old, new) in
        [("9999-12-31 00:00:00", "2023-03-01T10:00:00.1234567"), ("9007199254740993", "1.5e-30")]
    {
        for (old, new) in [(old, new), (new, old)] {
            let folder = Folder::with(&[
                KEY,
                ("a.csv", &format!("v\n{old}\n")),
                ("b.csv", &format!("v\n{new}\n")),
            ]);
            folder.native("encrypt a.csv -o e/ --key key");
            assert!(
                folder
                    .error("encrypt b.csv -o e --key key --append")
                    .contains("no type holds both")
            );
            assert_eq!(folder.native("decrypt e --key key").lines().count(), 2);
        }
    }
    let folder = Folder::with(&[KEY, ("a.csv", "y,v\n1,007\n"), ("b.csv", "y,v\n2,12\n")]);
    folder.native("encrypt a.csv -o e --key key --partition-by y");
    assert!(
        folder.error("encrypt a.csv -o e/y=1 --key key --append").contains("it is within a table")
    );
    folder.native("encrypt b.csv -o e --key key --append");
    assert_eq!(folder.output("query SELECT~sum(v)~FROM~t --table t=e --key t=key"), "sum(v)\n19\n");
}

#[test]
fn a_table_with_too_many_folders_or_no_rows_leaves_what_it_should() {
    let rows = String::from_iter((0..10_001).map(|row| format!("{row},x\n")));
    let folder = Folder::with(&[KEY, ("t.csv", &format!("k,v\n{rows}")), ("none.csv", "k,v\n")]);
    assert!(
        folder
            .error("encrypt t.csv -o e --key key --partition-by k")
            .contains("the limit of 10000")
    );
    assert!(
        folder
            .error("encrypt t.csv -o e --key key --partition-by k,v")
            .contains("must stay in the files")
    );
    assert_eq!(folder.names(), ["key", "none.csv", "t.csv"]);
    folder.native("encrypt none.csv -o e --key key --partition-by k");
    assert_eq!(folder.output("query SELECT~*~FROM~t --table t=e --key t=key"), "k,v\n");
}

/// Owners keep such folders, and policies their ids.
#[test]
fn a_stored_folder_still_opens_and_has_its_id() {
    let (folder, fixtures) = (Folder::with(&[]), concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures"));
    fs::copy(format!("{fixtures}/encrypted-1/key"), folder.path("key")).unwrap();
    for part in
        ["seen=2024-02-29/part-00000.parquet", "seen=__HIVE_DEFAULT_PARTITION__/part-00000.parquet"]
    {
        fs::copy(
            format!("{fixtures}/encrypted-folder-1/t/{part}"),
            folder.new_path(&format!("t/{part}")),
        )
        .unwrap();
    }
    let all = query("SELECT *, zip + 1 AS next FROM t") + " --table t=t --key t=key";
    assert_eq!(
        folder.output(&all),
        "seen,zip,cost,next\n2024-02-29,01067,1.50,1068\n,20095,,20096\n"
    );
    assert!(folder.native("describe t --key key").contains("with a decimal comma"));
    let id = fs::read_to_string(format!("{fixtures}/encrypted-folder-1/id.txt")).unwrap();
    assert_eq!(folder.native("identity t --key key"), id);
}
