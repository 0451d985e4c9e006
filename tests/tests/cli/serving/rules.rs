//! The threshold under grants by flags. `crates/engine/tests` tries many more statements against it.

use std::fs;

use super::Scene;

const BY_WARD: &str = "SELECT~ward,count(*)~n~FROM~a~JOIN~b~USING~(k)~GROUP~BY~ward";
const NOTICE: &str = "people are withheld";

/// In `b`, ward x has 12 people with a row each, and ward y has 12 rows of 3 people.
fn scene(codec: &str) -> Scene {
    let scene = Scene::new("");
    let rows = (0..24)
        .map(|k| if k < 12 { format!("{k},{k},x\n") } else { format!("{k},{},y\n", 100 + k % 3) });
    fs::write(scene.folder.path("b.csv"), format!("k,who,ward\n{}", String::from_iter(rows)))
        .unwrap();
    ["a", "b"].iter().for_each(|table| scene.encrypt(table, codec));
    scene
}

fn rows_under(scene: &Scene, [of_a, of_b]: [&str; 2]) -> String {
    scene.grant("a", &format!("--statement {BY_WARD} --with b={}{of_a}", scene.id("b"))).unwrap();
    scene.grant("b", &format!("--statement {BY_WARD} --with a={}{of_b}", scene.id("a"))).unwrap();
    let (status, output, errors) = scene.folder.run(&scene.server.client(&scene.query(BY_WARD)));
    assert_eq!(status, Some(0), "{errors}");
    assert_eq!(
        errors.contains(NOTICE),
        [of_a, of_b].iter().any(|flags| !flags.contains("--allow-rows"))
    );
    let mut rows = Vec::from_iter(output.lines().skip(1));
    rows.sort_unstable();
    rows.join(" ")
}

#[test]
fn small_groups_are_withheld_unless_every_owner_allows_rows() {
    let scene = scene("auto");
    for (flags, rows) in [
        (["", ""], "x,12 y,12"),
        (["", " --person who"], "x,12"),
        ([" --min-group 2", " --person WHO --min-group 3"], "x,12 y,12"),
        ([" --min-group 4", " --person who --min-group 3"], "x,12"),
        ([" --min-group 13", " --allow-rows"], ""),
        ([" --allow-rows", " --allow-rows"], "x,12 y,12"),
    ] {
        assert_eq!(rows_under(&scene, flags), rows, "{flags:?}");
    }
}

#[test]
fn an_oblivious_grouping_withholds_them_too() {
    let scene = scene("none");
    assert_eq!(rows_under(&scene, [" --oblivious", " --person who"]), "x,12");
    assert_eq!(rows_under(&scene, [" --oblivious --pad 100", " --person who --min-group 13"]), "");
}

#[test]
fn what_could_show_single_rows_is_refused_when_it_is_granted() {
    let scene = scene("auto");
    for (policy, cause) in [
        ("--statement SELECT~ward~FROM~b", "--allow-rows"),
        ("--statement SELECT~ward,x~FROM~b~JOIN~other~USING~(k)", "single rows or people of \"b\""),
        (
            "--statement SELECT~x,string_agg(ward)~FROM~b~JOIN~other~USING~(k)~GROUP~BY~x",
            "string_agg",
        ),
        (
            "--statement SELECT~who,count(*)~FROM~b~GROUP~BY~who --person who",
            "single rows or people",
        ),
        ("--statement SELECT~k,count(*)~FROM~b~GROUP~BY~k --join-only k", "only for joining"),
        ("--statement SELECT~count(*)~FROM~b --person hwo", "did you mean \"who\""),
    ] {
        scene.assert_refused(&scene.granting("b", policy), cause);
    }
    // Whether this is safe depends on the other owner's rule, so it is for the enclave to judge.
    const ABSENT: &str = "SELECT~count(*)~FROM~a~WHERE~NOT~EXISTS~(SELECT~*~FROM~b~WHERE~b.k=a.k)";
    scene.grant("b", &format!("--statement {ABSENT} --with a={}", scene.id("a"))).unwrap();
    scene.grant("a", &format!("--statement {ABSENT} --with b={}", scene.id("b"))).unwrap();
    assert_eq!(scene.run(&scene.query(ABSENT)).unwrap(), "count(*)\n49976\n");
    scene.grant("a", &format!("--any-statement --with b={}", scene.id("b"))).unwrap();
    scene.assert_refused(&scene.query(ABSENT), "NOT EXISTS");
}
