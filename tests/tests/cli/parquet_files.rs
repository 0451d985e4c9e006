//! Parquet, in and out, and against CSV.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Date64Array, Decimal64Array,
    Decimal128Array, DictionaryArray, FixedSizeBinaryArray, Int16Array, Int64Array,
    IntervalYearMonthArray, LargeStringArray, ListArray, NullArray, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow_schema::{Field, Schema};

use crate::folder::Folder;

#[test]
fn other_columns_pass_through_with_their_types() {
    let folder = Folder::with(&[("keys.csv", "k\n2\n1\n")]);
    let columns: [(_, ArrayRef); 5] = [
        ("k", Arc::new(Int16Array::from(vec![1, 2, 3]))),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), None, None]))),
        (
            "price",
            Arc::new(
                Decimal128Array::from(vec![1, -250, 3]).with_precision_and_scale(9, 2).unwrap(),
            ),
        ),
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![0, 1, 2]).with_timezone("UTC"))),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
                Some([Some(1), None]),
                None,
                None,
            ])),
        ),
    ];
    folder.write_parquet("t.parquet", &columns);
    assert_eq!(folder.output("join t.parquet keys.csv --on k -o out.parquet"), "");
    let expected: Vec<_> = columns.iter().map(|(_, column)| column.slice(0, 2)).collect();
    assert_eq!(folder.read_parquet("out.parquet").columns(), expected);
    assert_eq!(
        folder.output("join t.parquet keys.csv --on k"),
        "k,flag,price,at,list\n1,true,0.01,1970-01-01T00:00:00Z,\"[1, NULL]\"\n2,,-2.50,1970-01-01T00:00:00.000001Z,\n"
    );
}

#[test]
fn text_gets_the_types_in_parquet_that_it_has_in_a_query() {
    let folder = Folder::with(&[("t.csv", "n,zip,day,x\n1,01067,1970-01-02,1.50\n-2,80331,,2\n")]);
    folder.output("scan t.csv --column n -o out.parquet");
    let expected: [ArrayRef; 4] = [
        Arc::new(Int64Array::from(vec![1, -2])),
        Arc::new(LargeStringArray::from(vec!["01067", "80331"])),
        Arc::new(Date32Array::from(vec![Some(1), None])),
        Arc::new(Decimal64Array::from(vec![150, 200]).with_precision_and_scale(18, 2).unwrap()),
    ];
    assert_eq!(folder.read_parquet("out.parquet").columns(), expected);
}

#[test]
fn a_csv_key_is_read_as_the_type_of_its_parquet_partner() {
    let folder = Folder::with(&[("t.csv", "n,day,code\n7,2024-02-29,7\n8,2024-03-01,07\n")]);
    let codes: DictionaryArray<Int32Type> = ["07"].into_iter().collect();
    folder.write_parquet(
        "t.parquet",
        &[
            (
                "n",
                Arc::new(Decimal128Array::from(vec![7]).with_precision_and_scale(38, 0).unwrap()),
            ),
            ("day", Arc::new(Date32Array::from(vec![19_782]))),
            ("code", Arc::new(codes)),
            ("nothing", Arc::new(NullArray::new(1))),
        ],
    );
    for key in ["n", "day", "code"] {
        assert_eq!(folder.counts(&format!("join t.csv t.parquet --on {key}")), [1, 2, 1, 1]);
    }
    assert_eq!(folder.counts("join t.csv t.parquet --on code=nothing"), [0, 2, 0, 2]);
    assert_eq!(
        folder.error("join t.parquet t.csv --on n=code"),
        "cannot join column \"code\" of t.csv, which is text (row 2 has \"07\"), \
         with column \"n\" of t.parquet, which is decimal(38,0); \
         --type code=decimal compares them as numbers"
    );
}

