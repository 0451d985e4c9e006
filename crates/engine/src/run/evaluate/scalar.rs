//! The operations on one or two values of each row.

use alloc::string::String;

use sealstone_protocol::sql::{MAX_DIGITS, Type};

use super::vector::both;
use super::{Active, Cells, Evaluator, Vector};
use crate::Result;
use crate::expr::like::Pattern;
use crate::expr::number::{calculate, float_cell, float_of, power_of_ten, round_float, scale_of};
use crate::expr::{Arithmetic, Comparison, Expr, Op, calendar, cast};
use crate::run::lanes::vectorise;
use crate::store::{NULL, TextBuilder};

/// With more ranges than this, each cell is searched for among them.
const MAX_COMPARED_RANGES: usize = 6;

impl Evaluator<'_> {
    #[inline(never)]
    pub(super) fn unary<'p>(
        &'p self,
        expr: &Expr,
        mut operand: Vector<'p>,
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let (from, strings) = (expr.args[0].kind, self.view.strings);
        match (&expr.op, &mut operand.cells) {
            (Op::IsNull, _) => {
                let cells = match &operand.valid {
                    Some(valid) => {
                        self.pool.collect(valid.iter().map(|valid| (valid ^ 1).into()))?
                    }
                    None => self.pool.filled(operand.len(), 0)?,
                };
                return Ok(Vector { cells: Cells::Narrow(cells), valid: None });
            }
            (Op::Not, Cells::Narrow(cells)) => cells.iter_mut().for_each(|cell| *cell ^= 1),
            (Op::Within(ranges), Cells::Narrow(cells)) if ranges.len() <= MAX_COMPARED_RANGES => {
                let mut found = self.pool.filled(cells.len(), 0)?;
                let (to, from) = (&mut *found, &**cells);
                for &[low, high] in ranges {
                    let is_within = |cell: i64| cell.wrapping_sub(low) as u64 <= high.abs_diff(low);
                    vectorise!(
                        self.isa,
                        to.iter_mut()
                            .zip(from)
                            .for_each(|(to, &cell)| *to |= i64::from(is_within(cell)))
                    );
                }
                *cells = found;
            }
            (Op::Cast { digits: MAX_DIGITS }, Cells::Narrow(cells))
                if let Some(factor) = rescaling(from, expr.kind)
                    && is_small(self, cells) =>
            {
                let cells = &mut **cells;
                vectorise!(
                    self.isa,
                    cells
                        .iter_mut()
                        .for_each(|cell| *cell = i64::from(*cell as i32) * i64::from(factor))
                );
            }
            (Op::Within(ranges), _) => {
                return self.map([operand], active, |[cell]| {
                    let next =
                        ranges.get(ranges.partition_point(|range| i128::from(range[1]) < cell));
                    Ok(next.is_some_and(|range| i128::from(range[0]) <= cell).into())
                });
            }
            (Op::OneOf(cells), _) => {
                let is_listed = |cell| {
                    cells
                        .binary_search_by_key(&strings.get(cell), |&listed| strings.get(listed))
                        .is_ok()
                };
                return self.map([operand], active, |[cell]| Ok(is_listed(cell).into()));
            }
            (Op::Cast { .. }, _) if expr.kind == Type::Text => {
                return self.write_as_text(operand, from, active);
            }
            (&Op::Cast { digits }, _) => {
                return self.map([operand], active, |[cell]| {
                    cast::convert(cell, from, expr.kind, digits, strings)
                });
            }
            (&Op::Round(places), _) => {
                return self.map([operand], active, |[cell]| {
                    Ok(float_cell(round_float(float_of(cell), places)))
                });
            }
            (&Op::Extract(part), _) => {
                return self.map([operand], active, |[cell]| {
                    Ok(calendar::extract(part, calendar::datetime(cell, from)?))
                });
            }
            _ => unreachable!("no other operation has one operand"),
        }
        Ok(operand)
    }

    #[inline(never)]
    pub(super) fn binary<'p>(
        &'p self,
        expr: &Expr,
        operands: [Vector<'p>; 2],
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let ([mut left, right], kind, strings) = (operands, expr.args[0].kind, self.view.strings);
        if let (Cells::Narrow(a), Cells::Narrow(b)) = (&mut left.cells, &right.cells) {
            let is_done = match expr.op {
                Op::Compare(comparison) if kind != Type::Text => {
                    self.compare_in_place(comparison, a, b);
                    true
                }
                Op::Arithmetic(op) if scale_of(expr.kind).is_some() => {
                    self.calculate_in_place(op, a, b)
                }
                _ => false,
            };
            if is_done {
                return Ok(Vector { cells: left.cells, valid: both(left.valid, right.valid) });
            }
        }
        match expr.op {
            Op::Compare(comparison) => self.map([left, right], active, |cells| {
                Ok(comparison.holds(self.order(kind, cells)).into())
            }),
            Op::Arithmetic(op) => {
                self.map([left, right], active, |cells| calculate(op, cells, expr.kind))
            }
            Op::AddMonths => {
                self.map([left, right], active, |cells| calendar::add_months(cells, kind))
            }
            Op::Like { escape } => {
                let mut last = (NULL, Pattern::new(&[], None)?);
                self.map([left, right], active, |[text, pattern]| {
                    if pattern != last.0 {
                        last = (pattern, Pattern::new(strings.get(pattern), escape)?);
                    }
                    Ok(last.1.matches(strings.get(text)).into())
                })
            }
            _ => unreachable!("no other operation has two operands"),
        }
    }

    fn compare_in_place(
        &self,
        Comparison([less, equal, greater]): Comparison,
        left: &mut [i64],
        right: &[i64],
    ) {
        let holds = |a: i64, b: i64| (a < b) & less | (a == b) & equal | (a > b) & greater;
        vectorise!(
            self.isa,
            left.iter_mut().zip(right).for_each(|(a, &b)| *a = holds(*a, b).into())
        );
    }

    /// Does nothing, and says so, unless the operands are too small for any result to overflow.
    fn calculate_in_place(&self, op: Arithmetic, left: &mut [i64], right: &[i64]) -> bool {
        let bits = [&*left, right].map(|cells| magnitude_bits(self, cells));
        let pairs = left.iter_mut().zip(right);
        match op {
            Arithmetic::Add if bits[0].max(bits[1]) < 63 => {
                vectorise!(self.isa, pairs.for_each(|(a, b)| *a += b))
            }
            Arithmetic::Subtract if bits[0].max(bits[1]) < 63 => {
                vectorise!(self.isa, pairs.for_each(|(a, b)| *a -= b))
            }
            // AVX2 multiplies only 32 bits at once.
            Arithmetic::Multiply if bits[0].max(bits[1]) < 32 => {
                vectorise!(
                    self.isa,
                    pairs.for_each(|(a, &b)| *a = i64::from(*a as i32) * i64::from(b as i32))
                );
            }
            Arithmetic::Multiply if bits[0] + bits[1] < 63 => {
                vectorise!(self.isa, pairs.for_each(|(a, b)| *a *= b))
            }
            _ => return false,
        }
        true
    }

    /// Applies `f` to the cells of each active row.
    fn map<'p, const N: usize>(
        &'p self,
        operands: [Vector<'p>; N],
        active: Active<'_>,
        mut f: impl FnMut([i128; N]) -> Result<i128>,
    ) -> Result<Vector<'p>> {
        let len = operands[0].len();
        let (mut first, mut second) = (self.pool.lanes(len)?, self.pool.lanes(len)?);
        operands
            .iter()
            .zip([&mut first, &mut second])
            .for_each(|(operand, to)| operand.write_to(to));
        for (row, (first, &second)) in first.iter_mut().zip(&*second).enumerate() {
            let cells: [i128; N] =
                core::array::from_fn(|index| if index == 0 { *first } else { second });
            let is_active = !cells.contains(&NULL) && active.is_none_or(|active| active[row] != 0);
            *first = if is_active { f(cells)? } else { 0 };
        }
        let valid = operands.into_iter().fold(None, |valid, operand| both(valid, operand.valid));
        Ok(Vector { cells: Cells::of(first, &self.pool)?, valid })
    }

    fn write_as_text<'p>(
        &'p self,
        values: Vector<'p>,
        kind: Type,
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let (len, mut written) = (values.len(), String::new());
        let mut text = TextBuilder::new(len, len * cast::MAX_WRITTEN_BYTES, self.view.memory())?;
        for row in 0..len {
            written.clear();
            if values.cell(row) != NULL && active.is_none_or(|active| active[row] != 0) {
                cast::write(&mut written, values.cell(row), kind)?;
            }
            text.push(written.as_bytes());
        }
        let first = self.view.strings.made.add(text.finish()?)?;
        Ok(Vector {
            cells: Cells::Narrow(self.pool.collect((0..len).map(|row| first + row as i64))?),
            valid: values.valid,
        })
    }
}

/// Every cell is at least -2^n and less than 2^n.
fn magnitude_bits(evaluator: &Evaluator<'_>, cells: &[i64]) -> u32 {
    let all =
        vectorise!(evaluator.isa, cells.iter().fold(0, |all, &cell| all | (cell ^ (cell >> 63))));
    i64::BITS - all.leading_zeros()
}

fn is_small(evaluator: &Evaluator<'_>, cells: &[i64]) -> bool {
    magnitude_bits(evaluator, cells) < 32
}

/// What gives an exact number more places, if it is small.
fn rescaling(from: Type, to: Type) -> Option<i32> {
    power_of_ten(scale_of(to)?.checked_sub(scale_of(from)?)?).try_into().ok()
}
