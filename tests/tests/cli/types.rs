//! One schema for a file: every command gives a column the same type, or stops at the same question.

use std::sync::Arc;

use arrow_array::{Float32Array, Int64Array, TimestampMillisecondArray, TimestampNanosecondArray};
use arrow_schema::{DataType, TimeUnit};

use crate::data;
use crate::folder::{Folder, query};

const ENCRYPT: &str = "encrypt t.csv -o t.parquet --key key";
const IMPORT: &str = "db :memory: SELECT~1 --import t=t.csv";

fn with(text: &str) -> Folder {
    Folder::with(&[("t.csv", text), ("key", &"7".repeat(64))])
}

/// The rows that `sql` gives on `t.csv` with `flags`, and must also give on its encrypted copy.
#[track_caller]
fn answer(folder: &Folder, sql: &str, flags: &str) -> String {
    let plain = folder.output(&format!("{} --table t=t.csv{flags}", query(sql)));
    let schema = folder.native(&format!("{ENCRYPT}{flags}"));
    assert_eq!(folder.output(&format!("{} --table t=t.parquet --key t=key", query(sql))), plain);
    assert_eq!(folder.native(&format!("describe t.csv{flags}")), schema);
    assert_eq!(folder.native("describe t.parquet --key key"), schema);
    plain.split_once('\n').unwrap().1.trim_end().replace('\n', "/")
}

/// Each of `statements` must stop and name all `flags`, as must all that would store the table.
#[track_caller]
fn assert_stops(folder: &Folder, statements: &[&str], flags: &[&str]) {
    let queries = statements.iter().map(|sql| query(sql) + " --table t=t.csv");
    for command in queries.chain([ENCRYPT, IMPORT].map(String::from)) {
        let (status, output, errors) = folder.run(&format!("{command} --runtime native"));
        let error = errors.lines().last().unwrap_or_default();
        assert!(status == Some(1) && output.is_empty(), "{command}: {output}");
        assert!(flags.iter().all(|flag| error.contains(flag)), "{command}: {errors}");
    }
    assert!(!folder.path("t.parquet").exists());
    assert!(folder.native("describe t.csv").contains(flags[0]));
}

#[test]
fn two_spellings_of_a_number_never_become_one_value() {
    for values in [
        "250.1\n250.10\n486",
        "\"1,1\"\n\"1,10\"\n2",
        "250\n250.0\n2",
        "1.5e+3\n1500\n2",
        "\"1,000.5\"\n1000.5\n2",
        ".5\n0.5\n2",
    ] {
        let folder = with(&format!("v\n{values}\n"));
        let distinct = "SELECT count(DISTINCT v) AS n FROM t";
        assert_eq!(folder.output(&(query(distinct) + " --table t=t.csv")), "n\n3\n");
        assert_eq!(folder.count("join t.csv t.csv --on v"), 3);
        assert_stops(
            &folder,
            &["SELECT max(v) FROM t", "SELECT * FROM t WHERE v = 2"],
            &["--type v=text"],
        );
        assert_eq!(answer(&folder, distinct, " --type v=text"), "3");
        assert_eq!(answer(&folder, distinct, " --type v=decimal"), "2");
    }
    // The question does not matter to a sum.
    let sum = query("SELECT sum(v) AS s FROM t") + " --table t=t.csv";
    assert_eq!(with("v\n7.5\n7.50\n").output(&sum), "s\n15.00\n");
}

#[test]
fn numbers_that_one_program_or_a_person_would_write_stay_numbers() {
    for (values, expected) in [
        ("10.5\n10.25\n3.0", "10.50"),
        ("10.50\n7.5\n3", "10.50"),
        ("0\n0.00\n-0.0\n9.25", "9.25"),
        ("1e-05\n10.5\nNaN", "NaN"),
    ] {
        assert_eq!(answer(&with(&format!("v\n{values}\n")), "SELECT max(v) FROM t", ""), expected);
    }
}

