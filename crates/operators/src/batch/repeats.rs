//! The rows of each key, where keys repeat.

use super::sort;
use crate::{Buffer, Context, Key, Memory, Result, Tuple};

/// Group `i` has the `rows` from `starts[i]` to `starts[i + 1]`.
pub(super) struct Repeats {
    starts: Buffer<u32>,
    rows: Buffer<u32>,
}

impl Repeats {
    #[inline]
    pub(super) fn rows(&self, group: u32) -> &[u32] {
        &self.rows[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }

    /// For `tuples` whose keys are the numbers of their `groups`.
    pub(super) fn by_counting(
        tuples: &[Tuple<u32>],
        groups: usize,
        memory: &Memory,
    ) -> Result<Self> {
        let mut repeats =
            Self { starts: memory.zeroed(groups + 1)?, rows: memory.buffer(tuples.len())? };
        // Each of these is first a count, then its group's start, and at last the next group's.
        let (cursors, rows) = (&mut repeats.starts[1..], &mut *repeats.rows);
        tuples.iter().for_each(|tuple| cursors[tuple.key as usize] += 1);
        cursors.iter_mut().fold(0, |start, count| start + core::mem::replace(count, start));
        for &Tuple { key, payload } in tuples {
            let cursor = &mut cursors[key as usize];
            rows[*cursor as usize] = payload;
            *cursor += 1;
        }
        Ok(repeats)
    }

    /// Also returns the front of `tuples`, which now has each key once, with the number of its group.
    pub(super) fn by_sorting<'t, K: Key>(
        tuples: &'t mut [Tuple<K>],
        context: &Context<'_>,
    ) -> Result<(&'t [Tuple<K>], Self)> {
        if !tuples.is_sorted_by_key(|tuple| tuple.key) {
            sort(tuples, context)?;
        }
        let memory = context.memory();
        let (mut starts, mut rows, mut groups) =
            (memory.buffer(tuples.len() + 1)?, memory.buffer(tuples.len())?, 0);
        let mut last = None;
        for position in 0..tuples.len() {
            let Tuple { key, payload } = tuples[position];
            rows[position] = payload.into() as u32;
            // Written each time, and kept only if the key is new.
            starts[groups] = position as u32;
            tuples[groups] = Tuple { key, payload: (groups as u32).into() };
            groups += usize::from(last.replace(key) != Some(key));
        }
        starts[groups] = tuples.len() as u32;
        Ok((&tuples[..groups], Self { starts, rows }))
    }
}
