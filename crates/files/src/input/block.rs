//! Consecutive rows of a text file, in memory.
//!
//! Fields are kept row by row, with commas between them, so that neighbouring columns are written out
//! again with one copy.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::Result;
use arrow_buffer::{Buffer, ScalarBuffer};
use bytes::BytesMut;
use sealstone_operators::batch::prefetch;

use crate::spill::{PADDING_BYTES, Spill};
use crate::spreadsheet;

/// A copy of this fixed length needs no call and no branch.
const WINDOW_BYTES: usize = 64;
const _: () = assert!(WINDOW_BYTES <= PADDING_BYTES);
const MAX_SLAB_BYTES: usize = 64 << 20;

/// Memory for blocks, in slabs of huge pages. A join fetches rows at random, and with small pages
/// spends most of its time on the misses of the TLB.
pub(super) struct Arena<'a> {
    /// What is left of the last slab, and the bytes that all have given out.
    slab: Mutex<(BytesMut, usize)>,
    spill: &'a Spill,
}

impl<'a> Arena<'a> {
    /// Blocks that `spill` has no room for go to its files instead.
    pub(super) fn new(spill: &'a Spill) -> Self {
        Self { slab: Mutex::default(), spill }
    }

    /// `bytes`, with zeros after them for a window.
    fn copy(&self, bytes: &[u8]) -> Result<Buffer> {
        let len = (bytes.len() + WINDOW_BYTES).next_multiple_of(WINDOW_BYTES);
        if !self.spill.reserve(len) {
            return self.spill.write_padded(bytes);
        }
        let mut guard = self.slab.lock().unwrap_or_else(PoisonError::into_inner);
        let (slab, total) = &mut *guard;
        if slab.len() < len {
            *slab = BytesMut::zeroed(len.max(MAX_SLAB_BYTES.min(*total)) + WINDOW_BYTES);
            drop(slab.split_to(slab.as_ptr().align_offset(WINDOW_BYTES)));
            advise_huge_pages(slab);
        }
        *total += len;
        let mut copy = slab.split_to(len);
        drop(guard);
        copy[..bytes.len()].copy_from_slice(bytes);
        Ok(copy.freeze().into())
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.slab.lock().unwrap_or_else(PoisonError::into_inner).1
    }
}

/// For memory that has not been touched yet. A refusal is harmless.
pub(super) fn advise_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE_BYTES);
    let len = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if len > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within `values`, and this advice leaves its contents alone.
        unsafe {
            libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE);
        }
    }
}

/// What follows empty text in place of a comma, which tells it from NULL.
const AFTER_EMPTY_TEXT: u8 = b'"';

/// Makes a [`Block`], one field at a time.
pub(super) struct Builder {
    /// The next field is appended to this, and must be UTF-8.
    pub(super) text: Vec<u8>,
    starts: Vec<u32>,
}

impl Builder {
    pub(super) fn with_capacity(bytes: usize, fields: usize) -> Self {
        let mut starts = Vec::with_capacity(fields + 1);
        starts.push(0);
        Self { text: Vec::with_capacity(bytes), starts }
    }

    /// Ends a field, which is NULL if it is empty. All fields together must be shorter than 4 GiB.
    #[inline]
    pub(super) fn end_field(&mut self) {
        self.text.push(b',');
        self.starts.push(self.text.len() as u32);
    }

    pub(super) fn push(&mut self, value: Option<&str>) {
        self.text.extend(value.unwrap_or_default().as_bytes());
        self.text.push(if value == Some("") { AFTER_EMPTY_TEXT } else { b',' });
        self.starts.push(self.text.len() as u32);
    }

    pub(super) fn finish(self, rows: usize, arena: &Arena<'_>) -> Result<Block> {
        Block::new(&self.text, &self.starts, rows, arena)
    }
}

#[derive(Clone)]
pub(super) struct Block {
    /// Each field, and a comma or [`AFTER_EMPTY_TEXT`] after it. This is UTF-8.
    text: Buffer,
    /// Where each field starts, and where the next would.
    starts: ScalarBuffer<u32>,
    pub(super) rows: usize,
    /// Found when it is first needed, since only writing CSV asks.
    is_plain: OnceLock<bool>,
    pub(super) longest_row_bytes: usize,
}

