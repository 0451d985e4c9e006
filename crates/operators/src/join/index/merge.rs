//! The merge step of a sort-merge join.

use core::hint::select_unpredictable;

use bytemuck::Zeroable;

use super::sorted::{gallop, run_at};
use super::{Lookup, marker};
use crate::join::batch::BATCH_ROWS;
use crate::join::pairs::Pairs;
use crate::prefetch::{read_ahead, read_ahead_by};
use crate::sort::{all_neighbours, ascends};
use crate::vector::{Vector, vectorise};
use crate::{Isa, Key, Result, Tuple};

/// The probes that a build tuple is compared with at once.
const LANES: usize = 16;
/// With more build tuples than this to a probe, skipping them is quicker than comparing them.
const MAX_COMPARED: usize = 4;

/// Build tuples in key order. The probes should be in order too, or each batch is sorted first.
pub(in crate::join) struct Merge<'a, K>(pub(in crate::join) &'a [Tuple<K>]);

impl<K: Key> Lookup<K> for Merge<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        if !vectorise!(isa, |vector| ascends(vector, probes)) {
            return self.look_up_unsorted(isa, probes, pairs);
        }
        let Some((first, last)) = probes.first().zip(probes.last()) else { return Ok(()) };
        let rest = &self.0[self.0.partition_point(|tuple| tuple.key < first.key)..];
        let window = &rest[..gallop(rest, |tuple| tuple.key <= last.key)];
        if window.len() > MAX_COMPARED * probes.len()
            || !vectorise!(isa, |vector| is_plain(vector, window))
        {
            return merge_runs(window, probes, pairs);
        }
        vectorise!(isa, |vector| merge_distinct(vector, window, probes, pairs))
    }
}

impl<K: Key> Merge<'_, K> {
    #[cold]
    fn look_up_unsorted(&self, isa: Isa, probes: &[Tuple<K>], to: &mut Pairs<'_, K>) -> Result<()> {
        let sorted = &mut [Tuple::zeroed(); BATCH_ROWS][..probes.len()];
        sorted.copy_from_slice(probes);
        sorted.sort_unstable_by_key(|tuple| tuple.key);
        self.look_up(isa, sorted, to)
    }
}

/// Whether the keys are distinct, and no payload is the marker.
#[inline(always)]
fn is_plain<K: Key>(vector: impl Vector, sorted: &[Tuple<K>]) -> bool {
    sorted.first().is_none_or(|first| first.payload != marker())
        && all_neighbours(vector, sorted, |key, next| {
            (key != next.key) & (next.payload != marker())
        })
}

/// Compares each build tuple with all the probes of a group, so that there is one unpredictable
/// branch for the group and not one for each key.
#[inline(always)]
fn merge_distinct<K: Key>(
    vector: impl Vector,
    mut build: &[Tuple<K>],
    probes: &[Tuple<K>],
    pairs: &mut Pairs<'_, K>,
) -> Result<()> {
    let ((groups, rest), [lefts, rights]) = (probes.as_chunks::<LANES>(), pairs.candidates()?);
    let sides = lefts.as_chunks_mut::<LANES>().0.iter_mut().zip(rights.as_chunks_mut().0);
    for (group, (lefts, rights)) in groups.iter().zip(sides) {
        // The next batch is read at full speed when it is checked, so it must be here by then.
        read_ahead_by(group, BATCH_ROWS * size_of::<Tuple<K>>());
        let (halves, mut partners) = (group.as_chunks().0, [marker(); LANES]);
        let ([low_keys, low], [high_keys, high]) =
            (vector.unzip(&halves[0]), vector.unzip(&halves[1]));
        let keys = [low_keys, high_keys];
        let keys = keys.as_flattened();
        lefts.copy_from_slice([low, high].as_flattened());
        while let Some((tuple, later)) = build.split_first() {
            read_ahead(tuple);
            for lane in 0..LANES {
                partners[lane] =
                    select_unpredictable(keys[lane] == tuple.key, tuple.payload, partners[lane]);
            }
            // The next group may begin with the last key of this one.
            if tuple.key >= group[LANES - 1].key {
                break;
            }
            build = later;
        }
        *rights = partners;
    }
    let rows = probes.len() - rest.len();
    pairs.keep(vector, rows, &pairs.candidates_with(vector, rows, marker()));
    merge_runs(build, rest, pairs)
}

/// Takes any keys, and skips over what lies between them in logarithmic time.
fn merge_runs<K: Key>(
    mut build: &[Tuple<K>],
    probes: &[Tuple<K>],
    pairs: &mut Pairs<'_, K>,
) -> Result<()> {
    for probes in probes.chunk_by(|a, b| a.key == b.key) {
        let key = probes[0].key;
        build = &build[gallop(build, |tuple| tuple.key < key)..];
        let run = run_at(build, key);
        pairs.push_product(probes, run)?;
        build = &build[run.len()..];
    }
    Ok(())
}