#[test]
fn a_point_that_may_separate_thousands_is_a_question() {
    for text in ["v\n1.234\n12.500\n950\n", "k,v\na,13.734\nb,950\n"] {
        let folder = with(text);
        assert_stops(&folder, &["SELECT sum(v) FROM t"], &["--decimal"]);
        assert!(folder.error("scan t.csv --column v").contains("--decimal"));
        assert_eq!(answer(&folder, "SELECT sum(v) FROM t", " --decimal comma"), "14684");
        assert_eq!(answer(&folder, "SELECT sum(v) FROM t", " --decimal point"), "963.734");
    }
}

#[test]
fn a_marker_among_values_is_a_question_and_a_word_is_not() {
    for (values, marker, greatest) in [
        ("9\nb,100", "NA", "100"),
        ("9.5\nb,10.5", "-", "10.5"),
        ("9\nb,100", "#DIV/0!", "100"),
        ("31/01/2024\nb,01/02/2024", "NULL", "2024-02-01"),
        ("2024-01-31\nb,2024-02-01", "0000-00-00", "2024-02-01"),
        ("14/03/1958\nb,02/11/1990", "pending", "1990-11-02"),
        ("true\nb,false", "\\N", "true"),
    ] {
        let folder = with(&format!("k,v\na,{values}\nc,{marker}\n"));
        let ordering = [
            "SELECT max(v) FROM t",
            "SELECT k FROM t WHERE v > '1'",
            "SELECT k FROM t WHERE v = '2024-02-01'",
            "SELECT * FROM (SELECT DISTINCT v FROM t LIMIT 9) ORDER BY v",
        ];
        assert_stops(&folder, &ordering, &["--null", "--type"]);
        assert_eq!(
            folder.output(&(query("SELECT * FROM t") + " --table t=t.csv")),
            folder.text("t.csv")
        );
        assert_eq!(answer(&folder, ordering[0], &format!(" --null {marker}")), greatest);
    }
    let results = with("k,v\na,9\nb,100\nc,NA\nd,negative\n");
    assert_eq!(answer(&results, "SELECT max(v), count(v) FROM t", ""), "negative,4");
    for values in ["1O0\n9\n8", "9\n8\n1O0"] {
        let notices = with(&format!("v\n{values}\n")).run(IMPORT).2;
        assert!(notices.contains("has \"1O0\", among numbers"), "{notices}");
    }
}

#[test]
fn a_unit_is_dropped_only_on_request() {
    let folder = with("v\n$9.50\n\"$1,000.00\"\n-$3.00\n");
    assert_stops(&folder, &["SELECT max(v) FROM t"], &["--type v=decimal"]);
    assert_eq!(answer(&folder, "SELECT sum(v) FROM t", " --type v=decimal"), "1006.50");
    assert!(
        with("v\n$9\n€9\n")
            .error(&format!("{ENCRYPT} --type v=decimal"))
            .contains("different units")
    );
}

#[test]
fn a_year_of_two_digits_never_lands_in_the_future_by_a_guess() {
    const OLD: &str = "SELECT count(*) FROM t WHERE born < '1970-01-01'";
    let folder = with("born\n14/03/68\n02/11/90\n");
    assert_stops(&folder, &[OLD], &["--date-order"]);
    assert!(folder.error(&format!("{ENCRYPT} --date-order dmy")).contains("--earliest-year"));
    assert_eq!(answer(&folder, OLD, " --date-order dmy --earliest-year 1930"), "1");
    assert_eq!(answer(&with("born\n14/03/69\n02/11/01\n"), OLD, " --date-order dmy"), "1");
    assert!(
        with("born\n03/14/1958\n")
            .error(&format!("{ENCRYPT} --date-order dmy"))
            .contains("no date in that")
    );
}

#[test]
fn dates_never_compare_as_text() {
    const LATER: &str = "SELECT count(*) FROM t WHERE v > '2023-03-01 12:00:00'";
    for value in ["2023-03-01t10:00:00z", "01MAR2023:10:00:00", "\"Wed, 01 Mar 2023 10:00:00 GMT\""]
    {
        assert_eq!(answer(&with(&format!("v\n{value}\n")), LATER, ""), "0", "{value}");
    }
    for value in ["3/14/2022 10:00 EST", "2023-03-01T10:00:00+01:00[Europe/Paris]"] {
        assert_stops(&with(&format!("v\n{value}\n")), &[LATER], &["--type v=text"]);
    }
}

