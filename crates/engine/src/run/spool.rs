//! Stored rows: in memory as far as the budget allows, and otherwise on the host's disk.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::{Chunk, Column};
use sealstone_operators::{Context, Error::TooManyRows, MAX_ROWS, Memory};
use sealstone_sql::expr::ColumnId;
use spin::Once;
use spin::mutex::SpinMutex;

use super::budget::{Budget, Reservation};
use super::meter::Meter;
use super::pipeline::{Layout, Next, Pipeline, Source};
use super::spill::{SpillFile, Spilled};
use super::{Execution, Worker};
use crate::evaluate::Batch;
use crate::{Result, Settings};

/// Decides where each chunk goes.
pub(super) struct Store<'a> {
    budget: Budget<'a>,
    settings: Settings<'a>,
    file: Once<SpillFile>,
}

/// One stored chunk.
pub(super) struct Piece {
    pub(super) rows: usize,
    pub(super) bytes: usize,
    /// That of each column, unless it is wide.
    ranges: Vec<Option<[i64; 2]>>,
    contents: Contents,
    _reservation: Option<Reservation>,
}

enum Contents {
    Held(Chunk),
    Spilled(Spilled),
}

/// Pieces, in order.
#[derive(Default)]
pub(super) struct Spool {
    pub(super) pieces: Vec<Piece>,
}

impl<'a> Store<'a> {
    pub(super) fn new(budget: Budget<'a>, settings: Settings<'a>) -> Self {
        Self { budget, settings, file: Once::new() }
    }

    /// Leave to keep `bytes`, unless they should be spilled instead.
    pub(super) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        match self.settings.spill {
            Some(_) => self.budget.try_reserve(bytes),
            None => Some(self.budget.reserve(bytes)),
        }
    }

    pub(super) fn put(&self, chunk: Chunk) -> Result<Piece> {
        let (rows, bytes) = (chunk.rows, chunk.bytes());
        let ranges = Vec::from_iter(chunk.columns.iter().map(|column| column.range()));
        let (contents, reservation) = match (self.try_reserve(bytes), self.settings.spill) {
            (None, Some((disk, secret))) => {
                // A list of pieces can have room for as many again.
                let entry_bytes = 2 * size_of::<Piece>() + size_of_val(&*ranges);
                let (entry, file) = (
                    self.budget.overdraw(entry_bytes)?,
                    self.file.call_once(|| SpillFile::new(secret)),
                );
                (Contents::Spilled(file.write(&chunk, disk, self.memory())?), Some(entry))
            }
            (reservation, _) => (Contents::Held(chunk), reservation),
        };
        Ok(Piece { rows, bytes, ranges, contents, _reservation: reservation })
    }

    pub(super) fn get(&self, piece: &Piece) -> Result<Chunk> {
        match &piece.contents {
            Contents::Held(chunk) => Ok(chunk.clone()),
            Contents::Spilled(spilled) => {
                let (file, (disk, _)) =
                    self.file.get().zip(self.settings.spill).expect("it has been written");
                file.read(spilled, disk, self.memory())
            }
        }
    }

    fn memory(&self) -> &Memory {
        self.settings.context.memory()
    }
}

impl Piece {
    pub(super) fn is_spilled(&self) -> bool {
        matches!(self.contents, Contents::Spilled(_))
    }
}

impl Spool {
    pub(super) fn one_row() -> Self {
        let contents = Contents::Held(Chunk { rows: 1, columns: Vec::new() });
        Self {
            pieces: vec![Piece {
                rows: 1,
                bytes: 0,
                ranges: Vec::new(),
                contents,
                _reservation: None,
            }],
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.bytes).sum()
    }

    pub(super) fn has_spilled(&self) -> bool {
        self.pieces.iter().any(Piece::is_spilled)
    }

    /// Bounds on the cells of `column`, if there are any rows and none is wide.
    pub(super) fn range(&self, column: usize) -> Option<[i64; 2]> {
        let ranges = self.pieces.iter().map(|piece| piece.ranges[column]);
        ranges.reduce(|a, b| Some([a?[0].min(b?[0]), a?[1].max(b?[1])]))?
    }
}

