//! Turns one chunk of a file into a block of fields.

use super::layout::Layout;
use super::records::{Fault, Field, Records, count_lines};
use crate::input::block::{Arena, Block};
use crate::input::encoding::{self, Evidence};

/// What was found in a chunk, whose lines count from 0.
pub(super) struct Parsed {
    pub(super) block: Result<Block, Fault>,
    pub(super) lines: usize,
    pub(super) evidence: Evidence,
    pub(super) tally: Tally,
}

#[derive(Default)]
pub(super) struct Tally {
    /// The columns up to the last that has a value, if that has no name.
    pub(super) reach: usize,
    /// The rows that were skipped for having nothing but separators.
    pub(super) separator_rows: usize,
    /// The last rows of the block that were empty lines.
    pub(super) last_empty_lines: usize,
}

pub(super) struct Parser<'a> {
    pub(super) layout: &'a Layout,
    /// For each name. The block has only these columns, but all are checked.
    pub(super) wanted: &'a [bool],
    pub(super) nulls: &'a [String],
    pub(super) arena: Arena,
}

struct Builder {
    text: Vec<u8>,
    starts: Vec<u32>,
}

impl Builder {
    #[inline]
    fn end_field(&mut self) {
        self.text.push(b',');
        self.starts.push(self.text.len() as u32);
    }
}

impl Parser<'_> {
    pub(super) fn parse(&self, chunk: &[u8]) -> Parsed {
        let ((text, evidence), lines) = (encoding::decode(chunk), count_lines(chunk));
        let mut tally = Tally::default();
        let block = self.rows(text.as_bytes(), lines + 1, &mut tally);
        Parsed { block, lines, evidence: evidence.map(|at| count_lines(&chunk[..at])), tally }
    }

    fn rows(&self, text: &[u8], most_rows: usize, tally: &mut Tally) -> Result<Block, Fault> {
        let (Layout { syntax, names, widths, .. }, wanted) = (self.layout, self.wanted);
        let (kept, named) = (wanted.iter().filter(|&&is| is).count(), self.layout.named());
        let mut to = Builder {
            text: Vec::with_capacity(text.len() + 32),
            starts: Vec::with_capacity((kept * most_rows).min(text.len()) + 1),
        };
        to.starts.push(0);
        let (mut records, mut rows) = (Records::new(text, *syntax), 0);
        while records.has_more() {
            let (start, mut reach) = (records.position, 0);
            let fields = match records.skip_empty_row() {
                // With a single column, an empty line is how a NULL is written.
                Some(false) if names.len() == 1 => 0,
                Some(has_separators) => {
                    tally.separator_rows += usize::from(has_separators);
                    continue;
                }
                None => records.next(|index, field| {
                    if index >= named && !text[field.bytes.clone()].trim_ascii().is_empty() {
                        reach = index + 1;
                    }
                    if wanted.get(index) == Some(&true) {
                        self.copy(text, field, &mut to);
                    }
                })?,
            };
            if fields != names.len() {
                if (fields > 0 && !widths.contains(&fields)) || reach > names.len() {
                    let expected = if fields < named { named } else { names.len() };
                    let line = records.line_at(start);
                    return Err(Fault::Width { line, fields, expected, is_first: rows == 0 });
                }
                wanted.iter().skip(fields).filter(|&&is| is).for_each(|_| to.end_field());
            }
            tally.reach = tally.reach.max(reach);
            tally.last_empty_lines = if fields == 0 { tally.last_empty_lines + 1 } else { 0 };
            rows += 1;
        }
        Ok(Block::new(&to.text, &to.starts, rows, &self.arena))
    }

    #[inline]
    fn copy(&self, text: &[u8], field: Field, to: &mut Builder) {
        let (start, len) = (to.text.len(), field.bytes.len());
        match text[field.bytes.start..].first_chunk::<16>() {
            // A copy of a fixed length needs no call and no branch.
            Some(window) if len <= window.len() && !field.is_escaped => {
                to.text.extend_from_slice(window);
                to.text.truncate(start + len);
            }
            _ => field.unescape(text, |piece| to.text.extend_from_slice(piece)),
        }
        if self.layout.trims || !self.nulls.is_empty() {
            self.clean(&mut to.text, start);
        }
        to.end_field();
    }

    /// Trims the field that begins at `start`, or empties it if it means NULL.
    fn clean(&self, text: &mut Vec<u8>, start: usize) {
        let field = str::from_utf8(&text[start..]).expect("text that is cut at ASCII stays UTF-8");
        let (leading, len) = (field.len() - field.trim_start().len(), field.trim().len());
        if self.nulls.iter().any(|null| null == field.trim()) {
            text.truncate(start);
        } else if self.layout.trims {
            text.drain(start..start + leading);
            text.truncate(start + len);
        }
    }
}
