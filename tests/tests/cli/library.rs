//! `sealstone::Database`, as a program that depends on it would use it.

use std::error::Error as _;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, io, panic, ptr, thread};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use sealstone::store::{Options, Store};
use sealstone::{Config, Database, ErrorKind, RuntimeKind};

use crate::folder::{Folder, key_file};
use crate::sdk;

/// Counts 10^15 rows, which no test would live to see.
const ENDLESS: &str = "SELECT count(*) FROM t a, t b, t c WHERE a.k + b.k + c.k < 0";

/// One that has the table `t`, whose column `k` holds the numbers below 100,000.
fn database(config: &Config) -> Database {
    let numbers = Arc::new(Int64Array::from_iter_values(0..100_000));
    let batch = RecordBatch::try_from_iter([("k", numbers as _)]).unwrap();
    let mut database = Database::new(config).unwrap();
    database
        .add_batches("t", RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))
        .unwrap();
    database
}

#[test]
fn a_table_that_has_been_replaced_is_not_answered_from_the_cache() {
    for config in configs() {
        let (folder, mut database) = (Folder::with(&[]), Database::new(&config).unwrap());
        let write = |value: i64| {
            folder.write_parquet("t.parquet", &[("k", Arc::new(Int64Array::from(vec![value])))]);
        };
        let sums = |database: &mut Database| {
            [(); 2].map(|()| numbers(&database.query("SELECT k FROM t").unwrap()[0])[0])
        };
        write(1);
        database.add_path("t", folder.path("t.parquet")).unwrap();
        // A file that has only just been written is never cached.
        thread::sleep(Duration::from_millis(2100));
        assert_eq!(sums(&mut database), [1; 2]);
        write(2);
        assert_eq!(sums(&mut database), [2; 2]);
    }
}

fn configs() -> [Config; 2] {
    [RuntimeKind::Native, RuntimeKind::Auto].map(|kind| Config::default().with_runtime(kind))
}

fn numbers(batch: &RecordBatch) -> &[i64] {
    batch.column(0).as_primitive::<Int64Type>().values()
}

#[track_caller]
fn number(database: &mut Database, sql: &str) -> i64 {
    numbers(&database.query(sql).unwrap()[0])[0]
}

#[test]
fn a_stream_has_every_row_and_is_an_arrow_reader() {
    for config in configs() {
        let mut database = database(&config);
        let batches = database.stream("SELECT k FROM t ORDER BY k DESC").unwrap();
        let schema = batches.schema();
        let reader = RecordBatchIterator::new(batches.map(|batch| Ok(batch?)), schema);
        assert_eq!(reader.schema().field(0).name(), "k");
        let batches = Vec::from_iter(reader.map(Result::unwrap));
        assert!(batches.len() > 10);
        assert!(batches.iter().flat_map(numbers).copied().eq((0..100_000).rev()));

        let empty = database.stream("SELECT k FROM t WHERE k < 0").unwrap();
        assert_eq!(Vec::from_iter(empty.map(|batch| batch.unwrap().num_rows())), [0]);
        assert_eq!(database.stream("SELECT j FROM t").err().unwrap().kind(), ErrorKind::Sql);
    }
}

#[test]
fn a_stream_can_be_dropped_or_interrupted_midway() {
    for config in configs() {
        let mut database = database(&config);
        assert_eq!(database.stream("SELECT k FROM t").unwrap().take(2).count(), 2);
        assert_eq!(number(&mut database, "SELECT count(*) FROM t"), 100_000);

        let handle = database.interrupt_handle();
        let batches = database.stream("SELECT k FROM t").unwrap();
        handle.interrupt();
        let rest = Vec::from_iter(batches.map(|batch| batch.err().map(|error| error.kind())));
        assert!(
            matches!(
                rest[..],
                [None, Some(ErrorKind::Interrupted)] | [None, None, Some(ErrorKind::Interrupted)]
            ),
            "{rest:?}"
        );
    }
}

#[test]
fn another_thread_stops_a_statement_that_has_no_rows_yet() {
    for config in configs() {
        let mut database = database(&config);
        let handle = database.interrupt_handle();
        let has_ended = AtomicBool::new(false);
        let outcome = thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    thread::sleep(Duration::from_millis(200));
                    handle.interrupt();
                }
            });
            let outcome = database.query(ENDLESS);
            has_ended.store(true, Relaxed);
            outcome
        });
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(number(&mut database, "SELECT max(k) FROM t"), 99_999);
    }
}

#[test]
fn errors_have_a_kind_and_a_source() {
    let folder = Folder::with(&[("ragged.csv", "a,b\n1,2\n3,4,5\n"), ("gone.csv", "a\n1\n")]);
    let mut database = database(&Config::default().with_memory_bytes(8 << 20));
    database.add_folder(folder.path("")).unwrap();
    fs::remove_file(folder.path("gone.csv")).unwrap();
    for (sql, kind) in [
        ("SELECT 'open", ErrorKind::Sql),
        ("SELECT j FROM t", ErrorKind::Sql),
        ("SELECT k * 100000000000000000000 * 100000000000000000 FROM t", ErrorKind::Sql),
        ("SELECT a FROM ragged", ErrorKind::Data),
        ("SELECT a FROM gone", ErrorKind::Io),
        ("SELECT a.k FROM t a, t b WHERE b.k < 1000 ORDER BY a.k + b.k", ErrorKind::OutOfMemory),
    ] {
        let error = database.query(sql).unwrap_err();
        assert_eq!(error.kind(), kind, "{sql}: {error}");
    }

    let error = database.add_path("absent", folder.path("absent.csv")).unwrap_err();
    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!((error.kind(), source.kind()), (ErrorKind::Io, io::ErrorKind::NotFound));
    assert!(error.to_string().contains("absent.csv") && error.to_string().contains("os error"));
    let twice = database.add_path("T", folder.path("ragged.csv")).unwrap_err();
    assert_eq!(twice.kind(), ErrorKind::InvalidArgument);
}

