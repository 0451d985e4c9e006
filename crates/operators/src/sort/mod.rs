//! Sorts tuples by key: three-way quicksort down to runs that the merge sort then takes.

mod network;
mod order;

use alloc::vec;
use alloc::vec::Vec;

use crate::partition::split_in_place;
use crate::source::Resident;
use crate::{Context, Input, Isa, Key, Result, Tuple};
use network::MergeSort;
pub(crate) use order::{all_neighbours, ascends, is_sorted};

/// What fills the L1 cache as words, twice.
const RUN_ROWS: usize = 2048;

/// A worker's memory for sorting.
pub(crate) struct Sorter<K> {
    isa: Isa,
    run_rows: usize,
    merge_sort: MergeSort<K>,
}

impl<K: Key> Sorter<K> {
    /// Quicksort will stop at `run_rows` tuples.
    pub(crate) fn new(run_rows: usize, context: &Context<'_>) -> Result<Self> {
        Ok(Self { isa: context.isa(), run_rows, merge_sort: MergeSort::new(context)? })
    }

    pub(crate) fn sort(&mut self, tuples: &mut [Tuple<K>]) -> Result<()> {
        self.quicksort(tuples, 2 * tuples.len().max(1).ilog2())
    }

    fn quicksort(&mut self, tuples: &mut [Tuple<K>], levels_left: u32) -> Result<()> {
        if tuples.len() <= self.run_rows {
            return self.merge_sort.sort(tuples);
        }
        if levels_left == 0 {
            // The pivots have been poor. This has a bound whatever the keys.
            tuples.sort_unstable_by_key(|tuple| tuple.key);
            return Ok(());
        }
        let cuts = three_ways(self.isa, tuples);
        outer_parts(tuples, cuts)
            .into_iter()
            .try_for_each(|part| self.quicksort(part, levels_left - 1))
    }
}

/// Splits `tuples` around a pivot. Those between the two cuts have its key, and are done.
fn three_ways<K: Key>(isa: Isa, tuples: &mut [Tuple<K>]) -> [usize; 2] {
    const SAMPLES: usize = 15;
    let mut keys: [K; SAMPLES] =
        core::array::from_fn(|index| tuples[(2 * index + 1) * tuples.len() / (2 * SAMPLES)].key);
    keys.sort_unstable();
    let pivot = keys[SAMPLES / 2];
    let not_greater = split_in_place(isa, tuples, |key| key, pivot);
    // Setting the equal keys apart takes another pass, which pays only if there are many.
    let is_frequent = keys[SAMPLES / 2 - 1] == pivot || keys[SAMPLES / 2 + 1] == pivot;
    let less = match pivot.into().checked_sub(1) {
        _ if !is_frequent => not_greater,
        Some(below) => {
            split_in_place(isa, &mut tuples[..not_greater], |key| key, K::truncate(below))
        }
        None => 0,
    };
    [less, not_greater]
}

fn outer_parts<T>(values: &mut [T], [less, not_greater]: [usize; 2]) -> [&mut [T]; 2] {
    let (front, back) = values.split_at_mut(not_greater);
    [&mut front[..less], back]
}

/// Sorts with all workers, as the phase `phase`. Each level of splits can use twice as many.
pub(crate) fn in_parallel<K: Key>(
    tuples: &mut [Tuple<K>],
    context: &Context<'_>,
    phase: &'static str,
) -> Result<()> {
    let task_rows = context.task_rows(tuples.len());
    let (mut pieces, mut small) = (vec![tuples], Vec::new());
    for _ in 0..2 * (16 * context.threads()).ilog2() {
        small.extend(pieces.extract_if(.., |piece| piece.len() <= task_rows));
        let mut cuts = vec![[0; 2]; pieces.len()];
        let tasks = pieces.iter_mut().zip(&mut cuts);
        context.for_each_in(phase, tasks, |(piece, cuts)| {
            *cuts = three_ways(context.isa(), piece);
            Ok(())
        })?;
        pieces = pieces
            .into_iter()
            .zip(cuts)
            .flat_map(|(piece, cuts)| outer_parts(piece, cuts))
            .collect();
    }
    pieces.extend(small.into_iter().filter(|piece| piece.len() > 1));
    let new_state = |worker| Ok((worker, Sorter::new(RUN_ROWS, context)?));
    let states = (0..context.threads().min(pieces.len())).map(new_state);
    context.for_each_with(states.collect::<Result<Vec<_>>>()?, pieces, |(worker, sorter), piece| {
        let _phase = context.phase(*worker, phase);
        sorter.sort(piece)
    })
}

/// Tuples in key order: the input itself if it is a sorted slice, and otherwise a sorted copy.
pub(crate) fn ordered<'a, K: Key>(
    input: Input<'a, Tuple<K>>,
    context: &Context<'_>,
) -> Result<Resident<'a, Tuple<K>>> {
    let mut copy = match input.to_resident(context)? {
        tuples if is_sorted(&tuples, context)? => return Ok(tuples),
        Resident::Borrowed(_) => input.to_buffer(context)?,
        Resident::Copied(copy) => copy,
    };
    in_parallel(&mut copy, context, "sort")?;
    Ok(Resident::Copied(copy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::RandomWords;

    fn check<K: Key>(keys: impl Iterator<Item = u64>) {
        let tuples = Tuple::from_keys(&keys.map(K::truncate).collect::<Vec<_>>());
        let mut expected = tuples.clone();
        expected.sort_unstable();
        for (isa, run_rows) in
            Isa::available().flat_map(|isa| [0, 20, 1 << 17].map(|rows| (isa, rows)))
        {
            let (mut sorted, context) = (tuples.clone(), Context::default().with_isa(isa));
            match run_rows {
                0 => in_parallel(&mut sorted, &context, "sort"),
                _ => Sorter::new(run_rows, &context).unwrap().sort(&mut sorted),
            }
            .unwrap();
            assert!(sorted.is_sorted_by_key(|tuple| tuple.key), "{isa:?}, {} rows", sorted.len());
            sorted.sort_unstable();
            assert!(sorted == expected, "{isa:?}, {} rows", sorted.len());
        }
    }

    #[test]
    fn every_shape_of_input_is_sorted() {
        let source = RandomWords { rows: 40_000, seed: 2 };
        let random = Input::from(&source).to_buffer(&Context::default()).unwrap();
        let shapes: [fn(u64, u64) -> u64; 6] = [
            |_, word| word,
            |_, word| word % 3,
            |row, _| row,
            |row, _| !row,
            |_, word| word >> (word % 64),
            // Two clusters, within each of which 64-bit keys differ only in their last bits.
            |_, word| word & (1 << 63 | 0xfff),
        ];
        for (shape, len) in shapes
            .iter()
            .flat_map(|shape| (0..70).chain([129, 1000, 40_000]).map(move |len| (shape, len)))
        {
            let keys = || (0..).zip(&random[..len]).map(|(row, &word)| shape(row, word));
            check::<u32>(keys());
            check::<u64>(keys());
        }
    }
}
