//! The functions of the registry, regular expressions and `TRY_CAST`, which take one row at a time.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Growing, Lanes, Span, Text, Type, Vector};
use sealstone_sql::expr::function::{Argument, MAX_ARGUMENTS, Scalar};
use sealstone_sql::expr::regex::Scratch;
use sealstone_sql::expr::{Expr, Op, cast};

use super::{Active, Batch, Evaluator};
use crate::Result;

/// The cell of no value, and not of NULL either.
const NOT_YET: i128 = NULL + 1;

/// The strings that a function writes, within the budget.
struct Writer {
    spans: Growing<Span>,
    bytes: Growing<u8>,
    /// Of the string that is being written.
    start: usize,
    failure: Option<sealstone_operators::Error>,
}

impl fmt::Write for Writer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.bytes.len() - self.start + text.len() > Span::MAX_BYTES {
            return Err(fmt::Error);
        }
        self.failure = self.bytes.extend(text.as_bytes()).err();
        self.failure.map_or(Ok(()), |_| Err(fmt::Error))
    }
}

impl Writer {
    /// The result of `expr` for `row` of its `operands`.
    fn apply(
        &mut self,
        expr: &Expr,
        operands: &[Vector<'_>],
        row: usize,
        scratch: &mut Option<Scratch>,
    ) -> Result<i128> {
        let mut args = [Argument::default(); MAX_ARGUMENTS];
        for (arg, operand) in args.iter_mut().zip(operands) {
            let cell = operand.cell(row);
            match expr.op {
                _ if cell == NULL => return Ok(NULL),
                Op::TryCast { digits } => {
                    let (text, from) = (operand.string(cell), expr.args[0].kind);
                    return Ok(cast::attempt(cell, text, from, expr.kind, digits).unwrap_or(NULL));
                }
                _ => *arg = Argument::new(cell, operand.string(cell))?,
            }
        }
        self.start = self.bytes.len();
        let result = match &expr.op {
            Op::Call(function) => (function.apply)(&args[..operands.len()], self),
            Op::Regex(regex) => {
                regex.apply(args[0], scratch.get_or_insert_with(|| regex.scratch()), self)
            }
            _ => unreachable!("a cast has an operand"),
        };
        match (result, self.failure) {
            (_, Some(failure)) => Err(failure.into()),
            (Ok(0), _) if expr.kind == Type::Text => {
                self.spans.push(Span::new(self.start, self.bytes.len() - self.start)?)?;
                Ok(self.spans.len() as i128 - 1)
            }
            (result, _) => Ok(result?),
        }
    }
}

impl Evaluator {
    #[inline(never)]
    pub(super) fn call(
        &self,
        expr: &Expr,
        batch: &Batch<'_>,
        active: Active<'_>,
    ) -> Result<Vector<'_>> {
        let operands = expr.args.iter().map(|arg| self.of(arg, batch, active));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        if let Op::Call(function) = expr.op
            && expr.args.iter().chain([expr]).all(|own| own.kind != Type::Text)
        {
            return self.call_on_cells(function, &operands, active);
        }
        let (spans, bytes) = (Growing::new(&self.memory)?, Growing::new(&self.memory)?);
        let mut writer = Writer { spans, bytes, start: 0, failure: None };
        let mut scratch = None;

        // If only one operand varies, and it has few strings, each of those is dealt with once.
        let mut varying = operands.iter().zip(&expr.args).filter(|(_, arg)| !arg.is_literal());
        let only = varying.next().filter(|_| varying.next().is_none()).map(|(operand, _)| operand);
        let strings = only.and_then(|operand| operand.text.as_ref()).map(|text| text.len());
        let mut known =
            self.pool.filled(strings.filter(|&len| len < batch.len()).unwrap_or(0), NOT_YET)?;

        let mut cells = self.pool.lanes(batch.len())?;
        for (row, cell) in cells.iter_mut().enumerate() {
            let string = only.and_then(|operand| usize::try_from(operand.cell(row)).ok());
            *cell = match string.and_then(|string| known.get_mut(string)) {
                _ if active.is_some_and(|active| active[row] == 0) => NULL,
                Some(result) => {
                    if *result == NOT_YET {
                        *result = writer.apply(expr, &operands, row, &mut scratch)?;
                    }
                    *result
                }
                None => writer.apply(expr, &operands, row, &mut scratch)?,
            };
        }
        let text =
            (expr.kind == Type::Text).then(|| Arc::new(Text::new(writer.spans, writer.bytes)));
        Ok(Vector { text, ..self.of_cells(cells)? })
    }

    /// For a function that neither reads nor writes text.
    fn call_on_cells(
        &self,
        function: &Scalar,
        operands: &[Vector<'_>],
        active: Active<'_>,
    ) -> Result<Vector<'_>> {
        let (rows, mut columns) = (operands[0].rows(), Vec::new());
        for operand in operands {
            operand.write_to(columns.push_mut(self.pool.lanes(rows)?));
        }
        let (mut cells, mut args, mut nothing) =
            (self.pool.lanes(rows)?, [Argument::default(); MAX_ARGUMENTS], String::new());
        let (args, columns) =
            (&mut args[..operands.len()], Vec::from_iter(columns.iter().map(|cells| &**cells)));
        for (row, cell) in cells.iter_mut().enumerate() {
            let mut is_active = active.is_none_or(|active| active[row] != 0);
            for (arg, column) in args.iter_mut().zip(&columns) {
                is_active &= column[row] != NULL;
                arg.cell = column[row];
            }
            *cell = if is_active { (function.apply)(args, &mut nothing)? } else { NULL };
        }
        self.of_cells(cells)
    }

    /// The vector of `cells`, which can be [`NULL`].
    fn of_cells<'p>(&'p self, mut cells: Lanes<'p, i128>) -> Result<Vector<'p>> {
        let valid = self.pool.collect(cells.iter().map(|&cell| u8::from(cell != NULL)))?;
        let valid = valid.contains(&0).then_some(valid);
        if valid.is_some() {
            cells.iter_mut().for_each(|cell| *cell = if *cell == NULL { 0 } else { *cell });
        }
        let mut result = Vector { valid, ..Vector::wide(cells, &self.pool)? };
        result.tighten(self.isa);
        Ok(result)
    }
}
