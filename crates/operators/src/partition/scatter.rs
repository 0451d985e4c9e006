//! Copies each tuple to the next free position of its partition.

use super::Radix;
use crate::register::{Held, computed, each};
use crate::{Key, Tuple};

/// Writes each tuple to `output[cursors[bin]]`, and advances that cursor.
///
/// A group takes three steps, so that no load follows a store whose address is still unknown:
/// load the tuples, advance their cursors, store the tuples.
///
/// If the input has changed since its histogram was taken, a partition can run into the next one,
/// which shows in the final cursors. If it would run out of `output`, this returns `None`.
#[inline(never)]
pub(crate) fn scatter<K: Key, const UNROLL: usize>(
    tuples: &[Tuple<K>],
    radix: Radix<K>,
    cursors: &mut [u32],
    output: &mut [Tuple<K>],
) -> Option<()> {
    assert!(cursors.len() >= radix.fanout());
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    for group in groups {
        let bins = each(group, |tuple| computed(radix.bin(tuple.key)));
        let held = each(group, Held::load);
        let positions = each(&bins, |&bin| {
            // SAFETY: a bin is below the fanout, which `cursors` was checked to cover.
            let cursor = unsafe { cursors.get_unchecked_mut(bin) };
            core::mem::replace(cursor, cursor.wrapping_add(1)) as usize
        });
        for (tuple, position) in held.into_iter().zip(positions) {
            tuple.store(output.get_mut(position)?);
        }
    }
    if rest.is_empty() { Some(()) } else { scatter::<K, 1>(rest, radix, cursors, output) }
}
