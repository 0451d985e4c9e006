//! Concatenates Arrow arrays into temporary files, one for each buffer.

use std::ops::Range;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::{BufferWriter, Spill};

pub(super) struct Appender<'a> {
    data_type: DataType,
    rows: usize,
    validity: BitWriter<'a>,
    booleans: BitWriter<'a>,
    offsets: OffsetWriter<'a>,
    values: BufferWriter<'a>,
    children: Vec<Self>,
}

impl<'a> Appender<'a> {
    /// Returns `None` for a type that has dictionaries, views or unions in it.
    pub(super) fn new(data_type: &DataType, spill: &'a Spill) -> Option<Self> {
        use DataType::*;
        let children = match data_type {
            Null | Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary | FixedSizeBinary(_) => {
                &[][..]
            }
            primitive if primitive.is_primitive() => &[],
            List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
                std::slice::from_ref(item)
            }
            Struct(fields) => fields,
            _ => return None,
        };
        let children = children.iter().map(|child| Self::new(child.data_type(), spill));
        Some(Self {
            data_type: data_type.clone(),
            rows: 0,
            validity: BitWriter::new(spill),
            booleans: BitWriter::new(spill),
            offsets: OffsetWriter { bytes: BufferWriter::new(spill), end: None },
            values: BufferWriter::new(spill),
            children: children.collect::<Option<_>>()?,
        })
    }

    pub(super) fn push(&mut self, array: &dyn Array) -> Result<()> {
        use DataType::*;
        self.rows += array.len();
        match array.nulls() {
            Some(nulls) => self.validity.push(nulls.inner())?,
            None => self.validity.push(&BooleanBuffer::new_set(array.len()))?,
        }
        let data = array.to_data();
        let items = match self.data_type {
            Utf8 | Binary | List(_) | Map(..) => self.offsets.push::<i32>(&data)?,
            LargeUtf8 | LargeBinary | LargeList(_) => self.offsets.push::<i64>(&data)?,
            _ => 0..0,
        };
        match self.data_type {
            Null => Ok(()),
            Boolean => self.booleans.push(array.as_boolean().values()),
            Utf8 | LargeUtf8 | Binary | LargeBinary => self.values.push(&data.buffers()[1][items]),
            FixedSizeBinary(_) => self.values.push(array.as_fixed_size_binary().value_data()),
            List(_) | LargeList(_) | Map(..) => {
                let all = make_array(data.child_data()[0].clone());
                self.children[0].push(&all.slice(items.start, items.len()))
            }
            FixedSizeList(..) => self.children[0].push(array.as_fixed_size_list().values()),
            Struct(_) => (self.children.iter_mut().zip(array.as_struct().columns()))
                .try_for_each(|(child, column)| child.push(column)),
            _ => {
                let width = self.data_type.primitive_width().expect("no other type is left");
                self.values.push(&data.buffers()[0][data.offset() * width..][..data.len() * width])
            }
        }
    }

    /// An array must have been pushed, if only an empty one.
    pub(super) fn finish(self) -> Result<ArrayRef> {
        use DataType::*;
        let buffers = match self.data_type {
            Null | FixedSizeList(..) | Struct(_) => Vec::new(),
            Boolean => vec![self.booleans.finish()?],
            Utf8 | LargeUtf8 | Binary | LargeBinary => {
                vec![self.offsets.bytes.finish()?, self.values.finish()?]
            }
            List(_) | LargeList(_) | Map(..) => vec![self.offsets.bytes.finish()?],
            _ => vec![self.values.finish()?],
        };
        let children = self.children.into_iter().map(|child| Ok(child.finish()?.to_data()));
        let validity = (self.data_type != Null).then(|| self.validity.finish()).transpose()?;
        let builder = ArrayData::builder(self.data_type)
            .len(self.rows)
            .null_bit_buffer(validity)
            .buffers(buffers)
            .child_data(children.collect::<Result<_>>()?);
        Ok(make_array(builder.build()?))
    }
}

struct OffsetWriter<'a> {
    bytes: BufferWriter<'a>,
    /// The last offset so far.
    end: Option<usize>,
}

impl OffsetWriter<'_> {
    /// Adds the offsets of `data`, and returns the range of bytes or items that they span.
    fn push<O: OffsetSizeTrait>(&mut self, data: &ArrayData) -> Result<Range<usize>> {
        let offsets = &data.buffer::<O>(0)[..=data.len()];
        let items = offsets[0].as_usize()..offsets[data.len()].as_usize();
        let base = self.end.unwrap_or(0);
        let moved = offsets[usize::from(self.end.is_some())..]
            .iter()
            .map(|offset| O::from_usize(offset.as_usize() - items.start + base));
        let moved = moved.collect::<Option<Vec<_>>>().context("a column has too many items")?;
        self.bytes.push(&Buffer::from_vec(moved))?;
        self.end = Some(base + items.len());
        Ok(items)
    }
}

/// Writes whole words, which is how the enclave takes a column's validity.
struct BitWriter<'a> {
    bytes: BufferWriter<'a>,
    /// Fewer than fill a word.
    pending: BooleanBufferBuilder,
}

impl<'a> BitWriter<'a> {
    const WORD_BITS: usize = u64::BITS as usize;

    fn new(spill: &'a Spill) -> Self {
        Self { bytes: BufferWriter::new(spill), pending: BooleanBufferBuilder::new(0) }
    }

    fn push(&mut self, bits: &BooleanBuffer) -> Result<()> {
        self.pending.append_buffer(bits);
        let all = self.pending.finish();
        let left = all.len() % Self::WORD_BITS;
        self.pending.append_buffer(&all.slice(all.len() - left, left));
        self.bytes.push(&all.values()[..(all.len() - left) / 8])
    }

    fn finish(mut self) -> Result<Buffer> {
        self.push(&BooleanBuffer::new_unset(Self::WORD_BITS - 1))?;
        self.bytes.finish()
    }
}
