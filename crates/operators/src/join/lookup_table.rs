//! A build side that is probed one batch at a time, as the rows of a pipeline come.

use core::fmt;

use super::batch::BATCH_ROWS;
use super::index::{Lookup, Reader, SharedTable, Site};
use super::methods::{Layout, Sample, Tables};
use super::pairs::PairBuffer;
use super::{Index, Sink};
use crate::{Context, Error, Isa, Key, Memory, Result, Tuple, Unroll};

/// A hash table of more rows than this is built by all workers.
const MAX_SERIAL_ROWS: usize = 1 << 19;

/// The table that [`Method::Auto`](super::Method::Auto) would choose for some tuples, if it did not
/// partition. A [`Prober`] searches it, and its `Display` names its kind.
pub struct LookupTable<K>(Built<K>);

#[expect(clippy::large_enum_variant, reason = "a join has one")]
enum Built<K> {
    Serial(Tables<K>, Layout),
    Shared(SharedTable<K>),
}

impl<K: Key> LookupTable<K> {
    /// Builds the table.
    pub fn new(tuples: &[Tuple<K>], unroll: Unroll, context: &Context<'_>) -> Result<Self> {
        let sample = Sample::of(tuples.into(), tuples.len(), context.memory())?;
        let (layout, range) = (sample.layout(), sample.range());
        drop(sample);
        if layout == Layout::Buckets && tuples.len() > MAX_SERIAL_ROWS {
            let table = SharedTable::build(tuples.into(), unroll.shared_build, context)?;
            return Ok(Self(Built::Shared(table)));
        }
        let (mut tables, site) =
            (Tables::new(context)?, Site { context, worker: 0, unroll, used_bits: 0 });
        let (layout, _) = tables.build(layout, [tuples].into_iter(), 0, range, site)?;
        Ok(Self(Built::Serial(tables, layout)))
    }

    /// Whether `probes` have more than `most` matches. It stops counting there.
    pub fn has_more_matches(
        &self,
        probes: &[Tuple<K>],
        most: usize,
        context: &Context<'_>,
    ) -> Result<bool> {
        let mut room = most;
        let counted =
            Prober::new(context.memory())?.find(context.isa(), self, probes, |matches, _| {
                room.checked_sub(matches.len()).map(|left| room = left).ok_or(())
            });
        Ok(counted.is_err())
    }
}

impl<K> fmt::Display for LookupTable<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Built::Serial(_, layout) => layout.fmt(f),
            Built::Shared(_) => f.pad("shared hash table"),
        }
    }
}

/// One worker's memory for probing any [`LookupTable`].
pub struct Prober<K>(PairBuffer<K>);

impl<K: Key> Prober<K> {
    /// Reserves that memory.
    pub fn new(memory: &Memory) -> Result<Self> {
        PairBuffer::new(memory).map(Self)
    }

    /// Calls `matches` with the payloads of matching probes and build tuples, in any order and at most
    /// 1,024 at once. Its first error ends the search.
    pub fn find<E>(
        &mut self,
        isa: Isa,
        table: &LookupTable<K>,
        probes: &[Tuple<K>],
        mut matches: impl FnMut(&[K], &[K]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut failure = None;
        self.search(isa, table, probes, &mut |probes, builds| {
            failure = matches(probes, builds).err();
            if failure.is_some() { Err(Error::Stopped) } else { Ok(()) }
        });
        failure.map_or(Ok(()), Err)
    }

    fn search(
        &mut self,
        isa: Isa,
        table: &LookupTable<K>,
        probes: &[Tuple<K>],
        matches: Matches<'_, K>,
    ) {
        let shared;
        let lookup: &dyn Lookup<K> = match &table.0 {
            Built::Serial(tables, layout) => tables.get(*layout),
            Built::Shared(table) => {
                shared = table.buckets();
                &shared
            }
        };
        let (mut reader, mut sink) = (Reader { lookup, isa, buffer: &mut self.0 }, Local(matches));
        // A lookup fails only if its sink does.
        _ = probes.chunks(BATCH_ROWS).try_for_each(|batch| reader.find(batch, &mut sink));
    }
}

type Matches<'a, K> = &'a mut dyn FnMut(&[K], &[K]) -> Result<()>;

struct Local<'a, K>(Matches<'a, K>);

// SAFETY: it is only ever lent to a lookup, which calls it on the thread that made it.
unsafe impl<K> Send for Local<'_, K> {}

impl<K: Key> Sink<K> for Local<'_, K> {
    fn pairs(&mut self, probes: &[K], builds: &[K]) -> Result<()> {
        (self.0)(probes, builds)
    }

    fn lone(&mut self, _: &[K]) -> Result<()> {
        Ok(())
    }
}
