//! Makes one integer, its *code*, of a row's join key.
//!
//! Where the build side's ranges allow it, a code has each part's offset from its least value as a
//! digit, and equal codes mean equal keys. Otherwise it is a hash, and each match is checked.

use alloc::vec::Vec;
use core::ops::Deref;

use sealstone_columnar::{Cells, Chunk, Column, Flags, Lanes, Type, and, vectorise};
use sealstone_operators::{Buffer, Context, Key, Tuple, batch};
use sealstone_sql::expr::Expr;

use crate::Result;
use crate::evaluate::{Batch, Evaluator, Place};
use crate::run::Execution;

pub(super) trait Code: Key {
    fn of(code: u64) -> Self;
}

impl Code for u32 {
    fn of(code: u64) -> Self {
        code as Self
    }
}

impl Code for u64 {
    fn of(code: u64) -> Self {
        code
    }
}

/// How the codes of one join are made, unless they are hashes.
pub(super) struct Coding(Option<batch::Coding>);

impl Coding {
    pub(super) const HASHES: Self = Self(None);

    /// For the `keys` of `build`, which are its columns.
    pub(super) fn new(keys: &[Expr], build: &Chunk) -> Self {
        let range = |key: &Expr| {
            Some(column_of(key, build).range().filter(|_| key.kind != Type::Text)?.map(i128::from))
        };
        Self(keys.iter().map(range).collect::<Option<Vec<_>>>().and_then(batch::Coding::new))
    }

    /// Their number, unless they are hashes.
    pub(super) fn codes(&self) -> Option<u128> {
        self.0.as_ref().map(batch::Coding::codes)
    }

    /// The code of each row, and a 1 for each that can have a match.
    pub(super) fn encode<'p>(
        &self,
        keys: &[Expr],
        batch: &Batch<'_>,
        evaluator: &'p Evaluator,
    ) -> Result<(Lanes<'p, u64>, Flags<'p>)> {
        let (keys, mut found) =
            (evaluator.evaluate_all(keys, batch)?, evaluator.pool.filled(batch.len(), 1)?);
        keys.iter().filter_map(|key| key.valid.as_deref()).for_each(|valid| and(&mut found, valid));
        let Some(coding) = &self.0 else { return Ok((evaluator.hash(&keys, batch.len())?, found)) };
        let mut codes = evaluator.pool.filled(batch.len(), 0)?;
        for (part, key) in keys.iter().enumerate() {
            match &key.cells {
                Cells::Narrow(cells) => {
                    coding.append(evaluator.isa, part, cells, &mut codes, &mut found)
                }
                Cells::Wide(cells) => {
                    coding.append(evaluator.isa, part, cells, &mut codes, &mut found)
                }
            }
        }
        Ok((codes, found))
    }
}

/// The column of `chunk` that `key` is.
pub(super) fn column_of<'c>(key: &Expr, chunk: &'c Chunk) -> &'c Column {
    &chunk.columns[Place::of(key.as_column().expect("a stored key is a column")).column]
}

/// Writes the code and position of each row that can have a match, and returns their number.
pub(super) fn keep_found<K: Code>(
    codes: &[u64],
    found: &[u8],
    first: usize,
    to: &mut [Tuple<K>],
    evaluator: &Evaluator,
) -> Result<usize> {
    let tuple =
        move |code: u64, row: u32| Tuple { key: K::of(code), payload: (first as u32 + row).into() };
    if found.iter().fold(1, |all, one| all & one) == 1 {
        let rows = to.iter_mut().zip(codes).enumerate();
        vectorise!(
            evaluator.isa,
            rows.for_each(move |(row, (to, &code))| *to = tuple(code, row as u32))
        );
        return Ok(found.len());
    }
    let rows = evaluator.pool.positions(found, 1)?;
    to.iter_mut().zip(&*rows).for_each(|(to, &row)| *to = tuple(codes[row as usize], row));
    Ok(rows.len())
}

/// A code and a position for some rows of a chunk.
pub(super) struct Tuples<K: Code> {
    buffer: Buffer<Tuple<K>>,
    len: usize,
}

/// Gives the code of each row of a batch, and a 1 for each that is to have a tuple.
pub(super) type Encode<'a> =
    &'a (dyn for<'p> Fn(&Batch<'_>, &'p Evaluator) -> Result<(Lanes<'p, u64>, Flags<'p>)> + Sync);

impl<K: Code> Tuples<K> {
    pub(super) fn of(
        chunk: &Chunk,
        encode: Encode<'_>,
        context: &Context<'_>,
        execution: &Execution<'_>,
    ) -> Result<Self> {
        let (mut buffer, step) =
            (context.memory().buffer(chunk.rows)?, context.task_rows(chunk.rows));
        let lens = execution.map(
            context,
            (0..).step_by(step).zip(buffer.chunks_mut(step)),
            |worker, (first, to)| {
                let (evaluator, mut len) = (&worker.evaluator, 0);
                Batch::for_each_run(chunk, first..first + to.len(), &evaluator.pool, |batch| {
                    let (codes, found) = encode(batch, evaluator)?;
                    len +=
                        keep_found(&codes, &found, batch.first_row(), &mut to[len..], evaluator)?;
                    Ok(())
                })?;
                Ok(len)
            },
        )?;
        // The other rows have left gaps.
        let mut end = 0;
        for (start, len) in (0..).step_by(step).zip(lens) {
            if start > end {
                buffer.copy_within(start..start + len, end);
            }
            end += len;
        }
        Ok(Self { buffer, len: end })
    }

    pub(super) fn as_mut(&mut self) -> &mut [Tuple<K>] {
        &mut self.buffer[..self.len]
    }
}

impl<K: Code> Deref for Tuples<K> {
    type Target = [Tuple<K>];

    fn deref(&self) -> &[Tuple<K>] {
        &self.buffer[..self.len]
    }
}
