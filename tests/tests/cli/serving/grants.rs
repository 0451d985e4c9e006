//! What an owner can approve, and is told.

use std::fs;
use std::sync::Arc;

use arrow_array::UInt32Array;

use super::{JOINED, Scene, serve};
use crate::encryption::{write_partly_clear, write_with_dictionary};

#[test]
fn a_statement_that_does_not_do_what_it_seems_to_is_not_granted() {
    let scene = Scene::new("");
    for (statement, cause) in [
        ("SELECT k /*! , name */ FROM b", "/*!"),
        ("SELECT k /* /* */ , 1 */ FROM b", "a comment within a comment"),
        ("SELECT k FROM b -- all\rWHERE k = 7", "U+000D"),
        ("SELECT k FROM b -- \u{1b}[2K", "U+001B"),
        ("SELECT k /* \u{202e} */ FROM b", "U+202E"),
        ("SELECT k FROM b -- all\u{2028}WHERE k = 7", "U+2028"),
        ("SELECT k FROM b WHERE name <> 'A\u{200b}da'", "U+200B"),
        ("SELECT k FROM b WHERE name = $name", "can have a parameter"),
        ("SELECT k FROM b WHERE k = day(current_date)", "cannot have current_date"),
        ("SELEKT x", "syntax error"),
        ("SELECT nmae FROM b", "did you mean \"name\""),
        ("SELECT sum(name) FROM b", "sum"),
        ("SELECT a.x, b.born FROM a JOIN b USING (k)", "no column \"born\""),
        ("SELECT 1 FROM a JOIN b USING (id)", "no column \"id\""),
        ("SELECT k FROM bb", "does not read the table \"b\""),
    ] {
        let policy = format!("--statement {}", statement.replace(' ', "~"));
        scene.assert_refused(&scene.granting("b", &policy), cause);
    }
    assert_eq!(scene.run("grant --list --key b").unwrap(), "name,term,value\n");
    assert!(scene.folder.error("query SELECT~1~/*!~,~2~*/").contains("/*!"));
    assert_eq!(scene.folder.output("query SELECT~'/*!'~x"), "x\n/*!\n");
}

#[test]
fn a_statement_is_shown_as_it_will_run_and_runs_however_it_was_saved() {
    const SAVED: &str = "\u{feff}-- The names\r\nSELECT name \"it\"\"s\"\r\n\tFROM b /* but */ WHERE name <> 'O''Neill  -- ;';\r\n";
    const SHOWN: &str = "SELECT name \"it\"\"s\" FROM b WHERE name <> 'O''Neill  -- ;'";
    let scene = Scene::new("");
    fs::write(scene.folder.path("q.sql"), SAVED).unwrap();
    let notices = scene.notices(&scene.granting("b", "--allow-rows --statement-file q.sql"));
    assert!(notices.contains(&format!("approving: {SHOWN}\n")), "{notices}");
    // The second is what a shell makes of `$(cat q.sql)`.
    for text in [SAVED, SAVED.trim_end_matches('\n'), SHOWN, &format!("{SHOWN};")] {
        assert_eq!(
            scene.run(&scene.query(&text.replace(' ', "~"))).unwrap(),
            "\"it\"\"s\"\nAda\nBo\nCy\n"
        );
    }
    let other = SHOWN.replace("  ", " ").replace(' ', "~");
    scene.assert_refused(&scene.query(&other), "has not approved");
}

#[test]
fn only_an_analyst_who_may_run_any_statement_can_supply_values() {
    const SQL: &str = "SELECT~name~FROM~b~WHERE~k~=~$k~AND~year(current_date)~>~2000";
    let scene = Scene::new("");
    scene.grant("b", "--any-statement").unwrap();
    assert_eq!(scene.run(&(scene.query(SQL) + " --param k=8")).unwrap(), "name\nBo\n");
    // Its owner cannot tell that this one fails, without the other table.
    const DATED: &str = "SELECT~count(*)~FROM~a~JOIN~b~USING~(k)~WHERE~k~=~day(current_date)";
    scene.grant("a", &format!("--any-statement --with b={}", scene.id("b"))).unwrap();
    scene.grant("b", &format!("--statement {DATED} --with a={}", scene.id("a"))).unwrap();
    scene.assert_refused(&scene.query(DATED), "cannot have current_date");
    scene.assert_refused(&(scene.query(DATED) + " --param k=8"), "cannot have parameters");
}

#[test]
fn more_statements_can_be_granted_than_a_frame_has_room_to_spell_out() {
    let scene = Scene::new("");
    let statement = |number: usize| format!("SELECT~count(*)~n~FROM~b~WHERE~name<>'{number:0200}'");
    let policy =
        Vec::from_iter((0..500).map(|number| format!("--statement {}", statement(number))));
    scene.grant("b", &(policy.join(" ") + " --min-group 3")).unwrap();
    assert_eq!(scene.run(&scene.query(&statement(499))).unwrap(), "n\n3\n");
    assert_eq!(scene.run("grant --list --key b").unwrap().matches("0…\n").count(), 500);
}

