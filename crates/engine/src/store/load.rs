//! Copies a column of a table into the engine's own form.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;
use sealstone_operators::{BitVector, Context};
use sealstone_protocol::sql::{MAX_DIGITS, Type};

use super::{Heap, NULL, Stored, dictionary};
use crate::error::require;
use crate::expr::number::{fits, float_cell};
use crate::run::vectorise;
use crate::{Column, Data, Error, Result, Settings, Values};

const WRONG_TYPE: &str = "a column has a value that its type cannot hold";

impl Stored {
    /// Any text of `column` is added to `heaps`.
    pub(crate) fn load(
        Column { values, validity }: Column,
        kind: Type,
        rows: usize,
        heaps: &mut Vec<Heap>,
        Settings { context, seed, .. }: Settings<'_>,
    ) -> Result<Self> {
        require(values.rows() == rows, "a column must be as long as its table")?;
        require(
            !matches!(kind, Type::Decimal(scale) if scale > MAX_DIGITS),
            "a decimal has too many places",
        )?;
        let is_float = matches!(values, Values::F32(_) | Values::F64(_));
        let is_text = matches!(values, Values::Text(_) | Values::Coded(..));
        if is_float != kind.is_float() || is_text != (kind == Type::Text) {
            return Err(Error::Invalid("a column's values must be of its type"));
        }
        let numbers = |validity| Numbers { kind, validity, context };
        match values {
            Values::Text(text) => dictionary::load(text, validity, heaps, seed, context),
            Values::Coded(text, codes) => {
                let strings = dictionary::load(text, None, heaps, seed, context)?;
                dictionary::pick(&strings, &codes, validity, context)
            }
            Values::F32(data) => numbers(validity).narrow(&data, |x| float_cell(x.into()) as i64),
            Values::F64(data) => numbers(validity).narrow(&data, |x| float_cell(x) as i64),
            Values::I8(data) => numbers(validity).narrow(&data, i64::from),
            Values::I16(data) => numbers(validity).narrow(&data, i64::from),
            Values::I32(data) | Values::Date(data) => numbers(validity).narrow(&data, i64::from),
            Values::I64(data) => numbers(validity).narrow(&data, i64::from),
            Values::U8(data) => numbers(validity).narrow(&data, i64::from),
            Values::U16(data) => numbers(validity).narrow(&data, i64::from),
            Values::U32(data) => numbers(validity).narrow(&data, i64::from),
            Values::U64(data) => numbers(validity).wide(&data),
            Values::I128(data) => numbers(validity).wide(&data),
        }
    }
}

struct Numbers<'a> {
    kind: Type,
    validity: Option<BitVector>,
    context: &'a Context<'a>,
}

impl Numbers<'_> {
    fn narrow<T: Pod + Send + Sync>(
        self,
        data: &Data<T>,
        cell: impl Fn(T) -> i64 + Sync,
    ) -> Result<Stored> {
        let Self { kind, validity, context } = self;
        let cells = |start: usize, to: &mut [i64]| {
            data.input().for_each_block(start..start + to.len(), |offset, block| {
                let pairs = to[offset..].iter_mut().zip(block);
                vectorise!(context.isa(), pairs.for_each(|(to, &value)| *to = cell(value)));
            });
        };
        let rows = data.input().len();
        let has_values = validity.as_ref().map_or(rows, BitVector::count_ones) > 0;
        let stored = Stored::narrow(rows, &cells, validity, context)?;
        require(!has_values || stored.range.iter().all(|&end| fits(end.into(), kind)), WRONG_TYPE)?;
        Ok(stored)
    }

    fn wide<T: Pod + Send + Sync + Into<i128>>(self, data: &Data<T>) -> Result<Stored> {
        let all_fit = AtomicBool::new(true);
        let cells = |start: usize, to: &mut [i128]| {
            data.input().for_each_block(start..start + to.len(), |offset, block| {
                to[offset..].iter_mut().zip(block).for_each(|(to, &value)| *to = value.into());
            });
            for (row, cell) in (start..).zip(to) {
                if self.validity.as_ref().is_some_and(|validity| !validity.contains(row)) {
                    *cell = NULL;
                } else if !fits(*cell, self.kind) {
                    all_fit.store(false, Relaxed);
                }
            }
        };
        let stored = Stored::new(data.input().len(), &cells, self.context)?;
        require(all_fit.into_inner(), WRONG_TYPE)?;
        Ok(stored)
    }
}
