//! Ways in and out, backups and new keys, as ordinary SQLite judges them.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Instant;
use std::{fs, thread};

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{KEY, OTHER_KEY, Shell, db};
use crate::folder::{Folder, runtimes};

fn rows(connection: &Connection, sql: &str) -> Vec<String> {
    let mut statement = connection.prepare(sql).unwrap();
    let columns = statement.column_count();
    let show = |value: ValueRef<'_>| format!("{value:?}");
    let rows = statement.query_map([], |row| {
        Ok(Vec::from_iter((0..columns).map(|at| show(row.get_ref_unwrap(at)))).join(" "))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

/// All that the file made of `everything.sql` holds, with the types of its values and its row ids.
fn contents(connection: &Connection) -> Vec<String> {
    let tables = "SELECT format('SELECT %s * FROM \"%w\"', iif(wr OR name LIKE 'sqlite%', '', '_rowid_,'), name) \
        FROM pragma_table_list WHERE schema = 'main' AND name NOT IN ('sqlite_schema', 'sqlite_stat4') ORDER BY name";
    let mut tables = connection.prepare(tables).unwrap();
    let tables = tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    let others = [
        "PRAGMA integrity_check",
        "SELECT * FROM pragma_application_id, pragma_user_version",
        "SELECT type, name, tbl_name, rtrim(sql, char(10)) FROM sqlite_schema ORDER BY name",
        "SELECT rowid FROM docs('heart') UNION ALL SELECT rowid FROM bare('heart')",
    ];
    let tables = tables.filter(|sql| !sql.contains("\"names\""));
    tables.chain(others.map(String::from)).flat_map(|sql| rows(connection, &sql)).collect()
}

fn everything(folder: &Folder, settings: &str) -> Connection {
    let plain = Connection::open(folder.path("plain.db")).unwrap();
    plain.execute_batch(&format!("{settings}; {}", include_str!("everything.sql"))).unwrap();
    let mut bits = 1_u64;
    plain.execute_batch("BEGIN").unwrap();
    for _ in 0..3000 {
        bits = bits.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        plain.execute("INSERT INTO anything VALUES (?)", [f64::from_bits(bits)]).unwrap();
    }
    plain.execute_batch("COMMIT").and(Ok(plain)).unwrap()
}

#[test]
fn everything_survives_import_backup_rekey_export_and_dump() {
    let layouts = [
        "PRAGMA journal_mode = WAL",
        "PRAGMA page_size = 1024",
        "PRAGMA page_size = 65536; PRAGMA auto_vacuum = FULL",
    ];
    for (settings, runtime) in layouts.into_iter().zip(runtimes().into_iter().cycle()) {
        let folder = Folder::with(&[KEY, OTHER_KEY]);
        // It stays open, so that its last commits are only in the write-ahead log.
        let plain = everything(&folder, settings);
        for command in [
            "db a.db --key key --import-sqlite plain.db --backup b.db",
            "db b.db --key key --rekey other",
            "db b.db --key other --export-sqlite out.db",
            "db b.db --key other --read-only --dump out.sql",
        ] {
            let (status, _, errors) = folder.run(&format!("{command} --runtime {runtime}"));
            assert_eq!(status, Some(0), "{settings}: {command}: {errors}");
        }
        let loaded = Connection::open_in_memory().unwrap();
        loaded.execute_batch(&folder.text("out.sql")).unwrap();
        let wanted = contents(&plain);
        for found in
            [contents(&Connection::open(folder.path("out.db")).unwrap()), contents(&loaded)]
        {
            assert_eq!(found.len(), wanted.len(), "{settings}");
            found.iter().zip(&wanted).for_each(|(found, wanted)| assert_eq!(found, wanted));
        }
        for name in ["out.db", "out.sql"] {
            assert_eq!(folder.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
        assert_eq!(folder.output(&db("b.db", ".dump", "--key other")), folder.text("out.sql"));
        assert!(folder.error(&db("b.db", "SELECT 1", "--key key")).contains("the key is wrong"));
        let sql = "INSERT INTO names VALUES ('Di'); VACUUM; SELECT rank FROM later";
        assert_eq!(folder.native(&db("b.db", sql, "--key other")), "rank\n4\n");
    }
}

#[test]
fn a_dump_without_virtual_tables_loads_into_a_new_database() {
    let folder = Folder::with(&[KEY]);
    everything(&folder, "")
        .execute_batch("DROP TABLE docs; DROP TABLE bare; DROP TABLE boxes")
        .unwrap();
    let dump = folder.native("db a.db --key key --import-sqlite plain.db --dump");
    let mut shell = Shell::start(&folder, "db b.db --key key --runtime native");
    shell.say(&dump);
    assert_eq!(shell.finish(), (Some(0), String::new(), "sealstone: created b.db\n".into()));
    assert!(folder.native("db b.db --key key --dump") == dump);
}

#[test]
fn a_file_with_a_collation_of_its_application_is_imported() {
    let folder = Folder::with(&[KEY]);
    let sql = "CREATE TABLE t (a COLLATE NOCASE UNIQUE, b); INSERT INTO t VALUES ('a', 5); PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'LOCALIZED')";
    Connection::open(folder.path("plain.db")).unwrap().execute_batch(sql).unwrap();
    let flags = "--key key --import-sqlite plain.db";
    assert_eq!(folder.native(&db("a.db", "SELECT b FROM t", flags)), "b\n5\n");
}

#[test]
fn mistakes_change_nothing() {
    let folder = Folder::with(&[KEY, OTHER_KEY, ("t.csv", &"a\n".repeat(900))]);
    drop(everything(&folder, ""));
    fs::write(folder.path("cut.db"), &fs::read(folder.path("plain.db")).unwrap()[..20_480])
        .unwrap();
    let mut spoilt = fs::read(folder.path("plain.db")).unwrap();
    spoilt[4096..8192].fill(0xff);
    fs::write(folder.path("spoilt.db"), spoilt).unwrap();
    folder.native(&db("a.db", "CREATE TABLE t (a)", "--key key --token token"));
    let before = (folder.names(), fs::read(folder.path("a.db")).unwrap());
    for (flags, cause) in [
        ("a.db --backup a.db", "never overwritten"),
        ("a.db --export-sqlite plain.db", "never overwritten"),
        ("a.db --dump other", "never overwritten"),
        ("a.db .dump~token --token token", "also uses it"),
        ("a.db --rekey key", "has already"),
        ("a.db --rekey t.csv", "t.csv"),
        ("a.db --import-sqlite plain.db", "is not new"),
        ("a.db DELETE~FROM~t --read-only", "only for reading"),
        ("b.db SELECT~1 --read-only", "cannot open b.db"),
        ("b.db --backup c.db", "there is no b.db"),
        ("b.db --import-sqlite t.csv", "not a database"),
        ("b.db --import-sqlite a.db", "not a database"),
        ("b.db --import-sqlite cut.db", "malformed"),
        ("b.db --import-sqlite spoilt.db", "malformed"),
    ] {
        let error = folder.error(&format!("db {flags} --key key"));
        assert!(error.contains(cause), "{flags}: {error}");
    }
    assert!((folder.names(), fs::read(folder.path("a.db")).unwrap()) == before);
}

#[test]
fn a_backup_is_restored_only_on_purpose() {
    let folder = Folder::with(&[KEY]);
    let sql =
        "CREATE TABLE t (a); INSERT INTO t VALUES (1);\n.backup b.db\nINSERT INTO t VALUES (2)";
    folder.native(&db("a.db", sql, "--key key"));
    fs::copy(folder.path("b.db"), folder.path("a.db")).unwrap();
    assert!(folder.error(&db("a.db", "SELECT 1", "--key key")).contains("rolled back"));
    folder.native(&db("a.db", "INSERT INTO t VALUES (3)", "--key key --accept-rollback"));
    assert_eq!(folder.output(&db("a.db", "SELECT a FROM t", "--key key")), "a\n1\n3\n");
}

#[test]
fn readers_share_a_file_and_leave_it_as_it_is() {
    let folder = Folder::with(&[KEY]);
    folder.native(&db("a.db", "CREATE TABLE t AS SELECT 1 a", "--key key"));
    let mut torn = fs::read(folder.path("a.db")).unwrap();
    torn[100] ^= 1;
    fs::write(folder.path("a.db"), &torn).unwrap();
    let mut first = Shell::start(&folder, "db a.db --key key --read-only --runtime native");
    first.run("CREATE TEMP TABLE own AS SELECT * FROM t");
    assert_eq!(folder.output(&db("a.db", "SELECT a FROM t", "--key key --read-only")), "a\n1\n");
    assert!(folder.error(&db("a.db", "SELECT 1", "--key key")).contains("in use"));
    assert!(fs::read(folder.path("a.db")).unwrap() == torn);
}

/// A file of `pages` and a little more, and a test of whether a key opens all of such a file.
fn filled(pages: usize) -> (Folder, impl Fn(&Folder, &str, &str) -> bool) {
    let folder = Folder::with(&[KEY, OTHER_KEY]);
    let fill = format!(
        "CREATE TABLE t AS WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT {pages}) SELECT printf('%.3000d', i) s FROM n"
    );
    folder.native(&db("a.db", &fill, "--key key"));
    let whole = format!("integrity_check\nok\ns\n{}\n", pages * (pages + 1) / 2);
    (folder, move |folder: &Folder, file: &str, key: &str| {
        let sql = "PRAGMA integrity_check; SELECT sum(CAST(s AS INTEGER)) s FROM t";
        let (_, output, errors) =
            folder.run(&db(file, sql, &format!("--key {key} --runtime native")));
        assert!(output == whole || errors.contains("the key is wrong"), "{output}{errors}");
        output == whole
    })
}

#[test]
fn a_hundred_kills_during_rekey_and_backup_lose_nothing() {
    let (folder, opens) = filled(1000);
    let (mut key, mut other) = ("key", "other");
    let start = Instant::now();
    folder.native("db a.db --key key --backup b.db");
    let usual = start.elapsed();
    for round in 0..100 {
        _ = fs::remove_file(folder.path("b.db"));
        let action =
            if round % 2 == 0 { format!("--rekey {other}") } else { "--backup b.db".into() };
        let mut command = folder.command(&format!("db a.db --key {key} {action} --runtime native"));
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(usual * round / 70);
        child.kill().and_then(|()| child.wait()).unwrap();
        match [key, other].map(|key| opens(&folder, "a.db", key)) {
            [true, false] => {}
            [false, true] => (key, other) = (other, key),
            both => panic!("{round}: {both:?}"),
        }
        assert!(!folder.path("b.db").exists() || opens(&folder, "b.db", key));
    }
}

/// A limit on the size of files fails the write that would pass it.
#[test]
fn failing_each_write_of_rekey_and_backup_loses_nothing() {
    let (folder, opens) = filled(60);
    for action in ["--backup b.db", "--rekey other"] {
        let before = (folder.names(), fs::read(folder.path("a.db")).unwrap());
        let fails = |bytes: &u64| {
            let mut command =
                folder.command(&format!("db a.db --key key {action} --runtime native"));
            let limit = libc::rlimit { rlim_cur: *bytes, rlim_max: *bytes };
            // SAFETY: both calls are safe between `fork` and `exec`.
            unsafe {
                command.pre_exec(move || {
                    libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                    libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit);
                    Ok(())
                })
            };
            let status = command.output().unwrap().status.code();
            let after = (folder.names(), fs::read(folder.path("a.db")).unwrap());
            assert!(status == Some(0) || (status == Some(1) && after == before), "{bytes}");
            status == Some(1)
        };
        assert!((0..).step_by(8192).take_while(fails).count() > 30);
    }
    assert!(opens(&folder, "b.db", "key") && opens(&folder, "a.db", "other"));
}
