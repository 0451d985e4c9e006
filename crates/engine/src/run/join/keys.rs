//! Makes one integer, its *code*, of a row's join key.
//!
//! Where the build side's ranges allow it, a code has each part's offset from its least value as a
//! digit, and equal codes mean equal keys. Otherwise it is a hash, and each match is checked.

use alloc::vec;
use alloc::vec::Vec;
use core::hash::BuildHasher;
use core::ops::Deref;

use foldhash::quality::FixedState;
use sealstone_operators::pipelined::LookupTable;
use sealstone_operators::{Buffer, Key, Tuple};
use sealstone_protocol::sql::Type;
use spin::mutex::SpinMutex;

use crate::Result;
use crate::expr::Expr;
use crate::run::evaluate::{Cells, Flags};
use crate::run::lanes::{Lanes, vectorise};
use crate::run::relation::Relation;
use crate::run::{BATCH_ROWS, Batch, Evaluator, Meter, View};
use crate::store::NULL;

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

/// The values that one part of the key has on the build side.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    min: i64,
    /// The greatest offset from `min`.
    pub(super) span: u64,
}

impl Digit {
    /// Appends this digit to `codes`, and clears `found` for each row whose `key` is not in range.
    pub(super) fn append(
        self,
        key: &Expr,
        batch: &Batch,
        codes: &mut [u64],
        found: &mut [u8],
        evaluator: &Evaluator<'_>,
    ) -> Result<()> {
        let (Self { min, span }, values) = (self, evaluator.evaluate(key, batch)?);
        let cells = match values.cells {
            Cells::Narrow(cells) => cells,
            Cells::Wide(cells) => {
                found
                    .iter_mut()
                    .zip(&*cells)
                    .for_each(|(found, &cell)| *found &= u8::from(i64::try_from(cell).is_ok()));
                evaluator.pool.collect(cells.iter().map(|&cell| cell as i64))?
            }
        };
        let rows = codes.iter_mut().zip(found.iter_mut()).zip(&*cells);
        vectorise!(
            evaluator.isa,
            rows.for_each(|((code, found), cell)| {
                let offset = cell.wrapping_sub(min) as u64;
                (*code, *found) = (
                    code.wrapping_mul(span.wrapping_add(1)).wrapping_add(offset),
                    *found & u8::from(offset <= span),
                );
            })
        );
        values.valid.iter().for_each(|valid| {
            found.iter_mut().zip(&**valid).for_each(|(found, valid)| *found &= valid)
        });
        Ok(())
    }
}

pub(super) struct Coding {
    /// For each part of the key, unless it is text or has more than 64 bits.
    pub(super) digits: Vec<Option<Digit>>,
    /// The number of codes, or `None` for hashes.
    codes: Option<u128>,
}

impl Coding {
    pub(super) fn new(keys: &[Expr], build: &Relation, view: View<'_>) -> Result<Self> {
        let digits =
            keys.iter().map(|key| digit_of(key, build, view)).collect::<Result<Vec<_>>>()?;
        let codes = digits
            .iter()
            .try_fold(1_u128, |codes, digit| codes.checked_mul(u128::from((*digit)?.span) + 1));
        Ok(Self { digits, codes: codes.filter(|&codes| codes <= 1 << 64) })
    }

    pub(super) fn is_narrow(&self) -> bool {
        self.codes.is_some_and(|codes| codes <= 1 << 32)
    }

    /// The code after the last, if codes are exact and leave one over.
    pub(super) fn spare_code(&self) -> Option<u64> {
        self.codes?.try_into().ok()
    }

    pub(super) fn into_hashes(self) -> Self {
        Self { codes: None, ..self }
    }

