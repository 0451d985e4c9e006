//! Cuts a stream of text between records, so that threads can parse the pieces.

use std::io::Read;
use std::mem;

use anyhow::{Result, ensure};
use sealstone_protocol::Size;

use super::records::{Syntax, is_line_end};
use crate::input::source::Stream;

/// The longest row, and so the longest field.
pub(super) const MAX_ROW_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error(
    "a row is longer than the limit of {}, or has a quote that is never closed",
    Size(MAX_ROW_BYTES)
)]
pub(super) struct LongRow;

pub(super) struct Chunks {
    stream: Stream,
    /// Read, and not yet passed on.
    pub(super) pending: Vec<u8>,
    pub(super) has_ended: bool,
}

/// Where the last of so many `lines` of `text` start, not counting those that hold nothing.
pub(super) fn start_of_last(text: &[u8], lines: usize, syntax: Syntax) -> usize {
    let mut start = text.len();
    for _ in 0..lines.min(text.len()) {
        let last =
            text[..start].iter().rposition(|byte| !is_line_end(byte) && !syntax.is_filler(*byte));
        start = last
            .and_then(|last| memchr::memrchr2(b'\r', b'\n', &text[..last]))
            .map_or(0, |end| end + 1);
    }
    start
}

impl Chunks {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, pending: Vec::new(), has_ended: false }
    }

    /// Reads until `len` bytes are pending, or the stream ends.
    pub(super) fn fill(&mut self, len: usize) -> Result<()> {
        let missing = if self.has_ended { 0 } else { len.saturating_sub(self.pending.len()) };
        self.pending.reserve_exact(missing);
        let read = self.stream.by_ref().take(missing as u64).read_to_end(&mut self.pending)?;
        self.has_ended |= read < missing;
        Ok(())
    }

    /// Whole records of about `len` bytes, or `None` once the rest of the stream is pending. That rest has
    /// at least `kept_lines` lines that hold something, if the stream has so many and they are not long.
    pub(super) fn next(
        &mut self,
        syntax: Syntax,
        mut len: usize,
        kept_lines: usize,
    ) -> Result<Option<Vec<u8>>> {
        loop {
            self.fill(len)?;
            let is_at_limit = len >= MAX_ROW_BYTES;
            let free =
                start_of_last(&self.pending, if is_at_limit { 1 } else { kept_lines }, syntax);
            // The byte after a CR shows whether an LF belongs to it.
            let seen = &self.pending[..(free + 1).min(len).min(self.pending.len())];
            if let Some(end) = syntax.last_boundary(seen).filter(|&end| end <= free) {
                let rest = self.pending.split_off(end);
                return Ok(Some(mem::replace(&mut self.pending, rest)));
            }
            if self.has_ended && self.pending.len() <= len {
                return Ok(None);
            }
            ensure!(!is_at_limit, LongRow);
            len = MAX_ROW_BYTES.min(2 * len);
        }
    }
}
