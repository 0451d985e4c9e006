//! The nested-loop join, NLJ: each probe against 64 keys at a time, block by block of the cache.

use super::Job;
use crate::join::index::{Lookup, probe_all};
use crate::join::pairs::Pairs;
use crate::vector::{Vector, first_bits, ones, vectorise};
use crate::{Isa, Key, Result, Tuple};

/// The groups of keys that a batch of probes goes through while they are in the L1 cache.
const BLOCK_GROUPS: usize = 32;

pub(super) fn join<K: Key>(job: Job<'_, '_, K>) -> Result<()> {
    let tuples = job.build.to_buffer(job.context)?;
    let mut keys = job.context.memory().buffer::<[K; 64]>(tuples.len().div_ceil(64))?;
    keys.as_flattened_mut().iter_mut().zip(&*tuples).for_each(|(key, tuple)| *key = tuple.key);
    probe_all(
        &Blocks { keys: &keys, tuples: &tuples },
        job.probe,
        job.outputs,
        job.context,
        "probe",
    )
}

struct Blocks<'a, K> {
    keys: &'a [[K; 64]],
    tuples: &'a [Tuple<K>],
}

impl<K: Key> Blocks<'_, K> {
    #[inline(always)]
    fn look_up_with(
        &self,
        vector: impl Vector,
        probes: &[Tuple<K>],
        pairs: &mut Pairs<'_, K>,
    ) -> Result<()> {
        for (keys, tuples) in
            self.keys.chunks(BLOCK_GROUPS).zip(self.tuples.chunks(BLOCK_GROUPS * 64))
        {
            for probes in probes.chunk_by(|a, b| a.key == b.key) {
                let key = probes[0].key;
                for (keys, tuples) in keys.iter().zip(tuples.chunks(64)) {
                    match vector.between(keys, key, key) & first_bits(tuples.len()) {
                        u64::MAX => pairs.push_product(probes, tuples)?,
                        mask => {
                            for index in ones(mask) {
                                pairs.push_product(probes, &tuples[index..=index])?;
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl<K: Key> Lookup<K> for Blocks<'_, K> {
    fn look_up(&self, isa: Isa, probes: &[Tuple<K>], pairs: &mut Pairs<'_, K>) -> Result<()> {
        vectorise!(isa, |vector| self.look_up_with(vector, probes, pairs))
    }
}
