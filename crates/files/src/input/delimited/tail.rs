//! The end of a file, where what is no data gathers: totals, notes, and a spreadsheet's empty rows.

use anyhow::Result;

use super::chunks::start_of_last;
use super::layout::Layout;
use super::records::{Records, is_line_end};
use super::totals;
use crate::input::options::{EmptyRows, Given};

/// The lines that hold something and must be part of the `tail` that [`trim`] is given.
pub(super) fn lines(given: &Given) -> usize {
    given.skip_last.map_or(totals::LAST_LINES, |skipped| skipped.saturating_add(1))
}

/// Leaves the rows of data in `tail`, and returns how many rows of only separators it has dropped.
pub(super) fn trim(tail: &mut Vec<u8>, layout: &Layout, given: &Given) -> Result<usize> {
    let syntax = layout.syntax;
    match given.skip_last {
        Some(skipped) => tail.truncate(start_of_last(tail, skipped, syntax)),
        None => layout.totals.check(tail, syntax)?,
    }
    let start = start_of_last(tail, 1, syntax);
    let end = start + tail[start..].iter().take_while(|byte| !is_line_end(byte)).count();
    let holds_something = !tail[start..end].iter().all(|&byte| syntax.is_filler(byte));
    let end = if holds_something { end } else { 0 };
    let mut dropped = 0;
    if given.empty_rows != Some(EmptyRows::Keep) {
        let mut rest = Records::new(&tail[end..], syntax);
        while rest.has_more()
            && let Some(fields) = rest.skip_empty_row()
        {
            dropped += usize::from(fields > 1);
        }
        tail.truncate(end);
    }
    // This is how a last row of NULLs is written, so that it is not dropped.
    let mut fields = tail[start.min(end)..end].split(|&byte| byte == syntax.delimiter);
    if layout.has_empty_text && fields.all(|field| field == b"\"\"") {
        let separators = vec![syntax.delimiter; (end - start) / 3];
        tail.splice(start..end, separators);
    }
    Ok(dropped)
}
