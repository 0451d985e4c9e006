//! Splits text into records, as RFC 4180 has them.
//!
//! A line can end in LF, CRLF or CR, and a quote within an unquoted field is an ordinary character.
//! The `csv` crate is not used because it accepts any input: after a quote that is never closed, it
//! reads on and merges rows without a word.

use std::ops::Range;

use anyhow::{Error, anyhow};
use sealstone_operators::Isa;
use sealstone_operators::pipelined::mark_between;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    /// Whether spaces before a field, and after a closing quote, belong to no field.
    pub(super) skips_spaces: bool,
}

impl Syntax {
    fn is_skipped(self, byte: u8) -> bool {
        self.skips_spaces && byte == b' ' && self.delimiter != b' '
    }

    /// The end of the last whole record in `text`, which starts with one and may be cut anywhere.
    pub(super) fn last_boundary(self, text: &[u8]) -> Option<usize> {
        // An LF may follow.
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let (mut quotes, mut unquoted, mut boundary) = (memchr::memchr_iter(b'"', text), 0, None);
        let opens_field = |&at: &usize| {
            let before = text[..at].iter().rfind(|&&byte| !self.is_skipped(byte));
            before.is_none_or(|&byte| byte == self.delimiter || is_line_end(&byte))
        };
        loop {
            let opening = quotes.find(opens_field).unwrap_or(text.len());
            let line_end = text[unquoted..opening].iter().rposition(is_line_end);
            boundary = line_end.map(|at| unquoted + at + 1).or(boundary);
            unquoted = loop {
                match quotes.next() {
                    Some(at) if text.get(at + 1) == Some(&b'"') => quotes.next(),
                    Some(closing) => break closing + 1,
                    None => return boundary,
                };
            };
        }
    }
}

pub(super) fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// The lines that end in `text`.
pub(super) fn count_lines(text: &[u8]) -> usize {
    let Some((last, but_last)) = text.split_last() else { return 0 };
    // In runs whose count fits in a byte, so that it is kept in vectors.
    let runs = but_last.chunks(128).zip(text[1..].chunks(128)).map(|(bytes, next)| {
        let ends = |(&a, &b): (&u8, &u8)| u8::from((a == b'\n') | (a == b'\r') & (b != b'\n'));
        usize::from(bytes.iter().zip(next).map(ends).fold(0, u8::wrapping_add))
    });
    runs.sum::<usize>() + usize::from(is_line_end(last))
}

/// Where a field's text is.
pub(super) struct Field {
    pub(super) bytes: Range<usize>,
    /// Whether each quote in it is written twice.
    pub(super) is_escaped: bool,
}

impl Field {
    /// Calls `visit` with the pieces that make up the value.
    pub(super) fn unescape(&self, text: &[u8], mut visit: impl FnMut(&[u8])) {
        let mut rest = &text[self.bytes.clone()];
        while let Some(at) = memchr::memchr(b'"', rest).filter(|_| self.is_escaped) {
            visit(&rest[..=at]);
            rest = &rest[at + 2..];
        }
        visit(rest);
    }
}

/// What is wrong with a record. Its lines count from 0, within the text that was read.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Unclosed { line: usize },
    TextAfterQuote { opening: usize, closing: usize },
    Width { line: usize, fields: usize, expected: usize, is_first: bool },
}

impl Fault {
    /// The same, given that these blocks came before its text.
    pub(super) fn after(mut self, rows: usize) -> Self {
        if let Self::Width { is_first, .. } = &mut self {
            *is_first &= rows == 0;
        }
        self
    }

    /// The text began with `first_line` of its file.
    pub(super) fn explain(self, first_line: usize, has_header: bool) -> Error {
        match self {
            Self::Unclosed { line } => {
                anyhow!("the quote on line {} is never closed", first_line + line)
            }
            Self::TextAfterQuote { opening, closing } if opening == closing => anyhow!(
                "line {} has text after a closing quote, where a separator should be",
                first_line + opening
            ),
            Self::TextAfterQuote { opening, closing } => anyhow!(
                "the quote on line {} is not closed before the next one, on line {}",
                first_line + opening,
                first_line + closing
            ),
            Self::Width { line, fields, expected, is_first } => anyhow!(
                "line {} has {fields} field{}, but the {} has {expected}{}",
                first_line + line,
                if fields == 1 { "" } else { "s" },
                if has_header { "header" } else { "first row" },
                if is_first {
                    "; if that is a title, pass --skip, or else see --delimiter"
                } else {
                    ""
                },
            ),
        }
    }
}

