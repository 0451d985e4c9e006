//! The encodings that `encrypt` chooses.

use std::fs::{self, File};
use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, StringArray};
use parquet::basic::Compression::{LZ4_RAW, UNCOMPRESSED};
use parquet::basic::Encoding::{
    self, DELTA_BINARY_PACKED, DELTA_LENGTH_BYTE_ARRAY, PLAIN, RLE, RLE_DICTIONARY,
};
use parquet::basic::{Compression, Type};
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use crate::folder::Folder;

const ROW_GROUP_ROWS: u64 = 1 << 17;

/// SplitMix64.
fn noise(row: u64) -> u64 {
    let mix = |bits: u64, shift: u32, factor: u64| (bits ^ (bits >> shift)).wrapping_mul(factor);
    let bits = mix(row.wrapping_mul(0x9e37_79b9_7f4a_7c15), 30, 0xbf58_476d_1ce4_e5b9);
    mix(mix(bits, 27, 0x94d0_49bb_1331_11eb), 31, 1)
}

fn integers(rows: u64, value: impl Fn(u64) -> u64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..rows).map(|row| value(row) as i64)))
}

fn floats(rows: u64, value: impl Fn(u64) -> u64) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..rows).map(|row| value(row) as f64 / 7.0)))
}

fn texts(rows: u64, value: impl Fn(u64) -> String) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..rows).map(value)))
}

fn folder_of(columns: &[(&str, ArrayRef)]) -> Folder {
    let folder = Folder::with(&[("key", &"00".repeat(32))]);
    folder.write_parquet("t.parquet", columns);
    folder
}

/// The size and the footer of the encrypted table.
fn encrypt(folder: &Folder, flags: &str) -> (u64, ParquetMetaData) {
    folder.native(&format!("encrypt t.parquet -o e.parquet --key key{flags}"));
    let keys = FileDecryptionProperties::builder(vec![0; 32]).build().unwrap();
    let reader = ParquetMetaDataReader::new().with_decryption_properties(Some(keys));
    let footer = reader.parse_and_finish(&File::open(folder.path("e.parquet")).unwrap());
    (fs::metadata(folder.path("e.parquet")).unwrap().len(), footer.unwrap())
}

/// The encodings of the values, and their codec.
fn storage(chunk: &ColumnChunkMetaData) -> (Vec<Encoding>, Compression) {
    // A dictionary itself is plain, and levels are RLE.
    let has_dictionary = chunk.dictionary_page_offset().is_some();
    let is_of_values =
        |&encoding: &Encoding| encoding != RLE && !(has_dictionary && encoding == PLAIN);
    (chunk.encodings().filter(is_of_values).collect(), chunk.compression())
}

#[test]
fn each_column_gets_the_encoding_that_decodes_fastest() {
    let rows = 20_000;
    let cents = Decimal128Array::from_iter_values((0..rows).map(|row| (noise(row) >> 40).into()));
    let folder = folder_of(&[
        ("id", integers(rows, |row| row)),
        ("extreme", integers(rows, noise)),
        ("price", Arc::new(cents.with_precision_and_scale(15, 2).unwrap())),
        ("age", integers(rows, |row| noise(row) % 90)),
        ("share", floats(rows, noise)),
        ("ward", texts(rows, |row| format!("ward {}", noise(row) % 7))),
        ("token", texts(rows, |row| format!("{:x}", noise(row)))),
        ("url", texts(rows, |row| format!("https://example.org/patients/{row}"))),
    ]);
    let (_, footer) = encrypt(&folder, "");
    let chunks = footer.row_group(0).columns();
    let expected = [
        (DELTA_BINARY_PACKED, UNCOMPRESSED),
        (DELTA_BINARY_PACKED, UNCOMPRESSED),
        (DELTA_BINARY_PACKED, UNCOMPRESSED),
        (RLE_DICTIONARY, UNCOMPRESSED),
        (PLAIN, UNCOMPRESSED),
        (RLE_DICTIONARY, UNCOMPRESSED),
        (DELTA_LENGTH_BYTE_ARRAY, UNCOMPRESSED),
        (DELTA_LENGTH_BYTE_ARRAY, LZ4_RAW),
    ];
    assert_eq!(
        Vec::from_iter(chunks.iter().map(storage)),
        expected.map(|(encoding, codec)| (vec![encoding], codec))
    );
    assert_eq!(chunks[2].column_type(), Type::INT64);
    assert!(chunks.iter().all(|chunk| chunk.statistics().unwrap().min_bytes_opt().is_some()));
    let all = "query SELECT~*~FROM~t --table";
    assert!(
        folder.native(&format!("{all} t=e.parquet --key t=key"))
            == folder.native(&format!("{all} t=t.parquet"))
    );

    let (_, footer) = encrypt(&folder, " --compression none");
    let is_plain = |chunk| storage(chunk) == (vec![PLAIN], UNCOMPRESSED);
    assert!(footer.row_group(0).columns().iter().all(is_plain));
}

#[test]
fn a_column_that_outgrows_its_dictionary_falls_back_to_deltas() {
    let value = |row| if row < ROW_GROUP_ROWS { noise(row) % 10 } else { row };
    let folder = folder_of(&[("k", integers(ROW_GROUP_ROWS + 30_000, value))]);
    let (_, footer) = encrypt(&folder, "");
    let encodings = [0, 1].map(|group| storage(footer.row_group(group).column(0)).0);
    assert_eq!(encodings, [vec![RLE_DICTIONARY], vec![DELTA_BINARY_PACKED, RLE_DICTIONARY]]);
}

#[test]
fn compressible_columns_take_at_most_a_fifth_more_than_with_snappy() {
    let rows = 60_000;
    let late =
        |row: u64| format!("https://example.org/patients/{}", row.saturating_sub(ROW_GROUP_ROWS));
    let columns = [
        ("runs", integers(rows, |row| noise(row / 10))),
        ("cycle", integers(rows, |row| row % 50)),
        ("sparse_keys", integers(rows, |row| noise(noise(row) % 6_000))),
        ("repeated_floats", floats(rows, |row| noise(noise(row) % 6_000))),
        ("round_floats", floats(rows, |row| 7 * row)),
        ("names", texts(rows, |row| format!("{:x}", noise(noise(row) % 6_000)))),
        ("constant_at_first", texts(ROW_GROUP_ROWS + rows, late)),
    ];
    for column in columns {
        let name = column.0;
        let folder = folder_of(&[column]);
        let [auto, snappy] = ["", " --compression snappy"].map(|flags| encrypt(&folder, flags).0);
        assert!(10 * auto <= 12 * snappy, "{name}: {auto} against {snappy}");
    }
}
