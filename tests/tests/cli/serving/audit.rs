//! Audit logs, and hosts that change them.

use std::fs;
use std::path::{Path, PathBuf};

use super::Scene;
use super::study::{Study, WARDS};
use crate::folder::{Folder, runtimes};

/// Every file below `folder`.
fn files(folder: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
}

/// What an entry of up to 512 bytes takes.
const ENTRY_BYTES: usize = 540;

#[test]
fn an_altered_or_missing_entry_is_found() {
    let study = Study::usual();
    study.ask(WARDS).unwrap();
    let stored = Vec::from_iter(
        files(&study.folder.path("logs")).into_iter().map(|path| (fs::read(&path).unwrap(), path)),
    );
    type Change = fn(&mut Vec<u8>);
    let changes: [(Change, &str); 4] = [
        (
            |bytes| bytes[700] ^= 1,
            "has been altered, and is missing 1 of its 4 entries, from number 2",
        ),
        (
            |bytes| _ = bytes.drain(16..16 + ENTRY_BYTES),
            "is missing 1 of its 4 entries, from number 1",
        ),
        // No owner has seen the run yet, but the enclave knows of it.
        (
            |bytes| bytes.truncate(16 + 2 * ENTRY_BYTES),
            "is missing 2 of its 4 entries, from number 3",
        ),
        (Vec::clear, "is missing 4 of its 4"),
    ];
    for (change, fault) in changes {
        for (mut bytes, path) in stored.clone() {
            change(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        fs::remove_dir_all(study.folder.state.path().join("insurer")).unwrap();
        let error = study.run("insurer", "log").unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
    stored.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    assert_eq!(study.log("insurer").len(), 3);
    assert!(study.run("analyst", "log").unwrap_err().contains("owns no table"));
}

#[test]
fn a_log_that_is_lost_in_a_restart_does_not_renew_a_limit_unseen() {
    let mut study = Study::usual();
    study.ask(WARDS).unwrap();
    fs::remove_dir_all(study.folder.path("logs")).unwrap();
    study.restart();
    assert!(study.run("hospital", "log").unwrap_err().contains("is missing"));
    assert!(
        study.run("hospital", "grant --tables server").unwrap_err().contains("--accept-log-loss")
    );
    study.run("hospital", "grant --tables server --accept-log-loss").unwrap();
    study.grant("hospital");
    assert_eq!(study.log("hospital")[0], "loss accepted hospital");
}

#[test]
fn a_later_grant_vouches_for_earlier_segments_on_any_machine() {
    let mut study = Study::usual();
    let earlier = files(&study.folder.path("logs"));
    study.restart();
    study.grant("hospital");
    assert!(study.run("insurer", "log").unwrap().1.contains("nothing vouches for its end"));
    assert!(study.run("hospital", "log").unwrap().1.contains("was also given a grant"));
    earlier.iter().for_each(|segment| fs::remove_file(segment).unwrap());
    fs::remove_dir_all(study.folder.state.path().join("hospital")).unwrap();
    assert!(study.run("hospital", "log").unwrap_err().contains("is missing 2 of its 2"));
}

#[test]
fn no_result_leaves_while_its_entry_cannot_be_stored_and_no_entry_is_lost() {
    let study = Study::usual();
    let (logs, aside) = (study.folder.path("logs"), study.folder.path("aside"));
    fs::rename(&logs, &aside).unwrap();
    fs::write(&logs, "no folder").unwrap();
    for _ in 0..2 {
        assert!(study.ask("largest").unwrap_err().contains("cannot write an audit log"));
    }
    study.run("hospital", "grant --revoke").unwrap();
    fs::remove_file(&logs).unwrap();
    fs::rename(aside, logs).unwrap();
    assert_eq!(study.log("insurer")[2..], ["run analyst largest 3", "revocation hospital 100"]);
}

#[test]
fn grants_by_flags_have_a_log_too_and_the_operator_sees_no_data() {
    let scene = Scene::new("");
    scene.grant("b", "--any-statement").unwrap();
    scene.run(&scene.query("SELECT~name~FROM~b~WHERE~k>$least --param least=0")).unwrap();
    scene.assert_refused(&scene.query("SELECT~CAST(name~AS~INT)~FROM~b"), "Ada");
    scene.assert_refused(
        &scene.query("SELECT~'\u{1b}[2J'~FROM~b").replace("ann", "eve"),
        "has been granted",
    );
    let (log, id, eve) = (
        scene.run("log --key b").unwrap(),
        scene.id("b"),
        scene.folder.native("identity --key eve"),
    );
    let lines = Vec::from_iter(log.lines());
    assert!(
        lines[2].ends_with(&format!(",least=0,2,,b={id},SELECT name FROM b WHERE k>$least")),
        "{log}"
    );
    assert!(
        lines[3].contains("failed on a value")
            && lines[4].contains(&format!("refusal,{}", eve.trim()))
    );
    assert!(!log.contains("Ada") && scene.run("log --key ann").unwrap().lines().count() == 1);

    let told = scene.server.stop();
    assert!(told.contains("is from 127.0.0.1") && told.contains("on \"b\", for "), "{told}");
    assert!(
        ["Ada", "SELECT", "least", "identity1"].iter().all(|secret| !told.contains(secret)),
        "{told}"
    );
}

#[test]
fn an_agreement_a_log_and_its_marks_of_format_1_are_read() {
    let (folder, fixture) =
        (Folder::with(&[]), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/study-1"));
    fs::create_dir(folder.path("server")).unwrap();
    for file in files(&fixture) {
        let name = file.strip_prefix(&fixture).unwrap();
        let copy = name.strip_prefix("state").map_or(folder.path("").join(name), |name| {
            folder.state.path().join("insurer").join(name)
        });
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(&file, copy).unwrap();
    }
    let study = Study::start(folder, runtimes()[0]);
    let marks = study.folder.state.path().join("insurer");
    let kept =
        Vec::from_iter(files(&marks).into_iter().map(|path| (fs::read(&path).unwrap(), path)));
    assert_eq!(study.run("insurer", "log").unwrap().0, study.folder.text("log.csv"));
    assert_eq!(
        Vec::from_iter(files(&marks).into_iter().map(|path| (fs::read(&path).unwrap(), path))),
        kept
    );
}
