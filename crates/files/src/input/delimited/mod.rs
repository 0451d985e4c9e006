//! Reads CSV and its kin, strictly and in parallel.

mod chunks;
mod layout;
mod parse;
mod records;
mod sample;
#[cfg(test)]
mod tests;
mod tpch_names;

use std::iter;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sealstone_runtime::default_memory_bytes;
use sealstone_terminal::Notices;

use super::block::{Arena, Block};
use super::encoding::{self, Evidence};
use super::options::Given;
use super::parsing::LocaleHints;
use super::source::Stream;
use chunks::{Chunks, MAX_ROW_BYTES};
use layout::Layout;
use parse::{Parsed, Parser};
use records::{count_lines, is_line_end};

/// A chunk and what is made of it stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;
/// The layout is judged from this many lines at least.
const HEAD_LINES: usize = 16;

pub(super) struct Reader {
    path: PathBuf,
    chunks: Chunks,
    chunk_bytes: usize,
    layout: Layout,
    nulls: Vec<String>,
    /// The number of the line that is read next.
    line: usize,
    evidence: Evidence,
    notices: Notices,
}

/// The rows of a file.
pub(super) struct Body {
    pub(super) blocks: Vec<Block>,
    /// The columns, without those at the end that have neither a name nor a value.
    pub(super) columns: usize,
}

pub(super) struct Extent {
    pub(super) rows: usize,
    /// As for a [`Body`].
    pub(super) columns: usize,
}

impl Layout {
    /// The columns up to the last that has a name, and at least one.
    fn named(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1)
    }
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
        let above: Vec<_> = chunks.pending.drain(..layout.body).collect();
        Ok(Self {
            path: path.into(),
            chunks,
            chunk_bytes: CHUNK_BYTES,
            layout,
            nulls: given.nulls.clone(),
            notices: given.notices.clone(),
            line: 1 + count_lines(&above),
            evidence: encoding::decode(&above).1.map(|at| 1 + count_lines(&above[..at])),
        })
    }

    /// As they are written, and so perhaps empty or repeated.
    pub(super) fn names(&self) -> &[String] {
        &self.layout.names
    }

    pub(super) fn hints(&self) -> LocaleHints {
        self.layout.hints
    }

    /// Keeps the wanted columns, and checks all of them.
    pub(super) fn read(self, wanted: &[bool]) -> Result<Body> {
        let mut blocks = Vec::new();
        let Extent { mut rows, columns } =
            self.read_windows(wanted, usize::MAX, &mut |window| {
                blocks.extend(window);
                Ok(())
            })?;
        for block in &mut blocks {
            block.rows = block.rows.min(rows);
            rows -= block.rows;
        }
        Ok(Body { blocks, columns })
    }

    /// Passes on the rows of about `window_bytes` at a time, with any empty lines at the end.
    pub(super) fn read_windows(
        mut self,
        wanted: &[bool],
        window_bytes: usize,
        on_window: &mut dyn FnMut(Vec<Block>) -> Result<()>,
    ) -> Result<Extent> {
        let (mut rows, mut columns) = (0, self.layout.named());
        let (mut separator_rows, mut last_empty_lines) = (0, 0);
        while let window = self.parse_window(wanted, window_bytes)
            && !window.is_empty()
        {
            let mut blocks = Vec::new();
            for parsed in window {
                let Parsed { block, lines, evidence, tally } =
                    parsed.with_context(|| format!("from line {} on", self.line))?;
                self.evidence = self.evidence.then(evidence.map(|line| self.line + line));
                self.evidence.verdict()?;
                let block = block.map_err(|fault| {
                    fault.after(rows).explain(self.line, self.layout.has_header)
                })?;
                let is_all_empty = tally.last_empty_lines == block.rows;
                last_empty_lines =
                    tally.last_empty_lines + if is_all_empty { last_empty_lines } else { 0 };
                (self.line, separator_rows) =
                    (self.line + lines, separator_rows + tally.separator_rows);
                (rows, columns) = (rows + block.rows, columns.max(tally.reach));
                blocks.push(block);
            }
            on_window(blocks)?;
        }

        let path = self.path.display();
        if let Some(line) = self.evidence.verdict()? {
            self.notices.give(format_args!(
                "{path}: reading as Windows-1252, since line {line} is not UTF-8"
            ));
        }
        if separator_rows > 0 {
            self.notices.give(format_args!(
                "{path}: skipping rows of only separators, {separator_rows} in all"
            ));
        }
        Ok(Extent { rows: rows - last_empty_lines, columns })
    }

    /// The next chunks in order, as far as the first that has failed or a little further.
    fn parse_window(&mut self, wanted: &[bool], mut left_bytes: usize) -> Vec<Result<Parsed>> {
        let Self { chunks, layout, nulls, .. } = self;
        let chunk_bytes = self.chunk_bytes.min(left_bytes);
        let parser = Parser { layout, wanted, nulls, arena: Arena::default() };
        let (has_failed, limit) = (AtomicBool::new(false), default_memory_bytes());
        let next = || {
            let goes_on = left_bytes > 0 && !has_failed.load(Relaxed);
            let chunk = goes_on.then(|| chunks.next(layout.syntax, chunk_bytes))?;
            left_bytes = left_bytes.saturating_sub(chunk.as_ref().map_or(0, Vec::len));
            has_failed.fetch_or(chunk.is_err(), Relaxed);
            Some(chunk).filter(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
        };
        let parse = |chunk: Result<Vec<u8>>| {
            let parsed = parser.parse(&chunk?);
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
