//! The index nested-loop join, INL, and its B+-tree.

use alloc::vec::Vec;
use core::ptr;

use super::Job;
use crate::join::index::{Lookup, probe_all, run_at};
use crate::join::pairs::Pairs;
use crate::join::{Algorithm, Output};
use crate::prefetch::prefetch;
use crate::sort::ordered;
use crate::source::Resident;
use crate::vector::{Vector, vectorise};
use crate::{Buffer, Context, Error, Input, Isa, Key, Result, Tuple};

/// With 32-bit keys, a node and a leaf are one cache line each.
const NODE_KEYS: usize = 16;
const LEAF_TUPLES: usize = 8;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    probe_all(&BTree::new(job.build, job.context)?, job.probe, job.outputs, job.context, "probe")
}

/// A B+-tree over tuples, built once and used for any number of joins.
///
/// Name it both as a side of the join and as its algorithm. For an inner join it can be either
/// side. The other kinds look up their left side in their right, so there it saves time only on
/// the right.
///
/// ```
/// use sealstone_operators::join::BTree;
/// use sealstone_operators::{Context, Join, Tuple};
///
/// let customers = Tuple::from_keys(&[30_u32, 10, 20]);
/// let tree = BTree::new(&customers, &Context::default())?;
/// for (orders, matches) in [([10, 10], 2), ([20, 40], 1)] {
///     let orders = Tuple::from_keys(&orders);
///     assert_eq!(Join::new(&orders, tree.tuples()).algorithm(&tree).count()?, matches);
/// }
/// # Ok::<(), sealstone_operators::Error>(())
/// ```
pub struct BTree<'a, K> {
    tuples: Resident<'a, Tuple<K>>,
    /// From the root down. A node has the greatest key under each child, but `K::MAX` for the last
    /// child of its level and beyond. Children are found by arithmetic, so there are no pointers.
    levels: Vec<Buffer<[K; NODE_KEYS]>>,
}

impl<'a, K: Key> BTree<'a, K> {
    /// Builds the tree, in parallel. A slice that is in key order already is not copied.
    pub fn new(tuples: impl Into<Input<'a, Tuple<K>>>, context: &Context<'_>) -> Result<Self> {
        let tuples = tuples.into();
        Error::check_rows(tuples.len())?;
        let tuples = ordered(tuples, context)?;
        let _phase = context.phase(0, "build");
        let (mut levels, mut child_rows) = (Vec::new(), LEAF_TUPLES);
        while child_rows < tuples.len() {
            let children = tuples.len().div_ceil(child_rows);
            let mut nodes =
                context.memory().buffer::<[K; NODE_KEYS]>(children.div_ceil(NODE_KEYS))?;
            for (key, child) in nodes.as_flattened_mut().iter_mut().zip(1..) {
                *key = if child < children { tuples[child * child_rows - 1].key } else { K::MAX };
            }
            levels.insert(0, nodes);
            child_rows *= NODE_KEYS;
        }
        Ok(Self { tuples, levels })
    }

    /// The tuples, in key order.
    pub fn tuples(&self) -> &[Tuple<K>] {
        &self.tuples
    }

    fn holds(&self, side: Input<'_, Tuple<K>>) -> bool {
        side.as_slice().is_some_and(|side| ptr::eq(side, self.tuples()))
    }

    /// A group descends level by level, prefetching its next nodes, so that its misses overlap.
    #[inline(always)]
    fn look_up_with(
        &self,
        vector: impl Vector,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        let tuples = self.tuples();
        for probes in probes.chunks(64) {
            let mut children = [0; 64];
            for (depth, nodes) in self.levels.iter().enumerate() {
                let (below, stride) = match self.levels.get(depth + 1) {
                    Some(nodes) => (nodes.as_ptr().cast::<u8>(), size_of::<[K; NODE_KEYS]>()),
                    None => (tuples.as_ptr().cast(), size_of::<[Tuple<K>; LEAF_TUPLES]>()),
                };
                let nodes = &**nodes;
                for (child, probe) in children.iter_mut().zip(probes) {
                    *child = *child * NODE_KEYS + vector.rank(&nodes[*child], probe.key);
                    prefetch(below.wrapping_add(*child * stride));
                }
            }
            for (place, probe) in children.iter_mut().zip(probes) {
                let rest = &tuples[*place * LEAF_TUPLES..];
                let is_less = |tuple: &Tuple<K>| usize::from(tuple.key < probe.key);
                *place = *place * LEAF_TUPLES
                    + match rest.first_chunk::<LEAF_TUPLES>() {
                        Some(leaf) => leaf.iter().map(is_less).sum::<usize>(),
                        None => rest.iter().map(is_less).sum(),
                    };
                prefetch(tuples.as_ptr().wrapping_add(*place + 1));
            }
            for (&place, probe) in children.iter().zip(probes) {
                pairs.push_product(&[*probe], run_at(&tuples[place..], probe.key))?;
            }
        }
        Ok(())
    }
}

impl<K: Key> Lookup<K> for BTree<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        vectorise!(isa, |vector| self.look_up_with(vector, probes, pairs))
    }
}

impl<K: Key> Algorithm<K> for BTree<'_, K> {
    fn builds_left(&self, left: Input<'_, Tuple<K>>, _right: Input<'_, Tuple<K>>) -> bool {
        self.holds(left)
    }

    /// If `build` is not this tree's tuples, it gets a tree of its own.
    fn join(
        &self,
        build: Input<'_, Tuple<K>>,
        probe: Input<'_, Tuple<K>>,
        outputs: &mut [Output<'_, K>],
        context: &Context<'_>,
    ) -> Result<()> {
        if self.holds(build) {
            probe_all(self, probe, outputs, context, "probe")
        } else {
            super::Method::IndexNestedLoop.join(build, probe, outputs, context)
        }
    }
}
