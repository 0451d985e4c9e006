//! Statements, scripts, imports and the shell.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use arrow_array::{Decimal128Array, TimestampMillisecondArray};
use arrow_schema::DataType;

use super::{KEY, Shell, db};
use crate::folder::{Folder, runtimes};
use crate::terminals::{heed_ctrl_c, terminal, wait_for};

#[test]
fn rows_are_printed_as_query_prints_them() {
    let folder = Folder::with(&[("t.csv", "n,x,s\n1,0.1,\"a,b\"\n,1e300,=1\n-3,,é\n")]);
    let expected = folder.native("query SELECT~*~FROM~t --tables . --excel-safe");
    assert_eq!(
        folder.output(&db(":memory:", "SELECT * FROM t", "--import t=t.csv --excel-safe")),
        expected
    );
    let mixed = "SELECT 1 v UNION ALL VALUES (2.0), (''), (NULL), (x'ff'); SELECT 1 w WHERE 0";
    assert_eq!(folder.output(&db(":memory:", mixed, "")), "v\n1\n2.0\n\"\"\n\"\"\n\\xff\nw\n");

    assert_eq!(folder.output(&db(":memory:", "PRAGMA WARM_MODE", "")), "warm_mode\npinning\n");
    assert!(folder.error(&db(":memory:", "oops", "-o absent/a.csv")).contains("cannot write"));

    let numbers = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50000) SELECT i, iif(i < 50000, i, 0.5) x FROM n";
    folder.output(&db(":memory:", numbers, "-o n.parquet"));
    let batch = folder.read_parquet("n.parquet");
    assert_eq!(
        (batch.num_rows(), batch.column(0).data_type(), batch.column(1).data_type()),
        (50_000, &DataType::Int64, &DataType::Float64)
    );
    assert!(
        folder.error(&db(":memory:", "SELECT 1; SELECT 2", "-o two.csv")).contains("one result")
    );
}

/// An image has its own functions for strings, sorting and logarithms.
#[test]
fn sqlites_extensions_and_limits_work_in_every_runtime() {
    let sql = "CREATE VIRTUAL TABLE f USING fts5 (s); INSERT INTO f VALUES ('oak ash'), ('oak oak elm'), ('yew'), ('fir'), ('box');
        CREATE VIRTUAL TABLE g USING fts4 (s); INSERT INTO g SELECT s FROM f;
        CREATE VIRTUAL TABLE r USING rtree (id, low, high); INSERT INTO r VALUES (7, 1, 2);
        SELECT s, round(rank, 4) r FROM f WHERE f MATCH 'oak' ORDER BY rank;
        SELECT (SELECT offsets(g) FROM g WHERE g MATCH 'oak NEAR elm') o, (SELECT id FROM r WHERE high > 1.5) i,
            '{\"a\":[5]}' ->> '$.a[0]' j, 'Birch' LIKE '%RC_' l, instr('ab', 'b') p, date() > '2025' d, random() <> random() n";
    let folder = Folder::with(&[]);
    assert_eq!(
        folder.output(&db(":memory:", sql, "")),
        "s,r\noak oak elm,-0.3713\noak ash,-0.3053\no,i,j,l,p,d,n\n0 0 0 3 0 0 4 3 0 1 8 3,7,5,1,2,1,1\n"
    );
    for (sql, cause) in [
        (format!("SELECT {}1", "1+".repeat(2000)), "too large"),
        (format!("SELECT {}1", "(".repeat(9000)), "imit"),
        ("SELECT zeroblob(70000000) || 1".into(), "too big"),
    ] {
        assert!(folder.error(&db(":memory:", &sql, "")).contains(cause), "{cause}");
    }
    for runtime in &runtimes()[1..] {
        let (status, _, errors) = folder.run(&db(
            ":memory:",
            "SELECT randomblob(20000000)",
            &format!("--memory 16MiB --runtime {runtime}"),
        ));
        assert!(status == Some(1) && errors.contains("out of memory"), "{errors}");
    }
}

