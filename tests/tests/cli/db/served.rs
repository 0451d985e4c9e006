//! A database on a server.

use std::fs;

use super::{KEY, OTHER_KEY, Shell, db};
use crate::folder::{Folder, runtimes};
use crate::sdk;
use crate::serving::wire::{DOWN, Meddle, Server, UP, pass, proxy};

/// A table `t (a)`, under `key`. The owner's clients may be `other`.
struct Scene {
    folder: Folder,
    server: Server,
    id: String,
}

pub(super) fn serve(folder: &Folder, flags: &str) -> Server {
    Server::start(
        folder,
        &format!(
            "serve --database server/a.db --listen 127.0.0.1:0 --runtime {}{flags}",
            runtimes().last().unwrap()
        ),
    )
}

impl Scene {
    fn new(flags: &str) -> Self {
        Self::in_folder(Folder::with(&[KEY, OTHER_KEY]), flags)
    }

    fn in_folder(folder: Folder, flags: &str) -> Self {
        fs::create_dir(folder.path("server")).unwrap();
        folder.native(&db("server/a.db", "CREATE TABLE t (a)", "--key key"));
        let mut scene = Self { server: serve(&folder, flags), folder, id: String::new() };
        scene.id = scene.admit("").unwrap().trim().into();
        scene
    }

    fn run(&self, command: &str) -> Result<String, String> {
        let (status, output, errors) = self.folder.run(&self.server.client(command));
        if status == Some(0) { Ok(output) } else { Err(errors) }
    }

    fn admitting(&self, which: &str) -> String {
        let other = self.folder.native("identity --key other");
        format!("grant --key key --analyst {} --database {which}", other.trim()).trim_end().into()
    }

    fn admit(&self, flags: &str) -> Result<String, String> {
        self.run(&(self.admitting("") + flags))
    }

    fn sql(&self, sql: &str, flags: &str) -> Result<String, String> {
        self.run(&db(&self.id, sql, &format!("--identity other{flags}")))
    }

    fn shell(&self, flags: &str) -> Shell {
        Shell::start(
            &self.folder,
            &self.server.client(&format!("db {} --identity other{flags}", self.id)),
        )
    }

    fn restart(&mut self) {
        let stopped = Server::start(
            &self.folder,
            "serve --tables server --listen 127.0.0.1:0 --runtime native",
        );
        drop(std::mem::replace(&mut self.server, stopped));
        self.server = serve(&self.folder, "");
    }
}

#[track_caller]
fn assert_refused(outcome: Result<String, String>, cause: &str) {
    assert!(outcome.as_ref().is_err_and(|errors| errors.contains(cause)), "{outcome:?}");
}

#[test]
fn transactions_are_apart_and_rolled_back_on_disconnect_by_every_transport() {
    if cfg!(not(feature = "rdma")) {
        sdk::skipped("RDMA, which needs --features rdma");
    }
    for (transport, flag) in [("tcp", ""), ("polled", ""), ("rdma", " --rdma")]
        .into_iter()
        .take(2 + usize::from(cfg!(feature = "rdma")))
    {
        let scene = Scene::new(&format!(" --transport {transport}"));
        let mut first = scene.shell(flag);
        first.run(
            "INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2); CREATE TEMP TABLE own (a)",
        );
        assert_eq!(scene.sql("SELECT a FROM t", flag).unwrap(), "a\n1\n");
        assert_refused(scene.sql("SELECT a FROM own", flag), "no such table");
        assert_refused(scene.sql("DELETE FROM t", " --busy-timeout 0"), "locked by another client");

        let mut second = scene.shell(flag);
        second.run("PRAGMA foreign_keys = ON");
        let long = "é".repeat(100_000);
        second.say(format!("INSERT INTO t VALUES ('{long}'); SELECT a FROM t;\n"));
        drop(first);
        assert!(second.finish().1 == format!("a\n1\n{long}\n"), "{transport}");
        let many =
            "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 90000) SELECT i FROM n";
        assert_eq!(scene.sql(many, flag).unwrap().lines().count(), 90_001);
    }
}

