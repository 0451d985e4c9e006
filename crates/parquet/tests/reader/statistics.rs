//! Statistics that the format says cannot be believed.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Int32Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use sealstone_operators::Context;

use crate::oracle::open;

/// An integer, and a decimal that is stored as bytes.
fn file(created_by: &str) -> Vec<u8> {
    let decimals = Decimal128Array::from(vec![-1, 200]).with_precision_and_scale(30, 2).unwrap();
    let columns =
        [("n", Arc::new(Int32Array::from(vec![-1, 200])) as ArrayRef), ("d", Arc::new(decimals))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_created_by(created_by.into()).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn ranges(file: &[u8]) -> [Option<[i128; 2]>; 2] {
    let table = open(&file, None, &Context::default()).unwrap();
    [0, 1].map(|column| table.range(table.row_groups().next().unwrap(), column).unwrap())
}

#[test]
fn decimals_of_old_parquet_cpp_have_no_range() {
    assert_eq!(ranges(&file("parquet-cpp-arrow version 4.0.0")), [Some([-1, 200]); 2]);
    assert_eq!(ranges(&file("parquet-cpp version 1.5.1-SNAPSHOT")), [Some([-1, 200]), None]);
}

#[test]
fn nothing_has_a_range_without_column_orders() {
    let mut file = file("writer");
    // The list follows the writer's name. It gets the number of a field that does not exist.
    let after = file.windows(6).rposition(|name| name == b"writer").unwrap() + 6;
    assert_eq!(std::mem::replace(&mut file[after], 0xf9), 0x19);
    assert_eq!(ranges(&file), [None; 2]);
}

#[test]
fn strings_that_are_cut_short_are_still_bounds() {
    let strings = ["a", "é"].map(|letter| letter.repeat(100));
    let column = Arc::new(StringArray::from_iter_values(&strings)) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("s", column)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let file = &*writer.into_inner().unwrap();
    let table = open(&file, None, &Context::default()).unwrap();
    let [min, max] = table.string_range(table.row_groups().next().unwrap(), 0).unwrap().unwrap();
    assert!(min.len() < 100 && strings[0].as_bytes().starts_with(&min));
    assert!(max.starts_with("éé".as_bytes()) && *max > *strings[1].as_bytes());
}
