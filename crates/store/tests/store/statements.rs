//! SQL on protected pages against plain SQLite.

use sealstone_protocol::store::bench::{Step, Workload};
use sealstone_store::sqlite::script::Script;
use sealstone_store::sqlite::{Connection, Value};
use sealstone_store::workloads;

use crate::disk::Disk;
use crate::{Random, all_options, query, script, tiny};

fn random_statement(random: &mut Random) -> String {
    let [table, other] = [(); 2].map(|()| ["a", "b", "c"][random.below(3)]);
    let (id, width, digits) =
        (random.below(400), random.below(60), [3, 300, 9000][random.below(3)]);
    let (range, note) = (
        format!("id BETWEEN {id} AND {id} + {width}"),
        format!("printf('%.{digits}d', id * {width} % 97)"),
    );
    let rows = format!("WITH n (id) AS (SELECT {id} UNION SELECT id + 2 FROM n LIMIT {width})");
    match random.below(26) {
        0..3 => format!("{rows} REPLACE INTO {table} SELECT id, {note} FROM n"),
        3..6 => format!("{rows} INSERT INTO {table} SELECT id, {note} FROM n"),
        6..9 => format!("UPDATE {table} SET note = {note} WHERE {range} RETURNING id"),
        9 | 10 => format!("DELETE FROM {table} WHERE {range}"),
        11 => format!("UPDATE {table} SET id = id + {width} WHERE {range}"),
        12 => {
            format!("INSERT OR IGNORE INTO {table} SELECT id + 1, note FROM {other} WHERE {range}")
        }
        13 => format!("SELECT id, length(note) FROM {table} ORDER BY note DESC, id"),
        14 => format!(
            "SELECT count(*), count(DISTINCT x.note) FROM {table} x JOIN {other} y USING (id)"
        ),
        15 => format!("SELECT * FROM {table} WHERE {range} ORDER BY id"),
        16 => {
            ["CREATE INDEX notes ON a (note)", "DROP INDEX notes", "VACUUM"][random.below(3)].into()
        }
        17 => {
            ["PRAGMA auto_vacuum = FULL", "PRAGMA auto_vacuum = NONE", "PRAGMA synchronous = OFF"]
                [random.below(3)]
            .into()
        }
        18 => format!("PRAGMA page_size = {}", [1024, 4096, 4096, 16_384][random.below(4)]),
        choice => {
            ["BEGIN", "COMMIT", "COMMIT", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s", "RELEASE s"]
                [choice - 19]
                .into()
        }
    }
}

#[test]
fn seeded_statements_give_what_plain_sqlite_gives_in_every_mode() {
    for (seed, options) in (1..).zip(all_options()) {
        let (disk, mut plain, mut random) =
            (Disk::default(), Connection::plain().unwrap(), Random(seed));
        let tables = "CREATE TABLE a (id INTEGER PRIMARY KEY, note); CREATE TABLE b (id PRIMARY KEY, note) WITHOUT ROWID;
            CREATE TABLE c (id INTEGER UNIQUE, note TEXT)";
        [&mut disk.connect(options, true), &mut plain]
            .into_iter()
            .for_each(|one| script(one, tables));
        let (mut values, mut refusals) = (0, 0);
        for opening in 0..4 {
            let mut ours = disk.connect(options, opening % 2 == 0);
            for sql in (0..200)
                .map(|_| random_statement(&mut random))
                .chain(["PRAGMA integrity_check".into()])
            {
                let expected = query(&mut plain, &sql);
                assert!(query(&mut ours, &sql) == expected, "{options:?}: {sql}");
                (values, refusals) = (
                    values + expected.as_ref().map_or(0, Vec::len),
                    refusals + usize::from(expected.is_err()),
                );
            }
            _ = query(&mut plain, "ROLLBACK");
        }
        assert!(values > 3000 && (50..400).contains(&refusals), "{values}, {refusals}");
    }
}

#[test]
fn the_conditions_of_tpcc_hold_after_a_run_and_can_fail() {
    let mut connection = Disk::default().connect(tiny(), true);
    let step = |phase| Step { workload: Workload::Tpcc, bytes: 1 << 20, seed: 1, phase };
    let last = workloads::phases(Workload::Tpcc).len() - 1;
    (0..=last).for_each(|phase| _ = workloads::run(step(phase), &mut connection).unwrap());
    for (number, sql) in [
        (1, "UPDATE warehouse SET w_ytd = w_ytd + 1"),
        (2, "UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_id = 3"),
        (3, "INSERT INTO new_order VALUES (1, 1, 1)"),
        (4, "DELETE FROM order_line WHERE ol_o_id = 1 AND ol_number = 1"),
        (5, "UPDATE orders SET o_carrier_id = NULL WHERE o_id = 1"),
        (6, "UPDATE orders SET o_ol_cnt = o_ol_cnt + 3 - 2 * o_id WHERE o_id <= 2"),
        (7, "UPDATE order_line SET ol_delivery_d = NULL WHERE ol_o_id = 1 AND ol_number = 1"),
        (8, "DELETE FROM history WHERE rowid = 1"),
        (9, "UPDATE history SET h_d_id = 2 WHERE rowid = 1"),
        (10, "UPDATE history SET h_c_id = 2 WHERE rowid = 1"),
        (12, "UPDATE customer SET c_ytd_payment = 0 WHERE rowid = 1"),
    ] {
        script(&mut connection, &format!("BEGIN; {sql}"));
        let error = workloads::run(step(last), &mut connection).unwrap_err();
        assert!(error.reason.contains(&format!("condition {number} ")), "{number}: {error}");
        script(&mut connection, "ROLLBACK");
    }
}

#[test]
fn values_come_back_as_they_were_bound() {
    let mut connection = Disk::default().connect(tiny(), true);
    let long = "é".repeat(100_000);
    for value in [
        Value::Null,
        i64::MIN.into(),
        (-0.5).into(),
        "".into(),
        "a\0'; --".into(),
        long.into(),
        vec![].into(),
        vec![0, 255].into(),
    ] {
        let mut found = Vec::new();
        connection
            .run("SELECT ?", std::slice::from_ref(&value), &mut |value| {
                found.push(value.into_owned())
            })
            .unwrap();
        assert_eq!(found, [value]);
    }
    assert_eq!(query(&mut connection, "SELECT CAST(x'ff' AS TEXT)"), Ok(vec![vec![255].into()]));
    for (sql, cause) in [
        ("SELECT ?", "1 parameters"),
        ("SELECT 1; SELECT 2", "more than one"),
        ("-- x", "no statement"),
        ("SELECT 1\0;", "NUL"),
    ] {
        assert!(query(&mut connection, sql).unwrap_err().reason.contains(cause), "{sql}");
    }
}

#[test]
fn pragmas_resize_purge_and_switch_the_warm_store_while_it_is_in_use() {
    let database = Disk::default().database(tiny());
    let (mut connection, usage) =
        (database.connect(true).unwrap(), || database.with_pages(|pages| pages.usage()));
    script(
        &mut connection,
        "PRAGMA cache_size = 5; PRAGMA warm_size = '4MiB'; BEGIN; CREATE TABLE t AS SELECT zeroblob(1900000) x",
    );
    let mut misses_after = |pragma: &str| {
        script(&mut connection, &format!("PRAGMA {pragma}"));
        let before = usage();
        assert_eq!(
            query(&mut connection, "SELECT x = zeroblob(1900000) FROM t"),
            Ok(vec![1.into()])
        );
        (before.warm_bytes >> 19, (usage().cold_reads - before.cold_reads) / 400)
    };
    let pragmas = [
        "warm_mode = cache",
        "warm_purge",
        "warm_size",
        "WARM_MODE = Direct",
        "warm_mode = pinning",
        "warm_size = '1.2MiB'",
    ];
    assert_eq!(pragmas.map(&mut misses_after), [(3, 0), (0, 1), (3, 0), (0, 1), (0, 1), (2, 1)]);
    let mut tokens = ["SELECT 1", "COMMIT"].map(|sql| {
        query(&mut connection, sql).and(query(&mut connection, "PRAGMA state_token")).unwrap()
    });
    assert!(
        tokens[0] != tokens[1]
            && tokens[1].pop()
                == Some(database.with_pages(|pages| pages.token().to_string().into()))
    );
    for pragma in ["warm_mode = hot", "warm_size = -1", "warm_purge = 1", "warm_sise"] {
        assert!(query(&mut connection, &format!("PRAGMA {pragma}")).is_err(), "{pragma}");
    }
}

#[test]
fn no_statement_gets_around_the_pages() {
    let mut connection = Disk::default().connect(tiny(), true);
    for (sql, cause) in [
        ("ATTACH 'file:/nowhere/x?vfs=unix' AS x", "no other file"),
        ("ATTACH 'ma' || 'in' AS x", "no other file"),
        ("VACUUM INTO 'file:/nowhere/x?vfs=unix'", "no other file"),
        ("PRAGMA journal_mode = WAL", "are fixed"),
        ("PRAGMA main.Journal_Mode(off)", "are fixed"),
        ("SELECT fts3_tokenizer('simple')", "fts3_tokenizer"),
        ("SELECT fts3_tokenizer('mine', zeroblob(8))", "fts3_tokenizer"),
        ("SELECT 'a' LIKE printf('%.10001c', '%')", "too complex"),
        ("PRAGMA hard_heap_limit = 1", "cannot be set"),
    ] {
        assert!(query(&mut connection, sql).unwrap_err().reason.contains(cause), "{sql}");
    }
    script(
        &mut connection,
        "ATTACH '' AS x; CREATE TABLE x.t (a); CREATE TABLE t (a); PRAGMA writable_schema = ON",
    );
    assert!(query(&mut connection, "DELETE FROM sqlite_schema").is_err());
}

#[test]
fn scripts_are_cut_only_between_statements() {
    let statements = [
        (1, "SELECT ';--', \"a;\", [b;'], `;`;"),
        (3, "CREATE TRIGGER t AFTER INSERT ON a BEGIN\nSELECT 1; -- it's\nSELECT 'é\n;'; END;"),
        (7, "SELECT 2 /* ;\n' */ - -1;"),
        (9, "SELECT 'open;"),
    ];
    let [first, second, third, last] = statements.map(|(_, sql)| sql);
    let text = format!("\u{feff}{first};; /* ;\n*/\r\n{second} -- ;\r{third}\n{last}");
    let (mut script, mut found) = (Script::default(), Vec::new());
    for line in text.split_inclusive('\n') {
        script.push(line);
        while let Some((number, sql)) = script.next_statement(!line.ends_with('\n')) {
            found.push((number, sql.to_owned()));
        }
    }
    assert_eq!(found, statements.map(|(line, sql)| (line, sql.to_owned())));
}
