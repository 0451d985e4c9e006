//! Partitioning in one pass, without a histogram (Schuh et al., SIGMOD 2016).
//!
//! Nothing is known of the partitions' sizes beforehand, so each worker keeps a chain of pages for
//! each of them, and streams its full [`Stages`] there. The input is read once, which also makes
//! it harmless if it changes.

use alloc::vec::Vec;
use core::iter;

use bytemuck::{Pod, Zeroable};

use super::Radix;
use super::stage::{StageSize, Stages};
use crate::source::split;
use crate::streaming::Streamer;
use crate::tasks::Queue;
use crate::{Buffer, Context, Factor, Input, Key, Result, Tuple};

/// Half of the last page of a chain is unused, so this sets the waste at 3 to 6%.
const PAGES_PER_CHAIN: usize = 8;
/// Keeps the stages to 6% of the input.
const STAGES_PER_CHAIN: usize = 16;
const MIN_PAGE_BYTES: usize = 1 << 10;
/// A longer page is read no faster.
const MAX_PAGE_BYTES: usize = 64 << 10;
/// Workers take their pages in slabs, about this many each.
const SLABS_PER_WORKER: usize = 64;
/// Bounds the lists of open pages, which are outside the budget.
const MAX_CHAINS: usize = 1 << 18;

/// The pages that one worker has written for one partition.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Chain {
    last_page: u32,
    rows: u32,
}

/// Calls its second argument with some or all of the first.
pub(crate) type Select<'a, K> = dyn Fn(&[Tuple<K>], &mut dyn FnMut(&[Tuple<K>])) + Sync + 'a;

/// The shape of a pass over a number of rows.
#[derive(Clone, Copy)]
pub(crate) struct Pager<K> {
    radix: Radix<K>,
    workers: usize,
    stage: StageSize,
    page_rows: usize,
    slab_pages: usize,
    pages: usize,
}

impl<K: Key> Pager<K> {
    pub(crate) fn new(rows: usize, radix: Radix<K>, context: &Context<'_>) -> Self {
        let fanout = radix.fanout();
        let [min_rows, max_rows] =
            [MIN_PAGE_BYTES, MAX_PAGE_BYTES].map(|bytes| bytes / size_of::<Tuple<K>>());
        // A worker that would not fill its first pages twice only wastes them.
        let workers = (rows / (2 * min_rows)).min(MAX_CHAINS) / fanout;
        let workers = workers.clamp(1, context.threads());
        let chain_rows = rows / (workers * fanout);
        let stage = StageSize::within(chain_rows / STAGES_PER_CHAIN * size_of::<Tuple<K>>());
        let page_rows = 1 << (chain_rows / PAGES_PER_CHAIN).clamp(min_rows, max_rows).ilog2();
        let needed = rows / page_rows + workers * fanout;
        let slab_pages = needed.div_ceil(workers * SLABS_PER_WORKER);
        let pages = (needed.div_ceil(slab_pages) + workers) * slab_pages;
        Self { radix, workers, stage, page_rows, slab_pages, pages }
    }

    /// About what a pass reserves.
    pub(crate) fn bytes(self) -> usize {
        let stage_bytes = self.workers * self.radix.fanout() * self.stage.bytes();
        self.pages * (self.page_rows * size_of::<Tuple<K>>() + size_of::<u32>()) + stage_bytes
    }