    /// The code of each row, and a 1 for each that can have a match.
    pub(super) fn encode<'p>(
        &self,
        keys: &[Expr],
        batch: &Batch,
        evaluator: &'p Evaluator<'_>,
    ) -> Result<(Lanes<'p, u64>, Flags<'p>)> {
        let (mut codes, mut found) =
            (evaluator.pool.filled(batch.len(), 0)?, evaluator.pool.filled(batch.len(), 1)?);
        let (hasher, strings) =
            (FixedState::with_seed(evaluator.view.settings.seed), evaluator.view.strings);
        for (key, digit) in keys.iter().zip(&self.digits) {
            if let Some(digit) = digit.filter(|_| self.codes.is_some()) {
                digit.append(key, batch, &mut codes, &mut found, evaluator)?;
                continue;
            }
            let values = evaluator.evaluate(key, batch)?;
            for (row, (code, found)) in codes.iter_mut().zip(&mut *found).enumerate() {
                match values.cell(row) {
                    NULL => *found = 0,
                    cell if key.kind == Type::Text => {
                        *code = hasher.hash_one((*code, strings.get(cell)))
                    }
                    cell => *code = hasher.hash_one((*code, cell)),
                }
            }
        }
        Ok((codes, found))
    }

    pub(super) fn table<K: Code>(
        &self,
        keys: &[Expr],
        build: &Relation,
        meter: &Meter,
        view: View<'_>,
    ) -> Result<LookupTable<K>> {
        let tuples = Tuples::<K>::collect(build, view, |evaluator, first, batch, to| {
            let (codes, found) = self.encode(keys, batch, evaluator)?;
            keep_found(&codes, &found, first, to, evaluator)
        })?;
        let table = LookupTable::new(&tuples, view.settings.unroll, view.context())?;
        meter.note(format_args!(
            "{table} of {}",
            if self.codes.is_some() { "keys" } else { "hashes" }
        ));
        Ok(table)
    }

    /// Drops the `pairs` whose keys differ although their codes are equal.
    pub(super) fn confirm(
        &self,
        [probe, build]: &[Vec<Expr>; 2],
        pairs: &mut Batch,
        evaluator: &Evaluator<'_>,
    ) -> Result<()> {
        for (left, right) in probe.iter().zip(build).filter(|_| self.codes.is_none()) {
            let sides = [evaluator.evaluate(left, pairs)?, evaluator.evaluate(right, pairs)?];
            let is_equal = |row| {
                evaluator.order(left.kind, [sides[0].cell(row), sides[1].cell(row)]).is_eq().into()
            };
            pairs.keep(
                &evaluator.positions(&evaluator.pool.collect((0..pairs.len()).map(is_equal))?)?,
            );
        }
        Ok(())
    }
}

/// Writes the code and position of each row that can have a match, and returns their number.
pub(super) fn keep_found<K: Code>(
    codes: &[u64],
    found: &[u8],
    first: usize,
    to: &mut [Tuple<K>],
    evaluator: &Evaluator<'_>,
) -> Result<usize> {
    let rows = evaluator.positions(found)?;
    for (to, &row) in to.iter_mut().zip(&*rows) {
        *to = Tuple { key: K::of(codes[row as usize]), payload: (first as u32 + row).into() };
    }
    Ok(rows.len())
}

/// A code and a position for some rows of a relation.
pub(super) struct Tuples<K: Code> {
    buffer: Buffer<Tuple<K>>,
    len: usize,
}

impl<K: Code> Tuples<K> {
    /// `write` takes a batch and its position, and returns how many tuples it has written.
    pub(super) fn collect(
        rows: &Relation,
        view: View<'_>,
        write: impl Fn(&Evaluator<'_>, usize, &Batch, &mut [Tuple<K>]) -> Result<usize> + Sync,
    ) -> Result<Self> {
        let mut buffer = view.memory().buffer(rows.rows())?;
        let lens = SpinMutex::<_>::new(view.memory().buffer(rows.rows().div_ceil(BATCH_ROWS))?);
        rows.in_parallel(&mut buffer, view, |evaluator, start, batch, to| {
            let len = write(evaluator, start, batch, to)?;
            lens.lock()[start / BATCH_ROWS] = len;
            Ok(())
        })?;
        // The other rows have left gaps.
        let mut end = 0;
        for (start, &len) in (0..).step_by(BATCH_ROWS).zip(lens.into_inner().iter()) {
            if start > end {
                buffer.copy_within(start..start + len, end);
            }
            end += len;
        }
        Ok(Self { buffer, len: end })
    }
}

impl<K: Code> Deref for Tuples<K> {
    type Target = [Tuple<K>];

    fn deref(&self) -> &[Tuple<K>] {
        &self.buffer[..self.len]
    }
}

fn digit_of(key: &Expr, build: &Relation, view: View<'_>) -> Result<Option<Digit>> {
    let range = match view.range_of(key) {
        _ if key.kind == Type::Text => return Ok(None),
        Some(range) => range.map(i128::from),
        None => {
            let range = SpinMutex::<_>::new(None);
            build.in_parallel(&mut vec![(); build.rows()], view, |evaluator, _, batch, _| {
                let values = evaluator.evaluate(key, batch)?;
                let cells =
                    (0..batch.len()).map(|row| values.cell(row)).filter(|&cell| cell != NULL);
                let widen = |a: [i128; 2], b: [i128; 2]| [a[0].min(b[0]), a[1].max(b[1])];
                let (own, mut range) = (cells.map(|cell| [cell; 2]).reduce(widen), range.lock());
                *range = own.into_iter().chain(*range).reduce(widen);
                Ok(())
            })?;
            range.into_inner().unwrap_or([0; 2])
        }
    };
    let ends = i64::try_from(range[0]).ok().zip(i64::try_from(range[1]).ok());
    Ok(ends.map(|(min, max)| Digit { min, span: max.abs_diff(min) }))
}
