//! Copies a column of a table into the engine's own form.

use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;
use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashSet};
use sealstone_operators::{BitVector, Context};
use sealstone_protocol::sql::{MAX_DIGITS, Type};

use super::strings::{Heap, TextBuilder, first_of};
use super::{NULL, Packed, Stored};
use crate::column::match_integers;
use crate::error::require;
use crate::sql::Settings;
use crate::sql::expr::number::{fits, float_cell};
use crate::{Column, Data, Error, Result, Text, Values};

/// A column with at most this many distinct strings gets a dictionary.
const MAX_DICTIONARY_LEN: usize = 4096;

impl Stored {
    /// Any text of `column` is added to `heaps`.
    pub(in crate::sql) fn load(
        Column { values, validity }: Column,
        kind: Type,
        rows: usize,
        heaps: &mut Vec<Heap>,
        Settings { context, seed, .. }: Settings<'_>,
    ) -> Result<Self> {
        const MISMATCH: Error = Error::Invalid("a column's values must be of its type");
        require(values.rows() == rows, "a column must be as long as its table")?;
        require(
            !matches!(kind, Type::Decimal(scale) if scale > MAX_DIGITS),
            "a decimal has too many places",
        )?;
        let numbers = Numbers { kind, validity: validity.as_ref(), context };
        match (values, kind) {
            (Values::Text(text), Type::Text) => load_text(text, validity, heaps, seed, context),
            (Values::F32(data), Type::Float) => {
                numbers.load(&data, |value| float_cell(value.into()))
            }
            (Values::F64(data), Type::Float) => numbers.load(&data, float_cell),
            (_, Type::Text | Type::Float) => Err(MISMATCH),
            (Values::I128(data), _) => numbers.load(&data, |value| value),
            (values, _) => match_integers!(&values,
                data => numbers.load(data, i128::from),
                _ => Err(MISMATCH),
            ),
        }
    }
}

#[derive(Clone, Copy)]
struct Numbers<'a> {
    kind: Type,
    validity: Option<&'a BitVector>,
    context: &'a Context<'a>,
}

impl Numbers<'_> {
    fn load<T: Pod + Send + Sync>(
        self,
        data: &Data<T>,
        cell: impl Fn(T) -> i128 + Sync,
    ) -> Result<Stored> {
        let all_fit = AtomicBool::new(true);
        let cells = |start: usize, to: &mut [i128]| {
            data.input().for_each_block(start..start + to.len(), |offset, block| {
                to[offset..].iter_mut().zip(block).for_each(|(to, &value)| *to = cell(value));
            });
            for (row, cell) in (start..).zip(to) {
                if self.validity.is_some_and(|validity| !validity.contains(row)) {
                    *cell = NULL;
                } else if !fits(*cell, self.kind) {
                    all_fit.store(false, Relaxed);
                }
            }
        };
        let stored = Stored::new(data.input().len(), &cells, self.context)?;
        require(all_fit.into_inner(), "a column has a value that its type cannot hold")?;
        Ok(stored)
    }
}

fn load_text(
    text: Text,
    validity: Option<BitVector>,
    heaps: &mut Vec<Heap>,
    seed: u64,
    context: &Context<'_>,
) -> Result<Stored> {
    let (rows, first, hasher) = (text.len(), first_of(heaps.len()), FixedState::with_seed(seed));
    let string =
        |row| validity.as_ref().is_none_or(|valid| valid.contains(row)).then(|| text.get(row));
    let Some(distinct) = few_distinct(rows, &string, &hasher, context)? else {
        heaps.push(Heap { text, is_dictionary: false });
        return Ok(Stored {
            packed: Packed::Sequence,
            range: [first, first + rows as i64 - 1],
            validity,
        });
    };
    let mut codes = HashMap::with_hasher(hasher);
    codes.extend(distinct.iter().copied().zip(i128::from(first)..));
    let cells = |start: usize, to: &mut [i128]| {
        (start..)
            .zip(to)
            .for_each(|(row, to)| *to = string(row).map_or(NULL, |string| codes[string]));
    };
    let stored = Stored::new(rows, &cells, context)?;
    let text = TextBuilder::collect(distinct.into_iter(), context.memory())?;
    heaps.push(Heap { text, is_dictionary: true });
    Ok(stored)
}

/// The distinct strings in order, if they are few enough for a dictionary.
fn few_distinct<'t>(
    rows: usize,
    string: &(impl Fn(usize) -> Option<&'t [u8]> + Sync),
    hasher: &FixedState,
    context: &Context<'_>,
) -> Result<Option<Vec<&'t [u8]>>> {
    /// Each worker's set is outside the budget.
    const MAX_WORKERS: usize = 32;
    let (task_rows, are_few) = (context.task_rows(rows), AtomicBool::new(true));
    let mut sets = vec![HashSet::with_hasher(hasher.clone()); context.threads().min(MAX_WORKERS)];
    context.for_each_with(&mut sets, (0..rows).step_by(task_rows), |set, start| {
        let mut strings = (start..rows.min(start + task_rows)).filter_map(string);
        if are_few.load(Relaxed)
            && strings.any(|string| set.insert(string) && set.len() > MAX_DICTIONARY_LEN)
        {
            are_few.store(false, Relaxed);
        }
        Ok(())
    })?;
    let mut distinct: Vec<_> = sets.into_iter().flatten().collect();
    distinct.sort_unstable();
    distinct.dedup();
    Ok((are_few.into_inner() && distinct.len() <= MAX_DICTIONARY_LEN).then_some(distinct))
}
