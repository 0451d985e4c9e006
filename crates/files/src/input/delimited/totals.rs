//! Recognises a row of totals below a table, which would otherwise count everything twice.

use anyhow::{Result, bail};
use sealstone_terminal::quote;

use super::records::Syntax;
use super::sample::{Row, Sample};
use crate::input::parsing::number::{Number, Point, is_number};

/// Totals are looked for in so many last lines, since notes can follow them.
pub(super) const LAST_LINES: usize = 4;

const WORDS: [&str; 22] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "insgesamt",
    "gesamtergebnis",
    "totale",
    "totaal",
    "totalt",
    "suma",
    "summa",
    "somme",
    "razem",
    "celkem",
    "итого",
    "всего",
    "合計",
    "合计",
    "总计",
];
/// What can stand beside one of those.
const QUALIFIERS: [&str; 6] = ["grand", "overall", "amount", "général", "general", "geral"];

/// With so many rows in a sample, the file may go on.
const MANY_ROWS: usize = 100;

/// What the first rows of a table say about a row of totals.
#[derive(Default)]
pub(super) struct Totals {
    /// The labels that more than one of them has, as in statistics that give a total for each year.
    recurring: Vec<String>,
    /// The sum of each column with a decimal point, and with a comma.
    sums: Vec<[f64; 2]>,
    rows: usize,
    /// Those whose first cell is empty.
    unnamed_rows: usize,
}

/// The cell of `row` that speaks of a total, and whether it says nothing else, unlike `Total Recall`.
fn label(row: &Row) -> Option<(&str, bool)> {
    row.cells.iter().filter(|cell| cell.len() < 64).find_map(|cell| {
        let lower = cell.split('(').next()?.to_lowercase();
        let words = Vec::from_iter(
            lower.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()),
        );
        let is_plain = words.iter().all(|word| WORDS.contains(word) || QUALIFIERS.contains(word));
        // That is how pandas calls its margins.
        (words.iter().any(|word| WORDS.contains(word)) || lower == "all")
            .then_some((&**cell, is_plain))
    })
}

fn readings(cell: &str) -> [f64; 2] {
    [Point::Dot, Point::Comma].map(|point| {
        Number::parse(cell, point).and_then(|number| number.nearest_float()).unwrap_or(0.0)
    })
}

impl Totals {
    /// `rows` are the first of the table, and may be all.
    pub(super) fn of(rows: &[Row]) -> Self {
        let mut labels: Vec<_> = rows.iter().filter_map(label).map(|(label, _)| label).collect();
        labels.sort_unstable();
        let recurring =
            labels.chunk_by(PartialEq::eq).filter(|same| same.len() > 1).map(|same| same[0].into());
        let mut sums = vec![[0.0; 2]; rows.first().map_or(0, |row| row.cells.len())];
        for row in rows {
            for (sums, cell) in sums.iter_mut().zip(&row.cells) {
                sums.iter_mut().zip(readings(cell)).for_each(|(sum, value)| *sum += value);
            }
        }
        let unnamed_rows = rows.iter().filter(|row| row.cells[0].is_empty()).count();
        Self { recurring: recurring.collect(), sums, rows: rows.len(), unnamed_rows }
    }

    /// Whether a number of `row` is the sum of the other rows, or at least that of the first ones.
    fn adds_up(&self, row: &Row) -> bool {
        let pairs = self
            .sums
            .iter()
            .zip(&row.cells)
            .flat_map(|(&sums, cell)| sums.into_iter().zip(readings(cell)));
        pairs.filter(|&(_, value)| value != 0.0).any(|(sum, value)| {
            // In a short file, the row is among those that have been added.
            let is_exact = self.rows > 2 && (sum - 2.0 * value).abs() <= 1e-9 * value.abs();
            is_exact || (self.rows >= MANY_ROWS && value >= sum && sum > 0.0)
        })
    }

    fn are_in(&self, row: &Row) -> bool {
        let first = row.cells.iter().find(|cell| !cell.is_empty());
        match label(row) {
            Some((label, _)) if self.recurring.iter().any(|own| own == label) => false,
            Some((label, true)) if first.is_some_and(|first| first == label) => {
                row.cells.iter().any(|cell| is_number(cell))
            }
            Some(_) => self.adds_up(row),
            // Without a label, it is told by the cell where one should be, and by having nothing but numbers.
            None => {
                let is_bare = row.cells[0].is_empty()
                    && row.cells.iter().all(|cell| cell.is_empty() || is_number(cell));
                is_bare && self.unnamed_rows <= 1 && self.adds_up(row)
            }
        }
    }

    /// Fails if one of the `last_lines` of the file looks like its totals.
    pub(super) fn check(&self, last_lines: &[u8], syntax: Syntax) -> Result<()> {
        let sample = Sample::new(last_lines, syntax.delimiter, syntax.quoting);
        match sample.rows.iter().rev().enumerate().find(|(_, row)| self.are_in(row)) {
            Some((below, row)) => bail!(
                "the row {} at its end looks like totals; --skip-last {} drops it, and --skip-last 0 keeps it",
                quote(&row.cells.join(&char::from(syntax.delimiter).to_string())),
                below + 1
            ),
            None => Ok(()),
        }
    }
}