#[test]
fn only_the_owner_opens_it_and_only_its_clients_use_it() {
    let scene = Scene::new("");
    assert_refused(
        scene.run(&format!("grant --database {} --key other", scene.id)),
        "the key is wrong",
    );
    assert_refused(
        scene.run("grant --revoke-database --key other"),
        "no grant of a database under this key",
    );
    assert_refused(
        scene.run(&db(&"0".repeat(64), "SELECT 1", "--identity other")),
        "no database with that id",
    );
    assert_refused(scene.run("grant --revoke t --key key"), "serves a database, not tables");
    assert_refused(scene.sql("SELECT 1", " --rdma"), "RDMA");

    let mut client = scene.shell("");
    client.run("BEGIN; INSERT INTO t VALUES (1)");
    assert_eq!(scene.run("grant --database --key key").unwrap().trim(), scene.id);
    client.say("COMMIT;\n");
    assert!(client.finish().2.contains("no longer admits you"));
    assert_refused(scene.sql("SELECT 1", ""), "has not admitted you");
    let as_owner = || scene.run(&db(&scene.id, "SELECT count(*) n FROM t", "--identity key"));
    assert_eq!(as_owner().unwrap(), "n\n0\n");
    scene.run("grant --revoke-database --key key").unwrap();
    assert_refused(as_owner(), "no database with that id");
}

#[test]
fn a_client_that_stalls_or_never_ends_holds_up_nobody_for_long() {
    let scene = Scene::new(" --max-idle 1 --max-time 1");
    let [mut resting, mut stalled] = [(); 2].map(|()| scene.shell(""));
    resting.run("INSERT INTO t VALUES (1)");
    stalled.run("BEGIN EXCLUSIVE; DELETE FROM t");
    assert_eq!(scene.sql("SELECT a FROM t", "").unwrap(), "a\n1\n");
    assert_refused(
        scene.sql("WITH n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n", ""),
        "interrupted",
    );
    resting.run("DELETE FROM t");
}

#[test]
fn a_replayed_or_altered_frame_changes_nothing() {
    let scene = Scene::new("");
    // Up, the handshake has two frames, and entering one. Down, there are five before the statement's.
    let replay: Meddle = |way, frames| {
        Some(vec![frames.last()?.clone(); 1 + usize::from(way == UP && frames.len() == 4)])
    };
    let alter: Meddle = |way, frames| {
        Some(vec![
            frames
                .last()?
                .iter()
                .map(|byte| byte ^ u8::from(way == DOWN && frames.len() == 6))
                .collect(),
        ])
    };
    for (meddle, sql) in [(replay, "INSERT INTO t VALUES (1); DELETE FROM t"), (alter, "SELECT 1")]
    {
        let flags = format!(
            "--identity other --connect {} --insecure-simulation",
            proxy(&scene.server, meddle).0
        );
        let (status, output, _) = scene.folder.run(&db(&scene.id, sql, &flags));
        assert_eq!((status, &*output), (Some(1), ""));
    }
    assert_eq!(scene.sql("SELECT a FROM t", "").unwrap(), "a\n1\n");
}

#[test]
fn a_server_that_goes_back_to_an_older_file_is_found_out() {
    let mut scene = Scene::new("");
    let old = fs::read(scene.folder.path("server/a.db")).unwrap();
    scene.sql("INSERT INTO t VALUES (1)", " --token token").unwrap();
    scene.restart();
    assert_refused(scene.sql("SELECT 1", ""), "no database with that id");
    fs::write(scene.folder.path("server/a.db"), old).unwrap();
    for flags in ["", " --token token"] {
        assert_refused(scene.admit(flags), "rolled back");
    }
    // The owner accepts it, on another machine.
    let clients = std::mem::replace(&mut scene.folder.state, tempfile::tempdir().unwrap());
    scene.run(&scene.admitting(&scene.id)).unwrap();
    let owners = std::mem::replace(&mut scene.folder.state, clients);
    assert_refused(scene.sql("SELECT 1", ""), "rolled back");
    scene.folder.state = owners;
    assert_refused(scene.sql("SELECT 1", " --token token"), "rolled back");
    scene.sql("INSERT INTO t VALUES (2)", "").unwrap();
    assert_refused(scene.sql("SELECT 1", " --token token"), "fork");
    scene.sql("SELECT 1", " --token token --accept-rollback").unwrap();
    scene.sql("SELECT 1", " --token token").unwrap();
}

