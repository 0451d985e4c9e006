//! A database's file: who may open it, and what it survives.

use std::os::unix::process::CommandExt;
use std::time::Duration;
use std::{fs, thread};

use super::{KEY, OTHER_KEY, Shell, db};
use crate::folder::{Folder, runtimes};

const FILL: &str = "CREATE TABLE t AS WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 30) SELECT i, printf('MARKER%.3000d', i) s FROM n";
const SUM: &str = "SELECT sum(i) s FROM t";

#[test]
fn a_file_of_format_1_opens_with_its_token() {
    let folder = Folder::with(&[
        KEY,
        ("token", include_str!("../../../fixtures/database-1/encrypted.token")),
    ]);
    fs::write(folder.path("a.db"), include_bytes!("../../../fixtures/database-1/encrypted.db"))
        .unwrap();
    fs::write(
        folder.path("b.db"),
        include_bytes!("../../../fixtures/database-1/integrity-only.db"),
    )
    .unwrap();
    let sql = "PRAGMA integrity_check; SELECT * FROM notes";
    let expected = "integrity_check\nok\nid,note\n1,first opening\n2,second opening\n";
    assert_eq!(folder.output(&db("a.db", sql, "--key key --token token")), expected);
    assert_eq!(folder.output(&db("b.db", sql, "--key key --integrity-only")), expected);
    assert!(
        folder
            .error(&db("b.db", sql, "--key key"))
            .ends_with("it is integrity-only, but was expected to be encrypted")
    );
}

#[test]
fn a_file_of_format_1_becomes_one_of_format_2_with_its_next_commit() {
    let folder = Folder::with(&[
        KEY,
        ("token", include_str!("../../../fixtures/database-1/encrypted.token")),
    ]);
    fs::write(folder.path("a.db"), include_bytes!("../../../fixtures/database-1/encrypted.db"))
        .unwrap();
    fs::write(folder.path("b.db"), include_bytes!("../../../fixtures/database-2/encrypted.db"))
        .unwrap();
    let notes = "id,note\n1,first opening\n2,second opening\n3,format 2\n";
    let read = |file| folder.output(&db(file, "SELECT * FROM notes", "--key key"));
    assert_eq!(read("b.db"), notes);

    let insert = "INSERT INTO notes VALUES (3, 'format 2')";
    folder.native(&db("a.db", insert, "--key key --accept-rollback"));
    let file = fs::read(folder.path("a.db")).unwrap();
    assert_eq!((read("a.db"), [file[16], file[4096 + 16]]), (notes.into(), [2, 2]));
    folder.native(&db("a.db", "SELECT 1", "--key key --token token"));
}

/// Its check, generated column, index, view and trigger have such strings, one view has lost its table, and
/// the index `misspelt` is on nothing but such a string.
#[test]
fn a_schema_with_strings_in_double_quotes_works_as_it_did() {
    let stored = include_bytes!("../../../fixtures/database-1/double-quoted.db");
    let folder = Folder::with(&[KEY]);
    fs::write(folder.path("a.db"), stored).unwrap();
    let run = |sql| db("a.db", sql, "--key key");
    assert_eq!(folder.output(&run("SELECT * FROM open_visits")), "id,label\n1,is open\n");
    assert!(fs::read(folder.path("a.db")).unwrap() == stored);

    assert!(folder.error(&run("INSERT INTO visits VALUES (3, 'lost')")).contains("CHECK"));
    folder.native(&run("INSERT INTO visits VALUES (3, 'open'); DROP INDEX misspelt; VACUUM"));
    assert_eq!(
        folder.output(&run(
            "SELECT count(*) n FROM open_visits; SELECT * FROM log; PRAGMA integrity_check"
        )),
        "n\n2\nwhat\nadded\nadded\nadded\nintegrity_check\nok\n"
    );
    assert!(
        folder
            .error(&run("DELETE FROM visits WHERE \"stauts\" <> 'open'"))
            .contains("no such column")
    );
}

