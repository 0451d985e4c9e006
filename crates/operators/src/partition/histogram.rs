//! Counts the tuples of each partition.

use super::Radix;
use crate::prefetch::read_ahead;
use crate::register::{computed, each};
use crate::unroll::with_factor;
#[cfg(target_arch = "x86_64")]
use crate::vector::{Avx512, Vector};
use crate::{Isa, Key, Tuple, Unroll};

/// Adds the tuples of each bin to its entry in `counts`.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn histogram<K: Key>(
    isa: Isa,
    unroll: Unroll,
    tuples: &[Tuple<K>],
    radix: Radix<K>,
    counts: &mut [u32],
) {
    #[cfg(target_arch = "x86_64")]
    if let (Some(avx512), Some(factor)) = (Avx512::new(isa), unroll.vector_histogram)
        && radix.fanout() <= 1 << 16
    {
        let kernel = with_factor!(factor, UNROLL => count_vectors::<K, UNROLL>);
        return kernel(avx512, tuples, radix, counts);
    }
    with_factor!(unroll.histogram, UNROLL => count::<K, UNROLL>(tuples, radix, counts));
}

/// All bins of a group are computed before any is incremented: in an enclave a load waits for the
/// address of every earlier store, so alternating the two would serialise the loop.
#[inline(never)]
fn count<K: Key, const UNROLL: usize>(tuples: &[Tuple<K>], radix: Radix<K>, counts: &mut [u32]) {
    assert!(counts.len() >= radix.fanout());
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    for group in groups {
        read_ahead(group);
        for bin in each(group, |tuple| computed(radix.bin(tuple.key))) {
            // SAFETY: a bin is below the fanout, which `counts` was checked to cover.
            unsafe { *counts.get_unchecked_mut(bin) += 1 };
        }
    }
    for tuple in rest {
        counts[radix.bin(tuple.key)] += 1;
    }
}

/// Like [`count`], with eight bins to a vector register, so that a group can be far larger than the
/// general registers allow. A bin must fit in 16 bits.
#[cfg(target_arch = "x86_64")]
fn count_vectors<K: Key, const UNROLL: usize>(
    avx512: Avx512,
    tuples: &[Tuple<K>],
    radix: Radix<K>,
    counts: &mut [u32],
) {
    use crate::register::{computed_vector, without_loop};

    let (groups, _) = tuples.as_chunks::<8>().0.as_chunks::<UNROLL>();
    count::<K, 1>(&tuples[groups.len() * UNROLL * 8..], radix, counts);
    avx512.enable(
        #[inline(always)]
        move || {
            assert!(counts.len() >= radix.fanout());
            for group in groups {
                read_ahead(group);
                let vectors = each(
                    group,
                    #[inline(always)]
                    |tuples| radix.bins(avx512, tuples),
                );
                without_loop(
                    vectors,
                    #[inline(always)]
                    |vector| {
                        // Or all lanes are taken out at once, and spill from the general registers.
                        let bins: [u16; 8] = bytemuck::must_cast(computed_vector(vector));
                        // A register for each: increments that all go through one are ten times slower on Zen 5.
                        for bin in each(&bins, |&bin| computed(bin.into())) {
                            // SAFETY: as in `count`.
                            unsafe { *counts.get_unchecked_mut(bin) += 1 };
                        }
                    },
                );
            }
        },
    );
}
