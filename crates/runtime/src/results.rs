//! Turns the bytes of a statement's result into Arrow record batches.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder, Float64Builder,
    Int64Builder, LargeStringBuilder, NullBuilder, TimestampMicrosecondBuilder,
    TimestampNanosecondBuilder, make_builder,
};
use arrow_schema::{DataType, Schema, SchemaRef, TimeUnit};
use sealstone_columnar::cell::{NULL, float_of};
use sealstone_columnar::{Chunk, Column};
use sealstone_operators::Memory;
use sealstone_protocol::fixed::{self, FixedField};
use sealstone_protocol::sql::{Field, MAX_DIGITS, Type, Value};

/// Takes a result, one batch or more.
pub type OnBatch<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// A batch ends once it has reached either.
const BATCH_ROWS: usize = 1 << 13;
const BATCH_BYTES: usize = 8 << 20;
/// The most that a value takes, beside any text.
const VALUE_BYTES: usize = 16;
const GARBLED: &str = "the enclave's result cannot be decoded";

/// Takes a result in parts of any length, and passes on each batch that is complete.
pub struct Decoder<'a> {
    /// The start of something whose end has not come yet.
    unread: Vec<u8>,
    /// Present once the fields have come.
    batch: Option<Batch>,
    on_batch: OnBatch<'a>,
    memory: Memory,
}

struct Batch {
    schema: SchemaRef,
    columns: Vec<(Type, Box<dyn ArrayBuilder>)>,
    rows: usize,
    bytes: usize,
    is_first: bool,
}

impl<'a> Decoder<'a> {
    /// One that has taken nothing yet.
    pub fn new(on_batch: OnBatch<'a>) -> Self {
        Self { unread: Vec::new(), batch: None, on_batch, memory: Memory::unlimited() }
    }

