//! Files that the `parquet` crate writes with every combination of its settings.

use std::sync::Arc;

use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray, Int64Array, PrimitiveArray, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealstone_crypto::Key;
use sealstone_operators::Context;
use sealstone_protocol::sql::Keys;

use crate::oracle::{Cell, cells, open, ours};

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub(crate) rows: usize,
    pub(crate) seed: u64,
    /// Of 8 rows.
    pub(crate) nulls: u64,
    pub(crate) codec: usize,
    /// The first is a dictionary that overflows within a chunk.
    pub(crate) encoding: usize,
    pub(crate) is_version_2: bool,
    /// None, one key, a column key, or a signed footer with an AAD prefix that is not stored.
    pub(crate) encryption: usize,
}

impl Recipe {
    pub(crate) fn batch(&self) -> RecordBatch {
        let mixed = |row: usize| (row as u64 / 3 + self.seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let value = |row| {
            (mixed(3 * row) >> 61 >= self.nulls).then(|| mixed(row) as i64 >> (self.seed % 64))
        };
        let wide: Int64Array = (0..self.rows).map(value).collect();
        let narrow: ArrayRef = Arc::new(wide.unary::<_, Int64Type>(|value| value % 1_000_000_000));
        let decimals = |precision| {
            let cells: PrimitiveArray<Decimal128Type> = wide.unary(|value| {
                i128::from(value).pow(2) * i128::from(value.signum()) % 10_i128.pow(precision)
            });
            Arc::new(cells.with_precision_and_scale(precision as u8, 2).unwrap()) as ArrayRef
        };
        let words: StringArray = wide
            .iter()
            .map(|value| Some(format!("é{}", value?).repeat(value? as usize % 3)))
            .collect();
        let columns: [(_, ArrayRef); 9] = [
            ("int32", cast(&narrow, &DataType::Int32).unwrap()),
            ("uint32", cast(&narrow, &DataType::UInt32).unwrap()),
            ("float", cast(&narrow, &DataType::Float32).unwrap()),
            ("double", cast(&wide, &DataType::Float64).unwrap()),
            ("flag", Arc::new(BooleanArray::from_unary(&wide, |value| value % 3 == 0))),
            ("small", decimals(9)),
            ("fixed", decimals(30)),
            ("text", Arc::new(words)),
            ("int64", Arc::new(wide)),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    }

    pub(crate) fn keys(&self) -> Option<Keys> {
        let key = |byte| Key::new(&[byte; 32][..16 + self.seed as usize % 2 * 16]).unwrap();
        let columns = Vec::from_iter((self.encryption == 2).then(|| ("text".into(), key(2))));
        let aad_prefix = (self.encryption == 3).then(|| "prefix".into());
        (self.encryption > 0).then(|| Keys { footer: key(1), columns, aad_prefix })
    }

    pub(crate) fn file(&self) -> Vec<u8> {
        use Encoding::{
            BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY,
        };
        let codecs = ["uncompressed", "snappy", "gzip(1)", "zstd(1)", "lz4", "lz4_raw"];
        let mut builder = WriterProperties::builder()
            .set_compression(codecs[self.codec].parse::<Compression>().unwrap())
            .set_writer_version(if self.is_version_2 {
                WriterVersion::PARQUET_2_0
            } else {
                WriterVersion::PARQUET_1_0
            })
            .set_max_row_group_row_count(Some(self.rows / 3 + 1))
            .set_write_batch_size(self.rows / 20 + 1)
            .set_data_page_row_count_limit(self.rows / 12 + 1)
            .set_dictionary_page_size_limit(self.rows / 4 + 1)
            .set_dictionary_enabled(self.encoding == 0);
        let encodings: &[(_, &[&str])] = match self.encoding {
            2 => &[
                (DELTA_BINARY_PACKED, &["int32", "uint32", "int64"]),
                (DELTA_BYTE_ARRAY, &["text", "fixed"]),
            ],
            3 => &[
                (BYTE_STREAM_SPLIT, &["int64", "float", "double", "fixed"]),
                (DELTA_LENGTH_BYTE_ARRAY, &["text"]),
            ],
            _ => &[],
        };
        for &(encoding, columns) in encodings {
            builder = columns
                .iter()
                .fold(builder, |all, &name| all.set_column_encoding(name.into(), encoding));
        }
        if let Some(Keys { footer, columns, aad_prefix }) = self.keys() {
            let mut all = FileEncryptionProperties::builder(footer.bytes().into());
            all = columns
                .iter()
                .fold(all, |all, (name, key)| all.with_column_key(name, key.bytes().into()));
            all = aad_prefix
                .into_iter()
                .fold(all, |all, prefix| all.with_aad_prefix(prefix).with_plaintext_footer(true));
            builder = builder.with_file_encryption_properties(all.build().unwrap());
        }
        let batch = self.batch();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(builder.build())).unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    }
}

prop_compose! {
    fn recipes()(
        rows in prop_oneof![0..20_usize, 0..3000_usize],
        seed in 0..1000_u64,
        nulls in prop::sample::select(&[0, 1, 7, 8][..]),
        settings in (0..6_usize, 0..4_usize, any::<bool>(), 0..4_usize),
    ) -> Recipe {
        let (codec, encoding, is_version_2, encryption) = settings;
        Recipe { rows, seed, nulls, codec, encoding, is_version_2, encryption }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_was_written_is_read_back_and_lies_within_its_statistics(recipe in recipes()) {
        let (file, keys, context) = (recipe.file(), recipe.keys(), Context::default());
        let file = &*file;
        let table = open(&file, keys.as_ref(), &context).unwrap();
        for (column, array) in recipe.batch().columns().iter().enumerate() {
            let expected = cells(array);
            prop_assert_eq!(ours(&table, column, &context), Ok(expected.clone()), "{}", column);
            let mut rest = &expected[..];
            for group in table.row_groups() {
                let own = rest.split_off(..group.rows).unwrap().iter();
                let own = own.filter_map(|cell| if let Cell::Exact(value) = cell { Some(*value) } else { None });
                let range = own.clone().min().zip(own.max()).filter(|_| array.data_type().is_numeric());
                prop_assert_eq!(table.range(group, column), Ok(range.map(Into::into)), "{}", column);
            }
        }
    }
}
