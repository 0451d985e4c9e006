//! Chooses for each Parquet column the encoding and codec that decode fastest, within a bound on size.
//!
//! Sizes are measured, by writing a sample of each column. Every column starts with its fastest
//! encoding. While the sample is too large, the column that has grown most takes its next smaller one.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::properties::{
    DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT, WriterProperties, WriterPropertiesBuilder,
};
use parquet::schema::types::ColumnPath;
use rayon::prelude::*;

/// The sample's size, in hundredths of that under [`BASELINE`]. It leaves room for later rows to
/// differ before a file reaches 120.
const MAX_SIZE_PERCENT: usize = 115;
/// A dictionary of so many numbers stays in a core's first-level cache.
const SMALL_DICTIONARY_VALUES: usize = 4096;
/// A few long values are still best kept once each.
const MAX_SMALL_DICTIONARY_BYTES: usize = 4 << 20;

/// What most writers do, and `--compression snappy` too.
const BASELINE: ColumnEncoding = ColumnEncoding {
    dictionary_bytes: Some(DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT),
    encoding: Encoding::PLAIN,
    compression: Compression::SNAPPY,
};

/// How one column is stored.
#[derive(Clone, Copy)]
struct ColumnEncoding {
    /// The size at which a row group gives up its dictionary, if it starts with one.
    dictionary_bytes: Option<usize>,
    /// Of the values that are not in a dictionary.
    encoding: Encoding,
    compression: Compression,
}

impl ColumnEncoding {
    fn with_lz4(self) -> Self {
        Self { compression: Compression::LZ4_RAW, ..self }
    }

    fn with_dictionary(self, bytes: usize) -> Self {
        Self { dictionary_bytes: Some(bytes), ..self }
    }

    fn apply(self, name: &str, properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
        let path = || ColumnPath::new(vec![name.into()]);
        properties
            .set_column_dictionary_enabled(path(), self.dictionary_bytes.is_some())
            .set_column_dictionary_page_size_limit(path(), self.dictionary_bytes.unwrap_or(1))
            .set_column_encoding(path(), self.encoding)
            .set_column_compression(path(), self.compression)
    }
}

/// Adds to `properties` the choice for each flat column of `schema`. `sample` has the first rows of the
/// file, and `is_whole` says that there are no others.
pub(super) fn choose(
    properties: WriterPropertiesBuilder,
    schema: &Schema,
    sample: &[RecordBatch],
    is_whole: bool,
) -> Result<WriterPropertiesBuilder> {
    let fields = schema.fields().par_iter().enumerate();
    let flat = fields.filter(|(_, field)| !field.data_type().is_nested());
    let measured = flat.map(|(index, field)| {
        let arrays = sample.iter().map(|batch| batch.column(index)).collect();
        ColumnSample { field, arrays }.candidates(is_whole)
    });
    let mut columns = measured.collect::<Result<Vec<_>>>()?;

    let max_bytes = allowance(columns.iter().map(|column| column.baseline_bytes).sum());
    let mut bytes: usize = columns.iter().map(Candidates::bytes).sum();
    while bytes > max_bytes
        && let Some(column) = (columns.iter_mut())
            .filter(|column| column.chosen + 1 < column.all.len())
            .max_by_key(|column| column.bytes() - column.baseline_bytes)
    {
        bytes -= column.bytes();
        column.chosen += 1;
        bytes += column.bytes();
    }
    let apply = |properties, column: &Candidates<'_>| {
        column.all[column.chosen].0.apply(column.name, properties)
    };
    Ok(columns.iter().fold(properties, apply))
}

fn allowance(baseline_bytes: usize) -> usize {
    baseline_bytes * MAX_SIZE_PERCENT / 100
}

/// The encodings that a column may get.
struct Candidates<'a> {
    name: &'a str,
    /// With their sizes. Each is slower and smaller than the one before, and only the last is within
    /// the column's own allowance.
    all: Vec<(ColumnEncoding, usize)>,
    chosen: usize,
    baseline_bytes: usize,
}

impl Candidates<'_> {
    fn bytes(&self) -> usize {
        self.all[self.chosen].1
    }
}

struct ColumnSample<'a> {
    field: &'a FieldRef,
    arrays: Vec<&'a ArrayRef>,
}

