//! Turns one chunk of a file into a block of fields.

use anyhow::Result;

use super::layout::Layout;
use super::records::{Fault, Field, Records, count_lines};
use crate::input::block::{Arena, Block, Builder};
use crate::input::options::{EmptyRows, Given};

/// What was found in a chunk, whose lines count from 0.
pub(super) struct Parsed {
    pub(super) block: Result<Block, Fault>,
    pub(super) lines: usize,
    pub(super) tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The columns up to the last that has a value, if that has no name.
    pub(super) reach: usize,
    /// The rows that have nothing but separators, and are rows of NULLs.
    pub(super) kept_empty_rows: usize,
    /// Those that are not.
    pub(super) skipped_empty_rows: usize,
    pub(super) has_empty_text: bool,
}

impl Tally {
    pub(super) fn add(&mut self, other: Self) {
        self.reach = self.reach.max(other.reach);
        self.kept_empty_rows += other.kept_empty_rows;
        self.skipped_empty_rows += other.skipped_empty_rows;
        self.has_empty_text |= other.has_empty_text;
    }
}

pub(super) struct Parser<'a> {
    pub(super) layout: &'a Layout,
    /// For each name. The block has only these columns, but all are checked.
    pub(super) wanted: &'a [bool],
    pub(super) given: &'a Given,
    pub(super) arena: Arena<'a>,
}

/// Fails unless `bytes` are UTF-8.
pub(super) fn check_text(bytes: &[u8]) -> Result<(), Fault> {
    match encoding_rs::Encoding::utf8_valid_up_to(bytes) {
        valid if valid < bytes.len() => Err(Fault::NotText { line: count_lines(&bytes[..valid]) }),
        _ => Ok(()),
    }
}

impl Parser<'_> {
    pub(super) fn parse(&self, chunk: &[u8]) -> Result<Parsed> {
        let (lines, mut tally) = (count_lines(chunk), Tally::default());
        let block = match check_text(chunk).and_then(|()| self.rows(chunk, lines + 1, &mut tally)) {
            Ok((fields, rows)) => Ok(fields.finish(rows, &self.arena)?),
            Err(fault) => Err(fault),
        };
        Ok(Parsed { block, lines, tally })
    }

    /// The wanted fields, and the number of their rows.
    fn rows(
        &self,
        text: &[u8],
        most_rows: usize,
        tally: &mut Tally,
    ) -> Result<(Builder, usize), Fault> {
        let (Layout { syntax, names, widths, .. }, wanted) = (self.layout, self.wanted);
        let (kept, named) = (wanted.iter().filter(|&&is| is).count(), self.layout.named());
        let keeps_empty_rows = self.given.empty_rows != Some(EmptyRows::Skip);
        let mut to = Builder::with_capacity(text.len() + 32, (kept * most_rows).min(text.len()));
        let (mut records, mut rows) = (Records::new(text, *syntax), 0);
        while records.has_more() {
            let (start, mut reach) = (records.position, 0);
            let fields = match records.skip_empty_row() {
                // An empty line is a row only of a single column.
                Some(fields)
                    if keeps_empty_rows
                        && widths.contains(&fields)
                        && (fields > 1 || names.len() == 1) =>
                {
                    tally.kept_empty_rows += usize::from(fields > 1);
                    0
                }
                Some(fields) => {
                    tally.skipped_empty_rows += usize::from(fields > 1);
                    continue;
                }
                None => records.next(|index, field| {
                    if index >= named && !text[field.bytes.clone()].trim_ascii().is_empty() {
                        reach = index + 1;
                    }
                    if wanted.get(index) == Some(&true) {
                        self.copy(text, field, &mut to, tally);
                    }
                })?,
            };
            if fields != names.len() {
                let is_padded = fields == 0 || (fields < names.len() && self.given.pads_rows);
                if !(is_padded || widths.contains(&fields)) || reach > names.len() {
                    let expected = if fields < named { named } else { names.len() };
                    let line = records.line_at(start);
                    return Err(Fault::Width { line, fields, expected, is_first: rows == 0 });
                }
                wanted.iter().skip(fields).filter(|&&is| is).for_each(|_| to.end_field());
            }
            tally.reach = tally.reach.max(reach);
            rows += 1;
        }
        Ok((to, rows))
    }

    #[inline]
    fn copy(&self, text: &[u8], field: Field, to: &mut Builder, tally: &mut Tally) {
        let (start, len) = (to.text.len(), field.bytes.len());
        if field.is_quoted && len == 0 {
            let is_text =
                self.layout.has_empty_text && !self.given.nulls.iter().any(String::is_empty);
            tally.has_empty_text |= is_text;
            return to.push(is_text.then_some(""));
        }
        match text[field.bytes.start..].first_chunk::<16>() {
            // A copy of a fixed length needs no call and no branch.
            Some(window) if len <= window.len() && field.escape.is_none() => {
                to.text.extend_from_slice(window);
                to.text.truncate(start + len);
            }
            _ => field.unescape(text, |piece| to.text.extend_from_slice(piece)),
        }
        if self.layout.trims || !self.given.nulls.is_empty() {
            self.clean(&mut to.text, start);
        }
        to.end_field();
    }

    /// Trims the field that begins at `start`, or empties it if it means NULL.
    fn clean(&self, text: &mut Vec<u8>, start: usize) {
        let field = str::from_utf8(&text[start..]).expect("text that is cut at ASCII stays UTF-8");
        let (leading, len) = (field.len() - field.trim_start().len(), field.trim().len());
        if self.given.nulls.iter().any(|null| null == field.trim()) {
            text.truncate(start);
        } else if self.layout.trims {
            text.drain(start..start + leading);
            text.truncate(start + len);
        }
    }
}
