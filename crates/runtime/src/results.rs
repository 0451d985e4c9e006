//! Turns the bytes of a statement's result into Arrow record batches.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder, Float64Builder,
    Int64Builder, LargeStringBuilder, NullBuilder, TimestampMicrosecondBuilder,
    TimestampNanosecondBuilder, make_builder,
};
use arrow_schema::{DataType, Schema, SchemaRef, TimeUnit};
use sealstone_protocol::fixed::{self, FixedField};
use sealstone_protocol::sql::{Field, MAX_DIGITS, Type, Value};

/// Takes a result, one batch or more.
pub type OnBatch<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// A batch ends with the row that reaches either.
const BATCH_ROWS: usize = 1 << 13;
const BATCH_BYTES: usize = 32 << 20;
const GARBLED: &str = "the enclave's result cannot be decoded";

/// Takes a result in parts of any length, and passes on each batch that is complete.
pub struct Decoder<'a> {
    /// The start of something whose end has not come yet.
    unread: Vec<u8>,
    /// Present once the fields have come.
    batch: Option<Batch>,
    on_batch: OnBatch<'a>,
}

struct Batch {
    schema: SchemaRef,
    columns: Vec<(Type, Box<dyn ArrayBuilder>)>,
    values: usize,
    bytes: usize,
    is_first: bool,
}

impl<'a> Decoder<'a> {
    /// One that has taken nothing yet.
    pub fn new(on_batch: OnBatch<'a>) -> Self {
        Self { unread: Vec::new(), batch: None, on_batch }
    }

    /// Takes the next part.
    pub fn push(&mut self, part: &[u8]) -> Result<()> {
        self.unread.extend(part);
        let mut rest = &self.unread[..];
        loop {
            let decoded = match &mut self.batch {
                None => postcard::take_from_bytes(rest).map(|(fields, rest)| {
                    (Batch::new(fields).map(|batch| self.batch = Some(batch)), rest)
                }),
                Some(batch) => postcard::take_from_bytes(rest)
                    .map(|(value, rest)| (batch.push(value, self.on_batch), rest)),
            };
            rest = match decoded {
                Ok((taken, rest)) => taken.map(|()| rest)?,
                Err(postcard::Error::DeserializeUnexpectedEnd) => break,
                Err(_) => bail!(GARBLED),
            };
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
            for FixedField { field, words: len } in &fields {
                let value = fixed::decode(
                    &Vec::from_iter(words.by_ref().take(len + 1)),
                    field.kind,
                    &mut text,
                );
                batch.push(value.context(GARBLED)?, self.on_batch)?;
            }
        }
        Ok(())
    }

    /// Passes on the last batch. Fails if the result ends within a value.
    pub fn finish(self) -> Result<()> {
        let mut batch = self.batch.filter(|_| self.unread.is_empty()).context(GARBLED)?;
        if batch.is_first || batch.values > 0 { batch.pass_on(self.on_batch) } else { Ok(()) }
    }
}

/// The Arrow type of a result's column.
pub fn data_type(kind: Type) -> DataType {
    match kind {
        Type::Null => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::Integer => DataType::Int64,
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
            values: 0,
            bytes: 0,
            is_first: true,
        })
    }

    fn push(&mut self, value: Value<'_>, on_batch: OnBatch<'_>) -> Result<()> {
        fn as_a<B: ArrayBuilder>(builder: &mut dyn ArrayBuilder) -> &mut B {
            builder.as_any_mut().downcast_mut().expect("the builder was made for this type")
        }
        let width = self.columns.len();
        let (kind, builder) = &mut self.columns[self.values % width];
        let (exact, float, text) = match (value, *kind) {
            (Value::Null, _) => (None, None, None),
            (Value::Float(float), Type::Real | Type::Float) => (None, Some(float), None),
            (Value::Text(bytes), Type::Text) => {
                (None, None, Some(str::from_utf8(bytes).context(GARBLED)?))
            }
            (Value::Exact(cell), kind)
                if !matches!(kind, Type::Null | Type::Real | Type::Float | Type::Text) =>
            {
                (Some(cell), None, None)
            }
            _ => bail!(GARBLED),
        };
        let narrow = || exact.map(i64::try_from).transpose().context(GARBLED);
        match kind {
            Type::Null => as_a::<NullBuilder>(builder).append_null(),
            Type::Boolean => {
                as_a::<BooleanBuilder>(builder).append_option(exact.map(|cell| cell != 0))
            }
            Type::Integer => as_a::<Int64Builder>(builder).append_option(narrow()?),
            Type::Decimal(_) => as_a::<Decimal128Builder>(builder).append_option(exact),
            Type::Real => {
                as_a::<Float32Builder>(builder).append_option(float.map(|float| float as f32))
            }
            Type::Float => as_a::<Float64Builder>(builder).append_option(float),
            Type::Date => as_a::<Date32Builder>(builder)
                .append_option(exact.map(i32::try_from).transpose().context(GARBLED)?),
            Type::Timestamp { has_nanos: true, .. } => {
                let nanos = exact.map(i64::try_from).transpose().ok();
                let nanos = nanos
                    .context("a timestamp with nanoseconds must be from the years 1678 to 2261")?;
                as_a::<TimestampNanosecondBuilder>(builder).append_option(nanos)
            }
            Type::Timestamp { .. } => {
                as_a::<TimestampMicrosecondBuilder>(builder).append_option(narrow()?)
            }
            Type::Text => as_a::<LargeStringBuilder>(builder).append_option(text),
        }
        (self.values, self.bytes) = (self.values + 1, self.bytes + text.map_or(16, str::len));
        let is_full = self.values == BATCH_ROWS * width || self.bytes >= BATCH_BYTES;
        if is_full && self.values.is_multiple_of(width) { self.pass_on(on_batch) } else { Ok(()) }
    }

    fn pass_on(&mut self, on_batch: OnBatch<'_>) -> Result<()> {
        (self.values, self.bytes, self.is_first) = (0, 0, false);
        let columns = self.columns.iter_mut().map(|(_, builder)| builder.finish()).collect();
        on_batch(RecordBatch::try_new(self.schema.clone(), columns).context(GARBLED)?)
    }
}