    /// Partitions those tuples of `input` that `select` passes on from each block. It must have at
    /// most the rows given to [`new`](Self::new).
    pub(crate) fn run(
        self,
        input: Input<'_, Tuple<K>>,
        select: &Select<'_, K>,
        factor: Factor,
        context: &Context<'_>,
    ) -> Result<Paged<K>> {
        let Self { radix, workers, stage, page_rows, slab_pages, pages } = self;
        let (fanout, memory) = (radix.fanout(), context.memory());
        let (mut tuples, mut links) = (memory.buffer(pages * page_rows)?, memory.buffer(pages)?);
        let mut chains = memory.zeroed(workers * fanout)?;

        let slabs = tuples.chunks_mut(slab_pages * page_rows).zip(links.chunks_mut(slab_pages));
        let slabs = slabs.zip((0..).step_by(slab_pages));
        let slabs = &Queue::new(slabs.map(|((tuples, links), page)| Slab { page, tuples, links }));
        let new_writer = |chains| {
            let writer = Writer { slabs, slab: Slab::default(), page_rows, chains };
            Ok((Stages::new(radix, stage, memory)?, writer))
        };
        let mut writers = chains.chunks_mut(fanout).map(new_writer).collect::<Result<Vec<_>>>()?;

        let tasks = split(0..input.len(), context.task_rows(input.len()).min(1 << 19));
        let states = writers.iter_mut().enumerate();
        context.for_each_with(states, tasks, |(worker, (stages, writer)), rows| {
            let (_phase, mut streamer) = (context.phase(*worker, "partition"), Streamer::new());
            let mut push = |tuples: &[_]| {
                let mut next_page = |bin| writer.next_page(bin);
                stages.push(context.isa(), factor, tuples, &mut streamer, &mut next_page);
            };
            input.for_each_block(rows, |_, block| select(block, &mut push));
            Ok(())
        })?;
        context.for_each_in("partition", writers, |(stages, mut writer)| {
            let unused = stages.finish(&mut |bin| writer.next_page(bin));
            for (chain, unused) in writer.chains.iter_mut().zip(unused) {
                chain.rows = chain.rows.wrapping_sub(unused as u32);
            }
            Ok(())
        })?;
        Ok(Paged { tuples, links, chains, fanout, page_rows })
    }
}

/// Consecutive free pages, the first of which has the number `page`.
struct Slab<'a, K> {
    page: u32,
    tuples: &'a mut [Tuple<K>],
    links: &'a mut [u32],
}

impl<K> Default for Slab<'_, K> {
    fn default() -> Self {
        Self { page: 0, tuples: &mut [], links: &mut [] }
    }
}

/// One worker's ends of the chains.
struct Writer<'a, 'slabs, K> {
    slabs: &'slabs Queue<Slab<'a, K>>,
    slab: Slab<'a, K>,
    page_rows: usize,
    chains: &'a mut [Chain],
}

impl<'a, K: Key> Writer<'a, '_, K> {
    /// Adds a page to the chain of `bin`, and counts it as full.
    fn next_page(&mut self, bin: usize) -> &'a mut [Tuple<K>] {
        let (slab, chain) = (&mut self.slab, &mut self.chains[bin]);
        if slab.links.is_empty() {
            *slab = self.slabs.take().expect("the pages suffice however the rows fall");
        }
        *slab.links.split_off_first_mut().expect("a slab has a page") = chain.last_page;
        chain.last_page = slab.page;
        chain.rows = chain.rows.wrapping_add(self.page_rows as u32);
        slab.page += 1;
        slab.tuples.split_off_mut(..self.page_rows).expect("a page for each link")
    }
}

/// Tuples grouped into partitions, each a list of pages.
pub(crate) struct Paged<K> {
    tuples: Buffer<Tuple<K>>,
    /// For each page, the one before it in its chain.
    links: Buffer<u32>,
    /// For each worker, one for each partition.
    chains: Buffer<Chain>,
    fanout: usize,
    page_rows: usize,
}

impl<K: Key> Paged<K> {
    pub(crate) fn fanout(&self) -> usize {
        self.fanout
    }

    pub(crate) fn rows_of(&self, partition: usize) -> usize {
        self.chains_of(partition).map(|chain| chain.rows as usize).sum()
    }

    /// The tuples of `partition`, a page at a time, in no particular order.
    pub(crate) fn pages(&self, partition: usize) -> impl Iterator<Item = &[Tuple<K>]> + Clone {
        let (tuples, links, page_rows) = (&*self.tuples, &*self.links, self.page_rows);
        self.chains_of(partition).flat_map(move |chain| {
            let (mut page, mut rows) = (chain.last_page as usize, chain.rows as usize);
            iter::from_fn(move || {
                let len = (rows.checked_sub(1)? & (page_rows - 1)) + 1;
                let tuples = &tuples[page * page_rows..][..len];
                (page, rows) = (links[page] as usize, rows - len);
                Some(tuples)
            })
        })
    }

    fn chains_of(&self, partition: usize) -> impl Iterator<Item = &Chain> + Clone {
        self.chains[partition..].iter().step_by(self.fanout)
    }
}
