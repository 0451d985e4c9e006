//! Stores a column of text, as positions in a sorted dictionary if it has few distinct strings.

use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use sealstone_operators::{BitVector, Context};

use super::strings::{Heap, TextBuilder, first_of};
use super::{Packed, Stored, match_offsets};
use crate::{Result, Text};

/// The most strings of a dictionary.
const MAX_LEN: usize = 4096;
/// Each worker's map is outside the budget.
const MAX_WORKERS: usize = 32;

pub(super) fn load(
    text: Text,
    validity: Option<BitVector>,
    heaps: &mut Vec<Heap>,
    seed: u64,
    context: &Context<'_>,
) -> Result<Stored> {
    let (rows, first) = (text.len(), first_of(heaps.len()));
    let (task_rows, are_few) = (context.task_rows(rows), AtomicBool::new(true));
    // Each worker numbers the strings as it meets them, so that each row is hashed once.
    let mut numbers = context.memory().buffer::<u16>(rows)?;
    let mut maps =
        vec![HashMap::with_hasher(FixedState::with_seed(seed)); context.threads().min(MAX_WORKERS)];
    let mut worker_of_task = vec![0; rows.div_ceil(task_rows)];
    let tasks =
        (0..).step_by(task_rows).zip(numbers.chunks_mut(task_rows).zip(&mut worker_of_task));
    context.for_each_with(maps.iter_mut().enumerate(), tasks, |(worker, map), (start, task)| {
        *task.1 = *worker;
        for (row, number) in (start..).zip(task.0).take_while(|_| are_few.load(Relaxed)) {
            let next = map.len();
            *number = match validity.as_ref().is_none_or(|valid| valid.contains(row)) {
                true => *map.entry(text.get(row)).or_insert(next as u16),
                false => 0,
            };
            if map.len() > MAX_LEN {
                are_few.store(false, Relaxed);
            }
        }
        Ok(())
    })?;
    let mut distinct: Vec<&[u8]> = maps.iter().flat_map(HashMap::keys).copied().collect();
    distinct.sort_unstable();
    distinct.dedup();
    if !are_few.into_inner() || distinct.len() > MAX_LEN {
        drop(maps);
        heaps.push(Heap { text, is_dictionary: false });
        let range = [first, first + rows as i64 - 1];
        return Ok(Stored { packed: Packed::Sequence, range, validity });
    }

    let cells_by_number = |map: &HashMap<&[u8], u16, _>| {
        let mut cells = vec![first; map.len().max(1)];
        for (string, &number) in map {
            cells[usize::from(number)] += distinct.partition_point(|other| other < string) as i64;
        }
        cells
    };
    let tables: Vec<_> = maps.iter().map(cells_by_number).collect();
    let cells = |start: usize, to: &mut [i64]| {
        let table = &tables[worker_of_task[start / task_rows]];
        to.iter_mut().zip(&numbers[start..]).for_each(|(to, &n)| *to = table[usize::from(n)]);
    };
    let range = [first, first + distinct.len().saturating_sub(1) as i64];
    let stored = Stored::within(range, rows, &cells, validity, context)?;
    let text = TextBuilder::collect(distinct.iter().copied(), context.memory())?;
    heaps.push(Heap { text, is_dictionary: true });
    Ok(stored)
}

/// The column whose rows have the `strings` of these numbers.
pub(super) fn pick(
    strings: &Stored,
    codes: &[u32],
    validity: Option<BitVector>,
    context: &Context<'_>,
) -> Result<Stored> {
    let first = strings.range[0];
    let cells = |start: usize, to: &mut [i64]| {
        let pairs = to.iter_mut().zip(&codes[start..]);
        match_offsets!(&strings.packed,
            all => pairs.for_each(|(to, &code)| *to = first + all.get(code as usize).map_or(0, |&at| at as i64)),
            _ => pairs.for_each(|(to, &code)| *to = first + i64::from(code)),
        );
    };
    Stored::within(strings.range, codes.len(), &cells, validity, context)
}
