//! `opaque`: the sort-merge join of Zheng et al. (NSDI 2017), for a primary and a foreign key.
//!
//! Sorted together, a key's left rows come just before its right rows. So a scan forwards brings each
//! right row a left partner, and a scan backwards each left row a right one. Which side's keys are
//! distinct decides which of those are the pairs, and stays a secret.

use super::{Job, for_each_tuple};
use crate::oblivious::{Choice, Records};
use crate::{Error, Key, Result};

const KEY: usize = 0;
const SIDE: usize = 1;
const PAYLOAD: usize = 2;

pub(in super::super) fn join<K: Key>(mut job: Job<'_, '_, K>) -> Result<()> {
    let rows = job.probe.len() + job.build.len();
    let mut both = Records::new(rows, 3, job.context.memory())?;
    for (first, tuples, side) in [(0, job.probe, 0), (job.probe.len(), job.build, 1)] {
        for_each_tuple(tuples, |row, key, payload| {
            (0..)
                .zip([key, side, payload])
                .for_each(|(column, word)| both.set(first + row, column, word));
        });
    }
    both.sort(2, job.context)?;

    let (phase, mut repeats) = (job.context.phase(0, "merge"), [Choice::NO; 2]);
    let is_right = |row| Choice::of_bit(both.get(row, SIDE));
    for row in 1..rows {
        let [key, side] = [KEY, SIDE]
            .map(|column| Choice::equal(both.get(row, column), both.get(row - 1, column)));
        repeats =
            [repeats[0] | key & side & !is_right(row), repeats[1] | key & side & is_right(row)];
    }
    if (repeats[0] & repeats[1]).reveal() {
        return Err(Error::NoPrimaryKey);
    }
    // The payload of the nearest row so far of the side that `is_other` picks, if that has this key.
    let carry = |(key, found, payload): &mut (u64, Choice, u64), row, is_other: Choice| {
        *found = is_other | *found & Choice::equal(*key, both.get(row, KEY));
        (*key, *payload) = (both.get(row, KEY), is_other.select(both.get(row, PAYLOAD), *payload));
        (*found & !is_other, *payload)
    };
    let (mut candidates, mut earlier) =
        (job.candidates(rows)?, job.context.memory().buffer::<[u64; 2]>(rows)?);
    let mut state = (0, Choice::NO, 0);
    for (row, earlier) in earlier.iter_mut().enumerate() {
        let (has_left, left) = carry(&mut state, row, !is_right(row));
        *earlier = [has_left.bit(), left];
    }
    state = (0, Choice::NO, 0);
    for (row, &[has_left, left]) in earlier.iter().enumerate().rev() {
        let ((has_right, right), own) =
            (carry(&mut state, row, is_right(row)), both.get(row, PAYLOAD));
        let is_pair = Choice::of_bit(has_left) & repeats[1] | has_right & !repeats[1];
        candidates.set_pair(row, is_pair, [is_right(row).select(left, own), right]);
        candidates.set_lone(row, job.is_lone(has_right) & !is_right(row), own);
    }
    drop((phase, both, earlier));
    job.emit_candidates(candidates)
}
