//! Collects single matches into chunks for a sink.

use super::Sink;
use super::sink::BATCH_ROWS;
use crate::vector::Vector;
use crate::{Buffer, Key, Memory, Result, Tuple};

/// Past this many matches, one call for them all is cheaper than listing them.
const MAX_LISTED: usize = 32;

/// A worker's memory for [`Pairs`].
pub(super) struct PairBuffer<K>(Buffer<[[K; BATCH_ROWS]; 2]>);

impl<K: Key> PairBuffer<K> {
    pub(super) fn new(memory: &Memory) -> Result<Self> {
        Ok(Self(memory.buffer(1)?))
    }

    #[inline(always)]
    pub(super) fn to<'a>(&'a mut self, sink: &'a mut dyn Sink<K>) -> Pairs<'a, K> {
        let [lefts, rights] = &mut self.0[0];
        Pairs { lefts, rights, len: 0, sink }
    }
}

/// Matches on their way to a sink. The last of them arrive with [`flush`](Self::flush).
pub(super) struct Pairs<'a, K> {
    lefts: &'a mut [K; BATCH_ROWS],
    rights: &'a mut [K; BATCH_ROWS],
    len: usize,
    pub(super) sink: &'a mut dyn Sink<K>,
}

impl<K: Key> Pairs<'_, K> {
    #[inline(always)]
    pub(super) fn push(&mut self, left: K, right: K) -> Result<()> {
        if self.len == BATCH_ROWS {
            self.flush()?;
        }
        (self.lefts[self.len % BATCH_ROWS], self.rights[self.len % BATCH_ROWS]) = (left, right);
        self.len += 1;
        Ok(())
    }

    /// Adds the pairs that `mask` selects.
    #[inline(always)]
    pub(super) fn push_masked(
        &mut self,
        vector: impl Vector,
        mask: u64,
        lefts: &[K; 64],
        rights: &[K; 64],
    ) -> Result<()> {
        if self.len > BATCH_ROWS - 64 {
            self.flush()?;
        }
        vector.compress(mask, lefts, self.lefts[self.len..].first_chunk_mut().expect("made room"));
        vector.compress(
            mask,
            rights,
            self.rights[self.len..].first_chunk_mut().expect("made room"),
        );
        self.len += mask.count_ones() as usize;
        Ok(())
    }

    /// Adds every pair of a left and a right tuple.
    #[inline(always)]
    pub(super) fn push_product(&mut self, lefts: &[Tuple<K>], rights: &[Tuple<K>]) -> Result<()> {
        if lefts.len() * rights.len() > MAX_LISTED {
            return self.sink.product(lefts, rights);
        }
        for right in rights {
            for left in lefts {
                self.push(left.payload, right.payload)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn flush(&mut self) -> Result<()> {
        let len = core::mem::take(&mut self.len);
        self.sink.pairs(&self.lefts[..len], &self.rights[..len])
    }
}
