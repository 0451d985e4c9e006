//! Computes an expression for all rows of a batch, one operation at a time.
//!
//! An operation works on every row without a branch, NULL or not. One that can fail does so only for
//! rows that are *active*: not NULL, and not ruled out by a `CASE`, `AND` or `OR` around it.

mod column;
mod logic;
mod scalar;
mod vector;

use sealstone_operators::Isa;
use sealstone_operators::pipelined::{mark_between, positions};
use sealstone_protocol::sql::Type;

use super::lanes::{Lanes, Pool, vectorise};
use super::{BATCH_ROWS, Batch, View};
use crate::Result;
use crate::Settings;
use crate::expr::{Expr, Op};
use crate::store::{NULL, Strings};
pub(super) use vector::{Cells, Flags, Vector};

/// A 1 for each active row, or `None` for all.
type Active<'a> = Option<&'a [u8]>;

/// One worker's means of evaluation.
pub(crate) struct Evaluator<'a> {
    pub(super) view: View<'a>,
    pub(super) pool: Pool,
    pub(super) isa: Isa,
}

/// The cell of an expression that reads no column.
pub(crate) fn evaluate_constant(
    expr: &Expr,
    strings: Strings<'_>,
    settings: Settings<'_>,
) -> Result<i128> {
    let view = View::new(&[], strings, settings);
    let mut batch = Batch::new(0, view.memory())?;
    batch.set_len(1);
    Ok(Evaluator::new(view).evaluate(expr, &batch)?.cell(0))
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(view: View<'a>) -> Self {
        Self { view, pool: Pool::new(view.memory()), isa: view.context().isa() }
    }

    pub(super) fn evaluate(&self, expr: &Expr, batch: &Batch) -> Result<Vector<'_>> {
        self.of(expr, batch, None)
    }

    /// Keeps the rows of `batch` for which all `predicates` are true.
    pub(crate) fn filter(&self, predicates: &[Expr], batch: &mut Batch) -> Result<()> {
        for predicate in predicates {
            if batch.len() > 0 {
                let passes = self.flags_where(&self.evaluate(predicate, batch)?, true)?;
                batch.keep(&self.positions(&passes)?);
            }
        }
        Ok(())
    }

    /// Where `flags` has a 1. Taken from a mask, so that no store's address waits for a load.
    pub(super) fn positions(&self, flags: &[u8]) -> Result<Lanes<'_, u32>> {
        let (words, mut to) = (
            &mut [0; BATCH_ROWS / 64][..flags.len().div_ceil(64)],
            self.pool.lanes(BATCH_ROWS + 64)?,
        );
        mark_between(self.isa, flags, [1, 1], words);
        let len = positions(self.isa, words, 0, &mut to);
        to.truncate(len);
        Ok(to)
    }

    /// A 1 where a boolean is `wanted`, and so not NULL.
    fn flags_where(&self, booleans: &Vector<'_>, wanted: bool) -> Result<Flags<'_>> {
        let (cells, mut flags) = (booleans.booleans(), self.pool.lanes::<u8>(booleans.len())?);
        let (to, flip) = (&mut *flags, u8::from(!wanted));
        vectorise!(
            self.isa,
            to.iter_mut().zip(cells).for_each(|(to, &cell)| *to = (cell as u8 & 1) ^ flip)
        );
        booleans.valid.iter().for_each(|valid| vector::and(&mut flags, valid));
        Ok(flags)
    }

    fn of(&self, expr: &Expr, batch: &Batch, active: Active<'_>) -> Result<Vector<'_>> {
        match (&expr.op, &expr.args[..]) {
            (&Op::Column { source, .. }, _) => self.column(expr, source, batch),
            (&Op::Constant(cell), _) => self.constant(cell, batch.len()),
            (Op::And | Op::Or, _) => self.connect(expr, batch, active),
            (Op::Case | Op::Coalesce, _) => self.choose(expr, batch, active),
            (_, [operand]) => self.unary(expr, self.of(operand, batch, active)?, active),
            (_, [left, right]) => self.binary(
                expr,
                [self.of(left, batch, active)?, self.of(right, batch, active)?],
                active,
            ),
            _ => unreachable!("the binder leaves no other expression"),
        }
    }

    fn constant(&self, cell: i128, len: usize) -> Result<Vector<'_>> {
        let cells = match i64::try_from(if cell == NULL { 0 } else { cell }) {
            Ok(cell) => {
                let mut lanes = self.pool.lanes(len)?;
                let to = &mut *lanes;
                vectorise!(self.isa, to.fill(cell));
                Cells::Narrow(lanes)
            }
            Err(_) => Cells::Wide(self.pool.filled(len, cell)?),
        };
        Ok(Vector { cells, valid: (cell == NULL).then(|| self.pool.filled(len, 0)).transpose()? })
    }

    /// The order of two cells of `kind`.
    #[inline]
    pub(super) fn order(&self, kind: Type, [a, b]: [i128; 2]) -> core::cmp::Ordering {
        if kind == Type::Text && a != b {
            self.view.strings.get(a).cmp(self.view.strings.get(b))
        } else {
            a.cmp(&b)
        }
    }
}
