//! Splits tuples in two without a second buffer.

use crate::vector::{Vector, first_bits, ones, vectorise};
use crate::{Isa, Key, Tuple};

/// Moves the tuples for which `measure(key) <= limit` to the front, and returns their number.
pub(crate) fn split_in_place<K: Key>(
    isa: Isa,
    tuples: &mut [Tuple<K>],
    measure: impl Fn(K) -> K + Copy,
    limit: K,
) -> usize {
    vectorise!(isa, |vector| split(vector, tuples, measure, limit))
}

/// Two pointers move towards each other, 64 tuples at a time. Both groups are tested whole before
/// any of their tuples is swapped, so no load waits for the outcome of the one before, in an
/// enclave or out, and there is no branch on a key.
#[inline(always)]
fn split<K: Key>(
    vector: impl Vector,
    tuples: &mut [Tuple<K>],
    measure: impl Fn(K) -> K + Copy,
    limit: K,
) -> usize {
    let (mut front, mut back) = (0, tuples.len());
    // The tuples of the first and the last unfinished group that are on the wrong side.
    let (mut in_front, mut in_back) = (None, None);
    while back - front >= 128 {
        let (head, rest) = tuples[front..back].split_first_chunk_mut::<64>().expect("128 are left");
        let tail = rest.last_chunk_mut::<64>().expect("128 are left");
        let mut a = match in_front {
            Some(mask) => mask,
            None => !belong_in_front(vector, head, measure, limit),
        };
        let mut b = match in_back {
            Some(mask) => mask,
            None => belong_in_front(vector, tail, measure, limit),
        };
        for _ in 0..u64::count_ones(a).min(u64::count_ones(b)) {
            core::mem::swap(
                &mut head[a.trailing_zeros() as usize % 64],
                &mut tail[b.trailing_zeros() as usize % 64],
            );
            (a, b) = (a & (a - 1), b & (b - 1));
        }
        (in_front, in_back) = ((a != 0).then_some(a), (b != 0).then_some(b));
        front += if a == 0 { 64 } else { 0 };
        back -= if b == 0 { 64 } else { 0 };
    }

    let mut cut = front;
    for start in (front..back).step_by(64) {
        let group = &tuples[start..back.min(start + 64)];
        for index in ones(belong_in_front(vector, group, measure, limit)) {
            tuples.swap(cut, start + index);
            cut += 1;
        }
    }
    cut
}

#[inline(always)]
fn belong_in_front<K: Key>(
    vector: impl Vector,
    group: &[Tuple<K>],
    measure: impl Fn(K) -> K,
    limit: K,
) -> u64 {
    let mut measures = [limit; 64];
    for (measured, tuple) in measures.iter_mut().zip(group) {
        *measured = measure(tuple.key);
    }
    vector.between(&measures, K::zeroed(), limit) & first_bits(group.len())
}