#[test]
fn a_grant_says_which_database_and_another_is_refused() {
    let mut scene = Scene::new("");
    scene.folder.native(&db("clinic.db", "CREATE TABLE t (a)", "--key key --token clinic.token"));
    let clinic = scene.folder.native("identity clinic.db --key key");
    for is_open in [true, false] {
        assert_refused(scene.admit(""), "several databases");
        for which in ["clinic.db", clinic.trim(), "--token clinic.token"] {
            assert_refused(scene.run(&scene.admitting(which)), "another database");
        }
        assert_eq!(scene.sql("SELECT 1", "").is_ok(), is_open);
        scene.restart();
    }
    fs::rename(scene.folder.path("clinic.db"), scene.folder.path("server/a.db")).unwrap();
    for which in ["clinic.db", clinic.trim(), "--token clinic.token"] {
        scene.restart();
        assert_eq!(scene.run(&scene.admitting(which)).unwrap(), clinic);
    }
    scene.folder.state = tempfile::tempdir().unwrap();
    assert_refused(scene.admit(""), "knows no database");
    scene.run(&scene.admitting(clinic.trim())).unwrap();
    assert_refused(scene.admit(""), "may have databases that this machine does not know");
}

#[test]
fn an_owner_is_told_who_is_dropped_and_which_enclave_has_not_confirmed() {
    let mut scene = Scene::new("");
    let other = scene.folder.native("identity --key other");
    let listed = format!("name,term,value\n,database,{}\n,analyst,{other}", scene.id);
    assert_eq!(scene.run("grant --list --key key").unwrap(), listed);
    assert_eq!(scene.run("grant --list --key other").unwrap(), "name,term,value\n");
    let notices = scene.folder.run(&scene.server.client("grant --database --key key")).2;
    assert!(notices.contains(&format!("drops --analyst {other}")), "{notices}");

    scene.restart();
    scene.admit("").unwrap();
    assert_refused(scene.run("grant --revoke-database --key key"), "has not confirmed");
    assert_refused(scene.sql("SELECT 1", ""), "no database with that id");
    scene.run("grant --revoke-database --key key --assume-stopped").unwrap();
}

#[test]
fn a_commit_whose_answer_is_lost_has_an_unknown_outcome() {
    let scene = Scene::new("");
    // Down, there are five frames before that of the first statement.
    let third: Meddle = |way, frames| pass(way, frames).filter(|_| way == UP || frames.len() < 8);
    let flags = format!(
        "--identity other --connect {} --insecure-simulation",
        proxy(&scene.server, third).0
    );
    for (sql, is_unknown) in [
        ("BEGIN; INSERT INTO t VALUES (1); /* now */ commit", true),
        ("SELECT 1; SELECT 2; INSERT INTO t VALUES (2)", true),
        ("BEGIN; INSERT INTO t VALUES (3); INSERT INTO t VALUES (4)", false),
    ] {
        let errors = scene.folder.run(&db(&scene.id, sql, &flags)).2;
        let said = ["the outcome is unknown", "PRAGMA state_token", "rolled back"]
            .map(|text| errors.contains(text));
        assert_eq!(said, [is_unknown, is_unknown, !is_unknown], "{errors}");
    }
    assert_eq!(scene.sql("SELECT a FROM t", "").unwrap(), "a\n1\n2\n");
}

#[cfg(target_os = "linux")]
#[test]
fn an_endless_statement_ends_with_its_client_and_holds_up_no_revocation() {
    for transport in ["tcp", "polled"] {
        let scene = Scene::new(&format!(" --transport {transport}"));
        let endless = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) INSERT INTO t SELECT count(*) FROM n";
        let occupy = |identity| {
            scene
                .server
                .occupy(&scene.folder, &db(&scene.id, endless, &format!("--identity {identity}")))
        };
        let mut leaving = occupy("other");
        leaving.kill().unwrap();
        leaving.wait().unwrap();
        assert_eq!(scene.sql("SELECT count(*) n FROM t", " --wait 60").unwrap(), "n\n0\n");

        for revocation in ["grant --database --key key", "grant --revoke-database --key key"] {
            let mut client = occupy("other");
            scene.admit(" --wait 60").unwrap();
            assert!(client.try_wait().unwrap().is_none(), "it is still admitted");
            scene.run(&format!("{revocation} --wait 60")).unwrap();
            let errors = client.wait_with_output().unwrap().stderr;
            assert!(String::from_utf8_lossy(&errors).contains("admit"));
            scene.admit(" --wait 60").unwrap();
        }
    }
}