#[test]
fn identities_and_ids_that_were_stored_without_a_prefix_still_serve() {
    let scene = Scene::new("");
    let bare = |command: String| command.replace("identity1-", "").replace("table1-", "");
    for (table, other) in [("a", "b"), ("b", "a")] {
        let policy = format!("--any-statement --with {other}={}", scene.id(other));
        scene.run(&bare(scene.granting(table, &policy))).unwrap();
    }
    assert_eq!(scene.run(&bare(scene.query(JOINED))).unwrap(), "count(*)\n2\n");
}

#[cfg(unix)]
#[test]
fn a_served_result_is_written_for_its_analyst_alone() {
    let scene = Scene::new("");
    scene.grant("b", "--any-statement").unwrap();
    scene.run(&(scene.query("SELECT~*~FROM~b") + " -o out.csv")).unwrap();
    assert_eq!(crate::outputs::mode(&scene.folder, "out.csv"), 0o600);
}

#[test]
fn an_oblivious_join_reads_nothing_that_is_compressed() {
    const REMEDY: &str = "--compression none";
    let scene = Scene::new("");
    let grant_both = || {
        scene.grant("a", &format!("--any-statement --with b={}", scene.id("b"))).unwrap();
        scene.grant("b", &format!("--any-statement --with a={} --oblivious", scene.id("a")))
    };
    assert!(grant_both().unwrap_err().contains(REMEDY));
    scene.encrypt("b", "none");
    grant_both().unwrap();
    scene.assert_refused(&scene.query(JOINED), REMEDY);

    // This writer does not compress, but has a dictionary.
    write_with_dictionary(&scene.folder, "a.parquet", "a");
    scene.upload("a", "a");
    grant_both().unwrap();
    scene.assert_refused(&scene.query(JOINED), REMEDY);
}

#[test]
fn a_file_with_a_column_in_the_clear_is_not_granted() {
    let scene = Scene::new("");
    write_partly_clear(&scene.folder, "b.parquet", "b", Arc::new(UInt32Array::from(vec![7, 8])));
    scene.upload("b", "b");
    scene.assert_refused(
        &scene.granting("b", "--any-statement"),
        "\"open\" of \"b\" is not encrypted",
    );
}

#[test]
fn an_owner_is_told_what_is_replaced_and_what_remains() {
    let scene = Scene::new("");
    scene.encrypt("b", "none");
    scene.upload("b", "copy");
    scene
        .grant(
            "b",
            "--allow-rows --statement SELECT~k~FROM~b --statement SELECT~1~FROM~b --oblivious",
        )
        .unwrap();
    let notices = scene.notices(&scene.granting("b", "--allow-rows --statement SELECT~k~FROM~b"));
    for dropped in ["--oblivious\n", "--statement SELECT 1 FROM b\n"] {
        assert!(
            notices.contains(&format!("replaces the grant of \"b\", and drops {dropped}")),
            "{notices}"
        );
    }
    assert_eq!(notices.matches("replaces").count(), 2);

    scene.run(&scene.granting("b", "--any-statement").replace("b=b", "copy=b")).unwrap();
    let (id, ann) = (scene.id("b"), scene.folder.native("identity --key ann"));
    assert_eq!(
        scene.run("grant --list --key b").unwrap(),
        format!(
            "name,term,value\nb,table,{id}\nb,analyst,{ann}b,statement,SELECT k FROM b\nb,allow-rows,\n\
             copy,table,{id}\ncopy,analyst,{ann}copy,any-statement,\n"
        )
    );
    assert_eq!(scene.run("grant --list --key ann").unwrap(), "name,term,value\n");
    let notices = scene.notices("grant --revoke b --key b");
    assert!(
        notices.contains("still holds this key for \"copy\" (the same file)")
            && !notices.contains("forgotten")
    );
    assert!(scene.notices("grant --revoke copy --key b").contains("has forgotten the key"));
}

#[test]
fn a_revocation_fails_until_every_enclave_that_was_given_the_grant_has_confirmed() {
    let scene = Scene::new("");
    let second = serve(&scene.folder, "");
    let revoke = "grant --revoke b --key b";
    let grant = scene.granting("b", "--any-statement");
    let unconfirmed = || {
        let error = scene.at(&second.address, revoke).unwrap_err();
        assert!(
            error.contains("has not confirmed") && error.contains(&scene.server.address),
            "{error}"
        );
    };
    scene.run(&grant).unwrap();
    scene.at(&second.address, &grant).unwrap();
    unconfirmed();
    unconfirmed();
    scene.run(revoke).unwrap();

    scene.run(&grant).unwrap();
    scene.at(&second.address, &grant).unwrap();
    scene.at(&second.address, &format!("{revoke} --assume-stopped")).unwrap();
}

#[test]
fn many_versions_of_one_name_leave_room_for_others() {
    let scene = Scene::new("");
    scene.grant("b", "--any-statement").unwrap();
    let analyst = scene.folder.native("identity --key eve");
    for version in 0..128 {
        fs::write(scene.folder.path("v"), format!("{version:032x}")).unwrap();
        scene.folder.native("encrypt b.csv -o server/v.parquet --key v");
        let grant = "grant --table v=server/v.parquet --key v --any-statement --analyst";
        scene.run(&format!("{grant} {}", analyst.trim())).unwrap();
    }
    scene.grant("a", "--any-statement").unwrap();
    assert_eq!(scene.run(&scene.query("SELECT~count(*)~n~FROM~b")).unwrap(), "n\n3\n");
}
