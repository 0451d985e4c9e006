//! Finds, from the start of a text file, how its table is laid out.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use sealstone_terminal::quote;

use super::records::{Syntax, count_lines, is_line_end};
use super::sample::{MAX_COLUMNS, Row, Sample};
use super::totals::Totals;
use super::tpch_names;
use crate::input::inference::LocaleHints;
use crate::input::options::{Given, Quoting};
use crate::input::parsing::{is_value, number};

pub(in crate::input) struct Layout {
    pub(super) syntax: Syntax,
    /// Whether spaces after a field are dropped too.
    pub(super) trims: bool,
    pub(super) has_header: bool,
    /// Whether `""` is empty text, and not NULL.
    pub(super) has_empty_text: bool,
    pub(super) totals: Totals,
    /// As written, and so perhaps empty or repeated.
    pub(in crate::input) names: Vec<String>,
    /// The fields that a row can have. Those beyond the names must be empty.
    pub(super) widths: RangeInclusive<usize>,
    /// Where the first row of data starts.
    pub(super) body: usize,
    pub(in crate::input) hints: LocaleHints,
}

impl Layout {
    /// `head` is the start of the file, in whole lines.
    pub(super) fn new(head: &[u8], path: &Path, given: &Given) -> Result<Self> {
        let declared = declared_delimiter(head);
        let start = line_start(head, given.skip.unwrap_or(0).max(declared.is_some().into()));
        let (text, is_tbl) = (&head[start..], has_tbl_extension(path));
        let seeks_title = given.skip.is_none() && given.has_header.is_none();
        let sample = choose(text, given.delimiter.or(declared), given.quoting, seeks_title)?;
        let line_of = |offset: usize| 1 + count_lines(&head[..start + offset]);
        let Some(first) = sample.rows.first() else {
            let Some(fault) = sample.fault else {
                ensure!(
                    !given.has_header.unwrap_or(!is_tbl),
                    "it is empty, but must at least have a header"
                );
                return Ok(Self::without_rows(head.len(), path));
            };
            return Err(fault.explain(line_of(0), true));
        };
        ensure!(
            first.cells.len() <= MAX_COLUMNS,
            "it has more columns than the limit of {MAX_COLUMNS}"
        );

        let (shown, line) = (path.display(), line_of(first.bytes.start));
        ensure!(
            !sample.is_title_in_doubt,
            "its header may be line {line}, or the line above, which lacks some names; \
             pass --skip {} for the former, or --skip 0",
            line - 1
        );
        if text[..first.bytes.start].iter().any(|byte| byte.is_ascii_alphanumeric() || *byte > 127)
        {
            given.notices.give(format_args!(
                "{shown}: skipping what is above the header on line {line}; --skip 0 keeps it"
            ));
        }
        let has_header = match given.has_header {
            Some(has_header) => has_header,
            None => !is_tbl && judge_header(&sample, line, path, given)?,
        };
        let mut names = first.cells.clone();
        if !has_header {
            let known = tpch_names::of(path).filter(|all| is_tbl && all.len() + 1 == names.len());
            let mut known = known.into_iter().flatten();
            names.fill_with(|| known.next().unwrap_or_default());
        }
        // A header whose names are all in quotes does not show spacing. The next row does if it is wide, and has
        // no delimiter within a field.
        let is_telling = |row: &&Row| {
            row.cells.len() > 3 && !row.cells.concat().as_bytes().contains(&sample.delimiter)
        };
        let spaced = |offset| {
            let mut rows = [first].into_iter().chain(sample.rows.get(1).filter(is_telling));
            rows.find_map(|row| is_spaced(&text[row.bytes.clone()], sample.delimiter, offset))
                .unwrap_or(false)
        };
        let skips_spaces = given.trims || spaced(1);
        let body = &sample.rows[usize::from(has_header)..];
        Ok(Self {
            syntax: Syntax { delimiter: sample.delimiter, skips_spaces, quoting: given.quoting },
            // Alone on its line, that is how many programs write NULL.
            has_empty_text: names.len() > 1 && sample.tells_empty_from_null(),
            totals: Totals::of(body),
            trims: given.trims || (spaced(1) && spaced(-1)),
            has_header,
            widths: if has_header { first.reach().max(1) } else { names.len() }
                ..=sample.padded_width().unwrap_or(names.len()),
            body: start + if has_header { first.bytes.end } else { first.bytes.start },
            hints: LocaleHints::of(sample.delimiter, names.len(), |column| {
                body.iter().filter_map(move |row: &Row| row.cells.get(column)).map(String::as_str)
            }),
            names,
        })
    }

