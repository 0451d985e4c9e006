//! Spells out the rows that one batch adds to a join.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::sync::atomic::Ordering::Relaxed;

use super::NO_ROW;
use super::index::Hits;
use super::join_table::Shared;
use crate::{Buffer, Result};

/// The rows of a join for one batch, which [`JoinTable::probe`](super::JoinTable::probe) has looked up.
///
/// Pairs come first, and then the left rows that have no right one. Both are in the order of the batch.
pub struct Probe {
    table: Arc<Shared>,
    hits: Hits,
    /// The next hit, and how many of its pairs have been taken.
    hit: usize,
    taken: usize,
    /// A 1 for each row that has had a match, if that matters.
    matched: Buffer<u8>,
    /// The next row that may come alone.
    lone: usize,
    passes: Vec<bool>,
}

/// Clears the flag of each pair of a left and a right row that is no match after all.
type Residual<'a, E> = &'a mut dyn FnMut(&[u32], &[u32], &mut [bool]) -> Result<(), E>;

impl Probe {
    pub(super) fn new(table: Arc<Shared>, hits: Hits, rows: usize) -> Result<Self> {
        let matched = table.index.memory().zeroed(table.kind.lone_left().map_or(0, |_| rows))?;
        Ok(Self { table, hits, hit: 0, taken: 0, matched, lone: 0, passes: Vec::new() })
    }

    /// Writes its next rows to the front of both buffers, and returns their number, which is 0 only at
    /// the end. A left row that comes alone has [`NO_ROW`] in `right`.
    ///
    /// # Panics
    ///
    /// If the buffers are empty, or differ in length.
    pub fn next(&mut self, left: &mut [u32], right: &mut [u32]) -> usize {
        if !self.table.kind.has_pairs() {
            self.match_all();
        }
        let Ok(len) = self.advance::<Infallible>(left, right, None);
        len
    }

    /// As [`next`](Self::next), where a match needs more than equal keys. `residual` gets some pairs of left
    /// and right rows, and clears the flag of each that fails. After an error, rows may be missing.
    ///
    /// ```
    /// use sealstone_operators::Context;
    /// use sealstone_operators::batch::{Column, JoinTable, JoinType};
    ///
    /// // The first visits: those whose patient has no earlier one.
    /// let (patients, days) = ([7_u32, 8, 7], [20, 25, 10]);
    /// let table = JoinTable::new(JoinType::LeftAnti, &[Column::new(&patients)], &Context::default())?;
    /// let (mut left, mut right) = ([0; 64], [0; 64]);
    /// let len = table.probe(&[Column::new(&patients)])?.next_where(&mut left, &mut right, |left, right, passes| {
    ///     for (pair, passes) in passes.iter_mut().enumerate() {
    ///         *passes = days[right[pair] as usize] < days[left[pair] as usize];
    ///     }
    ///     Ok::<_, sealstone_operators::Error>(())
    /// })?;
    /// assert_eq!(left[..len], [1, 2]);
    /// # Ok::<(), sealstone_operators::Error>(())
    /// ```
    pub fn next_where<E>(
        &mut self,
        left: &mut [u32],
        right: &mut [u32],
        mut residual: impl FnMut(&[u32], &[u32], &mut [bool]) -> Result<(), E>,
    ) -> Result<usize, E> {
        self.advance(left, right, Some(&mut residual))
    }

    /// A bound on the rows that one call can give.
    #[cfg(feature = "arrow")]
    pub(crate) fn max_rows(&self) -> usize {
        let pairs = (self.hits.len - self.hit).saturating_mul(if self.table.index.has_repeats() {
            usize::MAX
        } else {
            1
        });
        pairs.max(self.matched.len() - self.lone)
    }

    fn advance<E>(
        &mut self,
        left: &mut [u32],
        right: &mut [u32],
        mut residual: Option<Residual<'_, E>>,
    ) -> Result<usize, E> {
        assert!(
            !left.is_empty() && left.len() == right.len(),
            "the buffers need one length, of at least 1"
        );
        while let mut len @ 1.. = self.candidates(left, right) {
            if let Some(residual) = &mut residual {
                self.passes.clear();
                self.passes.resize(len, true);
                residual(&left[..len], &right[..len], &mut self.passes)?;
                len = keep(&self.passes, left, right);
            }
            self.mark(&left[..len], &right[..len]);
            if self.table.kind.has_pairs() && len > 0 {
                return Ok(len);
            }
        }
        let len = self.lone_rows(left);
        right[..len].fill(NO_ROW);
        Ok(len)
    }

    /// Writes the next pairs whose keys are equal, and returns their number.
    fn candidates(&mut self, left: &mut [u32], right: &mut [u32]) -> usize {
        let (Shared { index, kind, .. }, Hits { rows, groups, len: hits }) =
            (&*self.table, &self.hits);
        if !index.has_repeats() {
            let taken = self.hit..(self.hit + left.len()).min(*hits);
            left[..taken.len()].copy_from_slice(&rows[taken.clone()]);
            right[..taken.len()].copy_from_slice(&groups[taken.clone()]);
            self.hit = taken.end;
            return taken.len();
        }
        let (mut len, needs_one) = (0, !kind.has_pairs() && kind.lone_left().is_some());
        while self.hit < *hits && len < left.len() {
            let row = rows[self.hit];
            let is_settled = needs_one && self.matched[row as usize] == 1;
            let partners =
                if is_settled { &[] } else { &index.rows(&groups[self.hit])[self.taken..] };
            let count = partners.len().min(left.len() - len);
            for ((left, right), &partner) in
                left[len..].iter_mut().zip(&mut right[len..]).zip(partners)
            {
                (*left, *right) = (row, partner);
            }
            len += count;
            (self.hit, self.taken) = if count == partners.len() {
                (self.hit + 1, 0)
            } else {
                (self.hit, self.taken + count)
            };
        }
        len
    }

    fn mark(&mut self, left: &[u32], right: &[u32]) {
        if self.table.kind.lone_left().is_some() {
            let matched = &mut *self.matched;
            left.iter().for_each(|&row| matched[row as usize] = 1);
        }
        if self.table.kind.lone_right().is_some() {
            self.table.matched.set_bits(right);
        }
    }

    /// Takes each remaining hit for a match, without spelling out its pairs.
    fn match_all(&mut self) {
        let (Shared { index, kind, matched, matched_groups, .. }, hits) =
            (&*self.table, self.hit..self.hits.len);
        self.hit = hits.end;
        if kind.lone_left().is_some() {
            let matched = &mut *self.matched;
            return self.hits.rows[hits].iter().for_each(|&row| matched[row as usize] = 1);
        }
        for group in &self.hits.groups[hits] {
            if matched_groups[*group as usize / 64].load(Relaxed) >> (group % 64) & 1 == 0 {
                matched_groups.set_bits(&[*group]);
                matched.set_bits(index.rows(group));
            }
        }
    }

    fn lone_rows(&mut self, left: &mut [u32]) -> usize {
        let (wanted, matched, mut len) =
            (u8::from(self.table.kind.lone_left() == Some(true)), &*self.matched, 0);
        while self.lone < matched.len() && len < left.len() {
            left[len] = self.lone as u32;
            len += usize::from(matched[self.lone] == wanted);
            self.lone += 1;
        }
        len
    }
}

/// Moves the pairs that pass to the front, and returns their number.
fn keep(passes: &[bool], left: &mut [u32], right: &mut [u32]) -> usize {
    passes.iter().enumerate().fold(0, |len, (pair, &passes)| {
        (left[len], right[len]) = (left[pair], right[pair]);
        len + usize::from(passes)
    })
}
