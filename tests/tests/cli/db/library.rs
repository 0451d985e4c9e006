//! `sealstone::store`.

use std::fs;
use std::ops::ControlFlow;

use sealstone::store::{Mode, Options, Store, Value};
use sealstone::{Config, ErrorKind, RuntimeKind};

#[test]
fn prepared_statements_outlive_other_statements_and_changes_of_the_schema() {
    let mut store =
        Store::in_memory(&Options::default().with_warm_store(Mode::Cache, 100_000)).unwrap();
    store.run_script("CREATE TABLE t (id INTEGER PRIMARY KEY, v)").unwrap();
    let [insert, select] = ["INSERT INTO t VALUES (:id, :v)", "SELECT * FROM t WHERE id = ?"]
        .map(|sql| store.prepare(sql).unwrap());
    assert_eq!((insert.parameters(), select.columns()), (2, &["id".to_owned(), "v".into()][..]));

    // Their messages end on each side of the end of a part.
    let long = (63_400..63_500).chain([3 << 20]).map(|len| vec![len as u8; len].into());
    let values: Vec<Value<'_>> =
        [None::<i64>.into(), f64::MAX.into(), "'); --".into()].into_iter().chain(long).collect();
    for (id, value) in (0_i64..).zip(&values) {
        assert_eq!(store.execute(&insert, &[id.into(), value.clone()]).unwrap(), 1);
        store.prepare(&format!("SELECT {id}")).unwrap();
    }
    store.run_script("ALTER TABLE t ADD COLUMN w DEFAULT 7").unwrap();
    for (id, value) in (0_i64..).zip(values) {
        assert!(
            store.query(&select, &[id.into()]).unwrap() == [[id.into(), value, 7.into()]],
            "{id}"
        );
    }
    assert!(store.execute(&select, &[]).unwrap_err().to_string().contains("1 parameters"));
    assert!(
        store
            .execute(&select, &[vec![0; 66 << 20].into()])
            .unwrap_err()
            .to_string()
            .contains("64 MiB")
    );
    assert_eq!((store.execute(&select, &[0.into()]).unwrap(), store.token()), (0, None));
}

#[test]
fn a_file_is_open_once_and_dropping_it_rolls_back() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::default().with_state_home(folder.path());
    let open = || Store::open(folder.path().join("a.db"), &[7; 16], &options);
    let mut store = open().unwrap();
    store.run_script("CREATE TABLE t (a); BEGIN; DROP TABLE t").unwrap();
    assert!(open().is_err_and(|error| error.kind() == ErrorKind::Busy));
    drop(store);
    open().unwrap().run_script("SELECT a FROM t").unwrap();
}

#[test]
fn a_store_refuses_an_older_file_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let options = Options::default().with_state_home(folder.path());
    let run = |options: &Options, sql| Store::open(&path, &[7; 16], options)?.run_script(sql);
    run(&options, "CREATE TABLE t (a)").unwrap();
    let backup = fs::read(&path).unwrap();
    run(&options, "DROP TABLE t").unwrap();
    fs::write(&path, backup).unwrap();
    assert_eq!(run(&options, "").unwrap_err().kind(), ErrorKind::Rollback);
    run(&options.clone().with_rollback_accepted(), "").unwrap();
    run(&options, "SELECT a FROM t").unwrap();
}

#[test]
fn only_an_integrity_only_file_is_readable_and_neither_can_be_altered() {
    let folder = tempfile::tempdir().unwrap();
    let encrypted = Options::default().with_state_home(folder.path());
    let readable = encrypted.clone().with_integrity_only();
    for (name, options, other) in [("a.db", &encrypted, &readable), ("b.db", &readable, &encrypted)]
    {
        let path = folder.path().join(name);
        let run = |key, options, sql| Store::open(&path, &[key; 16], options)?.run_script(sql);
        run(7, options, "CREATE TABLE t (a); INSERT INTO t VALUES ('dia' || 'betes')").unwrap();
        let mut bytes = fs::read(&path).unwrap();
        assert_eq!(bytes.windows(8).any(|text| text == b"diabetes"), name == "b.db");

        assert_eq!(run(7, other, "").unwrap_err().kind(), ErrorKind::Data);
        assert_eq!(run(8, options, "").unwrap_err().kind(), ErrorKind::Integrity);
        // One byte of each page after the header's two.
        bytes.iter_mut().skip(2 * 4096 + 100).step_by(4096).for_each(|byte| *byte ^= 1);
        fs::write(&path, bytes).unwrap();
        assert_eq!(run(7, options, "SELECT a FROM t").unwrap_err().kind(), ErrorKind::Integrity);
    }
}

#[test]
fn a_store_runs_as_its_config_says() {
    let native = Config::default().with_runtime(RuntimeKind::Native);
    let open = |config| {
        let options = Options::default().with_warm_store(Mode::Cache, 32 << 20);
        Store::in_memory(&options.with_config(config))
    };
    assert_eq!(open(native.clone()).unwrap().runtime(), RuntimeKind::Native);
    let error = open(native.with_memory_bytes(32 << 20)).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
}

#[test]
fn rows_can_be_stopped_and_errors_told_apart() {
    const COUNTING: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n";
    let mut store = Store::in_memory(&Options::default()).unwrap();
    store.run_script("CREATE TABLE t (a UNIQUE)").unwrap();
    let mut take_three = |sql: &str| {
        let statement = store.prepare(sql).unwrap();
        let mut seen = 0;
        let stopped = store.try_for_each(&statement, &[], |_| {
            seen += 1;
            if seen < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        stopped.map(|()| seen).map_err(|error| error.kind())
    };
    assert_eq!(take_three(&format!("{COUNTING}) SELECT i FROM n")), Ok(3));
    let insert =
        |rows| format!("{COUNTING} LIMIT {rows}) INSERT INTO t SELECT i FROM n RETURNING a");
    assert_eq!(take_three(&insert(100_000)), Err(ErrorKind::Interrupted));
    assert_eq!(take_three(&insert(5)), Ok(3));
    // Inside a transaction there is nothing to commit, so the changes stay.
    assert_eq!(take_three("BEGIN"), Ok(0));
    assert_eq!(take_three("DELETE FROM t"), Ok(0));
    assert_eq!(take_three(&insert(100_000)), Ok(3));
    assert_eq!(take_three("SELECT a FROM t WHERE a > 99998"), Ok(2));
    assert_eq!(take_three("ROLLBACK"), Ok(0));

    let count = store.prepare("SELECT count(*) FROM t").unwrap();
    assert_eq!(store.query(&count, &[]).unwrap(), [[Value::from(5)]]);
    for (sql, kind) in
        [("INSERT INTO t VALUES (1)", ErrorKind::Constraint), ("SELECT b FROM t", ErrorKind::Sql)]
    {
        assert_eq!(store.run_script(sql).unwrap_err().kind(), kind);
    }
}
