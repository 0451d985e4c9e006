//! Columns in host memory, as the engine sees them. Each morsel is copied in, and only then checked.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use bytemuck::cast_slice;
use sealstone_columnar::{Array, Growing, Span, Text, Values};
use sealstone_engine::{Error, Reader, Result, Table, TableId};
use sealstone_operators::{Context, Error::TooManyRows, MAX_ROWS, Memory, Source};
use sealstone_protocol::sql::TableInfo;
use sealstone_protocol::{ColumnData, Failure, Layout};

use crate::Platform;
use crate::job::untrusted;
use crate::untrusted::UntrustedSlice;

const GROUP_ROWS: usize = 1 << 17;

pub(crate) struct HostTable {
    info: TableInfo<()>,
    columns: Vec<Option<HostColumn>>,
    groups: Vec<usize>,
    pub(crate) id: Option<TableId>,
}

#[derive(Clone, Copy)]
pub(crate) struct HostColumn {
    layout: Layout,
    values: UntrustedSlice<u8>,
    offsets: Option<UntrustedSlice<u64>>,
    validity: Option<UntrustedSlice<u64>>,
    pub(crate) rows: usize,
}

fn width(layout: Layout) -> usize {
    match layout {
        Layout::I8 | Layout::U8 | Layout::Text { .. } => 1,
        Layout::I16 | Layout::U16 => 2,
        Layout::I32 | Layout::U32 | Layout::F32 | Layout::Date => 4,
        Layout::I64 | Layout::U64 | Layout::F64 => 8,
        Layout::I128 => 16,
    }
}

impl HostColumn {
    pub(crate) fn new(
        ColumnData { layout, values, validity }: ColumnData,
        platform: &dyn Platform,
    ) -> Result<Self, Failure> {
        let values = untrusted::<u8>(values, platform)?;
        let offsets = if let Layout::Text { offsets } = layout {
            Some(untrusted(offsets, platform)?)
        } else {
            None
        };
        let rows = match &offsets {
            Some(offsets) => offsets.rows().checked_sub(1),
            None => {
                values.rows().is_multiple_of(width(layout)).then(|| values.rows() / width(layout))
            }
        };
        let rows =
            rows.ok_or_else(|| Failure::invalid("a column must have a whole number of values"))?;
        let validity = validity.map(|span| untrusted::<u64>(span, platform)).transpose()?;
        if validity.is_some_and(|words| words.rows() != rows.div_ceil(64)) {
            return Err(Failure::invalid("a column needs one validity word for each 64 rows"));
        }
        Ok(Self { layout, values, offsets, validity, rows })
    }
}

impl HostTable {
    pub(crate) fn new(
        table: &TableInfo<ColumnData>,
        platform: &dyn Platform,
    ) -> Result<Self, Failure> {
        let rows = table.rows;
        if rows > MAX_ROWS {
            return Err(TooManyRows { rows }.into());
        }
        let columns = table.columns.iter().map(|column| column.contents.as_ref().ok());
        let columns = columns
            .map(|contents| contents.map(|&(_, data)| HostColumn::new(data, platform)).transpose());
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        if columns.iter().flatten().any(|column| column.rows != rows) {
            return Err(Failure::invalid("a column must be as long as its table"));
        }
        let groups =
            (0..rows).step_by(GROUP_ROWS).map(|start| GROUP_ROWS.min(rows - start)).collect();
        Ok(Self { info: table.map(|_| ()), columns, groups, id: None })
    }
}

impl Table for HostTable {
    fn info(&self) -> &TableInfo<()> {
        &self.info
    }

    fn groups(&self) -> &[usize] {
        &self.groups
    }