impl Execution<'_> {
    /// One chunk with the rows of `pieces`, which have `width` columns.
    pub(super) fn concatenate(
        &self,
        pieces: Vec<Piece>,
        width: usize,
        context: &Context<'_>,
    ) -> Result<Chunk> {
        let rows = pieces.iter().map(|piece| piece.rows).sum();
        if rows > MAX_ROWS {
            return Err(TooManyRows { rows }.into());
        }
        let mut chunks =
            pieces.into_iter().map(|piece| self.store.get(&piece)).collect::<Result<Vec<_>>>()?;
        if chunks.len() == 1 {
            return Ok(chunks.remove(0));
        }
        // Each column's parts are freed as soon as it is whole.
        let mut parts: Vec<_> = (0..width).map(|_| Vec::with_capacity(chunks.len())).collect();
        for chunk in chunks {
            parts.iter_mut().zip(chunk.columns).for_each(|(parts, column)| parts.push(column));
        }
        let columns = self.map(context, parts, |_, parts: Vec<Arc<Column>>| {
            Ok(Arc::new(Column::concatenate(
                &Vec::from_iter(parts.iter().map(Arc::as_ref)),
                &self.serial,
            )?))
        })?;
        Ok(Chunk { rows, columns })
    }
}

/// Some rows of each piece of a spool.
pub(super) struct SpoolScan<'e> {
    spool: Arc<Spool>,
    tasks: Vec<(usize, Range<usize>)>,
    execution: &'e Execution<'e>,
}

impl<'e> SpoolScan<'e> {
    /// The pipeline of all rows, which has `columns` at these positions.
    pub(super) fn pipeline(
        spool: Arc<Spool>,
        columns: impl IntoIterator<Item = (ColumnId, usize)>,
        meter: Option<&'e Meter>,
        execution: &'e Execution<'e>,
    ) -> Pipeline<'e> {
        Pipeline::new(Self::new(spool, 0..usize::MAX, execution), Layout::of(columns), meter)
    }

    pub(super) fn new(spool: Arc<Spool>, rows: Range<usize>, execution: &'e Execution<'e>) -> Self {
        let (mut tasks, mut first) = (Vec::new(), 0);
        let step = execution.settings.context.task_rows(spool.rows());
        for (index, piece) in spool.pieces.iter().enumerate() {
            let [start, end] =
                [rows.start, rows.end].map(|end| end.saturating_sub(first).min(piece.rows));
            let step = if piece.is_spilled() { piece.rows } else { step };
            tasks.extend(
                (start..end).step_by(step).map(|start| (index, start..end.min(start + step))),
            );
            first += piece.rows;
        }
        Self { spool, tasks, execution }
    }
}

impl Source for SpoolScan<'_> {
    fn tasks(&self) -> usize {
        self.tasks.len()
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let (piece, rows) = self.tasks[task].clone();
        let chunk = self.execution.store.get(&self.spool.pieces[piece])?;
        Batch::for_each_run(&chunk, rows, &worker.evaluator.pool, next)
    }
}

/// Frees each piece as it is read.
struct Drain<'e> {
    pieces: Vec<SpinMutex<Option<Piece>>>,
    execution: &'e Execution<'e>,
}

impl Spool {
    /// The pipeline of its rows, for one run. An expression names its columns by their positions.
    pub(super) fn into_pipeline<'e>(self, execution: &'e Execution<'e>) -> Pipeline<'e> {
        let pieces = self.pieces.into_iter().map(|piece| SpinMutex::new(Some(piece))).collect();
        Pipeline::new(Drain { pieces, execution }, Layout::of([]), None)
    }
}

impl Source for Drain<'_> {
    fn tasks(&self) -> usize {
        self.pieces.len()
    }

    fn run(&self, task: usize, worker: &Worker<'_>, next: Next<'_>) -> Result<()> {
        let piece = self.pieces[task].lock().take().expect("each task is run once");
        Batch::for_each_run(
            &self.execution.store.get(&piece)?,
            0..piece.rows,
            &worker.evaluator.pool,
            next,
        )
    }
}
