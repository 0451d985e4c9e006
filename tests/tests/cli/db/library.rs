//! `sealstone::store`.

use sealstone::store::{Mode, Options, Store, Value};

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
    assert!(open().is_err_and(|error| error.to_string().contains("in use")));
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
    let backup = std::fs::read(&path).unwrap();
    run(&options, "DROP TABLE t").unwrap();
    std::fs::write(&path, backup).unwrap();
    assert!(run(&options, "").unwrap_err().to_string().contains("rolled back"));
    run(&options.clone().with_rollback_accepted(), "").unwrap();
    run(&options, "SELECT a FROM t").unwrap();
}
