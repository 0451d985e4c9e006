//! Cuts a stream of text between records, so that threads can parse the pieces.

use std::io::Read;
use std::mem;

use anyhow::{Result, ensure};
use sealstone_protocol::Size;

use super::records::Syntax;
use crate::input::source::Stream;

/// The longest row, and so the longest field.
pub(super) const MAX_ROW_BYTES: usize = 64 << 20;

pub(super) struct Chunks {
    stream: Stream,
    /// Read, and not yet passed on.
    pub(super) pending: Vec<u8>,
    pub(super) has_ended: bool,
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

    /// Whole records of about `len` bytes, which are none only at the end.
    pub(super) fn next(&mut self, syntax: Syntax, mut len: usize) -> Result<Vec<u8>> {
        loop {
            self.fill(len)?;
            let seen = &self.pending[..len.min(self.pending.len())];
            let all = (self.has_ended && seen.len() == self.pending.len()).then_some(seen.len());
            if let Some(end) = all.or_else(|| syntax.last_boundary(seen)) {
                let rest = self.pending.split_off(end);
                return Ok(mem::replace(&mut self.pending, rest));
            }
            ensure!(
                len < MAX_ROW_BYTES,
                "a row is longer than the limit of {}, or has a quote that is never closed",
                Size(MAX_ROW_BYTES)
            );
            len = MAX_ROW_BYTES.min(2 * len);
        }
    }
}
