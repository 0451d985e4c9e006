//! The operations on one or two values of each row.

use sealstone_columnar::cell::{NULL, float_cell, float_of};
use sealstone_columnar::{Cells, MAX_DIGITS, Type, Vector, range_of, vectorise};
use sealstone_sql::expr::like::Pattern;
use sealstone_sql::expr::number::{calculate, power_of_ten, round_float, scale_of};
use sealstone_sql::expr::{Arithmetic, Comparison, Expr, Op, calendar, cast, is_within};

use super::{Active, Evaluator, both};
use crate::Result;

/// With more ranges than this, each cell is searched for among them.
const MAX_COMPARED_RANGES: usize = 8;

/// The part of `range` that cells of 64 bits can be in.
pub(crate) fn narrow_range([low, high]: [i128; 2]) -> Option<[i64; 2]> {
    Some([low.max(i64::MIN.into()).try_into().ok()?, high.min(i64::MAX.into()).try_into().ok()?])
}

impl Evaluator {
    #[inline(never)]
    pub(super) fn unary<'p>(
        &'p self,
        expr: &Expr,
        mut operand: Vector<'p>,
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let from = expr.args[0].kind;
        match (&expr.op, &mut operand.cells) {
            (Op::IsNull, _) => {
                let cells = match &operand.valid {
                    Some(valid) => {
                        self.pool.collect(valid.iter().map(|valid| (valid ^ 1).into()))?
                    }
                    None => self.pool.filled(operand.rows(), 0)?,
                };
                Ok(Vector::narrow(cells, [0, 1]))
            }
            (Op::Not, Cells::Narrow(cells)) => {
                cells.iter_mut().for_each(|cell| *cell = !*cell & 1);
                Ok(Vector { range: [0, 1], ..operand })
            }
            (Op::Within(ranges), Cells::Narrow(cells)) if ranges.len() <= MAX_COMPARED_RANGES => {
                let mut found = self.pool.filled(cells.len(), 0)?;
                let (to, from) = (&mut *found, &**cells);
                for [low, high] in ranges.iter().copied().filter_map(narrow_range) {
                    let is_within =
                        move |cell: i64| cell.wrapping_sub(low) as u64 <= high.abs_diff(low);
                    vectorise!(
                        self.isa,
                        to.iter_mut()
                            .zip(from)
                            .for_each(|(to, &cell)| *to |= i64::from(is_within(cell)))
                    );
                }
                Ok(Vector { valid: operand.valid, ..Vector::narrow(found, [0, 1]) })
            }
            (Op::Within(ranges), _) => {
                self.map([operand], active, |[cell], _| Ok(is_within(cell, ranges).into()))
            }
            (Op::Cast { .. }, _) if expr.kind == Type::Text => {
                self.write_as_text(operand, from, active)
            }
            (&Op::Cast { digits }, _) if from == Type::Text => {
                self.map([operand], active, |[cell], [text]| {
                    cast::read(text.string(cell), expr.kind, digits)
                })
            }
            (Op::Cast { .. }, Cells::Narrow(cells))
                if expr.kind == Type::Float
                    && let Some(scale @ ..=18) = scale_of(from) =>
            {
                // Both are exact, so their quotient is the nearest float.
                if range_of(self.isa, cells).iter().all(|end| end.unsigned_abs() < 1 << 53) {
                    let unit = power_of_ten(scale) as f64;
                    cells
                        .iter_mut()
                        .for_each(|cell| *cell = float_cell(*cell as f64 / unit) as i64);
                    return Ok(Vector { range: Vector::ANY, ..operand });
                }
                self.map([operand], active, |[cell], _| {
                    cast::convert(cell, from, expr.kind, MAX_DIGITS)
                })
            }
            (&Op::Cast { digits }, _) => {
                if let Some(factor) = rescaling(from, expr.kind).filter(|_| digits == MAX_DIGITS) {
                    let mut factors =
                        Vector::narrow(self.pool.filled(operand.rows(), factor)?, [factor; 2]);
                    if self.calculate_in_place(
                        Arithmetic::Multiply,
                        &mut operand,
                        &mut factors,
                        expr.kind,
                    ) {
                        return Ok(operand);
                    }
                }
                self.map([operand], active, |[cell], _| {
                    cast::convert(cell, from, expr.kind, digits)
                })
            }
            (&Op::Round(places), _) => {
                self.map([operand], active, |[cell], _| Ok(round_float(cell, places)))
            }
            (&Op::Extract(part), _) => {
                self.map([operand], active, |[cell], _| calendar::extract(part, cell, from))
            }
            _ => unreachable!("no other operation has one operand"),
        }
    }

    #[inline(never)]
    pub(super) fn binary<'p>(
        &'p self,
        expr: &Expr,
        [mut left, mut right]: [Vector<'p>; 2],
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let kind = expr.args[0].kind;
        let is_done = match expr.op {
            Op::Compare(comparison) if kind != Type::Text => {
                self.compare_in_place(comparison, &mut left, &right)
            }
            Op::Arithmetic(op) if expr.kind == Type::Float => {
                self.calculate_floats(op, &mut left, &right)?
            }
            Op::Arithmetic(op) => self.calculate_in_place(op, &mut left, &mut right, expr.kind),
            _ => false,
        };
        if is_done {
            return Ok(Vector { valid: both(left.valid, right.valid), ..left });
        }
        match expr.op {
            Op::Compare(comparison) if kind == Type::Text => {
                self.map([left, right], active, |[a, b], [left, right]| {
                    Ok(comparison.holds(left.string(a).cmp(right.string(b))).into())
                })
            }
            Op::Compare(comparison) => {
                self.map([left, right], active, |[a, b], _| Ok(comparison.holds(a.cmp(&b)).into()))
            }
            Op::Arithmetic(op) => {
                self.map([left, right], active, |cells, _| calculate(op, cells, expr.kind))
            }
            Op::AddMonths => {
                self.map([left, right], active, |cells, _| calendar::add_months(cells, kind))
            }
            Op::Like { escape } => {
                let mut last = (NULL, Pattern::new(&[], None)?);
                self.map([left, right], active, |[text, pattern], [texts, patterns]| {
                    if pattern != last.0 {
                        last = (pattern, Pattern::new(patterns.string(pattern), escape)?);
                    }
                    Ok(last.1.matches(texts.string(text)).into())
                })
            }
            _ => unreachable!("no other operation has two operands"),
        }
    }

    /// Does nothing, and says so, unless both sides are narrow.
    fn compare_in_place(
        &self,
        comparison: Comparison,
        left: &mut Vector<'_>,
        right: &Vector<'_>,
    ) -> bool {
        let (Cells::Narrow(cells), Some(others)) = (&mut left.cells, right.as_narrow()) else {
            return false;
        };
        let (pairs, Comparison([less, equal, greater])) =
            (cells.iter_mut().zip(others), comparison);
        // Those that hold for two of the three orders are the opposites of the others.
        let is_negated = u8::from(less) + u8::from(equal) + u8::from(greater) == 2;
        let flip = i64::from(is_negated);
        match [less, greater].map(|holds| holds != is_negated) {
            [true, _] => {
                vectorise!(self.isa, pairs.for_each(move |(a, &b)| *a = i64::from(*a < b) ^ flip))
            }
            [_, true] => {
                vectorise!(self.isa, pairs.for_each(move |(a, &b)| *a = i64::from(*a > b) ^ flip))
            }
            _ => {
                vectorise!(self.isa, pairs.for_each(move |(a, &b)| *a = i64::from(*a == b) ^ flip))
            }
        }
        left.range = [0, 1];
        true
    }

    /// Does nothing, and says so, unless the ranges of the operands show that every result is narrow
    /// and of `kind`.
    fn calculate_in_place(
        &self,
        op: Arithmetic,
        left: &mut Vector<'_>,
        right: &mut Vector<'_>,
        kind: Type,
    ) -> bool {
        if kind.is_float() || matches!(op, Arithmetic::Divide | Arithmetic::Remainder) {
            return false;
        }
        let fits = |range: &[i64; 2]| kind != Type::Date || is_small(*range);
        let range = range_after(op, left.range, right.range).filter(fits).or_else(|| {
            left.tighten(self.isa);
            right.tighten(self.isa);
            range_after(op, left.range, right.range).filter(fits)
        });
        let (Some(range), Cells::Narrow(cells), Some(others)) =
            (range, &mut left.cells, right.as_narrow())
        else {
            return false;
        };
        let pairs = cells.iter_mut().zip(others);
        match op {
            Arithmetic::Add => vectorise!(self.isa, pairs.for_each(|(a, b)| *a += b)),
            Arithmetic::Subtract => vectorise!(self.isa, pairs.for_each(|(a, b)| *a -= b)),
            // AVX2 multiplies only 32 bits at once.
            _ if is_small(left.range) && is_small(right.range) => {
                vectorise!(
                    self.isa,
                    pairs.for_each(|(a, &b)| *a = i64::from(*a as i32) * i64::from(b as i32))
                );
            }
            _ => vectorise!(self.isa, pairs.for_each(|(a, b)| *a *= b)),
        }
        left.range = range;
        true
    }

    /// Does nothing, and says so, unless every result is finite.
    fn calculate_floats<'p>(
        &'p self,
        op: Arithmetic,
        left: &mut Vector<'p>,
        right: &Vector<'_>,
    ) -> Result<bool> {
        let (Some(lefts), Some(rights)) = (left.as_narrow(), right.as_narrow()) else {
            return Ok(false);
        };
        let mut results = self.pool.lanes::<i64>(lefts.len())?;
        let to = &mut *results;
        let are_finite = match op {
            Arithmetic::Add => vectorise!(self.isa, map_floats(lefts, rights, to, |a, b| a + b)),
            Arithmetic::Subtract => {
                vectorise!(self.isa, map_floats(lefts, rights, to, |a, b| a - b))
            }
            Arithmetic::Multiply => {
                vectorise!(self.isa, map_floats(lefts, rights, to, |a, b| a * b))
            }
            Arithmetic::Divide => vectorise!(self.isa, map_floats(lefts, rights, to, |a, b| a / b)),
            Arithmetic::Remainder => false,
        };
        if are_finite {
            (left.cells, left.range) = (Cells::Narrow(results), Vector::ANY);
        }
        Ok(are_finite)
    }

    /// Applies `f` to the cells of each active row.
    pub(super) fn map<'p, const N: usize>(
        &'p self,
        operands: [Vector<'p>; N],
        active: Active<'_>,
        mut f: impl FnMut([i128; N], &[Vector<'p>; N]) -> sealstone_sql::Result<i128>,
    ) -> Result<Vector<'p>> {
        let rows = operands[0].rows();
        let (mut first, mut second) = (self.pool.lanes(rows)?, self.pool.lanes(rows)?);
        operands
            .iter()
            .zip([&mut first, &mut second])
            .for_each(|(operand, to)| operand.write_to(to));
        for (row, (first, &second)) in first.iter_mut().zip(&*second).enumerate() {
            let cells: [i128; N] =
                core::array::from_fn(|index| if index == 0 { *first } else { second });
            let is_active = !cells.contains(&NULL) && active.is_none_or(|active| active[row] != 0);
            *first = if is_active { f(cells, &operands)? } else { 0 };
        }
        let valid = operands.into_iter().fold(None, |valid, operand| both(valid, operand.valid));
        Ok(Vector { valid, ..Vector::wide(first, &self.pool)? })
    }
}

