//! Groups that need no merging, because their rows have come in the order of a key.
//!
//! Tables are often stored in the order of an id or a time. The groups of one task then form a *run*,
//! which can share a group with another only at the first or the last value of that key.

use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::Type;

use super::{Grouping, Table};
use crate::Result;
use crate::run::Worker;
use crate::run::spool::Piece;

/// Fewer groups are cheap to merge.
const MIN_GROUPS: usize = 1 << 10;
/// One in this many groups of a long run may be at its ends.
const GROUPS_PER_END: usize = 8;

pub(super) struct Run {
    /// The position of the key that ascends, and its first and last cell.
    key: usize,
    range: [i64; 2],
    pub(super) groups: Piece,
    /// Those that have neither of these cells.
    pub(super) inner: Range<usize>,
    /// A copy of the others.
    pub(super) ends: Piece,
}

/// Puts `runs` in order, and tells whether they meet only at their ends.
pub(super) fn are_apart(runs: &mut [Run]) -> bool {
    runs.sort_unstable_by_key(|run| run.range);
    runs.array_windows().all(|[a, b]| a.key == b.key && a.range[1] <= b.range[0])
}

impl Grouping<'_> {
    /// Moves the groups of `table` to a run, and says so, if they follow its last. A first run must be
    /// long, unless it `is_last`.
    pub(super) fn try_run(
        &self,
        table: &mut Table,
        is_last: bool,
        worker: &Worker<'_>,
    ) -> Result<bool> {
        let (len, before) = (table.groups.len(), table.runs.last());
        let least = if is_last || before.is_some() { 1 } else { MIN_GROUPS };
        if !self.makes_runs || table.emptied.is_some() || len < least {
            return Ok(false);
        }
        let ascending = (0..self.keys.len()).find_map(|key| {
            let cells = table.groups.cells(key).filter(|_| self.keys[key].kind != Type::Text)?;
            let range = [cells[0], cells[len - 1]];
            let follows = before.is_none_or(|run| run.key == key && run.range[1] <= range[0]);
            (follows && cells.is_sorted()).then_some(())?;
            let start = cells.partition_point(|&cell| cell == range[0]);
            let inner = start..cells.partition_point(|&cell| cell < range[1]).max(start);
            (len - inner.len() <= len.max(MIN_GROUPS) / GROUPS_PER_END)
                .then_some((key, range, inner))
        });
        let Some((key, range, inner)) = ascending else { return Ok(false) };
        let (chunk, execution) = (self.finish(table)?, self.execution);
        let ends = Vec::from_iter((0..inner.start as u32).chain(inner.end as u32..len as u32));
        let ends =
            execution.store.put(chunk.take(&ends, &worker.evaluator.pool, &execution.serial)?)?;
        table.runs.push(Run { key, range, groups: execution.store.put(chunk)?, inner, ends });
        Ok(true)
    }
}
