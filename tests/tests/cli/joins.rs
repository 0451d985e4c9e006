//! Joins with known answers.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, UInt32Array, UInt64Array};
use sealstone_operators::join::Method;
use sealstone_operators::{InstructionSet, Isa};

use crate::folder::{Folder, key_file};
use crate::sdk::skipped;

fn counts_of(left: ArrayRef, right: ArrayRef) -> [u64; 4] {
    let folder = Folder::with(&[]);
    folder.write_parquet("l.parquet", &[("k", left)]);
    folder.write_parquet("r.parquet", &[("k", right)]);
    folder.counts("join l.parquet r.parquet --on k")
}

#[test]
fn each_kind_gives_its_rows_in_the_order_of_the_left_file() {
    let folder = Folder::with(&[
        ("l.csv", "id,name\n2,b\n,none\n1,a\n3,c\n"),
        ("r.csv", "name,id\nx,1\ny,2\nz,2\nnobody,\n"),
    ]);
    let rows = |how| folder.output(&format!("join l.csv r.csv --on id --how {how}"));
    assert_eq!(rows("inner"), "id,name,name_right\n2,b,y\n2,b,z\n1,a,x\n");
    assert_eq!(rows("left"), "id,name,name_right\n2,b,y\n2,b,z\n,none,\n1,a,x\n3,c,\n");
    assert_eq!(rows("semi"), "id,name\n2,b\n1,a\n");
    assert_eq!(rows("anti"), "id,name\n,none\n3,c\n");
}

#[test]
fn clashing_names_are_told_apart() {
    let folder = Folder::with(&[("l.csv", "a,v,v_right\n1,x,y\n"), ("r.csv", "b,v,a\n1,z,9\n")]);
    let expected = "a,v,v_right,b,v_right_2,a_right\n1,x,y,1,z,9\n";
    assert_eq!(folder.output("join l.csv r.csv --on a=b"), expected);
}

#[test]
fn keys_can_have_several_columns_of_different_types() {
    let folder = Folder::with(&[
        ("l.csv", "n,day,name\n1,2024-02-29,ab\n1,2024-02-29,a\n2,2024-03-01,ab\n1,,ab\n"),
        ("r.csv", "m,day,name\n1,2024-02-29,ab\n2,2024-02-29,ab\n1,,ab\n"),
    ]);
    assert_eq!(folder.counts("join l.csv r.csv --on n=m,day,name"), [1, 4, 1, 3]);
    assert_eq!(folder.count("join l.csv r.csv --on n=m --on name"), 5);
}

#[test]
fn null_matches_nothing() {
    let folder = Folder::with(&[("n.csv", "k\n\n1\n")]);
    assert_eq!(folder.counts("join n.csv n.csv --on k"), [1, 2, 1, 1]);
    let keys = Arc::new(Int32Array::from(vec![None, Some(1)]));
    assert_eq!(counts_of(keys.clone(), keys), [1, 2, 1, 1]);
}

#[test]
fn equal_keys_are_counted_without_building_the_output() {
    let folder = Folder::with(&[("same.csv", &key_file(repeat_n(7, 65_536)))]);
    assert_eq!(folder.count("join same.csv same.csv --on k --memory 32MiB --threads 2"), 1 << 32);
}

#[test]
fn one_key_ten_million_times_on_the_build_side() {
    let folder = Folder::with(&[("one.csv", "k\n7\n"), ("many.csv", &"7\n".repeat(10_000_000))])
        .with_large_heap();
    assert_eq!(folder.count("join one.csv many.csv --on k=1 --how left"), 10_000_000);
}

#[test]
fn extreme_keys_are_ordinary() {
    let keys = Arc::new(UInt32Array::from(vec![0, u32::MAX]));
    assert_eq!(counts_of(keys.clone(), keys), [2, 2, 2, 0]);
    let others = Arc::new(Int64Array::from(vec![i64::MAX, 0, -1, i64::MIN]));
    assert_eq!(
        counts_of(others, Arc::new(Int64Array::from(vec![i64::MIN, i64::MAX]))),
        [2, 4, 2, 2]
    );
}

#[test]
fn integers_of_different_types_compare_by_value() {
    let signed = Arc::new(Int64Array::from(vec![1 << 53, -1]));
    let unsigned = Arc::new(UInt64Array::from(vec![(1 << 53) + 1, u64::MAX]));
    assert_eq!(counts_of(signed, unsigned), [0, 2, 0, 2]);
    let narrow = Arc::new(Int32Array::from(vec![-5, 5, 6]));
    let wide = Arc::new(Int64Array::from(vec![-5, 5, (1 << 32) + 6, (1 << 32) - 5]));
    assert_eq!(counts_of(narrow, wide), [2, 3, 2, 1]);
}

