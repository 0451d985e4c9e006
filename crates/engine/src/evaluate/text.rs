//! The operations on text. Where that has a dictionary, each string is looked at once.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::{Arc, Weak};
use core::cell::RefCell;
use core::ptr;

use bytemuck::Pod;
use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Cells, Growing, Lanes, Text, TextBuilder, Type, Vector, vectorise};
use sealstone_sql::expr::like::Pattern;
use sealstone_sql::expr::text::substring;
use sealstone_sql::expr::{Expr, Op, cast};

use super::{Active, Batch, Evaluator, both};
use crate::Result;

/// The dictionaries that are remembered.
const MAX_MEMO_ENTRIES: usize = 64;

/// What some functions give for each string of a dictionary, by the address of both.
pub(super) struct Memo<T>(RefCell<BTreeMap<[usize; 2], Results<T>>>);

/// The weak reference keeps the address of the dictionary from being used again.
type Results<T> = (Weak<Text>, Growing<T>);

impl<T: Pod> Memo<T> {
    pub(super) fn new() -> Self {
        Self(RefCell::default())
    }

    /// What `function`, which is known by `address`, gives for each of `cells`.
    #[inline]
    pub(super) fn map<'p>(
        &self,
        address: usize,
        text: &Arc<Text>,
        cells: &[i64],
        evaluator: &'p Evaluator,
        function: impl Fn(&[u8]) -> T,
    ) -> Result<Lanes<'p, T>> {
        let (spans, bytes) = (text.spans(), text.bytes());
        if !text.is_dictionary() {
            let string =
                |&cell: &i64| spans.get(cell as usize).map_or(&[][..], |span| span.of(bytes));
            return Ok(evaluator.pool.collect(cells.iter().map(string).map(function))?);
        }
        let (mut entries, key) = (self.0.borrow_mut(), [address, Arc::as_ptr(text).addr()]);
        if !entries.contains_key(&key) {
            let is_full = entries.len() >= MAX_MEMO_ENTRIES;
            entries.retain(|_, (text, _)| !is_full && text.strong_count() > 0);
            let mut results = Growing::new(&evaluator.memory)?;
            let to = results.append(spans.len())?;
            to.iter_mut().zip(text.strings()).for_each(|(to, string)| *to = function(string));
            entries.insert(key, (Arc::downgrade(text), results));
        }
        let results = &*entries[&key].1;
        let result = |&cell: &i64| results.get(cell as usize).copied().unwrap_or(T::zeroed());
        Ok(evaluator.pool.collect(cells.iter().map(result))?)
    }
}

impl Evaluator {
    /// A test of `operand` against constants.
    #[inline(never)]
    pub(super) fn test_text<'p>(
        &'p self,
        expr: &Expr,
        mut operand: Vector<'p>,
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let (Cells::Narrow(cells), Some(text)) = (&mut operand.cells, operand.text.take()) else {
            return Ok(operand);
        };
        let (address, memo) = (ptr::from_ref(expr).addr(), &self.tests);
        let constant = expr.args.get(1).and_then(Expr::text).unwrap_or_default();
        let flags = match expr.op {
            Op::OneOf(ref set) => {
                memo.map(address, &text, cells, self, |string| set.contains(string).into())
            }
            Op::Compare(comparison) => memo.map(address, &text, cells, self, |string| {
                comparison.holds(string.cmp(constant)).into()
            }),
            Op::Like { escape } => match Pattern::new(constant, escape) {
                Ok(pattern) => {
                    memo.map(address, &text, cells, self, |string| pattern.matches(string).into())
                }
                Err(error) => return self.map([operand], active, |_, _| Err(error.clone())),
            },
            _ => unreachable!("no other operation tests text"),
        }?;
        let pairs = cells.iter_mut().zip(&*flags);
        vectorise!(self.isa, pairs.for_each(|(cell, &flag)| *cell = flag.into()));
        Ok(Vector { range: [0, 1], ..operand })
    }

    #[inline(never)]
    pub(super) fn substring(
        &self,
        expr: &Expr,
        batch: &Batch<'_>,
        active: Active<'_>,
    ) -> Result<Vector<'_>> {
        let [text, position, len] =
            [0, 1, 2].map(|index| self.of(&expr.args[index], batch, active));
        let (text, position, len) = (text?, position?, len?);
        let mut strings = TextBuilder::new(&self.memory)?;
        for row in 0..batch.len() {
            let cells = [&text, &position, &len].map(|operand| operand.cell(row));
            let is_null = cells.contains(&NULL);
            strings.push(if is_null {
                &[]
            } else {
                substring(text.string(cells[0]), cells[1], cells[2])
            })?;
        }
        Ok(Vector {
            valid: both(both(text.valid, position.valid), len.valid),
            ..self.of_strings(strings)?
        })
    }

    pub(super) fn write_as_text<'p>(
        &'p self,
        values: Vector<'p>,
        kind: Type,
        active: Active<'_>,
    ) -> Result<Vector<'p>> {
        let (mut strings, mut written) = (TextBuilder::new(&self.memory)?, String::new());
        for row in 0..values.rows() {
            written.clear();
            if values.cell(row) != NULL && active.is_none_or(|active| active[row] != 0) {
                cast::write(&mut written, values.cell(row), kind)?;
            }
            strings.push(written.as_bytes())?;
        }
        Ok(Vector { valid: values.valid, ..self.of_strings(strings)? })
    }

    /// A row for each of `strings`.
    fn of_strings(&self, strings: TextBuilder) -> Result<Vector<'_>> {
        let rows = strings.size().0;
        let cells = self.pool.collect((0..rows).map(|row| row as i64))?;
        Ok(Vector {
            text: Some(Arc::new(strings.finish())),
            ..Vector::narrow(cells, [0, rows as i64])
        })
    }

    /// Copies the strings of those rows of `vector` that are `taken` to `strings`, and has it refer to those.
    pub(super) fn move_strings(
        &self,
        vector: &mut Vector<'_>,
        taken: &[u8],
        strings: &mut TextBuilder,
    ) -> Result<()> {
        let (Cells::Narrow(cells), Some(text)) = (&mut vector.cells, vector.text.take()) else {
            return Ok(());
        };
        if text.len() <= cells.len() {
            let first = strings.append(text.spans(), text.bytes())? as i64;
            cells.iter_mut().for_each(|cell| *cell = cell.wrapping_add(first));
        } else {
            for &row in self.pool.positions(taken, 1)?.iter() {
                cells[row as usize] = strings.push(text.get(cells[row as usize] as usize))? as i64;
            }
        }
        vector.range = Vector::ANY;
        Ok(())
    }
}
