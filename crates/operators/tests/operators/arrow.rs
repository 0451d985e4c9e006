//! Every layout of an array gives what its plain values do.

use std::sync::Arc;

use arrow_array::types::{Int8Type, UInt16Type};
use arrow_array::*;
use arrow_schema::ArrowError;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use sealstone_operators::Context;
use sealstone_operators::arrow::{JoinTable, JoinType, between, one_of};
use sealstone_operators::batch::NO_ROW;

use crate::batch::{TYPES, nested_loop};
use crate::seeded;

/// One of four layouts of a `class` of types, sliced from a longer array. Each keeps the order of `values`.
fn array(values: &[Option<u8>], class: usize, layout: usize) -> ArrayRef {
    let all = || [Some(9), None, Some(1)].into_iter().chain(values.iter().copied());
    let text =
        || all().map(|value| value.map(|value| format!("a string that no view holds {value:03}")));
    let entries = Vec::from_iter((0..100).rev().map(|value| (value != 99).then_some(value)));
    // A NULL is in the keys, or else among the entries.
    let codes = || {
        all()
            .enumerate()
            .map(|(row, value)| value.map(|value| 99 - value).or((row % 2 == 0).then_some(0)))
    };
    let whole: ArrayRef = match (class, layout) {
        (0, 0) => Arc::new(UInt8Array::from_iter(all())),
        (0, 1) => Arc::new(Int32Array::from_iter(all().map(|value| value.map(i32::from)))),
        (0, 2) => Arc::new(UInt64Array::from_iter(all().map(|value| value.map(u64::from)))),
        (1, 0..3) => Arc::new(Date32Array::from_iter(
            all().map(|value| value.map(|day| i32::from(day) * 400 - 9000)),
        )),
        (2, 0..3) => Arc::new(Decimal128Array::from_iter(
            all().map(|value| value.map(|value| i128::from(value) << 90)),
        )),
        (3, 0) => Arc::new(StringArray::from_iter(text())),
        (3, 1) => Arc::new(LargeStringArray::from_iter(text())),
        (3, 2) => Arc::new(StringViewArray::from_iter(text())),
        (0, _) => Arc::new(DictionaryArray::<Int8Type>::new(
            codes().map(|code| code.map(u8::cast_signed)).collect(),
            array(&entries, 0, 1),
        )),
        _ => Arc::new(DictionaryArray::<UInt16Type>::new(
            codes().map(|code| code.map(u16::from)).collect(),
            array(&entries, class, 0),
        )),
    };
    whole.slice(3, values.len())
}

fn values() -> impl Strategy<Value = Vec<Option<u8>>> {
    vec(proptest::option::weighted(0.9, 0..30_u8), 0..150)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn joins_match_a_nested_loop(
        (left, right) in (values(), values()),
        classes in vec(0..4_usize, 1..3),
        layouts in [0..4_usize, 0..4],
        kind in select(&TYPES[..]),
        has_residual: bool,
    ) {
        let keys = |values, layout| Vec::from_iter(classes.iter().map(|&class| array(values, class, layout)));
        let passes = |left: usize, right: usize| [Some(true), Some(false), None][(left + right) % 3];
        let table = JoinTable::new(kind, &keys(&right, layouts[1]), &Context::default())?;
        let (mut probe, mut found) = (table.probe(&keys(&left, layouts[0]))?, Vec::new());
        let residual = |[left, right]: &[UInt32Array; 2]| {
            Ok::<_, ArrowError>((0..left.len()).map(|at| passes(left.value(at) as usize, right.value(at) as usize)).collect())
        };
        while let Some([lefts, rights]) = if has_residual { probe.next_where(50, residual)? } else { probe.next(50) } {
            prop_assert!(lefts.len() <= 50);
            found.extend(lefts.values().iter().zip(&rights).map(|(&left, right)| [left, right.unwrap_or(NO_ROW)]));
        }
        table.finish(7).for_each(|rows| found.extend(rows.values().iter().map(|&row| [NO_ROW, row])));
        found.sort();
        let is_match = |l: usize, r: usize| left[l].is_some() && left[l] == right[r] && (!has_residual || passes(l, r) == Some(true));
        prop_assert_eq!(found, nested_loop(kind, [left.len(), right.len()], is_match));
    }

    #[test]
    fn scans_match_a_loop((column, set) in (values(), values()), bounds in [0..30_u8, 0..30], class in 0..4_usize, layouts in [0..4_usize, 0..4]) {
        let (own, context) = (array(&column, class, layouts[0]), Context::default());
        let mask = |holds: &dyn Fn(u8) -> bool| BooleanArray::from(Vec::from_iter(column.iter().map(|value| value.is_some_and(holds))));
        let [low, high] = bounds.map(|bound| Scalar::new(array(&[Some(bound)], class, layouts[1])));
        prop_assert_eq!(between(&own, &low, &high, &context)?, mask(&|value| (bounds[0]..=bounds[1]).contains(&value)));
        let set = &set[..set.len() % 20];
        prop_assert_eq!(one_of(&own, &array(set, class, layouts[1]), &context)?, mask(&|value| set.contains(&Some(value))));
    }
}

#[test]
fn types_that_mean_different_things_are_refused() {
    let decimals = |scale| {
        Arc::new(Decimal128Array::from(vec![100]).with_precision_and_scale(9, scale).unwrap())
            as ArrayRef
    };
    let table = JoinTable::new(JoinType::Inner, &[decimals(2)], &Context::default()).unwrap();
    for keys in [vec![decimals(1)], vec![array(&[Some(1)], 0, 1)], vec![decimals(2); 2], vec![]] {
        assert!(table.probe(&keys).is_err());
    }
    let floats = Float64Array::from(vec![1.5, f64::NAN, -0.0]);
    let [low, high] = [0.0, 2.0].map(Float64Array::new_scalar);
    assert_eq!(
        between(&floats, &low, &high, &Context::default()).unwrap(),
        vec![true, false, true].into()
    );
    assert!(one_of(&floats, &floats, &Context::default()).is_err());
}
