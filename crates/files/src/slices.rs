//! Cuts columns into slices that are bounded in bytes as well as rows.
//!
//! A value in a [dictionary](crate::dictionary) counts for each row that has it, as it will once the slice
//! has been expanded.

use std::iter;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};

use crate::arrays::bytes_of;
use crate::dictionary;

/// Only a single row can make a slice longer.
pub(crate) const SLICE_BYTES: usize = if cfg!(test) { 256 } else { 8 << 20 };
pub(crate) const SLICE_ROWS: usize = if cfg!(test) { 50 } else { 1 << 16 };

/// The memory that `array` takes without its dictionary.
pub(crate) fn expanded_bytes(array: &ArrayRef) -> usize {
    dictionary::expanded_bytes(array).unwrap_or_else(|| bytes_of(array))
}

/// Ranges of the `rows` of `columns`, each of which is one slice of them all. There is at least one.
pub(crate) fn ranges(columns: Vec<ArrayRef>, rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next_start = Some(0);
    let mut len = SLICE_ROWS;
    iter::from_fn(move || {
        let start = next_start?;
        let bytes = |len| {
            columns.iter().map(|column| expanded_bytes(&column.slice(start, len))).sum::<usize>()
        };
        len = (2 * len).min(SLICE_ROWS).min(rows - start);
        // Even an empty slice of a list is counted with all the list's items.
        while len > 1 && bytes(len) > SLICE_BYTES + bytes(0) {
            len = len.div_ceil(2);
        }
        next_start = Some(start + len).filter(|&end| end < rows);
        Some(start..start + len)
    })
}

/// There is at least one.
pub(crate) fn slices(array: &ArrayRef) -> impl Iterator<Item = ArrayRef> {
    ranges(vec![array.clone()], array.len()).map(|rows| array.slice(rows.start, rows.len()))
}