#[test]
fn digits_below_a_microsecond_are_kept() {
    let folder = with("t\n2023-03-01T10:00:00.1234567Z\n2023-03-01T10:00:00.1234568Z\n");
    for (test, rows) in [
        ("t > '2023-03-01 12:00:00'", "0"),
        ("t > '2023-03-01 10:00:00.1234567'", "1"),
        ("t = TIMESTAMP '2023-03-01 10:00:00.1234568'", "1"),
        ("t BETWEEN DATE '0001-01-01' AND '9999-12-31'", "2"),
        ("t + INTERVAL '200000 days' > t + INTERVAL '1' MONTH", "2"),
        ("CAST(t - INTERVAL '11' HOUR AS DATE) = '2023-02-28' AND extract(hour FROM t) = 10", "2"),
    ] {
        assert_eq!(
            answer(&folder, &format!("SELECT count(*) FROM t WHERE {test}"), ""),
            rows,
            "{test}"
        );
    }
    assert_eq!(answer(&folder, "SELECT min(t) FROM t", ""), "2023-03-01T10:00:00.123456700");
    assert_stops(
        &with("t\n2023-03-01T10:00:00.1234567\n0001-01-01T00:00:00\n"),
        &["SELECT t FROM t"],
        &["--null"],
    );
}

#[test]
fn text_such_as_007_is_a_number_where_one_is_needed_also_when_encrypted() {
    let folder = with("zip,n\n007,1\n1001,2\n01001,3\n");
    assert_eq!(
        answer(&folder, "SELECT sum(zip), count(DISTINCT zip) FROM t WHERE zip > 7", ""),
        "2002,2"
    );
    assert_eq!(
        answer(&folder, "SELECT zip + 1 FROM (SELECT zip FROM t ORDER BY n LIMIT 1)", ""),
        "8"
    );
    folder.native("decrypt t.parquet --key key -o plain.parquet");
    assert_eq!(
        folder.output(&(query("SELECT sum(zip) AS s FROM t") + " --table t=plain.parquet")),
        "s\n2009\n"
    );
}

#[test]
fn describe_shows_what_was_decided_also_once_it_is_encrypted() {
    let folder = with(
        "Payments\nzip;paid;amount;rate\n01067;14.03.2025;1.280,50;1\n04109;02.03.2025;96,40;2\n",
    );
    let (types, notes) =
        (" --type rate=decimal(5,2)", ["separated by ';'", "skipping what is above the header"]);
    let expected = "column,type,note\n\
        zip,text,\"row 1 has \"\"01067\"\", which may be an identifier; to sort it by number, pass --type zip=decimal\"\n\
        paid,date,day first\n\
        amount,\"decimal(18,2)\",with a decimal comma\n\
        rate,\"decimal(5,2)\",as declared\n";
    assert_eq!(folder.native(&format!("{ENCRYPT}{types}")), expected);
    for command in [&format!("describe t.csv{types}"), "describe t.parquet --key key"] {
        let (_, output, errors) = folder.run(command);
        assert!(
            output == expected && notes.iter().all(|note| errors.contains(note)),
            "{output}{errors}"
        );
    }
    assert!(folder.error("describe t.parquet").contains("--key"));
    for too_small in ["decimal(5,2)", "decimal(9,0)"] {
        let (status, _, errors) = folder.run(&format!("{ENCRYPT} --type amount={too_small}"));
        assert!(
            status == Some(1) && errors.contains("without rounding, but row 1 has"),
            "{errors}"
        );
    }
    assert_eq!(folder.run("describe t.csv --type rate=decimal(2,3)").0, Some(2));
}

/// `t.parquet` with these flags is read by the enclave, and by the host.
const BOTH_READERS: [&str; 2] = [" --table t=t.parquet", " --table t=t.parquet --type k=integer"];

