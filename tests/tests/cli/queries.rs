//! `query` and `bench tpch`, in every runtime.

use std::fs;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{
    Decimal128Array, DictionaryArray, Int32Array, Time64NanosecondArray, TimestampNanosecondArray,
    UInt64Array,
};
use serde_json::Value;

use crate::folder::{Folder, key_file, query, runtimes};

#[test]
fn files_and_folders_of_parts_are_tables() {
    let folder = Folder::with(&[(
        "people.csv",
        "Id,zip,born\n1,01001,1980-02-29\n2,1001,\n3,NA,2001-07-04\n",
    )]);
    fs::create_dir(folder.path("claims")).unwrap();
    for (name, text) in
        [("a.csv", "id,cost\n1,10\n1,0.25\n"), ("b.csv", "id,cost\n3,7.5\n"), ("_SUCCESS", "")]
    {
        fs::write(folder.path("claims").join(name), text).unwrap();
    }
    let sql = query(
        "SELECT zip, extract(year FROM born) AS year, sum(cost) FROM people LEFT JOIN claims USING (id) GROUP BY 1, 2 ORDER BY zip",
    );
    for tables in ["--tables .", "--table people=people.csv --table claims=claims"] {
        assert_eq!(
            folder.output(&format!("{sql} {tables}")),
            "zip,year,sum(cost)\n01001,1980,10.25\n1001,,\nNA,2001,7.50\n"
        );
    }
    assert_eq!(
        folder.output(&(query("SELECT count(*) AS n FROM claims") + " --tables .")),
        "n\n3\n"
    );
    assert_eq!(
        folder.output(&(query("SELECT * FROM people WHERE id > 9") + " --tables .")),
        "Id,zip,born\n"
    );

    fs::write(folder.path("claims/c.csv"), "key,price\n").unwrap();
    assert!(
        folder
            .error(&format!("{sql} --tables ."))
            .contains("c.csv has no column in common with a.csv")
    );
}

#[test]
fn parquet_types_come_through_and_one_that_cannot_matters_only_when_used() {
    let folder = Folder::with(&[]);
    folder.write_parquet(
        "t.parquet",
        &[
            ("big", Arc::new(UInt64Array::from(vec![u64::MAX, 1]))),
            (
                "price",
                Arc::new(
                    Decimal128Array::from(vec![Some(-150), None])
                        .with_precision_and_scale(30, 2)
                        .unwrap(),
                ),
            ),
            ("tag", Arc::new(["b", "a"].into_iter().collect::<DictionaryArray<Int8Type>>())),
            ("at", Arc::new(TimestampNanosecondArray::from(vec![1_000, 86_400_000_000_000]))),
            ("time", Arc::new(Time64NanosecondArray::from(vec![1, 2]))),
            ("n", Arc::new(Int32Array::from(vec![3, -4]))),
        ],
    );
    let sql = query(
        "SELECT big + 1 AS big, price * n AS total, tag, t.at, n < 0 AS owes FROM t ORDER BY tag",
    ) + " --tables .";
    let rows = "2,,a,1970-01-02T00:00:00,true\n18446744073709551616,-4.50,b,1970-01-01T00:00:00.000001,false\n";
    assert_eq!(folder.output(&sql), format!("big,total,tag,at,owes\n{rows}"));
    folder.output(&format!("{sql} -o out.parquet"));
    assert_eq!(folder.output(&(query("SELECT * FROM out") + " --tables .")), folder.output(&sql));
    assert!(
        folder
            .error(&(query("SELECT t.time FROM t") + " --tables ."))
            .contains("which a query cannot use")
    );
}

#[test]
fn a_long_result_keeps_its_order_and_a_failure_leaves_no_file() {
    let text = key_file((0..60_000).map(|row| format!("key {}", row * 7919 % 60_000)))
        + &"é".repeat(100_000)
        + "\n";
    let folder = Folder::with(&[("t.csv", &text)]);
    assert!(folder.output(&(query("SELECT k FROM t WHERE k LIKE '_%'") + " --tables .")) == text);
    let failing = query("SELECT CASE WHEN k LIKE 'é%' THEN CAST(k AS INT) END FROM t")
        + " --tables . -o out.csv";
    assert!(folder.error(&failing).starts_with("cannot read 'éé"));
    assert_eq!(folder.names(), ["t.csv"]);
}

/// Under `sim` a thread has a stack of 4 MiB.
#[test]
fn the_deepest_statements_fit_on_the_stack() {
    let folder = Folder::with(&[("t.csv", "k\n1\n")]);
    let nested = |open: &str, core: &str, close: &str, times| {
        format!("{}{core}{}", open.repeat(times), close.repeat(times))
    };
    let joins: String = (1..40).map(|n| format!(" LEFT JOIN t t{n} USING (k)")).collect();
    for sql in [
        format!("SELECT {} AS k FROM t", nested("CASE WHEN k > 0 THEN ", "k", " END", 32)),
        format!("SELECT {} AS k FROM t", nested("coalesce(- -", "k", ")", 22)),
        format!("SELECT {} AS k FROM t", nested("", "k", " + 0", 198)),
        format!("SELECT k FROM t WHERE {}", nested("", "k = 1", " OR k = 0", 900)),
        nested("SELECT max(k) AS k FROM (", "SELECT k FROM t", ")", 32),
        format!("SELECT k FROM t{joins}"),
    ] {
        assert_eq!(folder.output(&(query(&sql) + " --tables .")), "k\n1\n", "{sql:.70}");
    }
    assert!(
        folder.error(&query(&format!("SELECT 1{}", "+1".repeat(1990)))).ends_with("limit of 200")
    );
    assert!(
        folder
            .error(&query(&format!("SELECT {}1", "- ".repeat(900))))
            .contains("nested more deeply")
    );
}

fn tpch(arguments: &str, runtime: &str) -> Vec<Value> {
    let command = format!("bench tpch --runs 1 --format json --runtime {runtime} {arguments}");
    let (status, output, notices) = Folder::with(&[]).with_large_heap().run(&command);
    assert!(status == Some(0) && notices.contains("not comparable to official TPC-H"), "{notices}");
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn tpch_gives_the_published_answers() {
    let results = tpch("--scale 1", if runtimes().len() > 1 { "emulated" } else { "native" });
    let checked = results.iter().filter(|result| result["is_published_answer"] == true);
    assert_eq!((checked.count(), results.len()), (2 * 22, 2 * 26));
}

#[test]
fn tpch_gives_one_answer_in_every_runtime() {
    let checksums = |runtime| {
        tpch("--scale 0.1", runtime)
            .iter()
            .map(|r| r["checksum"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    let native = checksums("native");
    assert!(native.chunks(2).all(|pair| pair[0] == pair[1]));
    runtimes()[1..].iter().for_each(|runtime| assert_eq!(checksums(runtime), native, "{runtime}"));
}
