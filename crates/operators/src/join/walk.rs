//! Follows the chains of a hash table for a batch of probes at once.

use super::Sink;
use super::sink::BATCH_ROWS;
use crate::register::computed;
use crate::vector::{Vector, first_bits, vectorise};
use crate::{Buffer, Context, Isa, Key, Result, Tuple};

/// A hash table whose buckets are chains of numbered nodes. Any number must be safe to pass.
pub(super) trait Chains<K>: Copy {
    fn bucket(self, key: K) -> u32;

    /// The first node of `bucket`. Even an empty one has a node, which matches none of its probes.
    fn head(self, bucket: usize) -> u32;

    /// A node's tuple, and the next node or 0.
    fn node(self, node: usize) -> (Tuple<K>, u32);
}

/// Advances all probes one step along their chains, then those that have further to go, and so on.
///
/// Following one chain at a time would mispredict its end for most probes. Appending each match
/// without a branch would make every store's address depend on the loads before it, which an
/// enclave serialises. So a step first only loads, into fixed places, and then sorts out the
/// results 64 at a time.
pub(super) struct Walk<K> {
    isa: Isa,
    keys_and_payloads: Buffer<[K; BATCH_ROWS]>,
    nodes: Buffer<[u32; BATCH_ROWS]>,
}

impl<K: Key> Walk<K> {
    pub(super) fn new(context: &Context<'_>) -> Result<Self> {
        let memory = context.memory();
        Ok(Self {
            isa: context.isa(),
            keys_and_payloads: memory.buffer(6)?,
            nodes: memory.buffer(1)?,
        })
    }

    /// Reports the matches of at most [`BATCH_ROWS`] probes.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        probes: &[Tuple<K>],
        chains: impl Chains<K>,
        matches: &mut dyn Sink<K>,
    ) -> Result<()> {
        vectorise!(self.isa, |vector| self.run_with(vector, probes, chains, matches))
    }

    #[inline(always)]
    fn run_with(
        &mut self,
        vector: impl Vector,
        probes: &[Tuple<K>],
        chains: impl Chains<K>,
        matches: &mut dyn Sink<K>,
    ) -> Result<()> {
        let ([keys, payloads, found_keys, found_payloads, lefts, rights], [nodes]) =
            (&mut *self.keys_and_payloads, &mut *self.nodes)
        else {
            unreachable!("`new` made these arrays")
        };
        let mut live = probes.len();
        for (index, probe) in (0..BATCH_ROWS).zip(probes) {
            (keys[index], payloads[index]) = (probe.key, probe.payload);
            nodes[index] = chains.bucket(probe.key);
        }
        // `computed` rules out gather instructions, which microcode against Downfall has made
        // slower than plain loads on the first SGXv2 servers.
        by_eights(live, |index| nodes[index] = chains.head(computed(nodes[index] as usize)));

        while live > 0 {
            by_eights(live, |index| {
                let (tuple, next) = chains.node(computed(nodes[index] as usize));
                (found_keys[index], found_payloads[index]) = (tuple.key, tuple.payload);
                nodes[index] = next;
            });

            let (mut matched, mut continuing) = (0, 0);
            for start in (0..live).step_by(64) {
                let in_use = first_bits(live - start);
                let hits = in_use & vector.equal(group(keys, start), group(found_keys, start));
                let more = in_use & vector.between(group(nodes, start), 1, u32::MAX);
                vector.compress(hits, group(payloads, start), group_mut(lefts, matched));
                vector.compress(hits, group(found_payloads, start), group_mut(rights, matched));
                vector.compress(more, &{ *group(keys, start) }, group_mut(keys, continuing));
                vector.compress(
                    more,
                    &{ *group(payloads, start) },
                    group_mut(payloads, continuing),
                );
                vector.compress(more, &{ *group(nodes, start) }, group_mut(nodes, continuing));
                matched += hits.count_ones() as usize;
                continuing += more.count_ones() as usize;
            }
            matches.pairs(&lefts[..matched], &rights[..matched])?;
            live = continuing;
        }
        Ok(())
    }
}

/// Visits `0..len` and up to seven more indices of a batch, in an unrolled loop.
#[inline(always)]
fn by_eights(len: usize, mut visit: impl FnMut(usize)) {
    for eight in 0..len.min(BATCH_ROWS).div_ceil(8) {
        for index in 0..8 {
            visit(eight % (BATCH_ROWS / 8) * 8 + index);
        }
    }
}

#[inline(always)]
fn group<T>(values: &[T; BATCH_ROWS], start: usize) -> &[T; 64] {
    values[start..].first_chunk().expect("a group starts no later than the last one")
}

#[inline(always)]
fn group_mut<T>(values: &mut [T; BATCH_ROWS], start: usize) -> &mut [T; 64] {
    values[start..].first_chunk_mut().expect("a group starts no later than the last one")
}