#[test]
fn each_way_of_spoiling_a_file_is_named() {
    let folder = Folder::with(&[KEY, OTHER_KEY, ("empty", ""), ("t.csv", &"a\n".repeat(9000))]);
    let (run, read) = (
        |file, sql, flags| folder.native(&db(file, sql, flags)),
        |name| fs::read(folder.path(name)).unwrap(),
    );
    run("a.db", FILL, "--key key");
    let old = read("a.db");
    assert!(!old.windows(6).any(|bytes| bytes == b"MARKER"));
    run("a.db", "DELETE FROM t WHERE i = 30", "--key key --token token");
    assert_eq!(folder.output(&db("a.db", SUM, "--key key --token token")), "s\n435\n");

    let (new, slot) = (read("a.db"), |number: usize| number * 4096..(number + 1) * 4096);
    let (mut flipped, mut swapped) = (new.clone(), new.clone());
    flipped[slot(20).start + 99] ^= 1;
    swapped[slot(20).start..slot(21).end].rotate_left(4096);
    let files = [
        ("old", &old[..]),
        ("forked", &old),
        ("flipped", &flipped),
        ("swapped", &swapped),
        ("short", &new[..new.len() - 1]),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(folder.path(name), bytes).unwrap());
    run(
        "forked",
        "DELETE FROM t WHERE i = 1; DELETE FROM t WHERE i = 2",
        "--key key --accept-rollback",
    );
    run("a.db", SUM, "--key key --accept-rollback");
    for (file, cause) in [
        ("old", "has been rolled back"),
        ("forked", "it is a fork"),
        ("flipped", "slot 20 has been altered"),
        ("swapped", "has been altered, moved"),
        ("short", "cut short"),
        ("empty", "not a Sealstone database"),
        ("t.csv", "not a Sealstone database"),
        ("gone", "No such file"),
        ("/dev/null", "not a regular file"),
    ] {
        let (before, error) = (
            fs::read(folder.path(file)).ok(),
            folder.error(&db(file, SUM, "--key key --token token")),
        );
        assert!(
            error.contains(cause) && fs::read(folder.path(file)).ok() == before,
            "{file}: {error}"
        );
    }
    for (flags, cause) in [
        ("--key other", "the key is wrong"),
        ("", "needs --key"),
        ("--key key --token key", "key file"),
        ("--key key --token t.csv", "expected a token"),
        ("--key key --history a.db", "it is a database"),
    ] {
        assert!(folder.error(&db("a.db", SUM, flags)).contains(cause), "{flags}");
    }
    assert!(read("a.db") == new);
}

#[test]
fn a_second_process_is_refused() {
    let folder = Folder::with(&[KEY]);
    let mut first = Shell::start(&folder, "db a.db --key key --runtime native");
    first.run(FILL);
    assert_eq!(
        folder.error(&db("a.db", SUM, "--key key")),
        "cannot open a.db: it is in use by another process"
    );
    drop(first);
    assert_eq!(folder.output(&db("a.db", SUM, "--key key")), "s\n465\n");
}

#[test]
fn a_full_disk_is_named_and_loses_no_commit() {
    let folder = Folder::with(&[KEY]);
    let mut command = folder.command(&db(
        "a.db",
        &format!("{FILL}; UPDATE t SET s = zeroblob(100000), i = 0"),
        "--key key",
    ));
    // SAFETY: both calls are safe after a fork.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(
                libc::RLIMIT_FSIZE,
                &libc::rlimit { rlim_cur: 1 << 20, rlim_max: 1 << 20 },
            );
            Ok(())
        })
    };
    let errors =
        String::from_utf8(command.args(["--runtime", "native"]).output().unwrap().stderr).unwrap();
    assert!(errors.contains("file: cannot resize the file: File too large"), "{errors}");
    assert_eq!(folder.output(&db("a.db", SUM, "--key key")), "s\n465\n");
}

#[test]
fn two_hundred_kills_lose_no_acknowledged_commit() {
    let (folder, runtime) =
        (Folder::with(&[KEY]), runtimes().into_iter().take(2).next_back().unwrap());
    folder.native(&db("a.db", &format!("{FILL}; CREATE TABLE counter AS SELECT 0 n"), "--key key"));
    let step = "BEGIN; UPDATE t SET i = i + 1; UPDATE counter SET n = n + 1; COMMIT; SELECT n FROM counter;\n";
    let (mut acknowledged, mut unacknowledged) = (0, 0);
    for round in 0..=200 {
        let mode = ["direct", "cache", "pinning"][round % 3];
        let mut process = Shell::start(
            &folder,
            &format!(
                "db a.db --key key --token token --warm-mode {mode} --warm-size 0 --runtime {runtime}"
            ),
        );
        process.say("PRAGMA integrity_check; SELECT iif(sum(i) = 465 + 30 * n, n, 'torn') FROM t, counter;\n");
        assert_eq!(process.row().as_deref(), Some("ok"), "{round}");
        let found: u64 = process.row().unwrap().parse().unwrap();
        assert!(
            (acknowledged..=acknowledged + 1).contains(&found),
            "{round}: {found} for {acknowledged}"
        );
        unacknowledged += found - acknowledged;

        process.say(format!("{step}{step}VACUUM;").repeat(50) + "\n");
        acknowledged = process.row().unwrap().parse().unwrap();
        thread::sleep(Duration::from_micros(round as u64 * 37));
        process.child.kill().unwrap();
        acknowledged = std::iter::from_fn(|| process.row())
            .last()
            .map_or(acknowledged, |row| row.parse().unwrap());
    }
    assert!(unacknowledged > 0, "no kill has come within a commit");
}
