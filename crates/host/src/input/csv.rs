//! Reads CSV, strictly, into columns of text.
//!
//! The `csv` crate is not used because it accepts any input: after a quote that is never closed,
//! it reads on and merges rows without a word.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};
use arrow_array::ArrayRef;
use arrow_array::builder::LargeStringBuilder;

const MAX_COLUMNS: usize = 100_000;

pub(super) struct Reader {
    text: String,
    /// Where the first row after the header starts.
    body: usize,
}

impl Reader {
    /// Returns the names in the header, and the reader of the rest.
    pub(super) fn open(bytes: Vec<u8>) -> Result<(Vec<String>, Self)> {
        let is_binary = memchr::memchr(0, &bytes[..bytes.len().min(1024)]).is_some();
        ensure!(!is_binary, "it is neither Parquet nor UTF-8 text; save it as UTF-8 CSV");
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
            anyhow!("line {line} is not UTF-8; save the file as UTF-8 CSV")
        })?;
        let start = text.len() - text.trim_start_matches(['\u{feff}', '\r', '\n']).len();
        ensure!(start < text.len(), "it is empty, but must at least have a header");

        let (mut records, mut names) = (Records::new(&text, start), Vec::new());
        let columns = records.next(|index, name| {
            if index < MAX_COLUMNS {
                names.push(name.to_owned());
            }
        })?;
        ensure!(columns <= MAX_COLUMNS, "it has more columns than the limit of {MAX_COLUMNS}");
        let body = records.position;
        Ok((names, Self { text, body }))
    }

    /// Reads the wanted columns, and checks all of them. An empty field is NULL.
    pub(super) fn read(self, wanted: &[bool]) -> Result<Vec<ArrayRef>> {
        let new_builder = |&wanted: &bool| wanted.then(|| LargeStringBuilder::with_capacity(0, 0));
        let mut builders: Vec<_> = wanted.iter().map(new_builder).collect();
        let mut records = Records::new(&self.text, self.body);
        // With a single column, an empty line is how a NULL is written.
        while records.has_more(wanted.len() > 1) {
            let start = records.position;
            let fields = records.next(|index, field| {
                if let Some(Some(builder)) = builders.get_mut(index) {
                    builder.append_option((!field.is_empty()).then_some(field));
                }
            })?;
            if fields != wanted.len() {
                let (line, columns) = (line_at(self.text.as_bytes(), start), wanted.len());
                let noun = if fields == 1 { "field" } else { "fields" };
                bail!("line {line} has {fields} {noun}, but the header has {columns}");
            }
        }
        Ok(builders.iter_mut().flatten().map(|builder| Arc::new(builder.finish()) as _).collect())
    }
}

/// Splits text into records, as RFC 4180 has them. A line can end in LF, CRLF or CR, and a quote
/// within an unquoted field is an ordinary character.
struct Records<'a> {
    text: &'a str,
    position: usize,
    /// A field whose doubled quotes have been made single.
    unescaped: String,
}

impl<'a> Records<'a> {
    fn new(text: &'a str, position: usize) -> Self {
        Self { text, position, unescaped: String::new() }
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    fn has_more(&mut self, skip_empty_lines: bool) -> bool {
        while skip_empty_lines && matches!(self.peek(), Some(b'\r' | b'\n')) {
            self.position += 1;
        }
        self.peek().is_some()
    }

    /// Passes each field of one record to `visit`, and returns their number.
    fn next(&mut self, mut visit: impl FnMut(usize, &str)) -> Result<usize> {
        let mut fields = 0;
        loop {
            let start = self.position;
            visit(fields, if self.peek() == Some(b'"') { self.quoted()? } else { self.unquoted() });
            fields += 1;
            match self.peek() {
                None => return Ok(fields),
                Some(b',') => self.position += 1,
                Some(end @ (b'\r' | b'\n')) => {
                    self.position += 1;
                    self.position += usize::from(end == b'\r' && self.peek() == Some(b'\n'));
                    return Ok(fields);
                }
                Some(_) => return Err(self.stray_text(start)),
            }
        }
    }

    fn unquoted(&mut self) -> &'a str {
        let rest = &self.text[self.position..];
        let len = rest.bytes().position(|byte| matches!(byte, b',' | b'\r' | b'\n'));
        self.position += len.unwrap_or(rest.len());
        &rest[..len.unwrap_or(rest.len())]
    }