    fn open(
        &self,
        group: usize,
        column: usize,
        context: &Context<'_>,
    ) -> Result<Box<dyn Reader + '_>> {
        let (column, memory) = (
            self.columns[column].ok_or(Error::Invalid("a column that is read must have values"))?,
            context.memory(),
        );
        let (bytes, validity) = (Growing::new(memory)?, Growing::new(memory)?);
        Ok(Box::new(HostReader {
            column,
            first: group * GROUP_ROWS,
            bytes,
            validity,
            text: None,
            memory: memory.clone(),
        }))
    }

    fn id(&self) -> Option<TableId> {
        self.id
    }

    fn text_bytes(&self, group: usize, column: usize) -> usize {
        let Some(offsets) = self.columns[column].and_then(|column| column.offsets) else {
            return 0;
        };
        let mut ends = [[0]; 2];
        offsets.read(group * GROUP_ROWS, &mut ends[0]);
        offsets.read(group * GROUP_ROWS + self.groups[group], &mut ends[1]);
        ends[1][0].saturating_sub(ends[0][0]) as usize
    }
}

struct HostReader {
    column: HostColumn,
    /// The first row of its group.
    first: usize,
    bytes: Growing<u8>,
    validity: Growing<u8>,
    text: Option<Arc<Text>>,
    memory: Memory,
}

impl HostReader {
    fn read_validity(&mut self, all: UntrustedSlice<u64>, rows: Range<usize>) -> Result<()> {
        let mut words = self.memory.buffer::<u64>(rows.end.div_ceil(64) - rows.start / 64)?;
        all.read(rows.start / 64, &mut words);
        let words = &*words;
        for (flag, bit) in self.validity.reset(rows.len())?.iter_mut().zip(rows.start % 64..) {
            *flag = (words[bit / 64] >> (bit % 64)) as u8 & 1;
        }
        Ok(())
    }

    fn read_text(&self, all: UntrustedSlice<u64>, rows: Range<usize>) -> Result<Text> {
        let mut offsets = self.memory.buffer::<u64>(rows.len() + 1)?;
        all.read(rows.start, &mut offsets);
        let (start, end) = (offsets[0], offsets[rows.len()]);
        if !offsets.is_sorted() || end > self.column.values.rows() as u64 {
            return Err(Error::Invalid("text offsets must ascend within the text"));
        }
        let len = (end - start) as usize;
        let (mut spans, mut bytes) = (
            Growing::with_capacity(rows.len(), &self.memory)?,
            Growing::with_capacity(len, &self.memory)?,
        );
        self.column.values.read(start as usize, bytes.append(len)?);
        for (span, ends) in spans.append(rows.len())?.iter_mut().zip(offsets.windows(2)) {
            *span = Span::new((ends[0] - start) as usize, (ends[1] - ends[0]) as usize)?;
        }
        Ok(Text::new(spans, bytes))
    }
}

impl Reader for HostReader {
    fn read(&mut self, rows: Range<usize>) -> Result<Array<'_>> {
        let HostColumn { layout, values, offsets, validity, .. } = self.column;
        let rows = self.first + rows.start..self.first + rows.end;
        validity.map_or(Ok(()), |words| self.read_validity(words, rows.clone()))?;
        match offsets {
            Some(offsets) => self.text = Some(Arc::new(self.read_text(offsets, rows)?)),
            None => values
                .read(rows.start * width(layout), self.bytes.reset(rows.len() * width(layout))?),
        }
        let bytes = &*self.bytes;
        let values = match (&self.text, layout) {
            (Some(text), _) => Values::Text(text),
            (_, Layout::I8) => Values::I8(cast_slice(bytes)),
            (_, Layout::I16) => Values::I16(cast_slice(bytes)),
            (_, Layout::I32 | Layout::Date) => Values::I32(cast_slice(bytes)),
            (_, Layout::I64) => Values::I64(cast_slice(bytes)),
            (_, Layout::I128) => Values::I128(cast_slice(bytes)),
            (_, Layout::U8 | Layout::Text { .. }) => Values::U8(bytes),
            (_, Layout::U16) => Values::U16(cast_slice(bytes)),
            (_, Layout::U32) => Values::U32(cast_slice(bytes)),
            (_, Layout::U64) => Values::U64(cast_slice(bytes)),
            (_, Layout::F32) => Values::F32(cast_slice(bytes)),
            (_, Layout::F64) => Values::F64(cast_slice(bytes)),
        };
        Ok(Array { values, codes: None, validity: validity.map(|_| &*self.validity) })
    }
}
