//! Collects single matches into chunks for a sink.

use super::Sink;
use super::batch::{BATCH_ROWS, BatchMask, count, mask_between};
use crate::vector::{Vector, first_bits, positions};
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

    /// For each of up to 64 rows, adds a pair of its left payload with each of its eight right ones
    /// that its mask selects.
    #[inline(always)]
    pub(super) fn push_eights<'r>(
        &mut self,
        vector: impl Vector,
        rows: impl ExactSizeIterator<Item = (K, &'r [K; 8], u8)>,
    ) -> Result<()> {
        if self.len + 8 * rows.len() > BATCH_ROWS {
            self.flush()?;
        }
        let (lefts, rights, mut len) = (&mut *self.lefts, &mut *self.rights, self.len);
        for (left, candidates, mask) in rows {
            assert!(len <= BATCH_ROWS - 8);
            lefts[len..][..8].fill(left);
            vector.compress_eight(
                mask,
                candidates,
                rights[len..].first_chunk_mut().expect("checked"),
            );
            len += mask.count_ones() as usize;
        }
        self.len = len;
        Ok(())
    }

    /// Room for one candidate pair for each probe of a batch, left and right. A lookup fills it in
    /// order, and then says which to [`keep`](Self::keep). Appending each match as it is found
    /// would make the address of every store depend on the loads before it, which an enclave
    /// serialises.
    #[inline(always)]
    pub(super) fn candidates(&mut self) -> Result<[&mut [K; BATCH_ROWS]; 2]> {
        self.flush()?;
        Ok([self.lefts, self.rights])
    }

    /// Marks those of the first `rows` candidates whose right payload is `payload`.
    #[inline(always)]
    pub(super) fn candidates_with(
        &self,
        vector: impl Vector,
        rows: usize,
        payload: K,
    ) -> BatchMask {
        mask_between(vector, self.rights, rows, payload, payload)
    }

    /// Makes pairs of the first `rows` candidates, except those in `misses`.
    #[inline(always)]
    pub(super) fn keep(&mut self, vector: impl Vector, rows: usize, misses: &BatchMask) {
        const FEW: usize = BATCH_ROWS / 16;
        let missed = count(misses);
        if missed <= FEW.min(rows / 16) {
            self.len = rows;
            if missed > 0 {
                // The order is free, so each hole is filled with the last pair.
                let (mut holes, lefts, rights) =
                    ([0; FEW + 64], &mut *self.lefts, &mut *self.rights);
                positions(vector, misses, 0, &mut holes);
                for (&hole, last) in holes[..missed].iter().zip(rows - missed..rows).rev() {
                    let (hole, last) = (hole as usize % BATCH_ROWS, last % BATCH_ROWS);
                    (lefts[hole], rights[hole]) = (lefts[last], rights[last]);
                }
                self.len -= missed;
            }
            return;
        }
        for (start, misses) in (0..rows).step_by(64).zip(misses) {
            let hits = !misses & first_bits(rows - start);
            for side in [&mut *self.lefts, &mut *self.rights] {
                let group = *side[start..].first_chunk().expect("a batch is whole groups");
                vector.compress(
                    hits,
                    &group,
                    side[self.len..].first_chunk_mut().expect("as above"),
                );
            }
            self.len += hits.count_ones() as usize;
        }
    }

    #[inline(always)]
    pub(super) fn flush(&mut self) -> Result<()> {
        match core::mem::take(&mut self.len) {
            0 => Ok(()),
            len => self.sink.pairs(&self.lefts[..len], &self.rights[..len]),
        }
    }
}
