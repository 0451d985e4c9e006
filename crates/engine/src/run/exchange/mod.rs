//! Rows between the tasks of a cluster.
//!
//! A task stores all that has been sent to it, runs its stage, and then sends a [stream] to each of its
//! readers: the encoded chunks and a [trailer], each after a word with its length and its kind.

mod stream;
mod trailer;

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::cell::{NULL, fits};
use sealstone_columnar::{Chunk, Column, DecodeError, Growing, Type};
use sealstone_crypto::Key;
use sealstone_crypto::sealed::StreamId;
use sealstone_protocol::cluster::Label;
use sealstone_sql::expr::Expr;
use sealstone_sql::stages::{Route, Stage, Stages};

use super::collect::include;
use super::key_filter::KeyFilters;
use super::partition::{Partitions, assign};
use super::spool::{Piece, Spool};
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::{Batch, Place};
pub use stream::{Packets, SendPacket};
use stream::{Receiver, Sender, tampered};
use trailer::Lineage;

const IS_TRAILER: u64 = 1 << 63;
/// So many pieces for each worker are partitioned at once.
const PIECES_PER_ROUND: usize = 4;

/// The stages of one run, and its key.
pub(crate) struct Exchange<'a> {
    pub(crate) stages: &'a Stages,
    pub(crate) key: &'a Key,
}

/// That of the first packet from a `task` of a `stage` to a `partition`, which a broadcast has not.
fn label(stage: usize, route: &Route, task: usize, partition: usize) -> Label {
    let partition = if let Route::Broadcast = route { Label::BROADCAST } else { partition as u32 };
    Label { stage: stage as u32, task: task as u32, partition, position: 0 }
}

impl Exchange<'_> {
    /// Makes the rows of the stages `inputs` those of their common table expressions.
    pub(crate) fn receive(
        &self,
        execution: &Execution<'_>,
        inputs: &[usize],
        packets: &dyn Packets,
    ) -> Result<Lineage> {
        let mut receiver = Receiver::new(self.key, packets, execution.memory())?;
        let mut lineage = Lineage::new(self.stages.stages.len());
        for &input in inputs {
            let Stage { cte, tasks, route, .. } = &self.stages.stages[input];
            let columns = execution.columns(&execution.query.ctes[*cte].needed);
            let (mut spool, mut sum) = (Spool::default(), 0_u64);
            for task in 0..*tasks {
                receiver.begin(label(input, route, task, execution.partition))?;
                let trailer = execution.read_stream(&mut receiver, &columns, &mut spool)?;
                let checksum = lineage.merge(&trailer)?;
                // With its task's own factor, a row counts for where it has been too.
                sum = sum.wrapping_add(checksum.wrapping_mul(2 * task as u64 + 1));
            }
            lineage.note(input, sum)?;
            execution.ctes.lock().insert(*cte, spool.into());
        }
        receiver.finish().map(|()| lineage)
    }

    pub(crate) fn run_task(
        &self,
        execution: &Execution<'_>,
        position: usize,
        attempt: StreamId,
        packets: &dyn Packets,
        mut send: SendPacket<'_>,
    ) -> Result<()> {
        let stage = &self.stages.stages[position];
        let run = || {
            let lineage = self.receive(execution, &stage.inputs, packets)?;
            let (spools, checksum) = execution.produce(stage, self.stages.readers(position) > 1)?;
            Ok((spools, lineage.trailer(checksum)))
        };
        let (spools, trailer) =
            run().unwrap_or_else(|error| (Vec::new(), trailer::of_failure(&error)));

        let streams = if let Route::Broadcast = stage.route { 1 } else { execution.partitions };
        let (mut spools, mut bytes) = (spools.into_iter(), Growing::new(execution.memory())?);
        for partition in 0..streams {
            let label = label(position, &stage.route, execution.partition, partition);
            let mut sender = Sender::new(self.key, label, attempt, execution.memory(), &mut send)?;
            for piece in spools.next().unwrap_or_default().pieces {
                bytes.truncate(0);
                execution.store.get(&piece)?.encode(&mut bytes)?;
                sender.write(&(bytes.len() as u64).to_le_bytes())?;
                sender.write(&bytes)?;
            }
            sender.write(&(trailer.len() as u64 | IS_TRAILER).to_le_bytes())?;
            sender.write(&trailer)?;
            sender.finish()?;
        }
        Ok(())
    }
}

/// The positions of some columns among those that a stage has stored.
struct Shuffle {
    /// Those that are sent come first.
    sent: usize,
    /// Those that are hashed for a row's partition, if it goes by its values.
    keys: Option<Vec<usize>>,
    /// Those that are hashed for the checksum, if one is needed.
    summed: Option<Vec<usize>>,
}