#[test]
fn a_script_stops_at_its_first_error_and_says_what_was_lost() {
    let folder = Folder::with(&[KEY]);
    let run = |script: &[u8]| {
        let mut shell = Shell::start(&folder, "db a.db --key key --runtime native");
        shell.say(script);
        shell.finish()
    };
    let windows =
        "\u{feff}CREATE TABLE t (a);\r\n.tables\r\nINSERT INTO t VALUES ('é')".encode_utf16();
    assert_eq!(
        run(&Vec::from_iter(windows.flat_map(u16::to_le_bytes))),
        (Some(0), "name\nt\n".into(), "sealstone: created a.db\n".into())
    );
    for (script, cause) in [
        (
            &b"INSERT INTO t VALUES (1);\n-- no\n\nSELECT b\nFROM t;\nDELETE FROM t;"[..],
            "line 4: no such column: b",
        ),
        (b"BEGIN; DELETE FROM t;", "left open"),
        (b"BEGIN; DELETE FROM t; oops;", "rolled back"),
        (b"\nINSERT INTO t VALUES ('\xe9');", "line 2 is not UTF-8"),
        (b"DELETE FROM t\0 WHERE 0;", "NUL"),
        (b"DELETE FROM t WHERE a = 'open;", "unrecognized token"),
        (b".clone\nDELETE FROM t;", "not a command"),
    ] {
        let (status, _, errors) = run(script);
        assert!(status == Some(1) && errors.contains(cause), "{errors}");
    }
    assert_eq!(run(b"SELECT a FROM t;\n.quit\nDELETE FROM t;").1, "a\né\n1\n");
}

#[test]
fn an_import_alters_no_value_and_is_whole_or_absent() {
    let text = "zip;\"a\"\"b); --\";big;day;ok\n01001;1,50;12345678901234567890;31.01.2024;true\n1001;-2,25;1;01.02.2024;\n";
    let folder = Folder::with(&[
        KEY,
        ("in put.csv", text),
        ("plain.csv", "N,price\n1,1.50\n2,2.125\n2,3\n"),
    ]);
    let run =
        |sql, flags| folder.run(&db("a.db", sql, &format!("--key key --runtime native{flags}")));
    let import = ".import 'in put.csv' t\nSELECT *, typeof(zip), typeof(ok) FROM t";
    assert!(run(import, "").2.contains("--type big=text keeps it as text"));
    let all = run(import, " --type big=text").1;
    assert!(all.ends_with("01001,1.5,12345678901234567890,2024-01-31,1,text,integer\n1001,-2.25,1,2024-02-01,,text,null\n"), "{all}");
    assert!(all.starts_with("zip,\"a\"\"b); --\",big"), "{all}");

    run("CREATE TABLE kept (price TEXT, n INTEGER); CREATE TABLE once (n UNIQUE, price)", "");
    assert_eq!(
        run("SELECT * FROM kept", " --import kept=plain.csv").1,
        "price,n\n1.50,1\n2.125,2\n3,2\n"
    );
    assert!(
        run("SELECT 1", " --import once=plain.csv")
            .2
            .contains("nothing has been imported into \"once\": UNIQUE")
    );
    let mut piped =
        Shell::start(&folder, "db a.db --key key --import kept=plain.csv --runtime native");
    piped.say("SELECT (SELECT count(*) FROM once) n, count(*) m FROM kept");
    assert_eq!(piped.finish().1, "n,m\n0,6\n");
}

