//! Reads CSV and its kin, strictly and in parallel.

mod chunks;
mod layout;
mod parse;
mod records;
mod sample;
mod tail;
#[cfg(test)]
mod tests;
mod totals;
mod tpch_names;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, mem};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sealstone_runtime::default_memory_bytes;

use super::block::{Arena, Block};
use super::options::Given;
use super::source::Stream;
use super::watched::Changed;
use chunks::{Chunks, LongRow, MAX_ROW_BYTES};
pub(super) use layout::Layout;
use parse::{Parsed, Parser, Tally, check_text};
use records::{count_lines, is_line_end};

/// A chunk and what is made of it stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;
/// The layout is judged from this many lines at least.
const HEAD_LINES: usize = 16;

pub(super) struct Reader {
    path: PathBuf,
    chunks: Chunks,
    chunk_bytes: usize,
    pub(super) layout: Arc<Layout>,
    given: Given,
    /// The number of the line that is read next.
    line: usize,
    tally: Tally,
    has_passed_tail: bool,
}

impl Reader {
    pub(super) fn open(stream: Stream, path: &Path, given: &Given) -> Result<Self> {
        let (mut chunks, mut len) = (Chunks::new(stream), CHUNK_BYTES);
        let lines = given.skip.unwrap_or(0).saturating_add(HEAD_LINES);
        while !chunks.has_ended && count_lines(&chunks.pending) < lines && len <= MAX_ROW_BYTES {
            chunks.fill(len)?;
            len *= 2;
        }
        let all = chunks.has_ended.then_some(chunks.pending.len());
        let end = all.or_else(|| Some(chunks.pending.iter().rposition(is_line_end)? + 1));
        let end = end.context("its first line is longer than the limit of 64 MiB")?;
        // The line may end in an LF that has not been read.
        chunks.fill(end + 1)?;
        let end = end + usize::from(chunks.pending[end.saturating_sub(1)..].starts_with(b"\r\n"));

        let layout = Layout::new(&chunks.pending[..end], path, given)?;
        Self::at_body(chunks, Arc::new(layout), path, given)
    }

    /// Opens a file again, whose `layout` is known.
    pub(super) fn reopen(
        stream: Stream,
        layout: Arc<Layout>,
        path: &Path,
        given: &Given,
    ) -> Result<Self> {
        let mut chunks = Chunks::new(stream);
        chunks.fill(layout.body)?;
        ensure!(chunks.pending.len() == layout.body, Changed);
        Self::at_body(chunks, layout, path, given)
    }

    fn at_body(
        mut chunks: Chunks,
        layout: Arc<Layout>,
        path: &Path,
        given: &Given,
    ) -> Result<Self> {
        let above: Vec<_> = chunks.pending.drain(..layout.body).collect();
        check_text(&above).map_err(|fault| fault.explain(1, true))?;
        Ok(Self {
            path: path.into(),
            chunks,
            chunk_bytes: CHUNK_BYTES,
            layout,
            given: given.clone(),
            line: 1 + count_lines(&above),
            tally: Tally::default(),
            has_passed_tail: false,
        })
    }

    /// Passes on the wanted columns, about `window_bytes` of the file at a time, and checks all of them.
    /// Returns the number of columns, without those at the end that have neither a name nor a value.
    pub(super) fn read(
        mut self,
        wanted: &[bool],
        window_bytes: usize,
        on_window: &mut dyn FnMut(Vec<Block>) -> Result<()>,
    ) -> Result<usize> {
        let mut rows = 0;
        while !self.has_passed_tail {
            let mut blocks = Vec::new();
            for parsed in self.parse_window(wanted, window_bytes) {
                let Parsed { block, lines, tally } =
                    parsed.map_err(|error| match error.is::<LongRow>() {
                        true => error.context(format!("from line {} on", self.line)),
                        false => error,
                    })?;
                let block = block.map_err(|fault| {
                    fault.after(rows).explain(self.line, self.layout.has_header)
                })?;
                self.line += lines;
                self.tally.add(tally);
                rows += block.rows;
                blocks.push(block);
            }
            on_window(blocks)?;
        }
        self.give_notices();
        Ok(self.layout.named().max(self.tally.reach))
    }

    fn give_notices(&self) {
        let Tally { kept_empty_rows: kept, skipped_empty_rows: skipped, has_empty_text, .. } =
            self.tally;
        let give =
            |text: &str| self.given.notices.give(format_args!("{}: {text}", self.path.display()));
        if kept > 0 && self.given.empty_rows.is_none() {
            give(&format!(
                "reading rows of only separators as NULLs, {kept} in all; --empty-rows skip drops them"
            ));
        }
        if skipped > 0 && self.given.empty_rows.is_none() {
            give(&format!(
                "skipping rows of only separators, {skipped} in all; --empty-rows keep keeps them"
            ));
        }
        if has_empty_text {
            give("reading \"\" as empty text; --null '' makes it NULL");
        }
    }

    /// The next chunk, and `None` after the last.
    fn next_chunk(&mut self, len: usize) -> Option<Result<Vec<u8>>> {
        if self.has_passed_tail {
            return None;
        }
        let next = self.chunks.next(self.layout.syntax, len, tail::lines(&self.given));
        next.transpose().or_else(|| {
            self.has_passed_tail = true;
            let mut last = mem::take(&mut self.chunks.pending);
            let skipped = tail::trim(&mut last, &self.layout, &self.given);
            Some(skipped.map(|skipped| {
                self.tally.skipped_empty_rows += skipped;
                last
            }))
        })
    }

    /// The next chunks in order, as far as the first that has failed or a little further.
    fn parse_window(&mut self, wanted: &[bool], mut left_bytes: usize) -> Vec<Result<Parsed>> {
        let (layout, given) = (&*self.layout.clone(), &self.given.clone());
        let chunk_bytes = self.chunk_bytes.min(left_bytes);
        let parser = Parser { layout, wanted, given, arena: Arena::new(&given.spill) };
        let (has_failed, limit) = (AtomicBool::new(false), default_memory_bytes());
        let next = || {
            let goes_on = left_bytes > 0 && !has_failed.load(Relaxed);
            let chunk = goes_on.then(|| self.next_chunk(chunk_bytes))??;
            left_bytes = left_bytes.saturating_sub(chunk.as_ref().map_or(0, Vec::len));
            has_failed.fetch_or(chunk.is_err(), Relaxed);
            Some(chunk)
        };
        let parse = |chunk: Result<Vec<u8>>| {
            let parsed = parser.parse(&chunk?).inspect_err(|_| has_failed.store(true, Relaxed))?;
            let fits = parser.arena.used_bytes() < limit;
            has_failed.fetch_or(parsed.block.is_err() || !fits, Relaxed);
            ensure!(fits, "it does not fit in this machine's memory");
            Ok(parsed)
        };
        let numbered = iter::from_fn(next).enumerate().par_bridge();
        let mut all: Vec<_> = numbered.map(|(number, chunk)| (number, parse(chunk))).collect();
        all.sort_by_key(|(number, _)| *number);
        all.into_iter().map(|(_, parsed)| parsed).collect()
    }
}
