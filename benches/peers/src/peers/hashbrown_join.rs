//! A parallel join on hashbrown's maps, which keep their memory from one run to the next.
//!
//! The build side is in one map, or sharded by hash so that all threads can build. If keys repeat, a
//! map leads to a chain of build rows.

use std::hash::{BuildHasher, Hash};

use anyhow::Result;
use foldhash::fast::FixedState;
use hashbrown::HashMap;
use rayon::prelude::*;
use sealstone_operators::Key;

use crate::contest::Run;
use crate::task::Task;

const CHUNK_ROWS: usize = 1 << 16;

#[derive(Default)]
struct Shard<K> {
    /// A payload if the keys are distinct, and otherwise a position in `chains`.
    map: HashMap<K, K, FixedState>,
    /// A payload, and the position of the next.
    chains: Vec<(K, Option<u32>)>,
}

#[inline]
fn shard_of<K: Hash>(key: K, shards: usize) -> usize {
    // The map itself uses the lowest and the highest bits of the same hash.
    let middle = (FixedState::default().hash_one(key) >> 32) as u16;
    (usize::from(middle) * shards) >> 16
}

impl<K: Key + Hash> Shard<K> {
    fn fill(&mut self, tuples: impl Iterator<Item = (K, K)>, distinct: bool) {
        self.map.clear();
        self.chains.clear();
        for (key, payload) in tuples {
            if distinct {
                self.map.insert(key, payload);
            } else {
                let next = self.map.insert(key, (self.chains.len() as u32).into());
                self.chains.push((payload, next.map(|next| next.into() as u32)));
            }
        }
    }

    #[inline]
    fn for_each_match(&self, key: K, mut visit: impl FnMut(K)) {
        let Some(&found) = self.map.get(&key) else { return };
        if self.chains.is_empty() {
            return visit(found);
        }
        let mut next = Some(found.into() as u32);
        while let Some(position) = next {
            let payload;
            (payload, next) = self.chains[position as usize];
            visit(payload);
        }
    }
}

pub(super) fn serve<K: Key + Hash + Default>(
    task: &Task,
    materialise: bool,
    distinct: bool,
) -> Result<()> {
    let (keys, payloads) = (task.read::<K>("build.key")?, task.read::<K>("build.payload")?);
    let (probes, rights) = (task.read::<K>("probe.key")?, task.read::<K>("probe.payload")?);
    let mut all: Vec<Shard<K>> = (0..=task.threads).map(|_| Shard::default()).collect();
    let mut outputs = vec![Vec::new(); probes.len().div_ceil(CHUNK_ROWS)];
    let add = |a: [u64; 3], b: [u64; 3]| [a[0] + b[0], a[1] + b[1], a[2] + b[2]];

    super::answer(&["one map", "sharded"], |variant| {
        let shards = if variant == "sharded" { &mut all[1..] } else { &mut all[..1] };
        let count = shards.len();
        let shard_of = |key| if count == 1 { 0 } else { shard_of(key, count) };
        let join = || {
            shards.par_iter_mut().enumerate().for_each(|(index, shard)| {
                let tuples = keys.iter().copied().zip(payloads.iter().copied());
                shard.fill(tuples.filter(|&(key, _)| shard_of(key) == index), distinct);
            });
            let chunks = probes.par_chunks(CHUNK_ROWS).zip(rights.par_chunks(CHUNK_ROWS));
            let totals = chunks.zip(&mut outputs).map(|((probes, rights), output)| {
                let mut totals = [0; 3];
                output.clear();
                for (&key, &right) in probes.iter().zip(rights) {
                    shards[shard_of(key)].for_each_match(key, |left| {
                        totals = add(totals, [1, left.into(), right.into()]);
                        if materialise {
                            output.push((left, right));
                        }
                    });
                }
                totals
            });
            Ok(totals.reduce(|| [0; 3], add))
        };
        Run::of(join, Vec::from)
    })
}
