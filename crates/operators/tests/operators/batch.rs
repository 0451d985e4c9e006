//! Tables that are probed a batch at a time, against a nested loop.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use sealstone_operators::batch::{Column, JoinTable, JoinType, NO_ROW};
use sealstone_operators::{Context, Error, Isa, Join, Memory, Tuple};

use crate::{Threads, seeded};

pub(crate) const TYPES: [JoinType; 8] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, LeftAnti, RightSemi, RightAnti]
};

/// The sorted result of a join whose sides have these `rows`.
pub(crate) fn nested_loop(
    kind: JoinType,
    rows: [usize; 2],
    is_match: impl Fn(usize, usize) -> bool,
) -> Vec<[u32; 2]> {
    use JoinType::*;
    let all = (0..rows[0]).flat_map(|left| (0..rows[1]).map(move |right| [left, right]));
    let pairs = Vec::from_iter(all.filter(|&[left, right]| is_match(left, right)));
    let mut matched = rows.map(|rows| vec![false; rows]);
    pairs.iter().for_each(|&[left, right]| (matched[0][left], matched[1][right]) = (true, true));
    let lone = |side: usize, wanted: bool| {
        let rows = (0..).zip(&matched[side]).filter(|&(_, &is)| is == wanted);
        Vec::from_iter(rows.map(|(row, _)| if side == 0 { [row, NO_ROW] } else { [NO_ROW, row] }))
    };
    let pairs = Vec::from_iter(pairs.iter().map(|pair| pair.map(|row| row as u32)));
    let mut result = match kind {
        Inner => pairs,
        Left => [pairs, lone(0, false)].concat(),
        Right => [pairs, lone(1, false)].concat(),
        Full => [pairs, lone(0, false), lone(1, false)].concat(),
        LeftSemi | LeftAnti => lone(0, kind == LeftSemi),
        RightSemi | RightAnti => lone(1, kind == RightSemi),
    };
    result.sort();
    result
}

/// One part of a key: a number times `step`, or text if that is 0. Its bitmap starts at bit 3.
struct Part {
    narrow: Option<Vec<i32>>,
    wide: Vec<i128>,
    text: Option<Vec<String>>,
    validity: Vec<u8>,
}

impl Part {
    fn of(values: &[Option<i32>], step: i128) -> Self {
        let wide = Vec::from_iter(values.iter().map(|value| value.map_or(7, i128::from) * step));
        let mut validity = vec![0; values.len() / 8 + 2];
        (3..)
            .zip(values)
            .for_each(|(bit, value)| validity[bit / 8] |= u8::from(value.is_some()) << (bit % 8));
        // "1" and "11" run together as "11" and "1" do.
        let text = |value: &Option<i32>| {
            value.filter(|&value| value != 0).map_or(String::new(), |value| value.to_string())
        };
        Self {
            narrow: wide.iter().map(|&value| value.try_into().ok()).collect(),
            wide,
            text: (step == 0).then(|| values.iter().map(text).collect()),
            validity,
        }
    }

    fn column(&self) -> Column<'_> {
        let column = match (&self.text, &self.narrow) {
            (Some(text), _) => Column::strings(text),
            (_, Some(narrow)) => Column::new(narrow),
            _ => Column::new(&self.wide),
        };
        column.with_validity(&self.validity, 3)
    }
}

type Row = [Option<i32>; 2];

