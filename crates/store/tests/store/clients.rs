//! Several connections to one database.

use sealstone_store::sqlite::{Connection, Database, Value};
use sealstone_store::{Cold, Key};

use crate::disk::{Disk, fresh};
use crate::{Random, query, script, tiny};

#[test]
fn transactions_are_kept_apart_and_a_dropped_one_is_undone() {
    let disk = Disk::default();
    let database = disk.database(tiny());
    let [mut one, mut other] = [(); 2].map(|()| database.connect(false).unwrap());
    let count = |connection: &mut Connection| {
        query(connection, "SELECT count(*) FROM t").map_err(|error| error.may_pass)
    };
    script(&mut one, "PRAGMA cache_size = 5; CREATE TABLE t (a); BEGIN; INSERT INTO t VALUES (1)");
    assert_eq!(count(&mut other), Ok(vec![0.into()]));
    assert!(query(&mut other, "DELETE FROM t").unwrap_err().may_pass);

    // Each would now wait for the other, so only one is told to.
    script(&mut other, "BEGIN; SELECT * FROM t");
    assert!(query(&mut one, "COMMIT").unwrap_err().may_pass);
    assert!(!query(&mut other, "DELETE FROM t").unwrap_err().may_pass);
    script(&mut other, "ROLLBACK");
    script(&mut one, "COMMIT");
    assert_eq!(count(&mut other), Ok(vec![1.into()]));

    // This is more than its own cache holds.
    script(&mut one, "BEGIN; DELETE FROM t; INSERT INTO t VALUES (zeroblob(200000))");
    assert_eq!(count(&mut other), Err(true));
    assert!(database.connect(false).is_err_and(|error| error.may_pass));
    drop(one);
    script(&mut other, "INSERT INTO t VALUES (2)");
    assert_eq!(
        query(&mut disk.copy().connect(tiny(), true), "SELECT a FROM t"),
        Ok(vec![1.into(), 2.into()])
    );
}

#[test]
fn transfers_by_clients_that_take_random_turns_keep_their_sum() {
    let (disk, mut random) = (Disk::default(), Random(5));
    let database = disk.database(tiny());
    let mut clients = [(); 3].map(|()| (database.connect(false).unwrap(), 0));
    let accounts = "WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 60) SELECT i, 0 cents, zeroblob(2000) FROM n";
    script(&mut clients[0].0, &format!("PRAGMA cache_size = 5; CREATE TABLE t AS {accounts}"));
    let steps = [
        "BEGIN",
        "SELECT sum(cents) FROM t",
        "UPDATE t SET cents = cents + 1 WHERE i > 30",
        "UPDATE t SET cents = cents - 1 WHERE i <= 30",
        "COMMIT",
    ];
    let mut commits = 0;
    for _ in 0..3000 {
        let (connection, next) = &mut clients[random.below(3)];
        match query(connection, steps[*next]) {
            Err(error) if error.may_pass => {}
            Ok(sum) if *next == 4 || random.below(20) > 0 => {
                assert!(sum.iter().all(|sum| *sum == 0.into()));
                (commits, *next) = (commits + i64::from(*next == 4), (*next + 1) % 5);
            }
            _ => *next = query(connection, "ROLLBACK").map(|_| 0).unwrap(),
        }
    }
    let found = query(
        &mut disk.copy().connect(tiny(), true),
        "SELECT min(cents), max(cents), sum(cents) FROM t",
    );
    assert!(
        commits > 50 && found == Ok([-commits, commits, 0].map(Value::from).into()),
        "{commits}: {found:?}"
    );
}

#[test]
fn a_statement_that_is_left_at_a_row_changes_nothing() {
    let database = Disk::default().database(tiny());
    let [mut one, mut other] = [(); 2].map(|()| database.connect(false).unwrap());
    script(&mut one, "CREATE TABLE t (a); INSERT INTO t VALUES (1), (2)");
    let begin = |connection: &mut Connection, sql| {
        assert_eq!(connection.start(sql, &[]).and(connection.step(&mut |_| ())), Ok(true));
    };
    for (sql, is_undone) in [("SELECT a FROM t", false), ("DELETE FROM t RETURNING a", true)] {
        begin(&mut one, sql);
        assert_eq!(one.stop().is_err_and(|error| error.reason.contains("undone")), is_undone);
    }
    begin(&mut one, "DELETE FROM t RETURNING a");
    drop(one);
    assert_eq!(query(&mut other, "DELETE FROM t RETURNING a"), Ok(vec![1.into(), 2.into()]));
}

#[test]
fn a_statement_that_fills_the_temporary_store_fails_alone_and_gives_the_room_back() {
    const ROOM: u32 = 3000;
    let rows = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000)";
    let (disk, scratch) = (Disk::default(), Disk::default());
    scratch.state().room = Some(ROOM);
    let pages = disk.pages_with(scratch.clone(), tiny()).unwrap();
    let database = Database::new(pages, Key::of(&fresh()), true).unwrap();
    let [mut greedy, mut other] = [(); 2].map(|()| database.connect(false).unwrap());
    script(&mut other, &format!("CREATE TABLE t AS {rows} SELECT i, zeroblob(4000) b FROM n"));

    let journal = query(&mut greedy, "UPDATE t SET i = 0, b = randomblob(4000)").unwrap_err();
    script(&mut other, "BEGIN; UPDATE t SET i = i + 1 WHERE i = 1");
    let sort = query(&mut greedy, "SELECT randomblob(4000) FROM t ORDER BY 1").unwrap_err();
    for error in [journal, sort] {
        assert!(error.reason.starts_with("there is no room for the statement's"), "{error}");
    }
    assert!(scratch.slots() < ROOM / 2);
    script(&mut other, "COMMIT");
    assert_eq!(query(&mut greedy, "SELECT sum(i) FROM t"), Ok(vec![(5000 * 5001 / 2 + 1).into()]));
}