impl<'a> ColumnSample<'a> {
    fn candidates(&self, is_whole: bool) -> Result<Candidates<'a>> {
        let baseline_bytes = self.encoded_bytes(BASELINE)?;
        let mut all = Vec::new();
        for encoding in self.fastest_first(is_whole)? {
            let bytes = self.encoded_bytes(encoding)?;
            if all.last().is_none_or(|&(_, faster_bytes)| bytes < faster_bytes) {
                all.push((encoding, bytes));
            }
            if bytes <= allowance(baseline_bytes) {
                break;
            }
        }
        Ok(Candidates { name: self.field.name(), all, chosen: 0, baseline_bytes })
    }

    /// The last is [`BASELINE`], so one is always small enough.
    fn fastest_first(&self, is_whole: bool) -> Result<Vec<ColumnEncoding>> {
        let stored = ArrowSchemaConverter::new().convert(&self.schema())?.column(0);
        let (encoding, value_bytes) = match stored.physical_type() {
            Type::INT32 => (Encoding::DELTA_BINARY_PACKED, 4),
            Type::INT64 => (Encoding::DELTA_BINARY_PACKED, 8),
            Type::BYTE_ARRAY => (Encoding::DELTA_LENGTH_BYTE_ARRAY, 32),
            Type::FLOAT => (Encoding::PLAIN, 4),
            Type::FIXED_LEN_BYTE_ARRAY => (Encoding::PLAIN, stored.type_length().max(1) as usize),
            Type::BOOLEAN | Type::DOUBLE | Type::INT96 => (Encoding::PLAIN, 8),
        };
        let direct = ColumnEncoding {
            dictionary_bytes: None,
            encoding,
            compression: Compression::UNCOMPRESSED,
        };
        let large = direct.with_dictionary(DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT);
        let mut all = match self.small_dictionary() {
            // A constant says nothing of the rows to come, and its pages are too short for a codec to cost.
            Some(Dictionary { values: 0..=1, bytes }) if !is_whole => {
                vec![direct.with_dictionary(DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT + bytes).with_lz4()]
            }
            Some(Dictionary { bytes, .. }) => {
                let room = 2 * bytes.max(SMALL_DICTIONARY_VALUES * value_bytes);
                vec![direct.with_dictionary(room), direct.with_dictionary(room).with_lz4()]
            }
            None if stored.physical_type() != Type::BYTE_ARRAY => {
                vec![direct, direct.with_lz4(), large]
            }
            // Fewer bytes to decrypt repay LZ4 only if it saves a third.
            None if 3 * self.encoded_bytes(direct.with_lz4())? <= 2 * self.plain_bytes() => {
                vec![direct.with_lz4(), large]
            }
            None => vec![direct, large, direct.with_lz4()],
        };
        all.extend([large.with_lz4(), BASELINE]);
        Ok(all)
    }

    fn schema(&self) -> Schema {
        Schema::new([self.field.clone()])
    }

    fn encoded_bytes(&self, encoding: ColumnEncoding) -> Result<usize> {
        let properties = encoding.apply(self.field.name(), WriterProperties::builder()).build();
        let schema = Arc::new(self.schema());
        let mut writer = ArrowWriter::try_new(io::sink(), schema.clone(), Some(properties))?;
        for &array in &self.arrays {
            writer.write(&RecordBatch::try_new(schema.clone(), vec![array.clone()])?)?;
        }
        let footer = writer.close()?;
        Ok(footer.row_groups().iter().map(|group| group.compressed_size() as usize).sum())
    }

    /// The bytes of its values alone.
    fn plain_bytes(&self) -> usize {
        let mut bytes = 0;
        self.all_values(&mut |value| {
            bytes += value.len();
            true
        });
        bytes
    }

    /// Its dictionary, if that is small, and values recur in it.
    fn small_dictionary(&self) -> Option<Dictionary> {
        let mut distinct = HashSet::<Box<[u8]>>::new();
        let mut bytes = 0;
        let mut count = 0;
        let is_small = self.all_values(&mut |value| {
            count += 1;
            if !distinct.contains(value) {
                distinct.insert(value.into());
                bytes += value.len();
            }
            distinct.len() <= SMALL_DICTIONARY_VALUES && bytes <= MAX_SMALL_DICTIONARY_BYTES
        });
        let values = distinct.len();
        (is_small && 2 * values <= count).then_some(Dictionary { values, bytes })
    }

    /// Whether its values are bytes or numbers, and `holds` of each that is not NULL.
    fn all_values(&self, holds: &mut dyn FnMut(&[u8]) -> bool) -> bool {
        self.arrays.iter().all(|array| match array.data_type() {
            DataType::Utf8 => {
                array.as_string::<i32>().iter().flatten().all(|text| holds(text.as_bytes()))
            }
            DataType::LargeUtf8 => {
                array.as_string::<i64>().iter().flatten().all(|text| holds(text.as_bytes()))
            }
            DataType::LargeBinary => array.as_binary::<i64>().iter().flatten().all(&mut *holds),
            DataType::FixedSizeBinary(_) => {
                array.as_fixed_size_binary().iter().flatten().all(&mut *holds)
            }
            other => other.primitive_width().is_some_and(|width| {
                let data = array.to_data();
                let values = data.buffers()[0].chunks_exact(width).skip(data.offset());
                (0..array.len()).zip(values).all(|(row, value)| data.is_null(row) || holds(value))
            }),
        })
    }
}

/// The distinct values of a column.
struct Dictionary {
    values: usize,
    bytes: usize,
}