    /// The columns up to the last that has a name, and at least one.
    pub(super) fn named(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1)
    }

    /// What has been found, in words.
    pub(in crate::input) fn description(&self) -> String {
        let header = if self.has_header { "a header" } else { "no header" };
        let spaces = if self.syntax.skips_spaces { " and spaces" } else { "" };
        format!("text with {header}, separated by {:?}{spaces}", char::from(self.syntax.delimiter))
    }

    fn without_rows(body: usize, path: &Path) -> Self {
        Self {
            syntax: Syntax { delimiter: b',', skips_spaces: false, quoting: Quoting::Double },
            has_empty_text: false,
            totals: Totals::default(),
            trims: false,
            has_header: false,
            names: tpch_names::of(path).unwrap_or_else(|| vec![String::new()]),
            widths: 1..=1,
            body,
            hints: LocaleHints::default(),
        }
    }
}

/// The delimiter of a first line such as `sep=;`, which Excel obeys.
fn declared_delimiter(head: &[u8]) -> Option<u8> {
    match head.split(is_line_end).next()? {
        [b'"', word @ .., b'=', delimiter, b'"'] | [word @ .., b'=', delimiter] => {
            let is_usable = delimiter.is_ascii() && *delimiter != b'"';
            (word.eq_ignore_ascii_case(b"sep") && is_usable).then_some(*delimiter)
        }
        _ => None,
    }
}

/// Where the text goes on after this many lines.
fn line_start(text: &[u8], lines: usize) -> usize {
    let is_last_byte = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    let ends = memchr::memchr2_iter(b'\r', b'\n', text).filter(is_last_byte).map(|at| at + 1);
    [0].into_iter().chain(ends).nth(lines).unwrap_or(text.len())
}

/// As in `orders.tbl`, `orders.tbl.3` and `orders.tbl.gz`.
fn has_tbl_extension(path: &Path) -> bool {
    let name = path.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    name.split('.').skip(1).any(|part| part.eq_ignore_ascii_case("tbl"))
}

/// The rows from the header on, split by the delimiter that makes the best table of them.
fn choose(
    text: &[u8],
    delimiter: Option<u8>,
    quoting: Quoting,
    seeks_title: bool,
) -> Result<Sample> {
    let sample = |delimiter| {
        let mut sample = Sample::new(text, delimiter, quoting);
        if seeks_title {
            sample.drop_title();
        }
        sample
    };
    if let Some(delimiter) = delimiter {
        return Ok(sample(delimiter));
    }
    let mut samples = [b'|', b'\t', b';', b','].map(sample);
    let has_one_column = samples.iter().all(|sample| sample.merit().is_none());
    if has_one_column {
        // A spreadsheet does not quote a decimal comma where it would separate by semicolons.
        let [.., semicolons, commas] = samples;
        let is_number = |row: &Row| row.cells.len() == 1 && number::is_number(&row.cells[0]);
        let is_split = commas.rows.iter().any(|row| row.cells.len() > 1);
        let has_decimal_commas = is_split && semicolons.rows.iter().skip(1).all(is_number);
        return Ok(if has_decimal_commas { semicolons } else { commas });
    }
    samples.sort_by_key(Sample::merit);
    let [.., second, best] = samples;
    if second.merit() == best.merit() {
        let [a, b] = [&best, &second].map(|sample| char::from(sample.delimiter));
        bail!("its fields could be separated by '{a}' or by '{b}'; say which with --delimiter");
    }
    Ok(best)
}

/// Whether the first row is a header. One that has numbers or dates wherever the next has is suspect.
fn judge_header(sample: &Sample, line: usize, path: &Path, given: &Given) -> Result<bool> {
    let (first, next) =
        (&sample.rows[0].cells, &sample.rows.get(1).unwrap_or(&sample.rows[0]).cells);
    let mut typed = first.iter().zip(next).filter(|(_, below)| is_value(below)).peekable();
    if typed.peek().is_none() || !typed.all(|(cell, _)| is_value(cell)) {
        return Ok(true);
    }
    if !is_value(&first[0]) {
        given.notices.give(format_args!(
            "{}: taking line {line} as the header; if it is data, pass --no-header",
            path.display()
        ));
        return Ok(true);
    }
    ensure!(
        first.len() == 1,
        "line {line} starts with {}, and looks like data; pass --no-header if it is, or else --header",
        quote(&first[0])
    );
    given.notices.give(format_args!(
        "{}: taking line {line} as data; if it is the header, pass --header",
        path.display()
    ));
    Ok(false)
}

/// Whether `row` has a space at `offset` from a delimiter, and there never anything but that or a quote.
/// `None` if it has nothing but quotes there.
fn is_spaced(row: &[u8], delimiter: u8, offset: isize) -> Option<bool> {
    let beside = memchr::memchr_iter(delimiter, row)
        .filter_map(|at| row.get(at.checked_add_signed(offset)?));
    let beside: Vec<_> = beside.filter(|&&byte| byte != b'"' && !is_line_end(&byte)).collect();
    (!beside.is_empty()).then(|| delimiter != b' ' && beside.iter().all(|&&byte| byte == b' '))
}
