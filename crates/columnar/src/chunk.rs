//! Columns of one length, and their encoding as bytes.
//!
//! The encoding is the number of rows and of columns, and then for each column a [`Head`], its offsets,
//! its validity, and the spans and the bytes of its text. Each part is padded to 8 bytes. Numbers are
//! little-endian. It lasts no longer than a statement, so it has no version of its own.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};
use sealstone_operators::{Context, Error, Memory, Result};

use crate::{Column, Growing, Packed, Pool, Text, match_offsets};

/// Some rows.
#[derive(Clone)]
pub struct Chunk {
    /// Their number.
    pub rows: usize,
    /// Their values.
    pub columns: Vec<Arc<Column>>,
}

/// Why bytes cannot be decoded.
#[derive(Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// They are not the encoding of a chunk.
    Damaged,
    /// There is not memory enough.
    Operator(Error),
}

impl From<Error> for DecodeError {
    fn from(error: Error) -> Self {
        Self::Operator(error)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    range: [i64; 2],
    strings: u64,
    text_bytes: u64,
    /// The bytes of an offset, or [`SEQUENCE`].
    width: u32,
    has_validity: u16,
    has_text: u16,
}

const SEQUENCE: u32 = u32::MAX;
const _: () = assert!(cfg!(target_endian = "little"));

impl Chunk {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| size_of::<Column>() + column.bytes()).sum()
    }

    /// Its rows at `positions`.
    pub fn take(&self, positions: &[u32], pool: &Pool, context: &Context<'_>) -> Result<Self> {
        let take = |column: &Arc<Column>| column.take(positions, pool, context).map(Arc::new);
        Ok(Self {
            rows: positions.len(),
            columns: self.columns.iter().map(take).collect::<Result<_>>()?,
        })
    }

    /// Appends its encoding to `to`.
    pub fn encode(&self, to: &mut Growing<u8>) -> Result<()> {
        let mut write = |bytes: &[u8]| {
            to.extend(bytes)?;
            to.pad(to.len().next_multiple_of(8), 0)
        };
        write(bytemuck::bytes_of(&[self.rows as u64, self.columns.len() as u64]))?;
        for Column { packed, range, validity, text, .. } in self.columns.iter().map(Arc::as_ref) {
            let (spans, bytes) = text.as_ref().map(|text| (text.spans(), text.bytes())).unzip();
            let (spans, bytes) = (spans.unwrap_or_default(), bytes.unwrap_or_default());
            let width = match packed {
                Packed::Constant => 0,
                Packed::Sequence => SEQUENCE,
                Packed::U8(_) => 1,
                Packed::U16(_) => 2,
                Packed::U32(_) => 4,
                Packed::U64(_) => 8,
                Packed::Wide(_) => 16,
            };
            write(bytemuck::bytes_of(&Head {
                range: *range,
                strings: spans.len() as u64,
                text_bytes: bytes.len() as u64,
                width,
                has_validity: validity.is_some().into(),
                has_text: text.is_some().into(),
            }))?;
            let validity = validity.as_deref().unwrap_or_default();
            [packed.bytes(), validity, bytemuck::cast_slice(spans), bytes]
                .into_iter()
                .try_for_each(&mut write)?;
        }
        Ok(())
    }

    /// The inverse of [`encode`](Self::encode). Whatever `bytes` are, a chunk that comes of them can be
    /// read safely.
    pub fn decode(bytes: &[u8], memory: &Memory) -> Result<Self, DecodeError> {
        let mut rest = Unread(bytes);
        let [rows, width]: [u64; 2] = bytemuck::pod_read_unaligned(rest.take(1, 16)?);
        let rows = u32::try_from(rows).map_err(|_| DecodeError::Damaged)? as usize;
        let columns = (0..width).map(|_| rest.column(rows, memory).map(Arc::new));
        let columns = columns.collect::<Result<_, _>>()?;
        if rest.0.is_empty() { Ok(Self { rows, columns }) } else { Err(DecodeError::Damaged) }
    }
}

struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    fn take(&mut self, count: u64, width: usize) -> Result<&'a [u8], DecodeError> {
        let mut take = || {
            let len = usize::try_from(count).ok()?.checked_mul(width)?;
            Some(&self.0.split_off(..len.checked_next_multiple_of(8)?)?[..len])
        };
        take().ok_or(DecodeError::Damaged)
    }

    fn values<T: Pod>(&mut self, count: u64, memory: &Memory) -> Result<Growing<T>, DecodeError> {
        let bytes = self.take(count, size_of::<T>())?;
        let mut values = Growing::with_capacity(count as usize, memory)?;
        bytemuck::cast_slice_mut(values.append(count as usize)?).copy_from_slice(bytes);
        Ok(values)
    }

    fn column(&mut self, rows: usize, memory: &Memory) -> Result<Column, DecodeError> {
        let head: Head = bytemuck::pod_read_unaligned(self.take(1, size_of::<Head>())?);
        let (count, [least, greatest]) = (rows as u64, head.range);
        let packed = match head.width {
            0 => Packed::Constant,
            SEQUENCE => Packed::Sequence,
            1 => Packed::U8(self.values(count, memory)?.into_buffer()),
            2 => Packed::U16(self.values(count, memory)?.into_buffer()),
            4 => Packed::U32(self.values(count, memory)?.into_buffer()),
            8 => Packed::U64(self.values(count, memory)?.into_buffer()),
            16 => Packed::Wide(self.values(count, memory)?.into_buffer()),
            _ => return Err(DecodeError::Damaged),
        };
        let validity = (head.has_validity == 1).then(|| self.values::<u8>(count, memory));
        let validity = validity.transpose()?.map(Growing::into_buffer);
        let text =
            Text::new(self.values(head.strings, memory)?, self.values(head.text_bytes, memory)?);
        #[allow(clippy::useless_conversion, reason = "one arm serves all widths")]
        let greatest_offset = match_offsets!(&packed,
            offsets => u64::from(offsets.iter().fold(0, |most, &offset| offset.max(most))),
            Packed::Sequence => count.saturating_sub(1),
            Packed::Constant | Packed::Wide(_) => 0,
        );
        let are_flags =
            validity.iter().all(|valid| valid.iter().fold(0, |all, one| all | one) <= 1);
        if least > greatest || greatest_offset > greatest.abs_diff(least) || !are_flags {
            return Err(DecodeError::Damaged);
        }
        let text = (head.has_text == 1).then(|| Arc::new(text));
        Ok(Column { rows, packed, range: head.range, validity, text })
    }
}