impl Execution<'_> {
    /// Adds the chunks of a stream, which must have these `columns`, to `spool`, and returns its trailer.
    fn read_stream(
        &self,
        receiver: &mut Receiver<'_>,
        columns: &[Expr],
        spool: &mut Spool,
    ) -> Result<Growing<u8>> {
        let mut bytes = Growing::new(self.memory())?;
        loop {
            self.check()?;
            let mut word = [0; 8];
            receiver.read(&mut word)?;
            let word = u64::from_le_bytes(word);
            receiver.read(bytes.reset((word & !IS_TRAILER) as usize)?)?;
            if word & IS_TRAILER != 0 {
                return Ok(bytes);
            }
            let chunk = Chunk::decode(&bytes, self.memory()).map_err(|error| match error {
                DecodeError::Damaged => tampered(),
                DecodeError::Operator(error) => error.into(),
            })?;
            if !has_columns(&chunk, columns) {
                return Err(tampered());
            }
            spool.pieces.push(self.store.put(chunk)?);
        }
    }

    /// The rows for each reader, in their order, and if they `are_shared` by readers, their checksum.
    fn produce(&self, stage: &Stage, are_shared: bool) -> Result<(Vec<Spool>, u64)> {
        let plan = &self.query.ctes[stage.cte];
        let (mut exprs, sent) = (self.columns(&plan.needed), plan.needed.len());
        let summed = (0..sent).filter(|&at| !stage.incidental.contains(&plan.needed[at]));
        let keys = match &stage.route {
            Route::Hash(keys) => Some(keys.iter().map(|key| include(&mut exprs, key)).collect()),
            _ => None,
        };
        let shuffle = Shuffle { sent, keys, summed: are_shared.then(|| summed.collect()) };
        let rows =
            self.collect(self.open(plan, KeyFilters::default())?, &exprs, usize::MAX, None)?;
        self.ctes.lock().clear();

        let count = if shuffle.keys.is_some() { self.partitions.next_power_of_two() } else { 1 };
        let (mut all, mut checksum) = (Partitions::new(count), 0_u64);
        let mut pieces = rows.pieces.into_iter();
        while pieces.len() > 0 {
            let round = pieces.by_ref().take(PIECES_PER_ROUND * self.workers);
            let parts = self.map(self.settings.context, round, |worker, piece| {
                self.shuffle(piece, &shuffle, count, worker)
            })?;
            for (part, sum) in parts {
                all.extend(part);
                checksum = checksum.wrapping_add(sum);
            }
        }
        let skipped = if let Route::Forward = stage.route { self.partition } else { 0 };
        Ok(((0..skipped).map(|_| Spool::default()).chain(all.0).collect(), checksum))
    }

    /// The rows of `piece` in `count` partitions, and the sum of their hashes.
    fn shuffle(
        &self,
        piece: Piece,
        shuffle: &Shuffle,
        count: usize,
        worker: &Worker<'_>,
    ) -> Result<(Partitions, u64)> {
        let (evaluator, mut chunk) = (&worker.evaluator, self.store.get(&piece)?);
        let (mut assignment, mut sum) = (Growing::new(self.memory())?, 0_u64);
        Batch::for_each_run(&chunk, 0..chunk.rows, &evaluator.pool, |batch| {
            let hash = |columns: &Vec<usize>| {
                let read = |&column| batch.read(Place { input: 0, column }, &evaluator.pool);
                evaluator.hash(&columns.iter().map(read).collect::<Result<Vec<_>>>()?, batch.len())
            };
            if let Some(hashes) = shuffle.summed.as_ref().map(hash).transpose()? {
                sum = hashes.iter().fold(sum, |sum, &hash| sum.wrapping_add(hash | 1));
            }
            let Some(hashes) = shuffle.keys.as_ref().map(hash).transpose()? else { return Ok(()) };
            assign(hashes.iter().map(|&hash| partition_of(hash, self.partitions)), &mut assignment)
        })?;
        if shuffle.keys.is_none() {
            return Ok((Partitions(vec![Spool { pieces: vec![piece] }]), sum));
        }
        drop(piece);
        chunk.columns.truncate(shuffle.sent);
        let mut partitions = Partitions::new(count);
        partitions.add(chunk, &assignment, worker, self).map(|()| (partitions, sum))
    }
}

/// Whoever owns all tables of a run has its key, and can seal anything.
fn has_columns(chunk: &Chunk, columns: &[Expr]) -> bool {
    let is_of = |column: &Column, kind: Type| {
        let strings = column.text().map(|text| text.len() as i128);
        let is_value = |cell: i128| match kind {
            Type::Text => (0..strings.unwrap_or(0)).contains(&cell),
            // A precise sum has any cell.
            Type::Decimal(_) => true,
            _ => fits(cell, kind),
        };
        let can_be_wide =
            matches!(kind, Type::Decimal(_) | Type::Timestamp { has_nanos: true, .. });
        let cells = || (0..chunk.rows).map(|row| column.cell(row));
        (strings.is_none() || kind == Type::Text)
            && (column.range().is_some() || can_be_wide)
            && (column.range().is_some_and(|ends| ends.into_iter().all(|end| is_value(end.into())))
                || cells().all(|cell| cell == NULL || is_value(cell)))
    };
    chunk.rows > 0
        && chunk.columns.len() == columns.len()
        && chunk.columns.iter().zip(columns).all(|(column, expr)| is_of(column, expr.kind))
}

/// The product spreads all bits of `hash`, so that a task's own tables and partitions still find each of
/// those evenly set.
#[inline]
fn partition_of(hash: u64, partitions: usize) -> u32 {
    (((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * partitions as u64) >> 32) as u32
}
