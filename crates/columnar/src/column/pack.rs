//! Finds the range of some cells, and then stores their offsets from the least.

use bytemuck::Pod;
use sealstone_operators::{Buffer, Context, Memory, Result};

use super::{Column, Packed};
use crate::array::match_integers;
use crate::cell::float_cell;
use crate::{Array, Cells, Values, Vector, match_offsets, range_of, vectorise};

/// An offset of some width.
pub(super) trait Offset: Pod + Into<u64> + Send + Sync {
    fn truncate(value: u64) -> Self;
}

macro_rules! offsets {
    ($($width:ty),+) => {
        $(impl Offset for $width {
            #[inline(always)]
            fn truncate(value: u64) -> Self {
                value as Self
            }
        })+
    };
}

offsets!(u8, u16, u32, u64);

impl Packed {
    /// Room for `rows` offsets within `range`.
    pub(super) fn for_range([min, max]: [i64; 2], rows: usize, memory: &Memory) -> Result<Self> {
        Ok(match max.abs_diff(min) {
            0 => Self::Constant,
            1..0x100 => Self::U8(memory.buffer(rows)?),
            0x100..0x1_0000 => Self::U16(memory.buffer(rows)?),
            0x1_0000..0x1_0000_0000 => Self::U32(memory.buffer(rows)?),
            _ => Self::U64(memory.buffer(rows)?),
        })
    }
}

pub(super) fn copied<T: Pod>(values: &[T], memory: &Memory) -> Result<Buffer<T>> {
    let mut copy = memory.buffer(values.len())?;
    copy.copy_from_slice(values);
    Ok(copy)
}

impl Column {
    /// The column of `array`. Text is shared with it, and any dictionary of text is kept.
    pub fn pack(array: Array<'_>, context: &Context<'_>) -> Result<Self> {
        let memory = context.memory();
        let validity =
            array.validity.filter(|valid| valid.iter().fold(1, |all, one| all & one) == 0);
        let column = match array.codes {
            Some(codes) => Self::of_values(array.values, None, context)?.pick(codes, context)?,
            None => Self::of_values(array.values, validity, context)?,
        };
        Ok(Self { validity: validity.map(|valid| copied(valid, memory)).transpose()?, ..column })
    }

    /// The column of `vector`, whose text it shares.
    pub fn of_vector(vector: Vector<'_>, context: &Context<'_>) -> Result<Self> {
        let values = match &vector.cells {
            Cells::Narrow(cells) => Values::I64(cells),
            Cells::Wide(cells) => Values::I128(cells),
        };
        let array = Array { values, codes: None, validity: vector.valid.as_deref() };
        Ok(Self { text: vector.text.clone(), ..Self::pack(array, context)? })
    }

    /// A column in which every row is NULL.
    pub fn nulls(rows: usize, memory: &Memory) -> Result<Self> {
        let validity = Some(memory.zeroed(rows)?);
        Ok(Self { rows, packed: Packed::Constant, range: [0; 2], validity, text: None })
    }

    /// `validity` only keeps the values of NULLs out of the range.
    fn of_values(
        values: Values<'_>,
        validity: Option<&[u8]>,
        context: &Context<'_>,
    ) -> Result<Self> {
        match (values, validity) {
            (Values::Text(text), _) => return Ok(Self::of_text(text.clone())),
            (Values::I32(cells), None) => return narrow(cells, context),
            (Values::I64(cells), None) => return narrow(cells, context),
            (Values::I32(cells), Some(valid)) => {
                return narrow_valid(&mut copied(cells, context.memory())?, valid, context);
            }
            _ => {}
        }
        let rows = values.count();
        let is_valid = |row: &usize| validity.is_none_or(|valid| valid[*row] != 0);
        let is_wide = |row: usize| i64::try_from(values.cell(row)).is_err();
        if matches!(values, Values::I128(_) | Values::U64(_))
            && (0..rows).filter(is_valid).any(is_wide)
        {
            let mut cells = context.memory().zeroed::<i128>(rows)?;
            let to = &mut *cells;
            (0..rows).filter(is_valid).for_each(|row| to[row] = values.cell(row));
            return Ok(Self { packed: Packed::Wide(cells), ..Self::sequence(0, rows) });
        }
        let mut cells = context.memory().buffer::<i64>(rows)?;
        let to = cells.iter_mut();
        #[allow(clippy::unnecessary_cast, reason = "one arm serves all widths")]
        {
            match_integers!(values,
                values => to.zip(values).for_each(|(to, &value)| *to = value as i64),
                Values::F32(values) => to.zip(values).for_each(|(to, &x)| *to = float_cell(x.into()) as i64),
                Values::F64(values) => to.zip(values).for_each(|(to, &x)| *to = float_cell(x) as i64),
                Values::Text(_) => unreachable!("text has been dealt with"),
            );
        }
        match validity {
            Some(valid) => narrow_valid(&mut cells, valid, context),
            None => narrow(&cells, context),
        }
    }