pub(super) struct Records<'a> {
    text: &'a [u8],
    syntax: Syntax,
    /// A bit for each byte that can end an unquoted field, and one for the end of the text.
    stops: Vec<u64>,
    pub(super) position: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a [u8], syntax: Syntax) -> Self {
        let mut stops = vec![0; text.len() / 64 + 1];
        for byte in [syntax.delimiter, b'\n', b'\r'] {
            mark_between(Isa::best(), text, [byte; 2], &mut stops);
        }
        stops[text.len() / 64] |= 1 << (text.len() % 64);
        Self { text, syntax, stops, position: 0 }
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.get(self.position).copied()
    }

    #[inline]
    pub(super) fn has_more(&self) -> bool {
        self.position < self.text.len()
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        count_lines(&self.text[..offset])
    }

    /// Passes over the next line if it has only separators and spaces, and tells whether it had any
    /// of the former. DOS ends a file with Ctrl-Z.
    #[inline]
    pub(super) fn skip_empty_row(&mut self) -> Option<bool> {
        let (rest, delimiter) = (&self.text[self.position..], self.syntax.delimiter);
        let is_filler = |&&byte: &&u8| byte == delimiter || matches!(byte, b' ' | b'\t' | 0x1a);
        let len = rest.iter().take_while(is_filler).count();
        rest.get(len).is_none_or(is_line_end).then(|| {
            self.position += len;
            self.end_line();
            rest[..len].contains(&delimiter)
        })
    }

    /// Passes each field of one record to `visit`, with its position, and returns their number.
    #[inline]
    pub(super) fn next(&mut self, mut visit: impl FnMut(usize, Field)) -> Result<usize, Fault> {
        let mut fields = 0;
        loop {
            self.skip_spaces();
            visit(fields, if self.peek() == Some(b'"') { self.quoted()? } else { self.unquoted() });
            fields += 1;
            if self.peek() != Some(self.syntax.delimiter) {
                self.end_line();
                return Ok(fields);
            }
            self.position += 1;
        }
    }

    #[inline]
    fn skip_spaces(&mut self) {
        while self.syntax.skips_spaces && self.peek().is_some_and(|at| self.syntax.is_skipped(at)) {
            self.position += 1;
        }
    }

    #[inline]
    fn end_line(&mut self) {
        self.position += usize::from(self.peek() == Some(b'\r'));
        self.position += usize::from(self.peek() == Some(b'\n'));
    }

    #[inline]
    fn unquoted(&mut self) -> Field {
        let start = self.position;
        loop {
            match self.stops[self.position / 64] >> (self.position % 64) {
                0 => self.position = (self.position / 64 + 1) * 64,
                stops => {
                    self.position += stops.trailing_zeros() as usize;
                    return Field { bytes: start..self.position, is_escaped: false };
                }
            }
        }
    }

    fn quoted(&mut self) -> Result<Field, Fault> {
        let (opening, mut is_escaped) = (self.position, false);
        loop {
            let len = memchr::memchr(b'"', &self.text[self.position + 1..]);
            self.position +=
                2 + len.ok_or_else(|| Fault::Unclosed { line: self.line_at(opening) })?;
            if self.peek() != Some(b'"') {
                break;
            }
            is_escaped = true;
        }
        let bytes = opening + 1..self.position - 1;
        self.skip_spaces();
        if self.peek().is_some_and(|byte| byte != self.syntax.delimiter && !is_line_end(&byte)) {
            let [opening, closing] = [opening, self.position].map(|at| self.line_at(at));
            return Err(Fault::TextAfterQuote { opening, closing });
        }
        Ok(Field { bytes, is_escaped })
    }
}