#[test]
fn imported_times_compare_with_those_that_sqlite_writes() {
    let folder = Folder::with(&[
        ("a.csv", "at\n2024-03-01 10:00:00\n2024-03-02T00:30:00+01:00\n"),
        ("b.csv", "at\n1 Mar 2024\n"),
    ]);
    let tokyo =
        TimestampMillisecondArray::from(vec![1_709_323_200_000]).with_timezone("Asia/Tokyo");
    folder.write_parquet("c.parquet", &[("at", Arc::new(tokyo))]);
    let sql = "SELECT at FROM t WHERE at BETWEEN '2024-03-01 00:00:00' AND '2024-03-01 23:59:59' \
        AND at = datetime(at) AND at < '2025' ORDER BY at";
    assert_eq!(
        folder.output(&db(
            ":memory:",
            sql,
            "--import t=a.csv --import t=b.csv --import t=c.parquet"
        )),
        "at\n2024-03-01 00:00:00\n2024-03-01 10:00:00\n2024-03-01 20:00:00\n2024-03-01 23:30:00\n"
    );
}

#[test]
fn an_imported_column_has_one_declared_type() {
    const SQL: &str = "SELECT max(amt) m, count(DISTINCT typeof(amt)) n, \
        (SELECT type FROM pragma_table_info('t')) t FROM t WHERE amt NOT NULL";
    let folder = Folder::with(&[
        ("long.csv", "amt\n500.25\n0.3333333333333333333\n"),
        ("longer.csv", &format!("amt\n500.25\n9.5\n0.{}\n", "3".repeat(44))),
        ("floats.csv", "amt\n500.25\n0.30000000000000004\n7\n"),
        ("nan.csv", "amt\n500.25\nNaN\n"),
    ]);
    let decimals = Decimal128Array::from(vec![50_025 * 10_i128.pow(17), 3_333_333_333_333_333_333]);
    let decimals = decimals.with_precision_and_scale(38, 19).unwrap();
    folder.write_parquet("long.parquet", &[("amt", Arc::new(decimals))]);
    for (file, remedy) in [
        ("floats.csv", ""),
        ("long.csv", " --type amt=float"),
        ("longer.csv", " --type amt=float"),
        ("long.parquet", " --type amt=float"),
        ("nan.csv", ""),
    ] {
        let command = db(":memory:", SQL, &format!("--import t={file}"));
        assert!(remedy.is_empty() || folder.error(&command).contains(remedy), "{file}");
        assert_eq!(folder.output(&(command + remedy)), "m,n,t\n500.25,1,REAL\n", "{file}");
    }
}

#[test]
fn an_import_puts_nothing_in_a_column_that_would_alter_it() {
    let folder = Folder::with(&[]);
    for (declared, field, flags, outcome) in [
        ("REAL", "9007199254740993", "", Err("would be rounded")),
        ("REAL", "0.3333333333333333333", "--type amt=text", Err("would be rounded")),
        ("NUMERIC", "12345678901234567890", "--type amt=text", Err("would be rounded")),
        ("INTEGER", "n/a", "", Err("is no number")),
        ("INTEGER", "9007199254740993", "", Ok("9007199254740993")),
        ("INTEGER", "007", "", Ok("7")),
        ("DATE", "2024-02-29", "", Ok("2024-02-29")),
    ] {
        fs::write(folder.path("t.csv"), format!("k,amt\nx,{field}\n")).unwrap();
        let script =
            format!("CREATE TABLE t (k, Amt {declared});\n.import t.csv t\nSELECT amt a FROM t");
        let command = db(":memory:", &script, flags);
        match outcome {
            Ok(stored) => assert_eq!(folder.output(&command), format!("a\n{stored}\n")),
            Err(cause) => assert!(folder.error(&command).contains(cause), "{field}"),
        }
    }
}

#[test]
fn a_statement_is_not_taken_for_the_name_of_a_file() {
    let folder = Folder::with(&[KEY]);
    for arguments in [
        "select~1",
        "VACUUM",
        "select*from~t;",
        "select~*~from~main.sqlite_schema",
        ".tables",
        "SELECT~1 a.db",
    ] {
        assert!(
            folder.error(&format!("db --key key {arguments}")).contains("sealstone db FILE SQL")
        );
    }
    assert_eq!(folder.names(), ["key"]);
    for name in ["update~2.db", "./select", "selection"] {
        folder.native(&format!("db {name} SELECT~1 --key key"));
    }
}