#[test]
fn multiples_of_65536_all_match() {
    let folder = Folder::with(&[("m.csv", &key_file((0..65_536_u32).map(|index| index << 16)))]);
    assert_eq!(folder.count("join m.csv m.csv --on k"), 65_536);
}

#[test]
fn either_side_may_be_empty() {
    let folder = Folder::with(&[("none.csv", "k,v\n"), ("two.csv", "k\na\nb\n")]);
    assert_eq!(folder.counts("join none.csv two.csv --on k"), [0; 4]);
    assert_eq!(folder.counts("join two.csv none.csv --on k"), [0, 2, 0, 2]);
    assert_eq!(folder.output("join none.csv none.csv --on k"), "k,v,v_right\n");
    assert_eq!(folder.output("join two.csv none.csv --on k --how left"), "k,v\na,\nb,\n");
}

#[test]
fn every_length_up_to_three_groups_is_right() {
    for len in 0..=27_u64 {
        let folder = Folder::with(&[("k.csv", &key_file((0..len).map(|row| row / 2)))]);
        assert_eq!(folder.count("join k.csv k.csv --on k"), 2 * len - len % 2, "{len} rows");
    }
}

#[test]
fn settings_do_not_change_the_rows() {
    let keys = |rows: u64| key_file((0..rows).map(|row| row * row % 60_013));
    let folder =
        Folder::with(&[("l.csv", &keys(40_000)), ("r.csv", &keys(50_000)), ("one.csv", "k\n1\n")]);
    let mut settings =
        ["--threads 3", "--threads 7", "--data outside", "--unroll 1", "--unroll 16"]
            .map(String::from)
            .to_vec();
    for &set in InstructionSet::ALL {
        match Isa::new(set) {
            Some(_) => settings.push(format!("--isa {set}")),
            None => skipped(&format!("the {set} kernels, which this processor cannot run")),
        }
    }
    let join =
        |settings: &str| folder.output(&format!("{settings} join l.csv r.csv --on k --how left"));
    let expected = join("--threads 1");
    assert!(expected.lines().count() > 60_000);
    for settings in settings {
        assert!(join(&settings) == expected, "{settings}");
    }
    assert_eq!(folder.count("join one.csv one.csv --on k --threads 24"), 1);
}

#[test]
fn every_algorithm_gives_the_same_rows_in_every_runtime() {
    let keys = |rows: u64, step: u64| key_file((0..rows).map(|row| row * step % 5_003));
    let folder = Folder::with(&[
        ("l.csv", &keys(9_000, 7)),
        ("r.csv", &format!("{}\n1\n", keys(3_000, 11))),
    ]);
    let expected = folder.output("join l.csv r.csv --on k --how left");
    for method in Method::ALL {
        assert!(
            folder.output(&format!("join l.csv r.csv --on k --how left --algorithm {method}"))
                == expected,
            "{method}"
        );
    }
}

#[test]
fn the_oblivious_algorithms_give_the_same_rows_or_say_what_they_need() {
    let folder = Folder::with(&[
        ("people.csv", "k,name\n1,Ada\n,Bo\n900,Cy\n901,Di\n2,Ed\n,Flo\n"),
        ("visits.csv", "k,day\n2,Mon\n1,Tue\n2,Wed\n,Thu\n"),
    ]);
    for how in ["inner", "left", "semi", "anti"] {
        let join = format!("join people.csv visits.csv --on k --how {how}");
        let expected = folder.native(&join);
        for algorithm in ["oblivious --pad 7", "opaque", "oblidb", "rho-oram"] {
            assert_eq!(
                folder.output(&format!("{join} --algorithm {algorithm}")),
                expected,
                "{algorithm}"
            );
        }
    }
    let twice = "join visits.csv visits.csv --on k --algorithm";
    assert_eq!(folder.count(&format!("{twice} oblivious")), 5);
    assert!(folder.error(&format!("{twice} opaque")).contains("one side whose keys are distinct"));
    assert!(folder.error(&format!("{twice} oblivious --pad 4")).contains("padded to"));
    assert!(
        folder.error(&format!("{twice} rho --pad 4")).contains("--pad needs --algorithm oblivious")
    );
}
