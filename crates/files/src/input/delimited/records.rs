//! Splits text into records, as RFC 4180 has them.
//!
//! A line can end in LF, CRLF or CR, and a quote within an unquoted field is an ordinary character.
//! The `csv` crate is not used because it accepts any input: after a quote that is never closed, it
//! reads on and merges rows without a word.

use std::ops::Range;

use anyhow::{Error, anyhow};
use sealstone_operators::Isa;
use sealstone_operators::batch::mark_between;

use crate::input::options::Quoting;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) delimiter: u8,
    /// Whether spaces before a field, and after a closing quote, belong to no field.
    pub(super) skips_spaces: bool,
    pub(super) quoting: Quoting,
}

impl Syntax {
    fn is_skipped(self, byte: u8) -> bool {
        self.skips_spaces && byte == b' ' && self.delimiter != b' '
    }

    /// Whether `byte` can be part of a row that holds nothing. DOS ends a file with Ctrl-Z.
    #[inline]
    pub(super) fn is_filler(self, byte: u8) -> bool {
        byte == self.delimiter || matches!(byte, b' ' | b'\t' | 0x1a)
    }

    /// Where the quote at `opening` is closed, and whether anything is escaped before that.
    #[inline]
    fn closing_quote(self, text: &[u8], opening: usize) -> Option<(usize, bool)> {
        let escape = self.escape();
        let (mut at, mut is_escaped) = (opening + 1, false);
        loop {
            at += memchr::memchr2(b'"', escape, text.get(at..)?)?;
            if text[at] == b'"' && (escape != b'"' || text.get(at + 1) != Some(&b'"')) {
                return Some((at, is_escaped));
            }
            (at, is_escaped) = (at + 2, true);
        }
    }

    /// What comes before a quote within quotes.
    fn escape(self) -> u8 {
        if self.quoting == Quoting::Backslash { b'\\' } else { b'"' }
    }

    /// The end of the last whole record in `text`, which starts with one and may be cut anywhere.
    pub(super) fn last_boundary(self, text: &[u8]) -> Option<usize> {
        // An LF may follow.
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let opens_field = |&at: &usize| {
            let before = text[..at].iter().rfind(|&&byte| !self.is_skipped(byte));
            self.quoting != Quoting::None
                && before.is_none_or(|&byte| byte == self.delimiter || is_line_end(&byte))
        };
        let (mut unquoted, mut boundary) = (0, None);
        loop {
            let opening = memchr::memchr_iter(b'"', &text[unquoted..])
                .map(|at| unquoted + at)
                .find(opens_field);
            let line_end =
                text[unquoted..opening.unwrap_or(text.len())].iter().rposition(is_line_end);
            boundary = line_end.map(|at| unquoted + at + 1).or(boundary);
            match opening.and_then(|opening| self.closing_quote(text, opening)) {
                Some((closing, _)) => unquoted = closing + 1,
                None => return boundary,
            }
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
    pub(super) is_quoted: bool,
    /// What stands before each quote in it, if it has any, and before each of its own kind.
    pub(super) escape: Option<u8>,
}

impl Field {
    /// Calls `visit` with the pieces that make up the value.
    pub(super) fn unescape(&self, text: &[u8], mut visit: impl FnMut(&[u8])) {
        let mut rest = &text[self.bytes.clone()];
        while let Some(at) = self.escape.and_then(|escape| memchr::memchr(escape, rest)) {
            // Before anything else, a backslash is itself.
            let is_escape = matches!(rest[at + 1], b'"' | b'\\');
            visit(&rest[..at + usize::from(!is_escape)]);
            visit(&rest[at + 1..at + 2]);
            rest = &rest[at + 2..];
        }
        visit(rest);
    }
}

/// What is wrong with a record. Its lines count from 0, within the text that was read.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    NotText { line: usize },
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
        const QUOTING: &str = "--quoting backslash reads \\\" as a quote, and --quoting none reads every quote as text";
        match self {
            Self::NotText { line } => anyhow!(
                "line {} cannot be decoded; name the file's encoding with --encoding, such as windows-1252",
                first_line + line
            ),
            Self::Unclosed { line } => {
                anyhow!("the quote on line {} is never closed; {QUOTING}", first_line + line)
            }
            Self::TextAfterQuote { opening, closing } if opening == closing => anyhow!(
                "line {} has text after a closing quote, where a separator should be; {QUOTING}",
                first_line + opening
            ),
            Self::TextAfterQuote { opening, closing } => anyhow!(
                "the quote on line {} is not closed before the next one, on line {}; {QUOTING}",
                first_line + opening,
                first_line + closing
            ),
            Self::Width { line, fields, expected, is_first } => anyhow!(
                "line {} has {fields} field{}, but the {} has {expected}{}{}",
                first_line + line,
                if fields == 1 { "" } else { "s" },
                if has_header { "header" } else { "first row" },
                if is_first {
                    "; if that is a title, pass --skip, or else see --delimiter"
                } else {
                    ""
                },
                if fields < expected {
                    "; --pad-rows fills such rows with NULL, and --skip-last N drops the last lines"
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

    /// Passes over the next line if it has only separators and spaces, and returns the number of its fields.
    #[inline]
    pub(super) fn skip_empty_row(&mut self) -> Option<usize> {
        let (rest, syntax) = (&self.text[self.position..], self.syntax);
        let len = rest.iter().take_while(|&&byte| syntax.is_filler(byte)).count();
        rest.get(len).is_none_or(is_line_end).then(|| {
            self.position += len;
            self.end_line();
            1 + rest[..len].iter().filter(|&&byte| byte == syntax.delimiter).count()
        })
    }

    /// Passes each field of one record to `visit`, with its position, and returns their number.
    #[inline]
    pub(super) fn next(&mut self, mut visit: impl FnMut(usize, Field)) -> Result<usize, Fault> {
        let mut fields = 0;
        loop {
            self.skip_spaces();
            let is_quoted = self.peek() == Some(b'"') && self.syntax.quoting != Quoting::None;
            visit(fields, if is_quoted { self.quoted()? } else { self.unquoted() });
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
                    return Field { bytes: start..self.position, is_quoted: false, escape: None };
                }
            }
        }
    }

    fn quoted(&mut self) -> Result<Field, Fault> {
        let opening = self.position;
        let (closing, is_escaped) = (self.syntax.closing_quote(self.text, opening))
            .ok_or_else(|| Fault::Unclosed { line: self.line_at(opening) })?;
        let bytes = opening + 1..closing;
        self.position = closing + 1;
        self.skip_spaces();
        if self.peek().is_some_and(|byte| byte != self.syntax.delimiter && !is_line_end(&byte)) {
            let [opening, closing] = [opening, self.position].map(|at| self.line_at(at));
            return Err(Fault::TextAfterQuote { opening, closing });
        }
        Ok(Field { bytes, is_quoted: true, escape: is_escaped.then(|| self.syntax.escape()) })
    }
}
