//! Random scans and joins against loops over their rows.

use std::sync::Mutex;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sealstone_columnar::Type;
use sealstone_engine::{Command, Error, Settings};
use sealstone_operators::join::Method;
use sealstone_operators::{Context, JoinKind};
use sealstone_protocol::Bounds;
use sealstone_protocol::mailbox::NO_ROW;

use crate::tables::{Cell, Table, table};

/// Whether it is text, and its values.
type Column = (bool, Vec<Option<i128>>);

fn table_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Table {
    let column = |(is_text, values): &Column| {
        let cell = |value: i128| {
            if *is_text {
                Cell::Text(value.to_string().replace('0', ""))
            } else {
                Cell::Exact(value)
            }
        };
        let kind = if *is_text { Type::Text } else { Type::Decimal(0) };
        ("", kind, values.iter().map(|value| value.map_or(Cell::Null, cell)).collect())
    };
    table("", columns.into_iter().map(column).collect()).in_groups_of(17)
}

/// The rows, in order. Counting them must agree.
fn rows<'a>(command: impl Fn() -> Command<'a>, width: usize) -> Vec<Vec<u32>> {
    let (context, rows) = (Context::default(), Mutex::new(Vec::new()));
    let keep = |ids: &[u32]| {
        rows.lock().unwrap().extend(ids.chunks(width).map(<[u32]>::to_vec));
        Ok(())
    };
    let streamed = command().run(Some(&keep), Settings::new(&context));
    let rows = rows.into_inner().unwrap();
    assert_eq!(streamed, Ok(rows.len() as u64));
    assert_eq!(command().run(None, Settings::new(&context)), streamed);
    rows
}

fn values() -> impl Strategy<Value = i128> {
    let edges = vec![
        -1,
        1 << 53,
        (1 << 53) + 1,
        i64::MIN.into(),
        i64::MAX.into(),
        u64::MAX.into(),
        u32::MAX.into(),
    ];
    prop_oneof![3 => 0..2_i128, 2 => select(edges)]
}

fn cells(rows: usize) -> impl Strategy<Value = Vec<Option<i128>>> {
    vec(prop::option::weighted(0.9, values()), rows)
}

/// The left and the right column of each part of a key.
fn keys() -> impl Strategy<Value = Vec<[Column; 2]>> {
    (0..40_usize, 0..40_usize).prop_flat_map(move |(left, right)| {
        let part = (prop::bool::weighted(0.25), cells(left), cells(right));
        vec(part.prop_map(|(is_text, left, right)| [(is_text, left), (is_text, right)]), 1..4)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn scans_select_what_a_loop_does(
        cells in (0..200_usize).prop_flat_map(cells),
        low in prop_oneof![values().prop_map(|low| 2 * low - 1), Just(i128::MIN)],
        high in prop_oneof![values(), Just(i128::MAX)],
    ) {
        let bounds = Bounds::Integers(low, high);
        let table = &table_of([&(false, cells.clone())]);
        let found = rows(|| Command::Scan { table, bounds }, 1);
        let is_within = |cell: Option<i128>| cell.is_some_and(|cell| low <= cell && cell <= high);
        let expected = (0..).zip(cells).filter(|&(_, cell)| is_within(cell));
        prop_assert_eq!(found, Vec::from_iter(expected.map(|(id, _)| [id])));
    }

    #[test]
    fn joins_pair_what_nested_loops_do(kind in select(JoinKind::ALL), parts in keys()) {
        let [left, right] = &[0, 1].map(|side| table_of(parts.iter().map(|part| &part[side])));
        let join = || Command::Join { kind, algorithm: Method::Auto.tuned(), tables: [left, right] };
        let mut found = rows(join, 1 + usize::from(kind.keeps_right()));
        found.sort();

        let mut expected = Vec::new();
        for l in 0..parts[0][0].1.len() {
            let is_match = |&r: &usize| {
                parts.iter().all(|[(_, left), (_, right)]| left[l].is_some() && left[l] == right[r])
            };
            let partners = Vec::from_iter((0..parts[0][1].1.len()).filter(is_match));
            match (kind, partners.is_empty()) {
                (JoinKind::Inner | JoinKind::Left, false) => {
                    expected.extend(partners.iter().map(|&r| vec![l as u32, r as u32]));
                }
                (JoinKind::Left, true) => expected.push(vec![l as u32, NO_ROW]),
                (JoinKind::Semi, false) | (JoinKind::Anti, true) => expected.push(vec![l as u32]),
                _ => {}
            }
        }
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn commands_that_make_no_sense_are_errors() {
    let [number, text] = [false, true].map(|is_text| (is_text, vec![Some(1)]));
    let [one, two, text] = &[table_of([&number]), table_of([&number, &number]), table_of([&text])];
    let join =
        |tables| Command::Join { kind: JoinKind::Inner, algorithm: Method::Auto.tuned(), tables };
    for command in [
        join([one, two]),
        join([one, text]),
        Command::Scan { table: one, bounds: Bounds::Floats(0.0, 1.0) },
        Command::Scan { table: two, bounds: Bounds::Integers(0, 1) },
        Command::Scan { table: text, bounds: Bounds::Integers(0, 1) },
    ] {
        let result = command.run(None, Settings::new(&Context::default()));
        assert!(matches!(result, Err(Error::Invalid(_))), "{result:?}");
    }
}
