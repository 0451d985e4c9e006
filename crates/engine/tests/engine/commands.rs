//! Random scans and joins against loops over their rows.

use std::sync::Mutex;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sealstone_engine::{Column, Command, Data, Error, Settings, Text, Values};
use sealstone_operators::join::Method;
use sealstone_operators::{Buffer, Context, Input, JoinKind, Scan};
use sealstone_protocol::Bounds;
use sealstone_protocol::mailbox::NO_ROW;

/// The kinds of column before this are integers.
const TEXT: usize = 8;

fn buffer<T: bytemuck::Pod + Send + Sync>(values: impl Iterator<Item = T>) -> Buffer<T> {
    Input::from(&values.collect::<Vec<_>>()).to_buffer(&Context::default()).unwrap()
}

/// The column of type number `kind`. A value that it cannot hold becomes NULL, in `values` too.
fn column(kind: usize, values: &mut [Option<i128>]) -> Column {
    fn data<T: bytemuck::Pod + Send + Sync + TryFrom<i128>>(
        values: &mut [Option<i128>],
    ) -> Data<T> {
        values.iter_mut().for_each(|value| *value = value.filter(|&v| T::try_from(v).is_ok()));
        // What lies under a NULL must not matter, so it is a value that others have.
        Data::Owned(buffer(
            values.iter().map(|value| T::try_from(value.unwrap_or(1)).ok().unwrap()),
        ))
    }
    let typed = match kind {
        0 => Values::I8(data(values)),
        1 => Values::U16(data(values)),
        2 => Values::I32(data(values)),
        3 => Values::U32(data(values)),
        4 | 5 => Values::I64(data(values)),
        6 | 7 => Values::U64(data(values)),
        _ => {
            let text = |value: &Option<i128>| value.unwrap_or(1).to_string().replace('0', "");
            let ends =
                (0..=values.len()).map(|n| values[..n].iter().map(|v| text(v).len() as u64).sum());
            let bytes = values.iter().flat_map(|value| text(value).into_bytes());
            Values::Text(Text::new(buffer(ends), buffer(bytes)).unwrap())
        }
    };
    let flags = buffer(values.iter().map(|value| u8::from(value.is_some())));
    Column::new(typed, Some(Scan::new(&flags).between(1, 1).bitvector().unwrap())).unwrap()
}

/// The rows, in order. Counting them must agree.
fn rows(mut command: impl FnMut() -> Command, width: usize) -> Vec<Vec<u32>> {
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

/// For each part of a key, the kind and the values of its left and its right column.
fn keys() -> impl Strategy<Value = Vec<[(usize, Vec<Option<i128>>); 2]>> {
    let kinds = || prop_oneof![3 => [0..TEXT, 0..TEXT], 1 => Just([TEXT; 2])];
    (0..40_usize, 0..40_usize).prop_flat_map(move |(left, right)| {
        let part = (kinds(), cells(left), cells(right));
        vec(part.prop_map(|([a, b], left, right)| [(a, left), (b, right)]), 1..4)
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
        kind in 0..TEXT,
        mut cells in (0..200_usize).prop_flat_map(cells),
        low in prop_oneof![values().prop_map(|low| 2 * low - 1), Just(i128::MIN)],
        high in prop_oneof![values(), Just(i128::MAX)],
    ) {
        let bounds = Bounds::Integers(low, high);
        let found = rows(|| Command::Scan { column: column(kind, &mut cells), bounds }, 1);
        let is_within = |cell: Option<i128>| cell.is_some_and(|cell| low <= cell && cell <= high);
        let expected = (0..).zip(cells).filter(|&(_, cell)| is_within(cell));
        prop_assert_eq!(found, Vec::from_iter(expected.map(|(id, _)| [id])));
    }

    #[test]
    fn joins_pair_what_nested_loops_do(kind in select(JoinKind::ALL), mut parts in keys()) {
        let join = || {
            let keys = parts.iter_mut().map(|part| part.each_mut().map(|(kind, cells)| column(*kind, cells)));
            Command::Join { kind, algorithm: Method::Auto.tuned(), keys: keys.collect() }
        };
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
    let one = |kind| column(kind, &mut [Some(1)]);
    let join =
        |keys| Command::Join { kind: JoinKind::Inner, algorithm: Method::Auto.tuned(), keys };
    for command in [
        join(vec![]),
        join(vec![[one(0), one(TEXT)]]),
        join(vec![[one(0), one(0)], [one(0), column(0, &mut [])]]),
        Command::Scan { column: one(0), bounds: Bounds::Floats(0.0, 1.0) },
        Command::Scan { column: one(TEXT), bounds: Bounds::Integers(0, 1) },
    ] {
        let result = command.run(None, Settings::new(&Context::default()));
        assert!(matches!(result, Err(Error::Invalid(_))), "{result:?}");
    }
    assert!(Text::new(buffer([0, 2, 1].into_iter()), buffer([0; 2].into_iter())).is_err());
    assert!(Text::new(buffer([0, 3].into_iter()), buffer([0; 2].into_iter())).is_err());
}
