//! Checks whether tuples are in key order.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::source::split;
use crate::vector::{Vector, vectorise};
use crate::{Context, Key, Result, Tuple};

pub(crate) fn is_sorted<K: Key>(tuples: &[Tuple<K>], context: &Context<'_>) -> Result<bool> {
    /// After this many, a worker looks whether another has already found the answer.
    const PART_ROWS: usize = 4096;
    let is_sorted = AtomicBool::new(true);
    context.for_each_in(
        "sort",
        split(0..tuples.len(), context.task_rows(tuples.len())),
        |rows| {
            let mut parts = split(rows, PART_ROWS).take_while(|_| is_sorted.load(Relaxed));
            let with_previous =
                |part: Range<usize>| &tuples[part.start.saturating_sub(1)..part.end];
            if !parts.all(|part| vectorise!(context.isa(), |v| ascends(v, with_previous(part)))) {
                is_sorted.store(false, Relaxed);
            }
            Ok(())
        },
    )?;
    Ok(is_sorted.into_inner())
}

/// Whether no key is less than the one before.
#[inline(always)]
pub(crate) fn ascends<K: Key>(vector: impl Vector, tuples: &[Tuple<K>]) -> bool {
    all_neighbours(vector, tuples, |key, next| key <= next.key)
}

/// Whether `holds` for each key and the tuple after it. It never stops early, and so vectorises.
#[inline(always)]
pub(crate) fn all_neighbours<K: Key>(
    vector: impl Vector,
    tuples: &[Tuple<K>],
    holds: impl Fn(K, Tuple<K>) -> bool,
) -> bool {
    let (groups, _) = tuples.as_chunks();
    let (later_groups, _) = tuples.get(1..).unwrap_or_default().as_chunks();
    let mut failures = [K::zeroed(); 8];
    for (group, later) in groups.iter().zip(later_groups) {
        let ([keys, _], [next_keys, payloads]) = (vector.unzip(group), vector.unzip(later));
        for lane in 0..8 {
            let holds = holds(keys[lane], Tuple { key: next_keys[lane], payload: payloads[lane] });
            failures[lane] = K::truncate(failures[lane].into() + u64::from(!holds));
        }
    }
    let mut rest = tuples[later_groups.len() * 8..].windows(2);
    failures == [K::zeroed(); 8] && rest.all(|pair| holds(pair[0].key, pair[1]))
}
