//! The first rows of a file, as one delimiter would split them, and which of them is the header.

use std::cmp::Reverse;
use std::ops::Range;

use super::records::{Fault, Records, Syntax};
use crate::input::options::Quoting;
use crate::input::parsing::number::is_number;
use crate::input::parsing::{is_null_marker, is_value};

const MAX_ROWS: usize = 500;
const MAX_TITLE_ROWS: usize = 50;
pub(super) const MAX_COLUMNS: usize = 100_000;

pub(super) struct Row {
    pub(super) bytes: Range<usize>,
    /// Without the spaces around them, and at most one more than the limit.
    pub(super) cells: Vec<String>,
    follows_gap: bool,
}

impl Row {
    /// The cells up to the last that is not empty.
    pub(super) fn reach(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether it could name columns. Years and dates can be names, and a few can be missing.
    fn has_names(&self) -> bool {
        let is_year = |cell: &str| cell.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
        let is_marker = |cell: &str| cell.contains(char::is_alphabetic) && is_null_marker(cell);
        let is_name = |cell: &String| (!is_number(cell) || is_year(cell)) && !is_marker(cell);
        let [first, others @ ..] = &self.cells[..] else { return false };
        self.reach() >= 2
            && 2 * self.filled() >= self.reach()
            && !is_value(first)
            && others.iter().all(is_name)
    }
}

pub(super) struct Sample {
    pub(super) delimiter: u8,
    /// None of them is empty.
    pub(super) rows: Vec<Row>,
    /// What ended them, if not the end of the text.
    pub(super) fault: Option<Fault>,
    /// Whether the last row that was dropped for a title could as well be a header that lacks some names.
    pub(super) is_title_in_doubt: bool,
    /// Whether a field has quotes that it could do without.
    has_needless_quotes: bool,
    /// Whether a field is empty, and has no quotes.
    has_bare_null: bool,
}

impl Sample {
    pub(super) fn new(text: &[u8], delimiter: u8, quoting: Quoting) -> Self {
        let mut records = Records::new(text, Syntax { delimiter, skips_spaces: true, quoting });
        let mut sample = Self {
            delimiter,
            rows: vec![],
            fault: None,
            is_title_in_doubt: false,
            has_needless_quotes: false,
            has_bare_null: false,
        };
        let mut follows_gap = false;
        while records.has_more() && sample.rows.len() < MAX_ROWS && sample.fault.is_none() {
            if records.skip_empty_row().is_some() {
                follows_gap = true;
                continue;
            }
            let (start, mut cells) = (records.position, Vec::new());
            let outcome = records.next(|index, field| {
                if index <= MAX_COLUMNS {
                    let mut bytes = Vec::<u8>::new();
                    field.unescape(text, |piece| bytes.extend(piece));
                    let is_word = !bytes.is_empty()
                        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
                    sample.has_needless_quotes |= field.is_quoted && is_word;
                    sample.has_bare_null |= !field.is_quoted && bytes.is_empty();
                    cells.push(String::from_utf8_lossy(&bytes).trim().to_owned());
                }
            });
            match outcome {
                Ok(_) => {
                    sample.rows.push(Row { bytes: start..records.position, cells, follows_gap })
                }
                Err(fault) => sample.fault = Some(fault),
            }
            follows_gap = false;
        }
        sample
    }

    /// Whether `""` can only be meant as empty text. A writer that quotes everything has no other NULL.
    pub(super) fn tells_empty_from_null(&self) -> bool {
        self.has_bare_null || !self.has_needless_quotes
    }

    /// Drops the rows above the header, if they are plainly a title.
    pub(super) fn drop_title(&mut self) {
        let header = (1..self.rows.len().min(MAX_TITLE_ROWS)).find(|&row| self.is_below_title(row));
        let Some(header) = header else { return };
        let (above, next) = (&self.rows[header - 1], &self.rows[header]);
        let is_label =
            |cell: &String| is_value(cell) || cell.ends_with(':') || cell.starts_with('#');
        self.is_title_in_doubt = above.filled() > 1
            && !above.cells.iter().any(is_label)
            && above.cells.len() == next.cells.len()
            && !next.follows_gap;
        self.rows.drain(..header);
    }

    fn is_below_title(&self, index: usize) -> bool {
        let (above, [header, below @ ..]) = self.rows.split_at(index) else { return false };
        let (width, reach) = (header.cells.len(), header.reach());
        // Above text alone, a row of names looks like any other, and the title must speak for itself.
        let differs = |(name, cell): (&String, &String)| !is_value(name) && is_value(cell);
        let stands_out =
            below.first().is_some_and(|next| header.cells.iter().zip(&next.cells).any(differs));
        let set_apart = self.rows[..=index].iter().rposition(|row| row.follows_gap).unwrap_or(0);
        let is_remark = |at: usize| at < set_apart || above[at].cells[0].starts_with("# ");
        let is_title = |at: usize| {
            let row = &above[at];
            let is_unlike = row.cells.len() != width || row.reach() < reach;
            let is_caption = row.reach() == 1 && (reach > 2 || row.cells[0].contains(' '));
            let is_sparse = 2 * row.filled() <= reach && !row.cells[0].is_empty();
            match is_remark(at) {
                true => is_unlike || (stands_out && row.cells.iter().any(|cell| is_value(cell))),
                false => is_caption || (stands_out && is_sparse),
            }
        };
        // Otherwise it may be the one row that has too many fields.
        let narrow = (0..index).filter(|&at| !is_remark(at) && above[at].cells.len() != width);
        let alike =
            below.iter().filter(|row| row.cells.len() == width && row.reach() <= reach).count();
        let is_supported = alike >= narrow.count().max(usize::from(!header.follows_gap));
        header.has_names() && (0..index).all(is_title) && is_supported && 2 * alike >= below.len()
    }

    /// The fields of the rows below the first, if all have equally many, and the same ones empty
    /// beyond those of the first.
    pub(super) fn padded_width(&self) -> Option<usize> {
        let [first, second, ..] = &self.rows[..] else { return None };
        let is_alike =
            |row: &Row| row.cells.len() == second.cells.len() && row.reach() <= first.cells.len();
        (second.cells.len() > first.cells.len()
            && first.cells.len() > 1
            && self.rows[1..].iter().all(is_alike))
        .then_some(second.cells.len())
    }

    /// How much the rows look like a table of several columns, if at all.
    pub(super) fn merit(&self) -> Option<impl Ord + use<>> {
        let first = self.rows.first().filter(|first| first.cells.len() > 1)?;
        let widths = first.reach()..=self.padded_width().unwrap_or(first.cells.len());
        let even = self.rows.iter().filter(|row| widths.contains(&row.cells.len())).count();
        let is_broken = matches!(self.fault, Some(Fault::TextAfterQuote { .. }));
        let rows = self.rows.len() + usize::from(is_broken);
        // Tabs are rare within fields.
        let is_tab = self.delimiter == b'\t';
        Some((
            even == rows,
            2 * even > rows,
            Reverse(first.bytes.start),
            1000 * even / rows,
            is_tab,
        ))
    }
}