/// Returns whether all results are finite.
#[inline(always)]
fn map_floats(lefts: &[i64], rights: &[i64], to: &mut [i64], f: impl Fn(f64, f64) -> f64) -> bool {
    to.iter_mut().zip(lefts.iter().zip(rights)).fold(true, |are_finite, (to, (&a, &b))| {
        let result = f(float_of(a.into()), float_of(b.into()));
        *to = float_cell(result) as i64;
        are_finite & result.is_finite()
    })
}

/// The range of the results of `op`, if they all have 64 bits.
fn range_after(op: Arithmetic, left: [i64; 2], right: [i64; 2]) -> Option<[i64; 2]> {
    let apply = match op {
        Arithmetic::Add => i64::checked_add,
        Arithmetic::Subtract => i64::checked_sub,
        _ => i64::checked_mul,
    };
    let corners = [[0, 0], [0, 1], [1, 0], [1, 1]].map(|[a, b]| apply(left[a], right[b]));
    corners
        .into_iter()
        .try_fold([i64::MAX, i64::MIN], |[min, max], end| Some([min.min(end?), max.max(end?)]))
}

fn is_small(range: [i64; 2]) -> bool {
    range.iter().all(|&end| i32::try_from(end).is_ok())
}

/// What gives an exact number more places.
fn rescaling(from: Type, to: Type) -> Option<i64> {
    power_of_ten(scale_of(to)?.checked_sub(scale_of(from)?)?).try_into().ok()
}