#[test]
fn a_misspelt_name_or_pragma_is_an_error() {
    let folder = Folder::with(&[KEY]);
    let run = |sql| db("a.db", sql, "--key key");
    let schema = "CREATE TABLE v (status); INSERT INTO v VALUES ('open'); CREATE VIEW w AS SELECT \"stauts\" FROM v";
    folder.native(&run(schema));
    for (sql, cause) in [
        ("delete from v where \"stauts\" <> 'open'", "no such column"),
        ("CREATE INDEX i ON v (\"stauts\")", "no such column"),
        ("SELECT * FROM w", "no such column"),
        ("PRAGMA rekey = 'x'", "no pragma rekey; --key gives the key"),
        ("PRAGMA key", "no pragma key; --key gives the key"),
        ("PRAGMA main.HEXKEY = 'ab'", "no pragma hexkey"),
        ("PRAGMA foriegn_keys = ON", "no pragma foriegn_keys"),
    ] {
        assert!(folder.error(&run(sql)).contains(cause), "{sql}");
    }
    assert_eq!(
        folder.output(&run("PRAGMA Foreign_Keys; SELECT \"status\" FROM v")),
        "foreign_keys\n1\nstatus\nopen\n"
    );
}

#[test]
fn the_shell_has_a_history_and_outlives_errors_and_ctrl_c() {
    let (folder, (mut ours, theirs)) = (Folder::with(&[]), terminal());
    let mut command = folder.command("db --history typed --runtime native");
    command
        .env("TERM", "xterm")
        .stdin(theirs.try_clone().unwrap())
        .stdout(theirs.try_clone().unwrap())
        .stderr(theirs);
    heed_ctrl_c(&mut command);
    let mut child = command.spawn().unwrap();
    drop(command);
    wait_for(&mut ours, "db> ");
    let endless = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT 7 * i FROM n WHERE i < 30000;\r";
    for (keys, shown) in [
        ("oops;\r", "syntax error"),
        ("SELECT 6 *\r", ""),
        ("7;\r", " 42\r"),
        ("\x1b[A\r", " 42\r"),
        (endless, " 700\r"),
    ] {
        ours.write_all(keys.as_bytes()).unwrap();
        wait_for(&mut ours, shown);
        if keys == endless {
            // SAFETY: the child has not been waited for, so the number is still its own.
            unsafe { libc::kill(child.id() as _, libc::SIGINT) };
            wait_for(&mut ours, "interrupted");
        }
        wait_for(&mut ours, if shown.is_empty() { "... " } else { "db> " });
    }
    ours.write_all(b".quit\r").unwrap();
    assert!(child.wait().unwrap().success());
    assert!(fs::read_to_string(folder.path("typed")).unwrap().contains("SELECT 6 *\\n7;"));
}

#[test]
fn parameters_are_values_and_never_sql() {
    let folder = Folder::with(&[]);
    let sql =
        "SELECT quote(:a) a, quote(@b) b, quote($c) c, quote(:d) d, quote(:e) e; SELECT ? + 1 f";
    let flags =
        "--param a=-7 --param b=2.5 --param c=007 --param d='12' --param e=x');-- --param 1=4";
    assert_eq!(
        folder.output(&db(":memory:", sql, flags)),
        "a,b,c,d,e\n-7,2.5,'007','12','x'');--'\nf\n5\n"
    );
    assert!(folder.error(&db(":memory:", "SELECT :a", "--param b=1")).contains("no --param gives"));
    let (status, _, errors) = folder.run(&db(":memory:", "SELECT :a", "--param a=250.10"));
    assert!(status == Some(2) && errors.contains("write a number plainly"), "{errors}");
}

#[test]
fn sqlite_has_a_share_of_the_memory_in_every_runtime() {
    let sql = "SELECT length(randomblob(9000000))";
    assert!(
        Folder::with(&[]).error(&db(":memory:", sql, "--memory 32MiB")).contains("out of memory")
    );
}