    /// Takes the next part.
    pub fn push(&mut self, part: &[u8]) -> Result<()> {
        self.unread.extend(part);
        let mut rest = &self.unread[..];
        if self.batch.is_none() {
            match postcard::take_from_bytes(rest) {
                Ok((fields, after)) => (self.batch, rest) = (Some(Batch::new(fields)?), after),
                Err(postcard::Error::DeserializeUnexpectedEnd) => {}
                Err(_) => bail!(GARBLED),
            }
        }
        while let Some(batch) = &mut self.batch
            && let Some((len, after)) = rest.split_first_chunk()
            && let Some((bytes, after)) = after.split_at_checked(u64::from_le_bytes(*len) as usize)
        {
            batch.push_chunk(
                &Chunk::decode(bytes, &self.memory).ok().context(GARBLED)?,
                self.on_batch,
            )?;
            rest = after;
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Ok(())
    }

    /// Takes the whole result of an oblivious join, and drops its padding.
    pub fn push_fixed(&mut self, bytes: &[u8]) -> Result<()> {
        let (fields, rest) =
            postcard::take_from_bytes::<Vec<FixedField>>(bytes).context(GARBLED)?;
        let batch = self
            .batch
            .insert(Batch::new(fields.iter().map(|fixed| fixed.field.clone()).collect())?);
        let row_bytes = fields.iter().try_fold(8_usize, |all, fixed| {
            all.checked_add(fixed.words.checked_add(1)?.checked_mul(8)?)
        });
        let (rows, mut text) = (rest.chunks_exact(row_bytes.context(GARBLED)?), Vec::new());
        ensure!(rows.remainder().is_empty(), GARBLED);
        for row in rows.filter(|row| row[0] == 1) {
            let mut words = row[8..].as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            for (column, FixedField { field, words: len }) in fields.iter().enumerate() {
                let value = fixed::decode(
                    &Vec::from_iter(words.by_ref().take(len + 1)),
                    field.kind,
                    &mut text,
                );
                batch.append(column, iter::once(value.context(GARBLED)?))?;
            }
            batch.end_rows(1, self.on_batch)?;
        }
        Ok(())
    }

    /// Passes on the last batch. Fails if the result ends within a value.
    pub fn finish(self) -> Result<()> {
        let mut batch = self.batch.filter(|_| self.unread.is_empty()).context(GARBLED)?;
        if batch.is_first || batch.rows > 0 { batch.pass_on(self.on_batch) } else { Ok(()) }
    }
}

/// The Arrow type of a result's column.
pub fn data_type(kind: Type) -> DataType {
    match kind {
        Type::Null => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::Integer | Type::Interval { .. } => DataType::Int64,
        Type::Decimal(scale) => DataType::Decimal128(MAX_DIGITS, scale.min(MAX_DIGITS) as i8),
        Type::Real => DataType::Float32,
        Type::Float => DataType::Float64,
        Type::Date => DataType::Date32,
        Type::Timestamp { has_nanos, is_utc } => {
            let unit = if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            DataType::Timestamp(unit, is_utc.then(|| "UTC".into()))
        }
        Type::Text => DataType::LargeUtf8,
    }
}

impl Batch {
    fn new(fields: Vec<Field>) -> Result<Self> {
        ensure!(!fields.is_empty(), GARBLED);
        let columns = fields
            .iter()
            .map(|field| (field.kind, make_builder(&data_type(field.kind), 0)))
            .collect();
        let fields = fields
            .into_iter()
            .map(|field| arrow_schema::Field::new(field.name, data_type(field.kind), true));
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            columns,
            rows: 0,
            bytes: 0,
            is_first: true,
        })
    }

    fn push_chunk(&mut self, chunk: &Chunk, on_batch: OnBatch<'_>) -> Result<()> {
        ensure!(chunk.columns.len() == self.columns.len(), GARBLED);
        let mut start = 0;
        while start < chunk.rows {
            let rows = self.next_rows(chunk, start);
            for (index, column) in chunk.columns.iter().enumerate() {
                let kind = self.columns[index].0;
                self.append(index, rows.clone().map(|row| value_of(column, row, kind)))?;
            }
            self.end_rows(rows.len(), on_batch)?;
            start = rows.end;
        }
        Ok(())
    }

    /// Those from `start` on that this batch has room for. Many can share one long string.
    fn next_rows(&self, chunk: &Chunk, start: usize) -> Range<usize> {
        let longest = |column: &Arc<Column>| {
            column.text().and_then(|text| text.strings().map(<[u8]>::len).max())
        };
        let row_bytes: usize =
            chunk.columns.iter().map(|column| longest(column).unwrap_or(0).max(VALUE_BYTES)).sum();
        start..chunk.rows.min(start + (BATCH_ROWS - self.rows).min(BATCH_BYTES.div_ceil(row_bytes)))
    }

    fn append<'v>(&mut self, column: usize, values: impl Iterator<Item = Value<'v>>) -> Result<()> {
        fn extend<'v, B: ArrayBuilder + Extend<Option<T>>, T>(
            builder: &mut dyn ArrayBuilder,
            values: impl Iterator<Item = Value<'v>>,
            mut convert: impl FnMut(Value<'v>) -> Option<T>,
        ) -> bool {
            let builder: &mut B =
                builder.as_any_mut().downcast_mut().expect("it was made for this type");
            let mut all_fit = true;
            builder.extend(values.map(|value| {
                let converted = convert(value);
                all_fit &= converted.is_some() || value == Value::Null;
                converted
            }));
            all_fit
        }
        fn exact<T: TryFrom<i128>>(value: Value<'_>) -> Option<T> {
            if let Value::Exact(cell) = value { cell.try_into().ok() } else { None }
        }
        let float = |value| if let Value::Float(float) = value { Some(float) } else { None };
        let (kind, builder) = &mut self.columns[column];
        let all_fit = match kind {
            Type::Null => {
                let builder: &mut NullBuilder =
                    builder.as_any_mut().downcast_mut().expect("it was made for this type");
                builder.append_nulls(values.count());
                true
            }
            Type::Boolean => {
                extend::<BooleanBuilder, _>(builder, values, |value| Some(exact::<u8>(value)? != 0))
            }
            Type::Integer | Type::Interval { .. } => {
                extend::<Int64Builder, i64>(builder, values, exact)
            }
            Type::Decimal(_) => extend::<Decimal128Builder, i128>(builder, values, exact),
            Type::Real => {
                extend::<Float32Builder, _>(builder, values, |value| Some(float(value)? as f32))
            }
            Type::Float => extend::<Float64Builder, _>(builder, values, float),
            Type::Date => extend::<Date32Builder, i32>(builder, values, exact),
            Type::Timestamp { has_nanos: true, .. } => {
                let all_fit = extend::<TimestampNanosecondBuilder, i64>(builder, values, exact);
                ensure!(
                    all_fit,
                    "a timestamp with nanoseconds must be from the years 1678 to 2261"
                );
                true
            }
            Type::Timestamp { .. } => {
                extend::<TimestampMicrosecondBuilder, i64>(builder, values, exact)
            }
            Type::Text => extend::<LargeStringBuilder, _>(builder, values, |value| {
                let Value::Text(bytes) = value else { return None };
                self.bytes += bytes.len();
                str::from_utf8(bytes).ok()
            }),
        };
        ensure!(all_fit, GARBLED);
        Ok(())
    }

    fn end_rows(&mut self, rows: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.rows += rows;
        self.bytes += rows * self.columns.len() * VALUE_BYTES;
        if self.rows == BATCH_ROWS || self.bytes >= BATCH_BYTES {
            self.pass_on(on_batch)
        } else {
            Ok(())
        }
    }

    fn pass_on(&mut self, on_batch: OnBatch<'_>) -> Result<()> {
        (self.rows, self.bytes, self.is_first) = (0, 0, false);
        let columns = self.columns.iter_mut().map(|(_, builder)| builder.finish()).collect();
        on_batch(RecordBatch::try_new(self.schema.clone(), columns).context(GARBLED)?)
    }
}

#[inline]
fn value_of(column: &Column, row: usize, kind: Type) -> Value<'_> {
    match (column.cell(row), kind) {
        (NULL, _) => Value::Null,
        (cell, Type::Real | Type::Float) => Value::Float(float_of(cell)),
        (cell, Type::Text) => Value::Text(column.string(cell)),
        (cell, _) => Value::Exact(cell),
    }
}