/// The statement has no look at whether to stop between its slow function and its commit.
#[cfg(target_os = "linux")]
#[test]
fn a_client_that_is_dropped_during_its_statement_commits_and_learns_nothing() {
    let scene = Scene::new("");
    let slow = "instr(printf('%.500000c', 'a'), printf('%.250000c', 'a') || 'b')";
    for sql in [format!("INSERT INTO t VALUES ({slow})"), format!("SELECT {slow}")] {
        scene.admit("").unwrap();
        let client = scene.server.occupy(&scene.folder, &db(&scene.id, &sql, "--identity other"));
        scene.run("grant --database --key key").unwrap();
        let output = client.wait_with_output().unwrap();
        assert!(
            output.stdout.is_empty()
                && String::from_utf8_lossy(&output.stderr).contains("no longer admits")
        );
    }
    assert_eq!(
        scene.run(&db(&scene.id, "SELECT count(*) n FROM t", "--identity key")).unwrap(),
        "n\n0\n"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_leaves_the_queue_frees_its_seat_and_changes_nothing() {
    let scene = Scene::new(" --max-connections 2");
    let mut queued = scene.shell("");
    queued.run("BEGIN; COMMIT");
    let endless = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
    let mut running =
        scene.server.occupy(&scene.folder, &db(&scene.id, endless, "--identity other"));
    queued.say("INSERT INTO t VALUES (1);\n");
    assert_refused(scene.sql(".help", ""), "it is busy");
    drop(queued);
    assert!((0..600).any(|_| scene.sql(".help", "").is_ok()));
    running.kill().unwrap();
    running.wait().unwrap();
    assert_eq!(scene.sql("SELECT count(*) n FROM t", "").unwrap(), "n\n0\n");
}

/// SQLite cannot be interrupted within one call of a function, and this one takes minutes.
#[cfg(target_os = "linux")]
#[test]
fn not_even_a_slow_function_holds_up_a_revocation() {
    let scene = Scene::new("");
    let slow = "SELECT instr(printf('%.2000000c', 'a'), printf('%.1000000c', 'a') || 'b'), \
        instr(printf('%.2000001c', 'a'), printf('%.1000000c', 'a') || 'b')";
    let mut client = scene.server.occupy(&scene.folder, &db(&scene.id, slow, "--identity other"));
    scene.run("grant --revoke-database --key key --wait 20").unwrap();
    assert!(client.try_wait().unwrap().is_none());
    client.kill().unwrap();
    client.wait().unwrap();
}

#[test]
fn of_a_hundred_clients_64_are_served_and_the_rest_are_told_that_it_is_busy() {
    let scene =
        Scene::in_folder(Folder::with(&[KEY, OTHER_KEY]).with_large_heap(), " --max-idle 3600");
    let mut clients = Vec::from_iter((0..100).map(|_| scene.shell("")));
    clients.iter_mut().for_each(|client| client.say("SELECT 7;\n"));
    let (mut served, mut others): (Vec<_>, Vec<_>) = (Vec::new(), Vec::new());
    for mut client in clients {
        if client.row().is_some() { served.push(client) } else { others.push(client.finish().2) }
    }
    assert!(
        others.len() == 36 && others.iter().all(|errors| errors.contains("it is busy")),
        "{others:?}"
    );
    served.iter_mut().for_each(|client| client.run("BEGIN; COMMIT"));
}

#[test]
fn a_sealed_grant_serves_the_same_enclave_again_and_no_other() {
    let mut scene = Scene::new("");
    if !sdk::is_installed() {
        return assert_refused(scene.admit(" --seal"), "only a signed enclave");
    }
    scene.admit(" --seal").and(scene.sql("INSERT INTO t VALUES (1)", "")).unwrap();
    scene.restart();
    assert_eq!(scene.sql("SELECT a FROM t", "").unwrap(), "a\n1\n");

    // Another heap makes another MRENCLAVE.
    scene.folder = scene.folder.with_large_heap();
    scene.restart();
    assert_refused(scene.sql("SELECT 1", ""), "no database with that id");
    scene.admit("").unwrap();
    assert_eq!(scene.sql("SELECT a FROM t", "").unwrap(), "a\n1\n");
    assert!(!scene.folder.path("server/a.db.sealed").exists());
    assert!(scene.server.stop().contains("sealed by another enclave"));
}

/// Intel's simulation takes its processor's security version from a file in the home folder.
#[test]
fn a_sealed_grant_outlives_an_update_of_the_microcode() {
    const UPDATED: u128 = 0x5339_ae8c_93ae_8f3c_e432_db92_4d0f_0733;
    if !sdk::is_installed() {
        return;
    }
    let mut scene = Scene::new("");
    scene.admit(" --seal").unwrap();
    fs::write(scene.folder.path(".cpusvn.conf"), UPDATED.to_be_bytes()).unwrap();
    drop(scene.server);
    let mut command =
        scene.folder.command("serve --database server/a.db --listen 127.0.0.1:0 --runtime sim");
    command.env("HOME", scene.folder.path(""));
    scene.server = Server::of(&scene.folder, command);
    scene.sql("SELECT a FROM t", "").unwrap();

    // What the later version has sealed, the earlier cannot open.
    scene.admit(" --seal").unwrap();
    scene.restart();
    assert_refused(scene.sql("SELECT 1", ""), "no database with that id");
}

#[test]
fn a_client_has_its_role_and_loses_its_transaction_with_it() {
    let scene = Scene::new("");
    let admit = |flag| scene.run(&scene.admitting("").replace("--analyst", flag)).unwrap();
    let back_up = || scene.run(&format!("db {} --identity other --backup b.db", scene.id));
    admit("--writer");
    assert_refused(scene.sql("DROP TABLE t", ""), "only an administrator");
    assert_refused(back_up(), "only an administrator");
    let mut shell = scene.shell("");
    shell.run("INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)");

    admit("--reader");
    assert!(scene.run("grant --list --key key").unwrap().contains("reader"));
    shell.say("COMMIT;\n");
    assert!(shell.finish().2.contains("no longer admits you"));
    assert_refused(scene.sql("DELETE FROM t", ""), "only for reading");
    let dump = scene.run(&format!("db {} --identity other --dump", scene.id)).unwrap();
    assert!(
        dump.ends_with("(a);\nINSERT INTO \"t\"(\"rowid\",\"a\") VALUES(1,1);\nCOMMIT;\n"),
        "{dump}"
    );
}

#[test]
fn a_backup_is_consistent_while_a_client_writes() {
    let scene = Scene::new("");
    let mut shell = scene.shell("");
    shell.run(
        "ALTER TABLE t ADD b; WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 2000) \
         INSERT INTO t SELECT 0, zeroblob(3000) FROM n",
    );
    std::thread::scope(|scope| {
        let backup =
            scope.spawn(|| scene.run(&format!("db {} --identity other --backup b.db", scene.id)));
        while !backup.is_finished() {
            shell.run("UPDATE t SET a = a + 1 WHERE rowid % 100 = 0");
        }
        backup.join().unwrap().unwrap();
    });
    let sql = "PRAGMA integrity_check; SELECT count(*) n, count(DISTINCT a) a FROM t WHERE rowid % 100 = 0";
    assert_eq!(
        scene.folder.native(&db("b.db", sql, "--key key --accept-rollback")),
        "integrity_check\nok\nn,a\n20,1\n"
    );
}

#[test]
fn a_kept_sealed_grant_opens_nothing_that_is_committed_after_it_was_withdrawn() {
    if !sdk::is_installed() {
        return;
    }
    for withdrawal in ["--database --seal", "--database", "--revoke-database"] {
        let mut scene = Scene::new("");
        scene.admit(" --seal --assume-stopped").unwrap();
        let paths = ["server/a.db", "server/a.db.sealed"].map(|name| scene.folder.path(name));
        let [file, sealed] = paths.each_ref().map(|path| fs::read(path).unwrap());
        scene.run(&format!("grant --key key {withdrawal}")).unwrap();

        fs::write(&paths[1], &sealed).unwrap();
        scene.restart();
        assert_refused(scene.sql("SELECT 1", " --accept-rollback"), "no database with that id");

        // The grant opens the file as it was then, which is a rollback to all who have seen a later one.
        assert!(scene.server.stop().contains("replaced or revoked"));
        fs::write(&paths[0], file).unwrap();
        scene.server = serve(&scene.folder, "");
        assert_refused(scene.sql("INSERT INTO t VALUES (1)", ""), "rolled back");
    }
}
