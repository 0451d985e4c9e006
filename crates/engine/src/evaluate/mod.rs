//! Computes an expression for all rows of a batch, one operation at a time.
//!
//! An operation works on every row without a branch, NULL or not. One that can fail does so only for
//! rows that are *active*: not NULL, and not ruled out by a `CASE`, `AND` or `OR` around it.

mod batch;
mod call;
mod hash;
mod logic;
mod scalar;
mod text;

use alloc::sync::Arc;
use alloc::vec::Vec;

use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Flags, Pool, Text, Vector, and, vectorise};
use sealstone_operators::{Context, Isa, Memory};
use sealstone_sql::expr::{Expr, Op};

use crate::Result;
pub(crate) use batch::{Batch, Columns, Input, Place};
pub(crate) use scalar::narrow_range;
use text::Memo;

/// A 1 for each active row, or `None` for all.
type Active<'a> = Option<&'a [u8]>;

/// One worker's means of evaluation. It remembers expressions by their address, so it must not
/// outlast those that it has been given.
pub(crate) struct Evaluator {
    pub(crate) pool: Pool,
    pub(crate) isa: Isa,
    memory: Memory,
    seed: u64,
    tests: Memo<u8>,
    hashes: Memo<u64>,
}

fn null(rows: usize, pool: &Pool) -> Result<Vector<'_>> {
    Ok(Vector {
        valid: Some(pool.filled(rows, 0)?),
        ..Vector::narrow(pool.filled(rows, 0)?, [0; 2])
    })
}

/// The validity of a result that is NULL where either operand is.
fn both<'p>(first: Option<Flags<'p>>, second: Option<Flags<'p>>) -> Option<Flags<'p>> {
    let Some(mut first) = first else { return second };
    second.iter().for_each(|second| and(&mut first, second));
    Some(first)
}

impl Evaluator {
    pub(crate) fn new(context: &Context<'_>, seed: u64) -> Self {
        let (isa, memory) = (context.isa(), context.memory().clone());
        Self {
            pool: Pool::new(context),
            isa,
            memory,
            seed,
            tests: Memo::new(),
            hashes: Memo::new(),
        }
    }

    pub(crate) fn evaluate(&self, expr: &Expr, batch: &Batch<'_>) -> Result<Vector<'_>> {
        self.of(expr, batch, None)
    }

    pub(crate) fn evaluate_all(
        &self,
        exprs: &[Expr],
        batch: &Batch<'_>,
    ) -> Result<Vec<Vector<'_>>> {
        exprs.iter().map(|expr| self.evaluate(expr, batch)).collect()
    }

    /// A 1 for each row for which `predicate` is true.
    pub(crate) fn test(&self, predicate: &Expr, batch: &Batch<'_>) -> Result<Flags<'_>> {
        self.flags_where(&self.evaluate(predicate, batch)?, true)
    }

    /// Keeps the rows of `batch` for which all `predicates` are true.
    pub(crate) fn filter<'e>(
        &self,
        predicates: impl IntoIterator<Item = &'e Expr>,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        for predicate in predicates {
            if batch.len() > 0 {
                batch.keep(&self.pool.positions(&self.test(predicate, batch)?, 1)?);
            }
        }
        Ok(())
    }

    /// A 1 where a boolean is `wanted`, and so not NULL.
    fn flags_where(&self, booleans: &Vector<'_>, wanted: bool) -> Result<Flags<'_>> {
        let cells = booleans.as_narrow().expect("a boolean is never wide");
        let mut flags = self.pool.lanes::<u8>(cells.len())?;
        let (to, flip) = (&mut *flags, u8::from(!wanted));
        vectorise!(
            self.isa,
            to.iter_mut().zip(cells).for_each(move |(to, &cell)| *to = (cell as u8 & 1) ^ flip)
        );
        booleans.valid.iter().for_each(|valid| and(&mut flags, valid));
        Ok(flags)
    }

    fn of(&self, expr: &Expr, batch: &Batch<'_>, active: Active<'_>) -> Result<Vector<'_>> {
        match (&expr.op, &expr.args[..]) {
            (&Op::Column(id), _) => batch.read(Place::of(id), &self.pool),
            (Op::Constant(_) | Op::Text(_), _) => self.literal(expr, batch.len()),
            (Op::And | Op::Or, _) => self.connect(expr, batch, active),
            (Op::Case | Op::Coalesce, _) => self.choose(expr, batch, active),
            (Op::Call(_) | Op::Regex(_) | Op::TryCast { .. }, _) => self.call(expr, batch, active),
            (Op::Fingerprint, [person]) => self.fingerprints(self.of(person, batch, active)?),
            (Op::Substring, _) => self.substring(expr, batch, active),
            (Op::OneOf(_), [text])
            | (Op::Compare(_) | Op::Like { .. }, [text, Expr { op: Op::Text(_), .. }]) => {
                self.test_text(expr, self.of(text, batch, active)?, active)
            }
            (_, [operand]) => self.unary(expr, self.of(operand, batch, active)?, active),
            (_, [left, right]) => self.binary(
                expr,
                [self.of(left, batch, active)?, self.of(right, batch, active)?],
                active,
            ),
            _ => unreachable!("the binder leaves no other expression"),
        }
    }

    #[inline(never)]
    fn literal(&self, expr: &Expr, rows: usize) -> Result<Vector<'_>> {
        let cell = match expr.constant().unwrap_or(0) {
            NULL => return null(rows, &self.pool),
            cell if let Ok(narrow) = i64::try_from(cell) => narrow,
            wide => return Ok(Vector::wide(self.pool.filled(rows, wide)?, &self.pool)?),
        };
        let mut cells = self.pool.lanes(rows)?;
        let to = &mut *cells;
        vectorise!(self.isa, to.fill(cell));
        let text = expr.text().map(|text| Text::collect([text].into_iter(), &self.memory));
        Ok(Vector { text: text.transpose()?.map(Arc::new), ..Vector::narrow(cells, [cell; 2]) })
    }
}
