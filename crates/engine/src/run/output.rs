//! Passes on a result in its order, while the rest of it is still being computed.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::hint::spin_loop;

use sealstone_columnar::Chunk;
use sealstone_sql::expr::Expr;
use spin::mutex::SpinMutex;

use super::collect::ChunkBuilder;
use super::key_filter::KeyFilters;
use super::pipeline::Sink;
use super::{Execution, Worker};
use crate::Result;
use crate::evaluate::Batch;

/// Few enough that the first rows come soon.
const CHUNK_ROWS: usize = 1 << 13;

/// Takes the next rows of a result, on any worker but never on two at once. An error ends the statement.
pub type OnChunk<'a> = &'a mut (dyn FnMut(&Chunk) -> Result<()> + Send);

struct Output<'e, 'c> {
    exprs: Vec<Expr>,
    queue: SpinMutex<Queue>,
    on_chunk: SpinMutex<OnChunk<'c>>,
    execution: &'e Execution<'e>,
}

/// Chunks that are waiting for their turn.
#[derive(Default)]
struct Queue {
    /// The task whose rows are next.
    turn: usize,
    /// Those of each task, with `None` at its end.
    waiting: BTreeMap<usize, VecDeque<Option<Chunk>>>,
    bytes: usize,
}

impl Queue {
    fn is_due(&self) -> bool {
        self.waiting.get(&self.turn).is_some_and(|own| !own.is_empty())
    }

    fn pop(&mut self) -> Option<Chunk> {
        loop {
            match self.waiting.get_mut(&self.turn)?.pop_front()? {
                Some(chunk) => {
                    self.bytes -= chunk.bytes();
                    return Some(chunk);
                }
                None => {
                    self.waiting.remove(&self.turn);
                    self.turn += 1;
                }
            }
        }
    }
}

impl Output<'_, '_> {
    /// Waits while the queue is full. The task whose turn it is can always go on.
    fn add(&self, task: usize, chunk: Option<Chunk>) -> Result<()> {
        let limit_bytes = self.execution.task_bytes * self.execution.workers;
        loop {
            let mut queue = self.queue.lock();
            if chunk.is_none()
                || queue.bytes < limit_bytes
                || (queue.turn == task && !queue.is_due())
            {
                queue.bytes += chunk.as_ref().map_or(0, Chunk::bytes);
                queue.waiting.entry(task).or_default().push_back(chunk);
                drop(queue);
                return self.pass_on();
            }
            drop(queue);
            self.execution.check().and_then(|()| self.pass_on())?;
            (0..64).for_each(|_| spin_loop());
        }
    }

    /// Passes on whatever is due, unless another worker is doing that.
    fn pass_on(&self) -> Result<()> {
        while self.queue.lock().is_due()
            && let Some(mut on_chunk) = self.on_chunk.try_lock()
        {
            let chunk = self.queue.lock().pop();
            chunk.map_or(Ok(()), |chunk| on_chunk(&chunk))?;
        }
        Ok(())
    }

    fn flush(&self, builder: &mut ChunkBuilder, task: usize) -> Result<()> {
        builder.finish(self.execution)?.map_or(Ok(()), |chunk| self.add(task, Some(chunk)))
    }
}

impl Sink for Output<'_, '_> {
    type State = ChunkBuilder;

    fn new_state(&self) -> Result<ChunkBuilder> {
        ChunkBuilder::new(self.exprs.len(), self.execution)
    }

    fn push(
        &self,
        builder: &mut ChunkBuilder,
        task: usize,
        batch: &mut Batch<'_>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        builder.append(&self.exprs, batch, worker)?;
        let is_full =
            builder.rows >= CHUNK_ROWS || builder.bytes() >= self.execution.task_bytes / 2;
        if is_full { self.flush(builder, task) } else { Ok(()) }
    }

    fn end_task(&self, builder: &mut ChunkBuilder, task: usize, _: &Worker<'_>) -> Result<()> {
        self.flush(builder, task).and_then(|()| self.add(task, None))
    }
}

impl Execution<'_> {
    /// Computes the query's outputs.
    pub(crate) fn run(&self, on_chunk: OnChunk<'_>) -> Result<()> {
        let pipeline = self.open(&self.query.plan, KeyFilters::default())?;
        let exprs = pipeline.layout.bind_all(&self.query.outputs);
        let output = Output {
            exprs,
            queue: SpinMutex::default(),
            on_chunk: SpinMutex::new(on_chunk),
            execution: self,
        };
        pipeline.run(&output, self.meter(&self.query.plan), self)?;
        output.pass_on()
    }
}
