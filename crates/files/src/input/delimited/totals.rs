//! Recognises a row of totals below a table, which would otherwise count everything twice.

use anyhow::{Result, bail};
use sealstone_terminal::quote;

use super::layout::Layout;
use super::sample::{Row, Sample};
use crate::input::parsing::is_null_marker;
use crate::input::parsing::number::is_number;

/// Totals are looked for in so many last lines, since notes can follow them.
pub(super) const LAST_LINES: usize = 4;

const WORDS: [&str; 21] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "insgesamt",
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
const QUALIFIERS: [&str; 7] = ["grand", "overall", "amount", "all", "général", "general", "geral"];

/// The first cell of `row`, if that names a total and is followed by nothing but numbers.
fn label(row: &Row) -> Option<&str> {
    let mut cells = row.cells.iter().filter(|cell| !cell.is_empty());
    let label = cells.next()?;
    let lower = label.split('(').next()?.to_lowercase();
    let mut words = lower
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty() && !QUALIFIERS.contains(word))
        .peekable();
    let is_total = words.peek().is_some() && words.all(|word| WORDS.contains(&word));
    let has_sums = || {
        cells.clone().any(|cell| is_number(cell))
            && cells.clone().all(|cell| is_number(cell) || is_null_marker(cell))
    };
    (is_total && has_sums()).then_some(label)
}

/// The labels that more than one of `rows` has, as in statistics that give a total for each year.
pub(super) fn recurring(rows: &[Row]) -> Vec<String> {
    let mut labels: Vec<_> = rows.iter().filter_map(label).collect();
    labels.sort_unstable();
    labels
        .chunk_by(PartialEq::eq)
        .filter(|same| same.len() > 1)
        .map(|same| same[0].into())
        .collect()
}

/// Fails if one of the `last_lines` of a file looks like its totals.
pub(super) fn check(last_lines: &[u8], layout: &Layout) -> Result<()> {
    let sample = Sample::new(last_lines, layout.syntax.delimiter, layout.syntax.quoting);
    for (below, row) in sample.rows.iter().rev().enumerate() {
        if let Some(label) =
            label(row).filter(|label| !layout.recurring_totals.iter().any(|own| own == label))
        {
            bail!(
                "the row {} at its end looks like totals; --skip-last {} drops it, and --skip-last 0 keeps it",
                quote(label),
                below + 1
            );
        }
    }
    Ok(())
}
