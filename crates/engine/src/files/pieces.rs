//! Makes one column of pieces that are stored in different ways.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytemuck::Pod;
use sealstone_operators::{BitVector, Buffer, Memory};
use sealstone_protocol::sql::{MAX_DIGITS, Type};

use crate::error::require;
use crate::expr::cast;
use crate::expr::number::{float_cell, float_of};
use crate::store::{Strings, TextBuilder};
use crate::{Column, Data, Error, Result, Values};

/// Consecutive rows of a column.
pub(super) enum Piece<'a> {
    /// Values of this type.
    Stored(Box<Column>, Type),
    /// This many rows of one value as it is written, or of NULL.
    Constant(usize, Option<&'a str>),
}

impl Piece<'_> {
    fn rows(&self) -> usize {
        match self {
            Self::Stored(column, _) => column.values.rows(),
            Self::Constant(rows, _) => *rows,
        }
    }
}

/// The type of each of `pieces` must widen to `kind`. An [`Error::Sql`] means that a value does not.
pub(super) fn concatenate(pieces: &[Piece<'_>], kind: Type, memory: &Memory) -> Result<Column> {
    let rows = pieces.iter().map(Piece::rows).sum();
    let values = match kind {
        Type::Text => text(pieces, rows, memory)?,
        Type::Real | Type::Float => {
            Values::F64(numbers(pieces, kind, memory, |cell| Some(float_of(cell)))?)
        }
        Type::Decimal(_) | Type::Timestamp { has_nanos: true, .. } => {
            Values::I128(numbers(pieces, kind, memory, Some)?)
        }
        _ => Values::I64(numbers(pieces, kind, memory, |cell| cell.try_into().ok())?),
    };
    let (mut nulls, mut first, mut has_nulls) =
        (memory.zeroed::<u64>(rows.div_ceil(64))?, 0, false);
    for piece in pieces {
        let mut mark = |row: usize| {
            nulls[(first + row) / 64] |= 1 << ((first + row) % 64);
            has_nulls = true;
        };
        match piece {
            Piece::Stored(column, _) if let Some(valid) = &column.validity => {
                (0..piece.rows()).filter(|&row| !valid.contains(row)).for_each(&mut mark)
            }
            Piece::Constant(rows, None) => (0..*rows).for_each(&mut mark),
            _ => {}
        }
        first += piece.rows();
    }
    Column::new(values, has_nulls.then(|| !BitVector::from_words(nulls, rows)))
}

/// The cell of `from` as one of `to`, unless that would alter it.
pub(super) fn widen_cell(cell: i128, from: Type, to: Type) -> Option<i128> {
    let convert = |cell, from, to| cast::convert(cell, from, to, MAX_DIGITS, Strings::none());
    let widened = convert(cell, from, to).ok()?;
    // Any 15 digits survive in a float.
    let may_round = to.is_float() && !from.is_float() && cell.abs() >= 10_i128.pow(f64::DIGITS);
    (!may_round || convert(widened, to, from) == Ok(cell)).then_some(widened)
}

fn numbers<T: Pod>(
    pieces: &[Piece<'_>],
    kind: Type,
    memory: &Memory,
    store: fn(i128) -> Option<T>,
) -> Result<Data<T>> {
    let mut all = memory.zeroed(pieces.iter().map(Piece::rows).sum())?;
    let (mut rest, mut all_fit) = (&mut *all, true);
    for piece in pieces {
        let to = rest.split_off_mut(..piece.rows()).expect("they were counted");
        let mut store = |cell: Option<i128>| {
            let value = cell.and_then(store);
            all_fit &= value.is_some();
            value.unwrap_or(T::zeroed())
        };
        match *piece {
            Piece::Constant(_, None) | Piece::Stored(_, Type::Null) => {}
            Piece::Constant(_, Some(text)) => to.fill(store(cast::parse(text, kind))),
            Piece::Stored(ref column, from) => for_each_cell(&column.values, &mut |row, cell| {
                to[row] =
                    store(if from == kind { Some(cell) } else { widen_cell(cell, from, kind) })
            }),
        }
    }
    if all_fit {
        Ok(Data::Owned(all))
    } else {
        Err(Error::Sql(alloc::format!(
            "a value does not fit in the {kind} that all parts are widened to"
        )))
    }
}

fn for_each_cell(values: &Values, visit: &mut dyn FnMut(usize, i128)) {
    fn each<T: Pod + Send + Sync>(
        data: &Data<T>,
        cell: fn(T) -> i128,
        visit: &mut dyn FnMut(usize, i128),
    ) {
        data.input().for_each_block(0..data.input().len(), |first, block| {
            (first..).zip(block).for_each(|(row, &value)| visit(row, cell(value)))
        });
    }
    match values {
        Values::U8(data) => each(data, i128::from, visit),
        Values::I32(data) => each(data, i128::from, visit),
        Values::I64(data) => each(data, i128::from, visit),
        Values::I128(data) => each(data, i128::from, visit),
        Values::U32(data) => each(data, i128::from, visit),
        Values::U64(data) => each(data, i128::from, visit),
        Values::F32(data) => each(data, |value| float_cell(value.into()), visit),
        Values::F64(data) => each(data, float_cell, visit),
        _ => unreachable!("Parquet stores numbers in no other way"),
    }
}

fn text(pieces: &[Piece<'_>], rows: usize, memory: &Memory) -> Result<Values> {
    let heaps: Vec<_> = pieces.iter().map(Heap::of).collect();
    let strings = || heaps.iter().flat_map(|heap| (0..heap.len()).map(|index| heap.get(index)));
    let count = heaps.iter().map(Heap::len).sum();
    require(u32::try_from(count).is_ok(), "a column has too many strings")?;
    let mut text = TextBuilder::new(count, strings().map(<[u8]>::len).sum(), memory)?;
    strings().for_each(|string| text.push(string));

    let mut all: Buffer<u32> = memory.buffer(rows)?;
    let (mut rest, mut first) = (&mut *all, 0);
    for (piece, heap) in pieces.iter().zip(&heaps) {
        let to = rest.split_off_mut(..piece.rows()).expect("they were counted");
        match heap {
            Heap::One(_) => to.fill(first),
            Heap::Many(_, Some(codes)) => {
                to.iter_mut().zip(*codes).for_each(|(to, code)| *to = first + code)
            }
            Heap::Many(_, None) => to.iter_mut().zip(first..).for_each(|(to, code)| *to = code),
        }
        first += heap.len() as u32;
    }
    Ok(Values::Coded(text.finish()?, all))
}

/// The strings of a piece.
enum Heap<'a> {
    /// That of all its rows.
    One(&'a str),
    /// With the number of each row's string, unless that is the row's own.
    Many(&'a crate::Text, Option<&'a [u32]>),
}

impl<'a> Heap<'a> {
    fn of(piece: &'a Piece<'_>) -> Self {
        match piece {
            Piece::Stored(column, _) if let Values::Text(text) = &column.values => {
                Self::Many(text, None)
            }
            Piece::Stored(column, _) if let Values::Coded(text, codes) = &column.values => {
                Self::Many(text, Some(codes))
            }
            Piece::Constant(_, Some(text)) => Self::One(text),
            // The code of a NULL must lead somewhere.
            _ => Self::One(""),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Many(text, _) => text.len(),
        }
    }

    fn get(&self, index: usize) -> &[u8] {
        match self {
            Self::One(text) => text.as_bytes(),
            Self::Many(text, _) => text.get(index),
        }
    }
}