    fn quoted(&mut self) -> Result<&str> {
        let opening = self.position;
        self.unescaped.clear();
        loop {
            let rest = &self.text[self.position + 1..];
            let Some(len) = memchr::memchr(b'"', rest.as_bytes()) else {
                bail!(
                    "the quote on line {} is never closed",
                    line_at(self.text.as_bytes(), opening)
                );
            };
            self.position += len + 2;
            if self.peek() == Some(b'"') {
                self.unescaped.push_str(&rest[..=len]);
            } else if self.unescaped.is_empty() {
                return Ok(&rest[..len]);
            } else {
                self.unescaped.push_str(&rest[..len]);
                return Ok(&self.unescaped);
            }
        }
    }

    #[cold]
    fn stray_text(&self, opening: usize) -> Error {
        let [first, last] = [opening, self.position].map(|at| line_at(self.text.as_bytes(), at));
        if first == last {
            anyhow!("line {first} has text after a closing quote, where a comma should be")
        } else {
            anyhow!("the quote on line {first} is not closed before the next one, on line {last}")
        }
    }
}

/// The number of the line that holds byte `offset`.
fn line_at(text: &[u8], offset: usize) -> usize {
    let ends_line = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    1 + memchr::memchr2_iter(b'\r', b'\n', &text[..offset]).filter(ends_line).count()
}

#[cfg(test)]
mod tests {
    use ::csv::{QuoteStyle, Terminator, WriterBuilder};
    use arrow_array::cast::AsArray;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(bytes: &[u8]) -> Result<Vec<Vec<String>>> {
        let (names, reader) = Reader::open(bytes.to_vec())?;
        let columns = reader.read(&vec![true; names.len()])?;
        let field = |column: &ArrayRef, row| column.as_string::<i64>().value(row).to_owned();
        let row = |row| columns.iter().map(|column| field(column, row)).collect();
        Ok([names].into_iter().chain((0..columns[0].len()).map(row)).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_another_writer_wrote_is_read_back(
            rows in (1..4_usize).prop_flat_map(|width| vec(vec("[a ,\"\r\né]{0,4}", width), 1..6)),
            always_quote: bool,
            ending in 0..3_usize,
        ) {
            let mut writer = WriterBuilder::new()
                .quote_style(if always_quote { QuoteStyle::Always } else { QuoteStyle::Necessary })
                .terminator([Terminator::CRLF, Terminator::Any(b'\n'), Terminator::Any(b'\r')][ending])
                .from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            prop_assert_eq!(parse(&writer.into_inner().unwrap()).unwrap(), rows);
        }

        #[test]
        fn what_is_accepted_is_what_another_reader_reads(text in "a,b\n[a,\"\r\né]{0,12}") {
            if let Ok(rows) = parse(text.as_bytes()) {
                let reader = ::csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
                let theirs: Vec<Vec<String>> = reader.into_deserialize().map(Result::unwrap).collect();
                prop_assert_eq!(rows, theirs);
            }
        }
    }

    #[test]
    fn faults_are_named_with_their_line() {
        for (text, message) in [
            (&b"a,b\r\n\"x\r\ny\",1\r\n1,2,3"[..], "line 4 has 3 fields, but the header has 2"),
            (b"a,b\r\r1\r", "line 3 has 1 field, but the header has 2"),
            (b"a,b\n1,\"x\n2,y\n", "the quote on line 2 is never closed"),
            (
                b"a,b\n1,\"x\n2,\"y\"\n",
                "the quote on line 2 is not closed before the next one, on line 3",
            ),
            (b"a,b\n1,\"x\"y\n", "line 2 has text after a closing quote, where a comma should be"),
            (b"a\nb\ncaf\xe9\n", "line 3 is not UTF-8; save the file as UTF-8 CSV"),
            (b"\xef\xbb\xbf\n", "it is empty, but must at least have a header"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), message);
        }
    }
}
