//! Turns an algorithm's matches into the rows of each kind of join.

use super::batch::BATCH_ROWS;
use super::{JoinKind, Sink};
use crate::register::{computed, each};
use crate::vector::{Portable, Vector, first_bits, ones};
use crate::{Key, Result, Tuple};

/// Not tuned: marking is a small part of any join.
const MARK_UNROLL: usize = 8;

/// Tuples of the build side, arranged to be found by key.
pub trait Index<K: Key> {
    /// Reports every match of `probes` to `matches`, with the probe on the left.
    ///
    /// There are at most 1,024 probes. Their payloads must be passed on unchanged.
    fn find(&mut self, probes: &[Tuple<K>], matches: &mut dyn Sink<K>) -> Result<()>;
}

/// One worker's way from an [`Algorithm`](super::Algorithm) to its sink.
///
/// An algorithm only ever finds matches. Left, semi and anti joins are derived from those here.
pub struct Output<'a, K> {
    kind: JoinKind,
    builds_left: bool,
    sink: &'a mut dyn Sink<K>,
}

impl<'a, K: Key> Output<'a, K> {
    pub(super) fn new(kind: JoinKind, builds_left: bool, sink: &'a mut dyn Sink<K>) -> Self {
        Self { kind, builds_left, sink }
    }

    pub(super) fn kind(&self) -> JoinKind {
        self.kind
    }

    /// Emits payloads of the probe side as they are: lone ones, or each with one of the build side.
    pub(super) fn emit(&mut self, probes: &[K], builds: Option<&[K]>) -> Result<()> {
        match builds {
            Some(builds) if self.builds_left => self.sink.pairs(builds, probes),
            Some(builds) => self.sink.pairs(probes, builds),
            None => self.sink.lone(probes),
        }
    }

    /// What to add the number of rows to, if nothing else is wanted of them.
    pub(super) fn tally(&mut self) -> Option<&mut u64> {
        self.sink.tally()
    }

    /// Looks up `probes` in `index`, and emits the rows that follow from it.
    pub fn probe(&mut self, probes: &[Tuple<K>], index: &mut dyn Index<K>) -> Result<()> {
        probes.chunks(BATCH_ROWS).try_for_each(|batch| match self.kind {
            JoinKind::Inner if self.builds_left => index.find(batch, &mut Swapped(self.sink)),
            JoinKind::Inner => index.find(batch, self.sink),
            _ => self.probe_marking(batch, index),
        })
    }

    /// Probes with each payload replaced by its position, to learn which probes have a match.
    fn probe_marking(&mut self, batch: &[Tuple<K>], index: &mut dyn Index<K>) -> Result<()> {
        let mut numbered = [Tuple { key: K::zeroed(), payload: K::zeroed() }; BATCH_ROWS];
        for ((numbered, probe), position) in numbered.iter_mut().zip(batch).zip(0_u32..) {
            *numbered = Tuple { key: probe.key, payload: position.into() };
        }
        let mut marker = Marker {
            batch,
            matched: [0; BATCH_ROWS],
            payloads: [K::zeroed(); BATCH_ROWS],
            pairs_to: self.kind.keeps_right().then_some(&mut *self.sink),
        };
        index.find(&numbered[..batch.len()], &mut marker)?;

        let Marker { matched, mut payloads, .. } = marker;
        let (wanted, mut len) = (u8::from(!self.kind.keeps_unmatched()), 0);
        for (probes, matched) in batch.chunks(64).zip(matched.as_chunks().0) {
            for index in ones(Portable.between(matched, wanted, wanted) & first_bits(probes.len()))
            {
                payloads[len % BATCH_ROWS] = probes[index].payload;
                len += 1;
            }
        }
        self.sink.lone(&payloads[..len])
    }
}

/// Puts the build side on the left.
struct Swapped<'a, K>(&'a mut dyn Sink<K>);

impl<K: Key> Sink<K> for Swapped<'_, K> {
    fn pairs(&mut self, probes: &[K], builds: &[K]) -> Result<()> {
        self.0.pairs(builds, probes)
    }

    fn lone(&mut self, _: &[K]) -> Result<()> {
        Ok(())
    }

    fn product(&mut self, probes: &[Tuple<K>], builds: &[Tuple<K>]) -> Result<()> {
        self.0.product(builds, probes)
    }
}

/// Notes which positions of a batch have matched, and for a left join passes the matches on.
struct Marker<'a, 'sink, K> {
    batch: &'a [Tuple<K>],
    matched: [u8; BATCH_ROWS],
    payloads: [K; BATCH_ROWS],
    pairs_to: Option<&'a mut (dyn Sink<K> + 'sink)>,
}

impl<K: Key> Sink<K> for Marker<'_, '_, K> {
    fn pairs(&mut self, positions: &[K], builds: &[K]) -> Result<()> {
        for (positions, builds) in positions.chunks(BATCH_ROWS).zip(builds.chunks(BATCH_ROWS)) {
            mark::<K, MARK_UNROLL>(positions, &mut self.matched);
            let Some(sink) = &mut self.pairs_to else { continue };
            for (payload, &position) in self.payloads.iter_mut().zip(positions) {
                *payload = self.batch[position.into() as usize].payload;
            }
            sink.pairs(&self.payloads[..positions.len()], builds)?;
        }
        Ok(())
    }

    fn lone(&mut self, _: &[K]) -> Result<()> {
        Ok(())
    }

    fn product(&mut self, probes: &[Tuple<K>], builds: &[Tuple<K>]) -> Result<()> {
        if builds.is_empty() {
            return Ok(());
        }
        let position = |probe: &Tuple<K>| probe.payload.into() as usize;
        for neighbours in probes.chunk_by(|a, b| position(a) + 1 == position(b)) {
            let positions = position(&neighbours[0])..position(&neighbours[0]) + neighbours.len();
            self.matched[positions.clone()].fill(1);
            if let Some(sink) = &mut self.pairs_to {
                sink.product(&self.batch[positions], builds)?;
            }
        }
        Ok(())
    }
}

/// Sets the flag of each position. All of a group are loaded before any flag is written.
#[inline(never)]
fn mark<K: Key, const UNROLL: usize>(positions: &[K], matched: &mut [u8; BATCH_ROWS]) {
    let (groups, rest) = positions.as_chunks::<UNROLL>();
    for group in groups {
        for position in each(group, |&position| computed(position.into() as usize % BATCH_ROWS)) {
            matched[position] = 1;
        }
    }
    rest.iter().for_each(|&position| matched[position.into() as usize % BATCH_ROWS] = 1);
}