fn with_columns<T>(rows: &[Row], steps: &[i128], visit: impl FnOnce(&[Column<'_>]) -> T) -> T {
    let part = |(at, &step): (usize, &i128)| {
        Part::of(&Vec::from_iter(rows.iter().map(|row| row[at])), step)
    };
    let parts = Vec::from_iter(steps.iter().enumerate().map(part));
    visit(&Vec::from_iter(parts.iter().map(Part::column)))
}

fn sides() -> impl Strategy<Value = (Vec<Row>, Vec<Row>, bool)> {
    select(vec![(3, 9), (12, 60), (300, 300), (3000, 2500)]).prop_flat_map(|(values, rows)| {
        let part = |values: i32| proptest::option::weighted(0.95, -2..values);
        let row = || [part(values), part(12)];
        (vec(row(), 0..rows), vec(row(), 0..rows), any::<bool>())
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_type_of_join_matches_a_nested_loop(
        (left, mut right, is_distinct) in sides(),
        steps in vec(select(vec![0, 1, 1, 50, 100_003, 1 << 33, 1 << 70]), 1..3),
        kind in select(&TYPES[..]),
        isa in select(Vec::from_iter(Isa::available())),
        (batch_rows, capacity) in (select(vec![7, 2000]), select(vec![1, 5, 4096])),
        has_residual: bool,
    ) {
        if is_distinct {
            right.sort_by_key(|row| row[0].map(i32::reverse_bits));
            right.dedup_by_key(|row| row[0]);
        }
        let passes = |left: usize, right: usize| !has_residual || (left + 2 * right) % 3 == 1;
        let are_equal = |l: usize, r: usize| (0..steps.len()).all(|at| left[l][at].is_some() && left[l][at] == right[r][at]);
        let context = Context::default().with_isa(isa).with_workers(&Threads(2));
        let table = with_columns(&right, &steps, |keys| JoinTable::new(kind, keys, &context))?;
        let (mut found, mut lefts, mut rights) = (Vec::new(), vec![0; capacity], vec![0; capacity]);
        for (first, batch) in (0..).step_by(batch_rows).zip(left.chunks(batch_rows)) {
            let (mut probe, start) = (with_columns(batch, &steps, |keys| table.probe(keys))?, found.len());
            let residual = |lefts: &[u32], rights: &[u32], flags: &mut [bool]| {
                (0..flags.len()).for_each(|at| flags[at] = passes((first + lefts[at]) as usize, rights[at] as usize));
                Ok::<_, Error>(())
            };
            while let len @ 1.. = if has_residual { probe.next_where(&mut lefts, &mut rights, residual)? } else { probe.next(&mut lefts, &mut rights) } {
                found.extend((0..len).map(|at| [first + lefts[at], rights[at]]));
            }
            prop_assert!(found[start..].is_sorted_by_key(|&[left, right]| (right == NO_ROW, left)));
        }
        found.extend(table.finish().map(|row| [NO_ROW, row]));
        found.sort();
        prop_assert_eq!(found, nested_loop(kind, [left.len(), right.len()], |l, r| are_equal(l, r) && passes(l, r)));
    }
}

fn pairs(left: Column<'_>, right: Column<'_>) -> Result<Vec<[u32; 2]>, Error> {
    let (mut lefts, mut rights) = ([0; 9], [0; 9]);
    let len = JoinTable::new(JoinType::Inner, &[right], &Context::default())?
        .probe(&[left])?
        .next(&mut lefts, &mut rights);
    Ok((0..len).map(|at| [lefts[at], rights[at]]).collect())
}

#[test]
fn integers_of_any_types_are_compared_by_value() {
    let (signed, unsigned) = ([-1, i64::MIN, 5, i64::MAX], [u64::MAX, 1 << 63, 0, 5]);
    assert_eq!(pairs(Column::new(&signed), Column::new(&unsigned)), Ok(vec![[2, 3]]));
    assert_eq!(pairs(Column::new(&unsigned), Column::new(&signed)), Ok(vec![[3, 2]]));
    assert_eq!(pairs(Column::new(&[0_u8, 44]), Column::new(&[256_i16, 300])), Ok(vec![]));
    assert_eq!(
        pairs(Column::new(&[i128::MAX, 0]), Column::new(&[i128::MIN, i128::MAX])),
        Ok(vec![[0, 1]])
    );
    assert_eq!(pairs(Column::strings(&["5"]), Column::new(&signed)), Err(Error::KeysDiffer));
}

/// Spelt out, these would be a million million pairs.
#[test]
fn a_frequent_key_costs_a_semi_join_nothing() {
    let (keys, mut lefts, mut rights) = (vec![7_u8; 1_000_000], vec![0; 64], vec![0; 64]);
    for kind in [JoinType::LeftAnti, JoinType::RightAnti] {
        let table = JoinTable::new(kind, &[Column::new(&keys)], &Context::default()).unwrap();
        assert_eq!(table.probe(&[Column::new(&keys)]).unwrap().next(&mut lefts, &mut rights), 0);
        assert_eq!(table.finish().count(), 0);
    }
}

#[test]
fn only_some_batches_need_have_a_residual() {
    let (keys, mut lefts, mut rights) = ([Column::new(&[7, 7])], [0; 4], [0; 4]);
    let table = JoinTable::new(JoinType::RightSemi, &keys, &Context::default()).unwrap();
    let only_first = |_: &[u32], rights: &[u32], passes: &mut [bool]| {
        passes.iter_mut().zip(rights).for_each(|(passes, &right)| *passes = right == 0);
        Ok::<_, Error>(())
    };
    table.probe(&keys).unwrap().next_where(&mut lefts, &mut rights, only_first).unwrap();
    table.probe(&keys).unwrap().next(&mut lefts, &mut rights);
    assert_eq!(Vec::from_iter(table.finish()), [0, 1]);
}

#[test]
fn a_table_stays_within_its_budget() {
    let keys = Vec::from_iter((0..50_000).map(|key| format!("{}", key / 2)));
    let build = |bytes| {
        let context = Context::default().with_memory(Memory::with_limit(bytes));
        JoinTable::new(JoinType::Full, &[Column::strings(&keys)], &context).map(drop)
    };
    assert!(matches!(build(1 << 20), Err(Error::OutOfMemory { .. })));
    assert_eq!(build(8 << 20), Ok(()));
}

#[test]
fn a_receiver_gets_its_own_error_back() {
    #[derive(Debug, PartialEq)]
    enum Failure {
        Operator(Error),
        DiskFull,
    }
    impl From<Error> for Failure {
        fn from(error: Error) -> Self {
            Self::Operator(error)
        }
    }
    let keys = Tuple::from_keys(&Vec::from_iter(0..100_000_u32));
    let outcome = Join::new(&keys, &keys).try_feed(|| (), |(), _, _| Err(Failure::DiskFull));
    assert_eq!(outcome, Err(Failure::DiskFull));
}
