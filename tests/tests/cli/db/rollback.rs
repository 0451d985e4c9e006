//! The tokens that a client keeps by itself.

use std::fs;
use std::process::Command;

use super::{KEY, db};
use crate::folder::Folder;

const COUNT: &str = "SELECT count(*) n FROM t";

fn copy(folder: &Folder, from: &str, to: &str) {
    fs::copy(folder.path(from), folder.path(to)).unwrap();
}

#[test]
fn an_older_file_is_refused_until_it_is_accepted() {
    let folder = Folder::with(&[KEY]);
    folder.native(&db("a.db", "CREATE TABLE t (a)", "--key key"));
    copy(&folder, "a.db", "backup.db");
    folder.native(&db("a.db", "INSERT INTO t VALUES (1)", "--key key --token a.token"));
    copy(&folder, "backup.db", "a.db");
    for (file, flags) in [("a.db", ""), ("a.db", " --token a.tokne"), ("backup.db", "")] {
        let error = folder.error(&db(file, COUNT, &format!("--key key{flags}")));
        assert!(error.contains("rolled back") && error.contains("--accept-rollback"), "{error}");
    }
    assert!(!folder.path("a.tokne").exists());
    for flags in [" --token a.token --accept-rollback", " --token a.token", ""] {
        assert_eq!(folder.output(&db("a.db", COUNT, &format!("--key key{flags}"))), "n\n0\n");
    }
}

#[test]
fn another_database_of_the_same_key_cannot_take_a_files_place() {
    let folder = Folder::with(&[KEY]);
    for file in ["a.db", "b.db"] {
        folder.native(&db(file, "CREATE TABLE t (a)", "--key key"));
    }
    copy(&folder, "b.db", "a.db");
    assert!(folder.error(&db("./a.db", COUNT, "--key key")).contains("another database"));
    folder.native(&db("a.db", COUNT, "--key key --accept-rollback"));
    folder.native(&db("a.db", COUNT, "--key key"));
    fs::remove_file(folder.path("a.db")).unwrap();
    folder.native(&db("a.db", "CREATE TABLE t (a)", "--key key"));
    folder.native(&db("a.db", COUNT, "--key key"));
}

#[test]
fn without_a_place_for_its_records_a_client_needs_a_token_file() {
    let folder = Folder::with(&[KEY]);
    let run = |flags: &str| {
        let mut command = folder.command(&db("a.db", "SELECT 1", &format!("--key key{flags}")));
        command.env("XDG_STATE_HOME", folder.path("key")).output().unwrap()
    };
    let refused = run("");
    assert!(
        !refused.status.success()
            && String::from_utf8_lossy(&refused.stderr).contains("XDG_STATE_HOME")
    );
    assert_eq!(folder.names(), ["key"]);
    assert!(run(" --token a.token").status.success());
}

/// They tell of a later commit to the database of format 1, which is the only one of `key`, and of a grant.
#[test]
fn records_of_format_1_are_still_heeded() {
    let folder = Folder::with(&[KEY]);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state-1/sealstone");
    assert!(
        Command::new("cp")
            .args(["-R", fixture])
            .arg(folder.state.path())
            .status()
            .unwrap()
            .success()
    );
    fs::create_dir(folder.path("server")).unwrap();
    fs::write(
        folder.path("server/a.db"),
        include_bytes!("../../../fixtures/database-1/encrypted.db"),
    )
    .unwrap();
    assert!(folder.error(&db("server/a.db", COUNT, "--key key")).contains("rolled back"));

    let server = super::served::serve(&folder, "");
    let errors = |command| folder.run(&server.client(command)).2;
    assert!(errors("grant --database --key key").contains("rolled back"));
    assert!(errors("grant --revoke-database --key key").contains("has not confirmed"));
}
