//! The bucket-chained hash table of one partition (Manegold et al., 2002).
//!
//! Nodes are numbered from 1. `heads[bucket]` is the last node that fell into a bucket, each node
//! links to the one before it, and 0 ends a chain. Numbers are `u16`, which halves the cache that
//! the heads take and lets them index the arrays without a bounds check.

use core::mem;

use super::walk::{Chains, Walk};
use super::{Index, Sink};
use crate::partition::Radix;
use crate::register::{Held, computed, each};
use crate::unroll::with_factor;
use crate::{Buffer, Context, Factor, Key, Result, Tuple};

const SLOTS: usize = 1 << u16::BITS;

/// Past this, walking a chain for every probe costs more than a binary search.
const MAX_CHAIN: u8 = 32;

/// A key, a payload and a link. Side by side, they cost a probe one cache miss instead of two.
type Node<K> = [K; 3];

/// A worker's memory for one table after another. A table touches only as much as it needs.
pub(super) struct ChainedTable<K> {
    nodes: Buffer<[Node<K>; SLOTS]>,
    heads: Buffer<[u16; SLOTS]>,
    /// The length of the chain from each node on.
    depths: Buffer<[u8; SLOTS]>,
    len: usize,
    radix: Radix<K>,
    walk: Walk<K>,
}

impl<K: Key> ChainedTable<K> {
    pub(super) const CAPACITY: usize = SLOTS - 1;
    /// What a tuple takes in the cache: its node and about four heads.
    pub(super) const TUPLE_BYTES: usize = size_of::<Node<K>>() + 8;

    pub(super) fn new(context: &Context<'_>) -> Result<Self> {
        let memory = context.memory();
        Ok(Self {
            nodes: memory.buffer(1)?,
            heads: memory.buffer(1)?,
            depths: memory.buffer(1)?,
            len: 0,
            radix: Radix::new(0, 0),
            walk: Walk::new(context)?,
        })
    }

    /// Chains `rows` tuples by the bits of their hash after `used_bits`. Returns `false` if they
    /// are too many, or a chain is too long, for the table to be of use.
    #[must_use]
    pub(super) fn build<'a>(
        &mut self,
        fragments: impl Iterator<Item = &'a [Tuple<K>]>,
        rows: usize,
        used_bits: u32,
        factor: Factor,
    ) -> bool {
        if rows > Self::CAPACITY {
            return false;
        }
        let bits = (rows * 3).max(1).ilog2() + 1;
        self.radix = Radix::new(used_bits, bits.min(Radix::<K>::MAX_BITS));
        let (nodes, heads, depths) = (&mut self.nodes[0], &mut self.heads[0], &mut self.depths[0]);
        heads[..self.radix.fanout()].fill(0);
        let kernel = with_factor!(factor, UNROLL => chain::<K, UNROLL>);
        self.len = 0;
        for fragment in fragments {
            kernel(fragment, self.len + 1, self.radix, heads, nodes);
            self.len += fragment.len();
        }
        // An empty bucket leads to node 0. Given the key of a real node, whose bucket is not empty,
        // it matches no probe that comes to it, and needs no test of its own.
        (nodes[0], depths[0]) = (nodes[1], 0);
        (1..=self.len).all(|number| {
            depths[number] = depths[nodes[number][2].into() as usize % SLOTS] + 1;
            depths[number] <= MAX_CHAIN
        })
    }
}

/// Makes `tuples` the nodes from number `first` on. All buckets of a group are computed before any
/// is written.
#[inline(never)]
fn chain<K: Key, const UNROLL: usize>(
    tuples: &[Tuple<K>],
    first: usize,
    radix: Radix<K>,
    heads: &mut [u16; SLOTS],
    nodes: &mut [Node<K>; SLOTS],
) {
    let (groups, rest) = tuples.as_chunks::<UNROLL>();
    let (node_groups, _) = nodes[first..].as_chunks_mut::<UNROLL>();
    let mut number = first;
    for (group, nodes) in groups.iter().zip(node_groups) {
        let buckets = each(group, |tuple| computed(radix.bin(tuple.key)));
        let held = each(group, Held::load);
        for index in 0..UNROLL {
            let link = mem::replace(&mut heads[buckets[index] % SLOTS], number as u16);
            let [tuple @ .., node_link] = &mut nodes[index];
            held[index].store(bytemuck::must_cast_mut(tuple));
            *node_link = u32::from(link).into();
            number += 1;
        }
    }
    if !rest.is_empty() {
        chain::<K, 1>(rest, number, radix, heads, nodes);
    }
}

impl<K: Key> Index<K> for ChainedTable<K> {
    fn find(&mut self, probes: &[Tuple<K>], matches: &mut dyn Sink<K>) -> Result<()> {
        if self.len == 0 {
            return Ok(());
        }
        let view = View { radix: self.radix, nodes: &self.nodes[0], heads: &self.heads[0] };
        self.walk.run(probes, view, matches)
    }
}

#[derive(Clone, Copy)]
struct View<'a, K> {
    radix: Radix<K>,
    nodes: &'a [Node<K>; SLOTS],
    heads: &'a [u16; SLOTS],
}

impl<K: Key> Chains<K> for View<'_, K> {
    #[inline(always)]
    fn bucket(self, key: K) -> u32 {
        self.radix.bin(key) as u32
    }

    #[inline(always)]
    fn head(self, bucket: usize) -> u32 {
        self.heads[bucket % SLOTS].into()
    }

    #[inline(always)]
    fn node(self, node: usize) -> (Tuple<K>, u32) {
        let [key, payload, link] = self.nodes[node % SLOTS];
        (Tuple { key, payload }, link.into() as u32)
    }
}
