//! Random plans against a row-at-a-time interpreter.

use std::sync::Mutex;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sealstone_engine::{
    Column, ColumnId, Data, Error, Executor, Filter, NO_ROW, Plan, Range, Table, Text, Values,
};
use sealstone_operators::{Buffer, Context, Input, JoinKind, Scan};

/// Every table has three columns of integers, of any types, and one of text.
const TEXT: usize = 3;
type Row = [Option<i128>; 4];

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

fn table(kinds: [usize; 3], rows: &mut [Row]) -> Table {
    let columns = (0..4).map(|index| {
        let mut values: Vec<_> = rows.iter().map(|row| row[index]).collect();
        let column = column(kinds.get(index).copied().unwrap_or(usize::MAX), &mut values);
        rows.iter_mut().zip(values).for_each(|(row, value)| row[index] = value);
        column
    });
    Table::new(columns.collect()).unwrap()
}

/// The tables that a plan covers, and its rows.
fn interpret(plan: &Plan, data: &[Vec<Row>]) -> (Vec<usize>, Vec<Vec<u32>>) {
    match plan {
        Plan::Scan { table, filters } => {
            let passes = |row: &Row| {
                filters.iter().all(|filter| match (filter.range, row[filter.column]) {
                    (Range::Integers(low, high), Some(value)) => low <= value && value <= high,
                    _ => false,
                })
            };
            let rows = (0..).zip(&data[*table]).filter(|(_, row)| passes(row));
            (vec![*table], rows.map(|(id, _)| vec![id]).collect())
        }
        Plan::Join { kind, inputs, on } => {
            let [(left_tables, left), (right_tables, right)] =
                [0, 1].map(|s| interpret(&inputs[s], data));
            let value = |tables: &[usize], ids: &[u32], at: ColumnId| {
                let id = ids[tables.iter().position(|&table| table == at.table).unwrap()];
                data[at.table].get(id as usize).and_then(|row| row[at.column])
            };
            let mut rows = Vec::new();
            for l in &left {
                let is_match = |r: &&Vec<u32>| {
                    on.iter().all(|&[a, b]| {
                        value(&left_tables, l, a)
                            .is_some_and(|v| Some(v) == value(&right_tables, r, b))
                    })
                };
                let partners: Vec<_> = right.iter().filter(is_match).collect();
                match (kind, partners.is_empty()) {
                    (JoinKind::Inner | JoinKind::Left, false) => {
                        rows.extend(partners.iter().map(|r| [&l[..], r].concat()));
                    }
                    (JoinKind::Left, true) => {
                        rows.push([&l[..], &vec![NO_ROW; right_tables.len()]].concat())
                    }
                    (JoinKind::Semi, false) | (JoinKind::Anti, true) => rows.push(l.clone()),
                    _ => {}
                }
            }
            let right_tables = if kind.keeps_right() { right_tables } else { Vec::new() };
            ([left_tables, right_tables].concat(), rows)
        }
    }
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

fn scans(table: usize) -> impl Strategy<Value = Plan> {
    let filter = (0..TEXT, values(), values()).prop_map(|(column, a, b)| Filter {
        column,
        range: Range::Integers(a.min(b) * 2 - 1, a.max(b)),
    });
    prop_oneof![2 => Just(Vec::new()), 1 => vec(filter, 1..3)]
        .prop_map(move |filters| Plan::Scan { table, filters })
}

fn joins(
    left: impl Strategy<Value = Plan>,
    right: impl Strategy<Value = Plan>,
) -> impl Strategy<Value = Plan> {
    (select(JoinKind::ALL), left, right, vec(any::<[usize; 4]>(), 1..4)).prop_map(
        |(kind, left, right, picks)| {
            let tables = [&left, &right].map(|plan| interpret(plan, &[vec![], vec![], vec![]]).0);
            let pair = |[a, b, c, d]: [usize; 4]| {
                let columns = if c % 4 == TEXT { [TEXT; 2] } else { [c % 4, d % TEXT] };
                [(0, a), (1, b)].map(|(side, pick): (usize, _)| ColumnId {
                    table: tables[side][pick % tables[side].len()],
                    column: columns[side],
                })
            };
            let on = picks.into_iter().map(pair).collect();
            Plan::Join { kind, inputs: Box::new([left, right]), on }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn plans_give_the_rows_of_the_interpreter(
        mut data in vec(vec(prop::array::uniform4(prop::option::weighted(0.9, values())), 0..40), 3),
        kinds in vec(prop::array::uniform3(0..8_usize), 3),
        plan in prop_oneof![
            scans(0),
            joins(scans(0), scans(1)),
            joins(joins(scans(0), scans(1)), scans(2)),
            joins(scans(2), joins(scans(1), scans(0))),
        ],
    ) {
        let tables: Vec<_> = kinds.into_iter().zip(&mut data).map(|(kinds, rows)| table(kinds, rows)).collect();
        let (covered, mut expected) = interpret(&plan, &data);
        let context = Context::default();
        let executor = Executor::new(&tables, &context);
        let rows = Mutex::new(Vec::new());
        let streamed = executor.stream(&plan, &|ids| {
            rows.lock().unwrap().extend(ids.chunks(covered.len()).map(<[u32]>::to_vec));
            Ok(())
        });
        let mut rows = rows.into_inner().unwrap();
        rows.sort();
        expected.sort();
        prop_assert_eq!(&streamed, &Ok(expected.len() as u64));
        prop_assert_eq!(executor.count(&plan), streamed);
        prop_assert_eq!(rows, expected);
    }
}

#[test]
fn plans_that_make_no_sense_are_errors() {
    let tables = [0, 1].map(|_| table([0; 3], &mut [[Some(1); 4]]));
    let context = Context::default();
    let join = |on: &[[(usize, usize); 2]]| Plan::Join {
        kind: JoinKind::Inner,
        inputs: Box::new([Plan::all(0), Plan::all(1)]),
        on: on.iter().map(|pair| pair.map(|(table, column)| ColumnId { table, column })).collect(),
    };
    let scan = |column, range| Plan::Scan { table: 0, filters: vec![Filter { column, range }] };
    for plan in [
        Plan::all(2),
        join(&[]),
        join(&[[(0, 0), (1, TEXT)]]),
        join(&[[(0, 0), (1, 9)]]),
        join(&[[(1, 0), (0, 0)]]),
        scan(0, Range::Floats(0.0, 1.0)),
        scan(TEXT, Range::Integers(0, 1)),
    ] {
        let result = Executor::new(&tables, &context).count(&plan);
        assert!(matches!(result, Err(Error::Invalid(_))), "{plan:?}");
    }
    assert!(Text::new(buffer([0, 2, 1].into_iter()), buffer([0; 2].into_iter())).is_err());
    assert!(Text::new(buffer([0, 3].into_iter()), buffer([0; 2].into_iter())).is_err());
}
