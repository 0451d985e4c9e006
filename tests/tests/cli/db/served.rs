//! A database on a server.

use std::fs;

use super::{Conversation, KEY, OTHER_KEY, db};
use crate::folder::{Folder, runtimes};
use crate::sdk;
use crate::serving::wire::{DOWN, Meddle, Server, UP, proxy};

/// A table `t (a)`, under `key`. The owner's clients may be `other`.
struct Scene {
    folder: Folder,
    server: Server,
    id: String,
}

fn serve(folder: &Folder, flags: &str) -> Server {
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
        let folder = Folder::with(&[KEY, OTHER_KEY]);
        fs::create_dir(folder.path("server")).unwrap();
        folder.native(&db("server/a.db", "CREATE TABLE t (a)", "--key key"));
        let mut scene = Self { server: serve(&folder, flags), folder, id: String::new() };
        scene.id = scene.admit("").unwrap().trim().into();
        scene
    }

    fn remote(&self, command: &str) -> String {
        format!("{command} --connect {} --insecure-simulation", self.server.address)
    }

    fn run(&self, command: &str) -> Result<String, String> {
        let (status, output, errors) = self.folder.run(&self.remote(command));
        if status == Some(0) { Ok(output) } else { Err(errors) }
    }

    fn admit(&self, flags: &str) -> Result<String, String> {
        self.run(&format!(
            "grant --database --key key --analyst {}{flags}",
            self.folder.native("identity --key other").trim()
        ))
    }

    fn sql(&self, sql: &str, flags: &str) -> Result<String, String> {
        self.run(&db(&self.id, sql, &format!("--identity other{flags}")))
    }

    fn converse(&self, flags: &str) -> Conversation {
        Conversation::start(
            &self.folder,
            &self.remote(&format!("db {} --identity other{flags}", self.id)),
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
        let mut first = scene.converse(flag);
        first.run(
            "INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2); CREATE TEMP TABLE own (a)",
        );
        assert_eq!(scene.sql("SELECT a FROM t", flag).unwrap(), "a\n1\n");
        assert_refused(scene.sql("SELECT a FROM own", flag), "no such table");
        assert_refused(scene.sql("DELETE FROM t", " --busy-timeout 0"), "locked by another client");

        let mut second = scene.converse(flag);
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
    assert_refused(scene.run("grant --database --key other"), "the key is wrong");
    assert_refused(scene.run("grant --revoke-database --key other"), "no database of yours");
    assert_refused(
        scene.run(&db(&"0".repeat(64), "SELECT 1", "--identity other")),
        "no database with that id",
    );
    assert_refused(scene.run("grant --revoke t --key key"), "serves a database, not tables");
    assert_refused(scene.sql("SELECT 1", " --rdma"), "RDMA");

    let mut client = scene.converse("");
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
    let [mut resting, mut stalled] = [(); 2].map(|()| scene.converse(""));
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
    assert_refused(scene.admit(" --token token"), "rolled back");
    scene.admit("").unwrap();
    assert_refused(scene.sql("SELECT 1", " --token token"), "rolled back");
    scene.sql("INSERT INTO t VALUES (2)", "").unwrap();
    assert_refused(scene.sql("SELECT 1", " --token token"), "fork");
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