impl Block {
    /// `text` must be UTF-8.
    fn new(text: &[u8], starts: &[u32], rows: usize, arena: &Arena<'_>) -> Result<Self> {
        str::from_utf8(text).expect("text that is cut at ASCII stays UTF-8");
        let row_starts = starts.iter().step_by(((starts.len() - 1) / rows.max(1)).max(1));
        let lens = row_starts.clone().zip(row_starts.skip(1)).map(|(start, end)| end - start);
        let copied = arena.copy(bytemuck::cast_slice(starts))?;
        Ok(Self {
            text: arena.copy(text)?,
            starts: ScalarBuffer::new(copied, 0, starts.len()),
            rows,
            is_plain: OnceLock::new(),
            longest_row_bytes: lens.max().unwrap_or(0) as usize,
        })
    }

    /// The length of its text.
    pub(super) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Whether no field holds a comma, a quote or a line break, or is a formula.
    #[inline]
    fn is_plain(&self) -> bool {
        *self.is_plain.get_or_init(|| {
            let fields = self.starts.len() - 1;
            let text = &self.text[..self.starts[fields] as usize];
            memchr::memchr_iter(b',', text).count() == fields
                && memchr::memchr3(b'"', b'\r', b'\n', text).is_none()
                && !spreadsheet::include_formula(text, (0..fields).map(|index| self.field(index)))
        })
    }

    /// The same rows, which have `width` fields, with the fields at `picks`, or NULL for none.
    pub(super) fn rearranged(
        &self,
        width: usize,
        picks: &[Option<usize>],
        arena: &Arena<'_>,
    ) -> Result<Self> {
        let mut to = Builder::with_capacity(self.text.len(), self.rows * picks.len());
        for row in 0..self.rows {
            picks
                .iter()
                .for_each(|pick| to.push(pick.and_then(|pick| self.value(row * width + pick))));
        }
        to.finish(self.rows, arena)
    }

    /// As [`field`](Self::field), with `None` for NULL.
    #[inline]
    pub(super) fn value(&self, index: usize) -> Option<&str> {
        let is_empty_text = || self.text[self.starts[index] as usize] == AFTER_EMPTY_TEXT;
        Some(self.field(index)).filter(|field| !field.is_empty() || is_empty_text())
    }

    /// The field of this number, counting through all rows.
    #[inline]
    pub(super) fn field(&self, index: usize) -> &str {
        // SAFETY: `new` has checked the text, and zeros follow it.
        let text = unsafe { str::from_utf8_unchecked(&self.text) };
        &text[self.starts[index] as usize..self.starts[index + 1] as usize - 1]
    }
}

/// Neighbouring fields of one row.
pub(crate) struct Neighbours<'a> {
    pub(super) block: &'a Block,
    pub(super) fields: Range<usize>,
}

impl<'a> Neighbours<'a> {
    /// Starts to fetch what says where they are.
    #[inline]
    pub(crate) fn prefetch_place(&self) {
        prefetch(&self.block.starts[self.fields.start]);
    }

    #[inline]
    pub(crate) fn prefetch_text(&self) {
        let Range { start, end } = self.bytes();
        prefetch(&self.block.text[start]);
        prefetch(&self.block.text[end - 1]);
    }

    #[inline]
    fn bytes(&self) -> Range<usize> {
        self.block.starts[self.fields.start] as usize..self.block.starts[self.fields.end] as usize
    }

    /// Appends each field and a comma, unless a field may need quotes or be a formula. Tells whether it has.
    #[inline]
    pub(crate) fn append_plain(&self, to: &mut Vec<u8>) -> bool {
        let (bytes, text) = (self.bytes(), &self.block.text);
        match text[bytes.start..].first_chunk::<WINDOW_BYTES>() {
            _ if !self.block.is_plain() => return false,
            Some(window) if bytes.len() <= WINDOW_BYTES => {
                to.extend_from_slice(window);
                to.truncate(to.len() - (WINDOW_BYTES - bytes.len()));
            }
            _ => to.extend_from_slice(&text[bytes]),
        }
        true
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Option<&'a str>> {
        self.fields.clone().map(|index| self.block.value(index))
    }
}
