//! Scans with known answers.

use std::sync::Arc;

use arrow_array::{
    Date32Array, Decimal128Array, Float32Array, Int8Array, TimestampMillisecondArray, UInt64Array,
};

use crate::folder::{Folder, key_file};

#[test]
fn bounds_are_inclusive_and_optional_and_never_select_null() {
    let folder = Folder::with(&[("t.csv", "n,v\n-3,a\n,b\n007,c\n10,d\n")]);
    let rows = |bounds| folder.output(&format!("scan t.csv --column n{bounds}"));
    assert_eq!(rows(" --min -3 --max 7"), "n,v\n-3,a\n007,c\n");
    assert_eq!(rows(" --min 6.5"), "n,v\n007,c\n10,d\n");
    assert_eq!(rows(" --max -3.5"), "n,v\n");
    assert_eq!(rows(" --min 10 --max 7"), "n,v\n");
    assert_eq!(rows(""), "n,v\n-3,a\n007,c\n10,d\n");
}

#[test]
fn text_can_hold_decimals_dates_or_times() {
    let folder = Folder::with(&[("t.csv", "at\n2024-02-29T13:00:00\n2024-02-29 15:00:00+01:00\n")]);
    assert_eq!(folder.count("scan t.csv --column at --min 2024-02-29T14:00:00"), 1);
    let folder =
        Folder::with(&[("t.csv", "x,day\n1,2023-12-31\n2.50,2024-02-29\n-1e3,2024-03-01\n")]);
    assert_eq!(folder.output("scan t.csv --column x --min 2.5"), "x,day\n2.50,2024-02-29\n");
    assert_eq!(folder.count("scan t.csv --column x --max -1e-3"), 1);
    assert_eq!(folder.count("scan t.csv --column day --min 2024-01-01 --max 2024-02-29"), 1);
}

#[test]
fn parquet_columns_are_scanned_by_their_type() {
    let folder = Folder::with(&[]);
    let prices =
        Decimal128Array::from([-150, 199, 99_200].map(|cents| cents * 10_i128.pow(16)).to_vec())
            .with_precision_and_scale(38, 18)
            .unwrap();
    let times =
        TimestampMillisecondArray::from(vec![0, 1, 86_400_000]).with_timezone("Europe/Berlin");
    folder.write_parquet(
        "t.parquet",
        &[
            ("small", Arc::new(Int8Array::from(vec![Some(-128), None, Some(127)]))),
            ("big", Arc::new(UInt64Array::from(vec![0, u64::MAX - 1, u64::MAX]))),
            ("float", Arc::new(Float32Array::from(vec![0.1, f32::NAN, -0.0]))),
            ("price", Arc::new(prices)),
            ("day", Arc::new(Date32Array::from(vec![-1, 0, 19_782]))),
            ("time", Arc::new(times)),
        ],
    );
    for (arguments, expected) in [
        ("small --min -1000 --max 1000", 2),
        ("small --min 128", 0),
        ("big --min 18446744073709551615", 1),
        ("big --max -1", 0),
        ("float --min 0 --max 0.1", 2),
        ("price --min -1.5 --max 1.999", 2),
        ("day --min 1970-01-01 --max 2024-02-29", 2),
        ("time --min 1970-01-01T00:00:00.0005", 2),
        ("time --max 1970-01-02T01:00:00+01:00", 3),
    ] {
        for data in ["inside", "outside"] {
            let count = folder.count(&format!("scan t.parquet --data {data} --column {arguments}"));
            assert_eq!(count, expected, "{arguments}");
        }
    }
}

#[test]
fn rows_come_in_order_across_many_messages() {
    let folder = Folder::with(&[("k.csv", &key_file((0..400_000).rev()))]);
    assert!(folder.output("scan k.csv --column k --min 5") == key_file((5..400_000).rev()));
}