#[test]
fn an_encrypted_table_is_read_with_its_key_alone() {
    let folder = Folder::with(&[("t.csv", &key_file(1..=100)), ("owner.key", &"07".repeat(32))]);
    folder.native("encrypt t.csv -o t.parquet --key owner.key");
    let mut database = Database::new(&Config::default()).unwrap();
    let path = folder.path("t.parquet");
    database.add_encrypted_path("own", &path, &[7; 32]).unwrap();
    database.add_encrypted_path("guessed", &path, &[8; 32]).unwrap();
    database.add_path("keyless", &path).unwrap();
    assert_eq!(number(&mut database, "SELECT max(k) + count(*) FROM own"), 200);
    for table in ["guessed", "keyless"] {
        let error = database.query(&format!("SELECT k FROM {table}")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data, "{error}");
    }
    let error = database.add_encrypted_path("short", &path, &[7; 31]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
}

#[test]
fn threads_are_from_1_to_1024() {
    for threads in [1, 3] {
        let mut database = database(&Config::default().with_threads(threads));
        assert_eq!(number(&mut database, "SELECT count(*) FROM t a JOIN t b USING (k)"), 100_000);
    }
    for threads in [0, 1025] {
        let error = Database::new(&Config::default().with_threads(threads)).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn the_image_that_is_named_is_the_one_that_is_loaded() {
    let folder = Folder::with(&[("text.so", "no image")]);
    let emulated = Config::default().with_runtime(RuntimeKind::Emulated);
    let error = Database::new(&emulated.with_enclave(folder.path("text.so"))).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Runtime);
    assert!(error.to_string().contains("text.so: it is not a Sealstone image"), "{error}");

    if sdk::is_installed() {
        let sim = Config::default().with_runtime(RuntimeKind::Sim).with_enclave(sdk::image(64, 24));
        let mut database = database(&sim);
        assert_eq!(database.runtime(), RuntimeKind::Sim);
        assert_eq!(number(&mut database, "SELECT count(*) FROM t"), 100_000);
        let error = Database::new(&sim.with_threads(25)).err().unwrap();
        assert!(error.to_string().contains("24 thread slots"), "{error}");
    }
}

#[test]
fn notices_are_values_and_nothing_is_printed_or_hooked() {
    const IN_CHILD: &str = "SEALSTONE_TEST_SILENCE";
    if env::var_os(IN_CHILD).is_none() {
        let mut child = Command::new(env::current_exe().unwrap());
        let output =
            child.args(["nothing_is_printed", "--nocapture"]).env(IN_CHILD, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert!(printed.contains("1 passed") && !printed.contains("Windows-1252"), "{printed}");
        return;
    }
    let report = panic::take_hook();
    let hook = Box::new(move |info: &panic::PanicHookInfo<'_>| report(info));
    let address = ptr::from_ref(&*hook).addr();
    panic::set_hook(hook);

    let folder = Folder::with(&[]);
    fs::write(folder.path("old.csv"), b"name\nJos\xe9\n").unwrap();
    folder.write_parquet("new.parquet", &[("k", Arc::new(Int64Array::from(vec![1])))]);
    let mut database = Database::new(&Config::default()).unwrap();
    database.add_folder(folder.path("")).unwrap();
    database.take_notices();
    for _ in 0..2 {
        database.query("SELECT name, k FROM old, new").unwrap();
    }
    let [notice] = &database.take_notices()[..] else { panic!("the same notice waits once") };
    assert!(notice.to_string().contains("old.csv: reading as windows-1252"), "{notice}");
    assert_eq!(database.take_notices(), []);

    let path = folder.path("a.db");
    let options = Options::default().with_state_home(folder.state.path());
    drop(Store::open(&path, &[7; 16], &options).unwrap());
    fs::remove_file(&path).unwrap();
    let notices = Store::open(&path, &[7; 16], &options).unwrap().take_notices();
    assert!(notices.last().unwrap().to_string().ends_with("that was there before is gone"));

    assert_eq!(ptr::from_ref(&*panic::take_hook()).addr(), address, "the hook has been replaced");
}

#[test]
fn without_default_features_nothing_of_the_command_is_pulled_in() {
    let dependencies = |flags: &[&str]| {
        let mut tree = Command::new(env!("CARGO"));
        tree.args("tree --offline --package sealstone --edges normal --prefix none".split(' '));
        String::from_utf8(tree.args(flags).output().unwrap().stdout).unwrap()
    };
    let whole = dependencies(&[]);
    let library = dependencies(&["--no-default-features"]);
    assert!(library.contains("\nsealstone-runtime v"));
    for name in ["clap", "rustyline", "plotters", "indicatif", "tpchgen", "ureq", "dcap-qvl"] {
        let line = format!("\n{name} v");
        assert!(whole.contains(&line) && !library.contains(&line), "{name}");
    }
}
