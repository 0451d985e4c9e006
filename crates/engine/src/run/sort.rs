//! `ORDER BY`, `OFFSET` and `LIMIT`.
//!
//! Rows are sorted in parallel by 64 bits of their first key. Only ties are compared in full.

use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ops::Range;

use sealstone_operators::pipelined::sort;
use sealstone_operators::{Buffer, Error, Tuple};
use sealstone_protocol::sql::Type;

use super::View;
use super::relation::Relation;
use crate::Result;
use crate::bind::SortKey;
use crate::store::{NULL, Strings};

/// The rows that are at the `wanted` positions once all are in the order of `keys`.
pub(super) fn arrange(
    all: Relation,
    keys: &[SortKey],
    wanted: Range<usize>,
    view: View<'_>,
) -> Result<Relation> {
    if keys.is_empty() || wanted.is_empty() {
        let is_all = wanted.len() == all.rows();
        return if is_all {
            Ok(all)
        } else {
            all.pick(wanted.start as u32..wanted.end as u32, view.memory())
        };
    }
    let keys = keys.iter().map(|key| Ok(Key::new(key, all.cells(&key.expr, view)?, view)));
    let (keys, mut tuples) =
        (keys.collect::<Result<Vec<_>>>()?, view.memory().buffer::<Tuple<u64>>(all.rows())?);
    for ((tuple, &cell), payload) in tuples.iter_mut().zip(keys[0].cells.iter()).zip(0..) {
        *tuple = Tuple { key: keys[0].prefix(cell), payload };
    }

    // What comes after the last wanted row, and does not tie with it, need not be sorted.
    let (_, &mut last, later) =
        tuples.select_nth_unstable_by_key(wanted.end - 1, |tuple| tuple.key);
    let mut ties = 0;
    for index in 0..later.len() {
        if later[index].key == last.key {
            later.swap(ties, index);
            ties += 1;
        }
    }
    let tuples = &mut tuples[..wanted.end + ties];
    view.settings.check_cancelled()?;
    sort(tuples, view.context())?;

    let compare = |a: &Tuple<u64>, b: &Tuple<u64>| {
        let mut orders = keys
            .iter()
            .map(|key| key.compare([a, b].map(|tuple| key.cells[tuple.payload as usize])));
        orders.find(|order| order.is_ne()).unwrap_or(a.payload.cmp(&b.payload))
    };
    let mut rest = &mut *tuples;
    let parts = core::iter::from_fn(|| {
        let end = view.context().task_rows(wanted.end).min(rest.len());
        let key = rest[..end].last()?.key;
        rest.split_off_mut(..end + rest[end..].partition_point(|tuple| tuple.key == key))
    });
    view.context().for_each(parts, |part| {
        if (view.settings.is_cancelled)() {
            return Err(Error::Stopped);
        }
        part.chunk_by_mut(|a, b| a.key == b.key).for_each(|ties| ties.sort_unstable_by(compare));
        Ok(())
    })?;
    all.pick(tuples[wanted].iter().map(|tuple| tuple.payload as u32), view.memory())
}

struct Key<'a> {
    how: &'a SortKey,
    cells: Buffer<i128>,
    /// Present if the cells are references that do not sort as their text.
    strings: Option<Strings<'a>>,
}

impl<'a> Key<'a> {
    fn new(how: &'a SortKey, cells: Buffer<i128>, view: View<'a>) -> Self {
        let needs_bytes = how.expr.kind == Type::Text && view.range_of(&how.expr).is_none();
        Self { how, cells, strings: needs_bytes.then_some(view.strings) }
    }

    /// A number that is never less for a later row.
    fn prefix(&self, cell: i128) -> u64 {
        let ascending = match self.strings {
            _ if cell == NULL => return if self.how.nulls_first { 0 } else { u64::MAX },
            Some(strings) => {
                let mut bytes = [0; 8];
                bytes.iter_mut().zip(strings.get(cell)).for_each(|(to, byte)| *to = *byte);
                u64::from_be_bytes(bytes)
            }
            None => (cell.clamp(i64::MIN.into(), i64::MAX.into()) as i64).abs_diff(i64::MIN),
        };
        if self.how.is_descending { !ascending } else { ascending }
    }

    fn compare(&self, [a, b]: [i128; 2]) -> Ordering {
        let (order, is_reversed) = match self.strings {
            _ if a == NULL || b == NULL => (a.cmp(&b), !self.how.nulls_first),
            Some(strings) => (strings.get(a).cmp(strings.get(b)), self.how.is_descending),
            None => (a.cmp(&b), self.how.is_descending),
        };
        if is_reversed { order.reverse() } else { order }
    }
}
