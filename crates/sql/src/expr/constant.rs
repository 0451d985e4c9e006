//! Computes an expression that reads no column.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use sealstone_columnar::Type;
use sealstone_columnar::cell::NULL;

use super::function::Argument;
use super::like::Pattern;
use super::{Expr, Op, calendar, cast, number, text};
use crate::Result;
use crate::error::refuse;

/// Text that a plan can hold. Anything longer is left for the engine, which has a budget for it.
struct Short(String);

impl fmt::Write for Short {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MAX_BYTES: usize = 256;
        if self.0.len() + text.len() > MAX_BYTES { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

impl Expr {
    /// Its value, as a literal. It fails as it would for a row, and also if it reads a column.
    pub fn evaluate(&self) -> Result<Self> {
        let cell = |cell: i128| Ok(Self::of_cell(cell, self.kind));
        match &self.op {
            Op::Constant(_) | Op::Text(_) => Ok(self.clone()),
            Op::Column(_) | Op::Aggregate { .. } | Op::Window(_) | Op::Grouping => {
                refuse!("a constant is needed")
            }
            Op::And | Op::Or => {
                let (settling, mut is_known) = (i128::from(self.op == Op::Or), true);
                for term in &self.args {
                    match term.evaluate()?.constant() {
                        Some(truth) if truth == settling => return cell(settling),
                        truth => is_known &= truth != Some(NULL),
                    }
                }
                cell(if is_known { 1 - settling } else { NULL })
            }
            Op::Case => {
                let (branches, otherwise) = self.args.as_chunks();
                for [predicate, result] in branches {
                    if predicate.evaluate()?.constant() == Some(1) {
                        return result.evaluate();
                    }
                }
                otherwise[0].evaluate()
            }
            Op::Coalesce => {
                let mut values = self.args.iter().map(Self::evaluate);
                values.find(|value| !value.as_ref().is_ok_and(Self::is_null)).unwrap_or(cell(NULL))
            }
            Op::IsNull => cell(self.args[0].evaluate()?.is_null().into()),
            _ => {
                let args = self.args.iter().map(Self::evaluate).collect::<Result<Vec<_>>>()?;
                if args.iter().any(Self::is_null) { cell(NULL) } else { self.apply(&args) }
            }
        }
    }

    /// The literal that `function` returns or writes.
    fn call(&self, function: impl FnOnce(&mut Short) -> Result<i128>) -> Result<Self> {
        let mut written = Short(String::new());
        Ok(match function(&mut written)? {
            0 if self.kind == Type::Text => Self::of_text(written.0.as_bytes()),
            cell => Self::of_cell(cell, self.kind),
        })
    }

    /// Its operation on `args`, which are literals other than NULL.
    fn apply(&self, args: &[Self]) -> Result<Self> {
        let cell = |index: usize| args[index].constant().unwrap_or(0);
        let text = |index: usize| args[index].text().unwrap_or_default();
        let from = self.args[0].kind;
        let result = match self.op {
            Op::Substring => return Ok(Self::of_text(text::substring(text(0), cell(1), cell(2)))),
            Op::Cast { .. } if self.kind == Type::Text => {
                let mut written = String::new();
                cast::write(&mut written, cell(0), from)?;
                return Ok(Self::of_text(written.as_bytes()));
            }
            Op::Cast { digits } if from == Type::Text => cast::read(text(0), self.kind, digits)?,
            Op::Cast { digits } => cast::convert(cell(0), from, self.kind, digits)?,
            Op::TryCast { digits } => {
                cast::attempt(cell(0), text(0), from, self.kind, digits).unwrap_or(NULL)
            }
            Op::Call(function) => {
                let args = (0..args.len()).map(|index| Argument::new(cell(index), text(index)));
                let args = args.collect::<Result<Vec<_>>>()?;
                return self.call(|to| (function.apply)(&args, to));
            }
            Op::Regex(ref regex) => {
                return self
                    .call(|to| regex.apply(Argument::new(0, text(0))?, &mut regex.scratch(), to));
            }
            Op::Arithmetic(op) => number::calculate(op, [cell(0), cell(1)], self.kind)?,
            Op::Compare(comparison) => {
                comparison.holds((cell(0), text(0)).cmp(&(cell(1), text(1)))).into()
            }
            Op::Within(ref ranges) => super::is_within(cell(0), ranges).into(),
            Op::OneOf(ref set) => set.contains(text(0)).into(),
            Op::Like { escape } => Pattern::new(text(1), escape)?.matches(text(0)).into(),
            Op::Not => cell(0) ^ 1,
            Op::Round(places) => number::round_float(cell(0), places),
            Op::Extract(part) => calendar::extract(part, cell(0), from)?,
            Op::AddMonths => calendar::add_months([cell(0), cell(1)], from)?,
            _ => unreachable!("the others need not be NULL if an argument is"),
        };
        Ok(Self::of_cell(result, self.kind))
    }
}
