//! The operations that decide which of their operands count: `AND`, `OR`, `CASE` and `COALESCE`.

use alloc::sync::Arc;

use sealstone_columnar::{Cells, Flags, TextBuilder, Type, Vector, and, vectorise};
use sealstone_sql::expr::{Expr, Fallibility, Op};

use super::{Active, Batch, Evaluator, both};
use crate::Result;

fn and_not(flags: &mut [u8], others: &[u8]) {
    flags.iter_mut().zip(others).for_each(|(flag, other)| *flag &= other ^ 1);
}

impl Evaluator {
    /// The rows of `open` that are active, if `expr` can fail and so needs to know.
    fn active_for(
        &self,
        expr: &Expr,
        open: &[u8],
        active: Active<'_>,
    ) -> Result<Option<Flags<'_>>> {
        let narrowed =
            (expr.fallibility > Fallibility::None).then(|| self.pool.copied(open)).transpose()?;
        Ok(narrowed.map(|mut flags| {
            active.inspect(|active| and(&mut flags, active));
            flags
        }))
    }

    /// One false term settles an `AND`, and one true term an `OR`. A row that none settles is NULL if
    /// any term is.
    #[inline(never)]
    pub(super) fn connect(
        &self,
        expr: &Expr,
        batch: &Batch<'_>,
        active: Active<'_>,
    ) -> Result<Vector<'_>> {
        let (settling, mut open, mut known) =
            (expr.op == Op::Or, self.pool.filled(batch.len(), 1_u8)?, None);
        for term in &expr.args {
            let values = self.of(term, batch, self.active_for(term, &open, active)?.as_deref())?;
            and_not(&mut open, &self.flags_where(&values, settling)?);
            known = both(known, values.valid);
        }
        if let Some(known) = &mut known {
            known.iter_mut().zip(&*open).for_each(|(known, open)| *known |= open ^ 1);
        }
        let mut cells = self.pool.lanes(batch.len())?;
        let (to, open) = (&mut *cells, &*open);
        vectorise!(
            self.isa,
            to.iter_mut().zip(open).for_each(|(to, open)| *to = (open ^ u8::from(settling)).into())
        );
        Ok(Vector { valid: known, ..Vector::narrow(cells, [0, 1]) })
    }

    /// Each row takes the first result whose predicate is true, or for `COALESCE` that is not NULL.
    #[inline(never)]
    pub(super) fn choose(
        &self,
        expr: &Expr,
        batch: &Batch<'_>,
        active: Active<'_>,
    ) -> Result<Vector<'_>> {
        let mut open = self.pool.filled(batch.len(), 1_u8)?;
        let mut result = Vector::narrow(self.pool.filled(batch.len(), 0)?, [0; 2]);
        let mut strings =
            (expr.kind == Type::Text).then(|| TextBuilder::new(&self.memory)).transpose()?;
        for branch in expr.args.chunks(if expr.op == Op::Case { 2 } else { 1 }) {
            let (value, predicate) = branch.split_last().expect("a chunk is not empty");
            let mut taken = self.pool.copied(&open)?;
            for predicate in predicate {
                let truths = self.of(
                    predicate,
                    batch,
                    self.active_for(predicate, &open, active)?.as_deref(),
                )?;
                and(&mut taken, &self.flags_where(&truths, true)?);
            }
            let mut values =
                self.of(value, batch, self.active_for(value, &taken, active)?.as_deref())?;
            if let (Op::Coalesce, Some(valid)) = (&expr.op, &values.valid)
                && !core::ptr::eq(value, &expr.args[expr.args.len() - 1])
            {
                and(&mut taken, valid);
            }
            and_not(&mut open, &taken);
            if let Some(strings) = &mut strings {
                self.move_strings(&mut values, &taken, strings)?;
            }
            result = self.blend(result, values, &taken)?;
        }
        Ok(Vector { text: strings.map(|strings| Arc::new(strings.finish())), ..result })
    }

    /// Puts `new` in the rows that are `taken`, which no other result has had.
    #[inline(never)]
    fn blend<'p>(&'p self, old: Vector<'p>, new: Vector<'p>, taken: &[u8]) -> Result<Vector<'p>> {
        #[inline(always)]
        fn select<T: Copy>(old: &mut [T], new: &[T], taken: &[u8]) {
            for ((old, &new), &taken) in old.iter_mut().zip(new).zip(taken) {
                *old = core::hint::select_unpredictable(taken != 0, new, *old);
            }
        }
        let valid = match new.valid {
            Some(new) => {
                let mut valid = old.valid.map_or_else(|| self.pool.filled(taken.len(), 1), Ok)?;
                select(&mut valid, &new, taken);
                Some(valid)
            }
            None => old.valid,
        };
        let cells = match (old.cells, new.cells) {
            (Cells::Narrow(mut old), Cells::Narrow(new)) => {
                let (to, new) = (&mut *old, &*new);
                vectorise!(self.isa, select(to, new, taken));
                Cells::Narrow(old)
            }
            (old, new) => {
                let mut old = old.into_wide(&self.pool)?;
                select(&mut old, &new.into_wide(&self.pool)?, taken);
                Cells::Wide(old)
            }
        };
        let range = [old.range[0].min(new.range[0]), old.range[1].max(new.range[1])];
        Ok(Vector { cells, valid, range, text: None })
    }
}
