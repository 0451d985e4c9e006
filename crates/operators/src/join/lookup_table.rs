//! A build side that is probed one batch at a time, as the rows of a pipeline come.

use core::fmt;

use super::batch::BATCH_ROWS;
use super::index::{Lookup, Reader, SharedTable, Site};
use super::methods::{Layout, Sample, Tables};
use super::pairs::PairBuffer;
use super::{Index, Sink};
use crate::{Context, Isa, Key, Result, Tuple, Unroll};

/// A hash table of more rows than this is built by all workers.
const MAX_SERIAL_ROWS: usize = 1 << 19;

/// Takes the payloads of matching probes and build tuples.
type Matches<'a, K> = &'a mut dyn FnMut(&[K], &[K]) -> Result<()>;

/// The table that `auto` would choose for some tuples, if it did not partition.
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
}

impl<K> fmt::Display for LookupTable<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Built::Serial(_, layout) => layout.fmt(f),
            Built::Shared(_) => f.pad("shared hash table"),
        }
    }
}

/// One worker's memory for probing.
pub struct Prober<K>(PairBuffer<K>, Isa);

impl<K: Key> Prober<K> {
    /// Reserves that memory.
    pub fn new(context: &Context<'_>) -> Result<Self> {
        Ok(Self(PairBuffer::new(context.memory())?, context.isa()))
    }

    /// Calls `matches` with the payloads of matching probes and build tuples, at most 1,024 at once.
    pub fn find(
        &mut self,
        table: &LookupTable<K>,
        probes: &[Tuple<K>],
        matches: Matches<'_, K>,
    ) -> Result<()> {
        let shared;
        let lookup: &dyn Lookup<K> = match &table.0 {
            Built::Serial(tables, layout) => tables.get(*layout),
            Built::Shared(table) => {
                shared = table.buckets();
                &shared
            }
        };
        let (mut reader, mut sink) =
            (Reader { lookup, isa: self.1, buffer: &mut self.0 }, Local(matches));
        probes.chunks(BATCH_ROWS).try_for_each(|batch| reader.find(batch, &mut sink))
    }
}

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