#[test]
fn a_float_of_32_bits_equals_what_it_prints_as() {
    let folder = Folder::with(&[]);
    let floats = Float32Array::from(vec![0.1, 2.7, 9.5]);
    folder.write_parquet(
        "t.parquet",
        &[("k", Arc::new(Int64Array::from(vec![1, 2, 3]))), ("x", Arc::new(floats))],
    );
    assert_eq!(folder.count("scan t.parquet --column x --max 2.7"), 2);
    for table in BOTH_READERS {
        let sql = "SELECT count(k) AS n, max(x) AS x, min(-x) AS y, CAST(max(x) AS TEXT) AS z FROM t WHERE x <= 2.7 AND x IN (CAST(1e-1 AS REAL), '2.7')";
        assert_eq!(folder.output(&(query(sql) + table)), "n,x,y,z\n2,2.7,-2.7,2.7\n");
        // As DuckDB has it.
        assert_eq!(
            folder.output(&(query("SELECT sum(x) AS s FROM t WHERE k > 0") + table)),
            "s\n12.300000049173832\n"
        );
    }
}

#[test]
fn timestamps_keep_their_nanoseconds_and_their_mark_of_utc() {
    let folder = Folder::with(&[]);
    let nanos =
        TimestampNanosecondArray::from(vec![1_677_664_800_000_000_001, 1_677_664_800_000_000_000]);
    let zoned = TimestampMillisecondArray::from(vec![0, 1]).with_timezone("Asia/Tokyo");
    folder.write_parquet(
        "t.parquet",
        &[
            ("k", Arc::new(Int64Array::from(vec![1, 2]))),
            ("fine", Arc::new(nanos.clone())),
            ("zoned", Arc::new(zoned)),
        ],
    );
    for table in BOTH_READERS {
        let sql = "SELECT count(DISTINCT fine) AS n, max(zoned) AS z FROM t WHERE k > 0";
        assert_eq!(folder.output(&(query(sql) + table)), "n,z\n2,1970-01-01T00:00:00.001\n");
        folder.output(&(query("SELECT * FROM t") + table + " -o out.parquet"));
        let written = folder.read_parquet("out.parquet");
        assert_eq!(**written.column(1), nanos);
        assert_eq!(
            written.column(2).data_type(),
            &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        );
    }
}

#[test]
fn repeated_names_are_changed_in_parquet_as_a_join_changes_them() {
    let folder = Folder::with(&[("a.csv", "id,v\n1,x\n"), ("b.csv", "id,v\n1,y\n")]);
    folder.output(&(query("SELECT * FROM a JOIN b ON a.id = b.id") + " --tables . -o out.parquet"));
    assert_eq!(folder.output("scan out.parquet --column id"), "id,v,id_right,v_right\n1,x,1,y\n");
}

#[test]
fn real_files_need_no_flag() {
    let paths = ["synthea", "ourairports"].into_iter().filter_map(data::files).flatten();
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "csv")) {
        let folder = with(&std::fs::read_to_string(&path).unwrap());
        let rows = csv::Reader::from_path(&path).unwrap().records().count();
        let all = folder.native(&(query("SELECT * FROM t") + " --table t=t.csv"));
        folder.native(ENCRYPT);
        assert!(
            folder.native(&(query("SELECT * FROM t") + " --table t=t.parquet --key t=key")) == all,
            "{path:?}"
        );
        let count = IMPORT.replace("SELECT~1", "SELECT~count(*)~AS~n~FROM~t");
        assert_eq!(folder.native(&count), format!("n\n{rows}\n"), "{path:?}");
    }
}

#[test]
fn an_import_tells_once_of_each_column_with_nan() {
    let folder = with("a,b,c\nNaN,1.5,1.5\nNaN,NaN,2.5\n0.5,NaN,3.5\n");
    let (status, output, errors) = folder.run(
        "db :memory: SELECT~count(a)||count(b)||count(c)~AS~n~FROM~t --import t=t.csv --runtime native",
    );
    assert_eq!((status, &*output), (Some(0), "n\n113\n"), "{errors}");
    let told = Vec::from_iter(errors.lines().filter(|line| line.contains("has NaN")));
    assert!(matches!(told[..], [a, b] if a.contains("\"a\"") && b.contains("\"b\"")), "{errors}");
}
