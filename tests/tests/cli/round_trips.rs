//! Random tables, written as CSV, as Parquet and as encrypted Parquet, come back unchanged.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int64Array, StringArray, TimestampMicrosecondArray, TimestampNanosecondArray,
};
use arrow_cast::cast;
use arrow_schema::DataType;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;

use crate::folder::Folder;

/// A column of `rows` values, of which the first is not NULL.
fn column<T: std::fmt::Debug + Clone + 'static, A: Array + 'static>(
    rows: usize,
    value: impl Strategy<Value = T> + Clone + 'static,
    make: fn(Vec<Option<T>>) -> A,
) -> BoxedStrategy<ArrayRef> {
    let values = (value.clone(), vec(weighted(0.5, value), rows - 1));
    values
        .prop_map(move |(first, rest)| Arc::new(make([vec![Some(first)], rest].concat())) as _)
        .boxed()
}

/// Text that CSV has to quote, or that looks like another type. A word keeps it from being one.
fn text(rows: usize) -> BoxedStrategy<ArrayRef> {
    let values = vec(weighted(0.7, "|NA|007|1\\.10|1\\.1|2024|[ ,;\"\r\nébΩ\\\\]{0,4}"), rows - 1);
    values
        .prop_map(|rest| {
            Arc::new(StringArray::from([vec![Some("word".to_owned())], rest].concat())) as _
        })
        .boxed()
}

fn table() -> impl Strategy<Value = Vec<ArrayRef>> {
    let all = (1..12_usize).prop_flat_map(|rows| {
        vec![
            text(rows),
            text(rows),
            column(rows, any::<bool>(), BooleanArray::from),
            column(rows, prop_oneof![-9..9_i64, any::<i64>()], Int64Array::from),
            column(
                rows,
                prop_oneof![-999..999_i128, -(10_i128.pow(37))..10_i128.pow(37)],
                |cells| Decimal128Array::from(cells).with_precision_and_scale(38, 2).unwrap(),
            ),
            column(rows, -1e9..1e9_f32, Float32Array::from),
            column(rows, prop_oneof![-1.0..1.0_f64, prop::num::f64::NORMAL], Float64Array::from),
            column(rows, -700_000..2_900_000, Date32Array::from),
            column(rows, -(1_i64 << 55)..1 << 55, TimestampMicrosecondArray::from),
            column(rows, any::<i64>(), |nanos| {
                TimestampNanosecondArray::from(nanos).with_timezone("UTC")
            }),
        ]
    });
    all.prop_flat_map(|all| subsequence(all, 2..=4).prop_shuffle())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_format_keeps_every_value(columns in table()) {
        let folder = Folder::with(&[("key", &"7".repeat(32))]);
        folder.write_parquet("t.parquet", &Vec::from_iter(["a", "b", "c", "d"].into_iter().zip(columns.clone())));
        folder.native("query SELECT~*~FROM~t --table t=t.parquet -o t.csv --verbatim");
        folder.native("encrypt t.parquet -o sealed.parquet --key key");
        folder.native("encrypt t.csv -o sealed-text.parquet --key key");
        for (table, is_text) in [("t.parquet", false), ("sealed.parquet --key t=key", false), ("t.csv", true), ("sealed-text.parquet --key t=key", true)] {
            folder.native(&format!("query SELECT~*~FROM~t --table t={table} -o out.parquet"));
            let read = folder.read_parquet("out.parquet");
            prop_assert_eq!(read.num_columns(), columns.len());
            for (found, written) in read.columns().iter().zip(&columns) {
                // CSV does not say how wide a number is.
                let (own, its) = (found.data_type(), written.data_type());
                let is_alike = own == its || (own, its) == (&DataType::LargeUtf8, &DataType::Utf8);
                prop_assert!(is_alike || (is_text && ((own.is_numeric() && its.is_numeric()) || (own.is_temporal() && its.is_temporal()))), "{table}: {own} for {its}");
                // The digits of a float say best which one it is.
                let found = if its.is_floating() { cast(found, &DataType::Utf8).unwrap() } else { found.clone() };
                prop_assert_eq!(&cast(&found, its).unwrap(), written, "{}\n{}", table, folder.text("t.csv"));
            }
        }
    }
}