    /// Its cells at `positions`, without their validity. A position past the end gets any cell.
    pub(super) fn pick(&self, positions: &[u32], context: &Context<'_>) -> Result<Self> {
        fn pick<T: Pod>(values: &[T], positions: &[u32], memory: &Memory) -> Result<Buffer<T>> {
            let Some(last) = values.len().checked_sub(1) else {
                return memory.zeroed(positions.len());
            };
            let mut picked = memory.buffer(positions.len())?;
            let one = |&position: &u32| values[last.min(position as usize)];
            let ((groups, rest), (to, to_rest)) =
                (positions.as_chunks::<8>(), picked.as_chunks_mut());
            to.iter_mut().zip(groups).for_each(|(to, group)| *to = group.each_ref().map(one));
            to_rest.iter_mut().zip(rest).for_each(|(to, position)| *to = one(position));
            Ok(picked)
        }
        let (rows, memory) = (positions.len(), context.memory());
        let packed = match &self.packed {
            Packed::Constant => Packed::Constant,
            Packed::U8(offsets) => Packed::U8(pick(offsets, positions, memory)?),
            Packed::U16(offsets) => Packed::U16(pick(offsets, positions, memory)?),
            Packed::U32(offsets) => Packed::U32(pick(offsets, positions, memory)?),
            Packed::U64(offsets) => Packed::U64(pick(offsets, positions, memory)?),
            Packed::Wide(cells) => Packed::Wide(pick(cells, positions, memory)?),
            Packed::Sequence => {
                let last = self.rows.saturating_sub(1) as u32;
                let mut packed = Packed::for_range(self.range, rows, memory)?;
                match_offsets!(&mut packed,
                    to => {
                        let pairs = to.iter_mut().zip(positions);
                        vectorise!(
                            context.isa(),
                            pairs.for_each(|(to, &at)| *to = Offset::truncate(at.min(last).into()))
                        )
                    },
                    _ => {}
                );
                packed
            }
        };
        Ok(Self { rows, packed, range: self.range, validity: None, text: self.text.clone() })
    }
}

fn narrow<T: Copy + Ord + Default + Into<i64>>(
    cells: &[T],
    context: &Context<'_>,
) -> Result<Column> {
    let range = range_of(context.isa(), cells).map(T::into);
    let mut packed = Packed::for_range(range, cells.len(), context.memory())?;
    let offset = move |cell: T| cell.into().wrapping_sub(range[0]) as u64;
    match_offsets!(&mut packed,
        to => {
            let pairs = to.iter_mut().zip(cells);
            vectorise!(context.isa(), pairs.for_each(|(to, &cell)| *to = Offset::truncate(offset(cell))))
        },
        _ => {}
    );
    Ok(Column { rows: cells.len(), packed, range, validity: None, text: None })
}

/// Gives each NULL a cell that does not widen the range.
fn narrow_valid<T: Copy + Ord + Default + Into<i64>>(
    cells: &mut [T],
    valid: &[u8],
    context: &Context<'_>,
) -> Result<Column> {
    let filler = valid.iter().position(|&valid| valid != 0).map_or(T::default(), |row| cells[row]);
    let rows = cells.iter_mut().zip(valid);
    vectorise!(
        context.isa(),
        rows.for_each(move |(cell, &valid)| *cell =
            core::hint::select_unpredictable(valid == 0, filler, *cell))
    );
    narrow(cells, context)
}