#[test]
fn keys_of_different_types_are_an_error_naming_both() {
    let folder = Folder::with(&[]);
    folder.write_parquet("l.parquet", &[("id", Arc::new(Int64Array::from(vec![1])))]);
    folder.write_parquet("r.parquet", &[("code", Arc::new(StringArray::from(vec!["1"])))]);
    assert_eq!(
        folder.error("join l.parquet r.parquet --on id=code"),
        "cannot join column \"id\" of l.parquet, which is integer, \
         with column \"code\" of r.parquet, which is text"
    );
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_crash() {
    let folder = Folder::with(&[]);
    let names: StringArray = (0..40).map(|row| Some(format!("n{}", row % 7))).collect();
    let keys: Int64Array = (0..40).map(|row| (row % 5 > 0).then_some(row)).collect();
    folder.write_parquet("t.parquet", &[("k", Arc::new(keys)), ("name", Arc::new(names))]);
    let intact = std::fs::read(folder.path("t.parquet")).unwrap();
    let mut failures = 0;
    for position in (0..intact.len()).step_by(7) {
        let mut bytes = intact.clone();
        bytes[position] ^= 0xa5;
        std::fs::write(folder.path("bad.parquet"), bytes).unwrap();
        let (status, _, errors) = folder.run("scan bad.parquet --column k --runtime native");
        assert!(
            matches!((status, errors.lines().count()), (Some(0), 0) | (Some(1), 1)),
            "{errors}"
        );
        failures += errors.lines().count();
    }
    assert!(failures > 20);
}

#[test]
fn uuids_match_their_text_and_are_written_as_it() {
    let folder = Folder::with(&[("t.csv", "id\n0F0F0F0F-0F0F-0F0F-0F0F-0F0F0F0F0F0F\n")]);
    let ids = FixedSizeBinaryArray::try_from_iter([[15_u8; 16], [7; 16]].into_iter()).unwrap();
    let marker = HashMap::from([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())]);
    let field = Field::new("id", ids.data_type().clone(), false).with_metadata(marker);
    let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![Arc::new(ids)]);
    folder.write_batch("t.parquet", &batch.unwrap());
    assert_eq!(
        folder.output("join t.parquet t.csv --on id"),
        "id\n0f0f0f0f-0f0f-0f0f-0f0f-0f0f0f0f0f0f\n"
    );
}

#[test]
fn unusual_values_are_written_without_loss_or_refused() {
    let folder = Folder::with(&[]);
    let bytes = BinaryArray::from(vec![&b"ff"[..], b"\xff"]);
    folder.write_parquet(
        "t.parquet",
        &[
            ("k", Arc::new(Int16Array::from(vec![1, 2]))),
            ("bytes", Arc::new(bytes)),
            ("until", Arc::new(Date32Array::from(vec![i32::MAX, -i32::MAX]))),
            ("day", Arc::new(Date64Array::from(vec![0, 86_400_000]))),
        ],
    );
    let expected = "k,bytes,until,day\n1,ff,infinity,1970-01-01\n2,\\xff,-infinity,1970-01-02\n";
    assert_eq!(folder.output("scan t.parquet --column k"), expected);

    let (keys, spans) = (Int16Array::from(vec![1]), IntervalYearMonthArray::from(vec![1]));
    folder.write_parquet("u.parquet", &[("k", Arc::new(keys)), ("span", Arc::new(spans))]);
    assert!(folder.error("scan u.parquet --column k").contains("column \"span\" holds intervals"));
    assert_eq!(folder.count("scan u.parquet --column k"), 1);
}

/// Each writer read `clean.csv` with unsigned, decimal, date and timestamp columns, and saved it with
/// its defaults: DuckDB 2.0, pyarrow 27 (with nanoseconds), Polars 2.2 and Spark 4.3.
#[test]
fn files_of_other_writers_equal_their_clean_twin() {
    let (folder, fixtures) =
        (Folder::with(&[]), concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/writers"));
    let names =
        ["clean.csv", "duckdb.parquet", "pyarrow.parquet", "polars.parquet", "spark.parquet"];
    let answers = names.map(|name| {
        std::fs::copy(format!("{fixtures}/{name}"), folder.path(name)).unwrap();
        let joins = ["id", "big", "price", "wide", "day", "seen", "name"]
            .map(|key| format!("join {name} clean.csv --on {key} --how semi"));
        let others = [
            format!("scan {name} --column big --min 18446744073709551615"),
            format!("scan {name} --column wide --max 123456789012345678901234.5677"),
            format!("scan {name} --column day --max 1969-12-31"),
            format!("scan {name} --column seen --min 2024-02-29T13:00:00.25"),
            format!("query SELECT~*~FROM~t --table t={name}"),
        ];
        joins.iter().chain(&others).map(|command| folder.native(command)).collect::<String>()
    });
    assert_eq!(answers[0].lines().count(), 4 + 6 * 3 + 4 * 2 + 4);
    names.iter().zip(&answers).for_each(|(name, answer)| assert_eq!(*answer, answers[0], "{name}"));
}
