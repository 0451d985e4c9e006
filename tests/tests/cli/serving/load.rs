//! A server of tables that is kept busy. Whatever waited for the endless statement would time out.

use super::Scene;

const ENDLESS: &str = "SELECT~count(*)~FROM~a,a~x,a~y";

#[test]
fn a_statement_ends_when_its_client_leaves() {
    let scene = Scene::new("");
    scene.grant("a", "--any-statement").unwrap();
    let mut client = scene.server.occupy(&scene.folder, &scene.query(ENDLESS));
    client.kill().unwrap();
    client.wait().unwrap();
    assert_eq!(scene.run(&scene.query("SELECT~min(k)~m~FROM~a --wait 60")).unwrap(), "m\n0\n");
}

#[test]
fn a_revocation_needs_no_seat_waits_for_no_statement_and_ends_only_its_own() {
    let scene = Scene::new(" --max-connections 1");
    scene.grant("a", "--any-statement").unwrap();
    scene.grant("b", "--any-statement").unwrap();
    let mut client = scene.server.occupy(&scene.folder, &scene.query(ENDLESS));
    scene.assert_refused(&scene.query("SELECT~k~FROM~b --wait 60"), "it is busy");
    scene.run("grant --revoke b --key b --wait 60").unwrap();
    assert!(client.try_wait().unwrap().is_none());
    scene.run("grant --revoke a --key a --wait 60").unwrap();
    let output = client.wait_with_output().unwrap();
    assert!(
        output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains("has revoked")
    );
}
