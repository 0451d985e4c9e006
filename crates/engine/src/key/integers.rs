//! Encodes integers of any width and sign as their distance from the least of them.

use alloc::vec;
use core::ops::{Range, RangeInclusive};

use sealstone_operators::Context;

use super::codes::{Codes, Writer};
use super::{EncodedKeys, bit_width};
use crate::column::match_integers;
use crate::{Column, Error, Result, Values};

pub(super) const MISMATCH: Error =
    Error::Invalid("key columns must both be integers, both be dates or both be text");

/// Only values within the range of the shorter column can match. That range belongs to one type,
/// so its width fits in 64 bits, and for most keys in 32.
pub(super) fn encode(columns: [&Column; 2], context: &Context<'_>) -> Result<EncodedKeys> {
    let is_other = |c: &&Column| {
        matches!(c.values, Values::I128(_) | Values::F32(_) | Values::F64(_) | Values::Text(_))
    };
    if columns.iter().any(is_other) {
        return Err(MISMATCH);
    }
    let shorter = columns[usize::from(columns[1].values.rows() < columns[0].values.rows())];
    let range = range_of(shorter, context)?;
    let encode_side = |column: &Column| {
        let task = |rows, writer: &mut Writer<'_>| {
            for_each_value(column, rows, |offset, value| {
                let code = value.filter(|value| range.contains(value));
                writer.set(offset, code.map(|value| (value - range.start()) as u64));
            });
        };
        Codes::from_tasks(column.values.rows(), task, context)
    };
    let bits = if range.is_empty() { 0 } else { bit_width((range.end() - range.start()) as u64) };
    Ok(EncodedKeys { sides: [encode_side(columns[0])?, encode_side(columns[1])?], bits })
}

fn range_of(column: &Column, context: &Context<'_>) -> Result<RangeInclusive<i128>> {
    const EMPTY: (i128, i128) = (i128::MAX, i128::MIN);
    let widen = |a: (i128, i128), b: (i128, i128)| (a.0.min(b.0), a.1.max(b.1));
    let rows = column.values.rows();
    let task_rows = context.task_rows(rows);
    let mut ranges = vec![EMPTY; rows.div_ceil(task_rows)];
    context.for_each((0..).step_by(task_rows).zip(&mut ranges), |(start, result)| {
        let mut range = EMPTY;
        for_each_value(column, start..rows.min(start + task_rows), |_, value| {
            range = widen(range, value.map_or(EMPTY, |value| (value, value)));
        });
        *result = range;
        Ok(())
    })?;
    let (min, max) = ranges.into_iter().fold(EMPTY, widen);
    Ok(min..=max)
}

/// Calls `visit` with the offset in `rows` of each value of a column of integers or dates.
#[inline]
fn for_each_value(column: &Column, rows: Range<usize>, mut visit: impl FnMut(usize, Option<i128>)) {
    let start = rows.start;
    match_integers!(&column.values,
        data => data.input().for_each_block(rows, |first, block| {
            for (offset, &value) in (first..).zip(block) {
                visit(offset, column.is_valid(start + offset).then_some(value.into()));
            }
        }),
        _ => unreachable!("`encode` has checked the type"),
    );
}
