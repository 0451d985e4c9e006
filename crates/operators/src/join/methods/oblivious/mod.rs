//! The joins that hide which memory they use, and how their rows reach a sink.
//!
//! In all of them the probe side is the left one. A sink takes pairs and lone rows in separate calls,
//! so a left join reveals the number of each.

pub(super) mod expanding;
pub(super) mod oblidb;
pub(super) mod opaque;
pub(super) mod radix_oram;

use super::Job;
use crate::oblivious::{Choice, Records, reveal};
use crate::{Input, JoinKind, Key, Result, Tuple};

/// What one call of a sink takes.
const CHUNK_ROWS: usize = 1024;

/// Calls `visit` with the position, key and payload of each tuple.
fn for_each_tuple<K: Key>(tuples: Input<'_, Tuple<K>>, mut visit: impl FnMut(usize, u64, u64)) {
    tuples.for_each_block(0..tuples.len(), |start, block| {
        (start..)
            .zip(block)
            .for_each(|(row, tuple)| visit(row, tuple.key.into(), tuple.payload.into()));
    });
}

impl<K: Key> Job<'_, '_, K> {
    fn kind(&self) -> JoinKind {
        self.outputs[0].kind()
    }

    /// Whether a left row that has a partner, or has none, is a lone row of the result.
    fn is_lone(&self, has_partner: Choice) -> Choice {
        match self.kind() {
            JoinKind::Inner => Choice::NO,
            JoinKind::Semi => has_partner,
            JoinKind::Left | JoinKind::Anti => !has_partner,
        }
    }

    /// Passes on the first `rows` that `row` gives: a left payload, and if they are pairs a right one.
    fn emit(
        &mut self,
        rows: usize,
        are_pairs: bool,
        row: impl Fn(usize) -> [u64; 2],
    ) -> Result<()> {
        let _phase = self.context.phase(0, "emit");
        let mut chunk = [[K::zeroed(); CHUNK_ROWS]; 2];
        (0..rows).step_by(CHUNK_ROWS).try_for_each(|start| {
            let len = CHUNK_ROWS.min(rows - start);
            (0..len).for_each(|at| [chunk[0][at], chunk[1][at]] = row(start + at).map(K::truncate));
            self.outputs[0].emit(&chunk[0][..len], are_pairs.then_some(&chunk[1][..len]))
        })
    }

    /// Passes on those of `candidates` that start with a 1, and go on with one payload or with two.
    fn emit_marked(&mut self, mut candidates: Records) -> Result<()> {
        let (rows, last) =
            (reveal(candidates.compact(0, self.context)?) as usize, candidates.width() - 1);
        self.emit(rows, last == 2, |row| [1, last].map(|column| candidates.get(row, column)))
    }

    /// Room for `rows` candidates for pairs and for lone rows, as far as this kind of join has those.
    fn candidates(&self, rows: usize) -> Result<Candidates> {
        let room = |is_needed: bool, width| {
            Records::new(if is_needed { rows } else { 0 }, width, self.context.memory())
        };
        Ok(Candidates {
            pairs: room(self.kind().keeps_right(), 3)?,
            lone: room(self.kind() != JoinKind::Inner, 2)?,
        })
    }

    fn emit_candidates(&mut self, Candidates { pairs, lone }: Candidates) -> Result<()> {
        self.emit_marked(pairs)?;
        self.emit_marked(lone)
    }
}

/// Rows that are written whether or not they are part of the result.
struct Candidates {
    pairs: Records,
    lone: Records,
}

impl Candidates {
    #[inline]
    fn set_pair(&mut self, row: usize, is_real: Choice, [left, right]: [u64; 2]) {
        if self.pairs.rows() > 0 {
            (0..)
                .zip([is_real.bit(), left, right])
                .for_each(|(column, word)| self.pairs.set(row, column, word));
        }
    }

    #[inline]
    fn set_lone(&mut self, row: usize, is_real: Choice, left: u64) {
        if self.lone.rows() > 0 {
            (0..)
                .zip([is_real.bit(), left])
                .for_each(|(column, word)| self.lone.set(row, column, word));
        }
    }
}
