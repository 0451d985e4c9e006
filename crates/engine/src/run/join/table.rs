//! The stored side of a join, and the index that finds its rows.

use alloc::vec::Vec;
use core::cell::RefCell;

use sealstone_columnar::Chunk;
use sealstone_operators::batch::{LookupTable, Prober};
use sealstone_operators::{AtomicWords, Context, Tuple};

use super::Spec;
use super::keys::{Code, Coding, Tuples, keep_found};
use super::probe::Pairs;
use super::sorted::{Bounds, SortedIndex};
use crate::Result;
use crate::evaluate::Batch;
use crate::run::Worker;
use crate::run::meter::note;

/// If a typical key has more rows than this, it pays to keep them in order, or to stop at the first match.
const MANY_REPEATS: usize = 32;
const SAMPLED_KEYS: usize = 256;

pub(super) struct JoinTable {
    pub(super) chunk: Chunk,
    pub(super) coding: Coding,
    index: Index,
    /// A bit for each row, if those without a match are kept.
    pub(super) matched: AtomicWords,
}

enum Index {
    Narrow(LookupTable<u32>),
    Wide(LookupTable<u64>),
    Sorted(SortedIndex),
}

/// One worker's spare memory for probing. A join within another's pipeline takes its own.
#[derive(Default)]
pub(in crate::run) struct Probers {
    narrow: RefCell<Vec<Prober<u32>>>,
    wide: RefCell<Vec<Prober<u64>>>,
}

impl JoinTable {
    pub(super) fn new(
        chunk: Chunk,
        spec: &Spec<'_>,
        context: &Context<'_>,
        worker: &Worker<'_>,
    ) -> Result<Self> {
        let (coding, bounds) = (Coding::new(&spec.build_keys, &chunk), Bounds::of(spec));
        let hashed = match coding.codes() {
            _ if spec.build_keys.is_empty() => None,
            Some(..=0xffff_ffff) => {
                lookup_table(&chunk, &coding, &bounds, spec, context)?.map(Index::Narrow)
            }
            _ => lookup_table(&chunk, &coding, &bounds, spec, context)?.map(Index::Wide),
        };
        let index = match hashed {
            Some(index) => index,
            None => {
                Index::Sorted(SortedIndex::new(&chunk, &coding, bounds, spec, context, worker)?)
            }
        };
        let words = if spec.preserves_build { chunk.rows.div_ceil(64) } else { 0 };
        Ok(Self { matched: AtomicWords::zeroed(words, context.memory())?, chunk, coding, index })
    }

    /// Gives `pairs` each row of `batch` with each row here that may match it.
    pub(super) fn find(
        &self,
        batch: &Batch<'_>,
        pairs: &mut Pairs<'_>,
        spec: &Spec<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        let (codes, found) = self.coding.encode(&spec.probe_keys, batch, &worker.evaluator)?;
        match &self.index {
            Index::Narrow(table) => {
                look_up(table, &worker.probers.narrow, (&codes, &found), pairs, spec, worker)
            }
            Index::Wide(table) => {
                look_up(table, &worker.probers.wide, (&codes, &found), pairs, spec, worker)
            }
            Index::Sorted(index) => index.find((&codes, found), batch, pairs, &worker.evaluator),
        }
    }
}

/// `None` if a sorted index would do better.
fn lookup_table<K: Code>(
    chunk: &Chunk,
    coding: &Coding,
    bounds: &Bounds,
    spec: &Spec<'_>,
    context: &Context<'_>,
) -> Result<Option<LookupTable<K>>> {
    let tuples = Tuples::<K>::of(
        chunk,
        &|batch, evaluator| coding.encode(&spec.build_keys, batch, evaluator),
        context,
        spec.execution,
    )?;
    let table = LookupTable::new(&tuples, spec.execution.settings.unroll, context)?;
    if !bounds.is_empty() || !spec.kind.keeps_right() {
        let sample =
            Vec::from_iter(tuples.iter().copied().step_by(tuples.len() / SAMPLED_KEYS + 1));
        if table.has_more_matches(&sample, MANY_REPEATS * sample.len(), context)? {
            return Ok(None);
        }
    }
    note(
        spec.meter,
        format_args!("{table} of {}", if coding.codes().is_some() { "keys" } else { "hashes" }),
    );
    Ok(Some(table))
}

fn look_up<K: Code>(
    table: &LookupTable<K>,
    probers: &RefCell<Vec<Prober<K>>>,
    (codes, found): (&[u64], &[u8]),
    pairs: &mut Pairs<'_>,
    spec: &Spec<'_>,
    worker: &Worker<'_>,
) -> Result<()> {
    let mut probes = worker.evaluator.pool.lanes::<Tuple<K>>(codes.len())?;
    let len = keep_found(codes, found, 0, &mut probes, &worker.evaluator)?;
    let spare = probers.borrow_mut().pop();
    let mut prober = spare.map_or_else(|| Prober::new(spec.execution.memory()), Ok)?;
    let outcome = prober.find(worker.evaluator.isa, table, &probes[..len], |probes, builds| {
        let [probes, builds] =
            [probes, builds].map(|side| side.iter().map(|&position| position.into() as u32));
        pairs.extend(probes, builds)
    });
    probers.borrow_mut().push(prober);
    outcome
}
