//! Decodes pages into a value or a code for each row.

use alloc::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use sealstone_columnar::{Growing, Span, Text, Values};
use sealstone_operators::{Isa, Memory};

use crate::encoding::{self, Encoded, hybrid};
use crate::error::OrDamaged;
use crate::numbers::{big_endian, half_float, int96_micros};
use crate::schema::Physical;
use crate::{Error, Field, Kind, Result};

/// What the values of a column are decoded to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Boolean,
    I32,
    I64,
    U32,
    U64,
    F32,
    F64,
    Int96,
    HalfFloat,
    ShortDecimal,
    LongDecimal,
    Strings,
}

impl Form {
    pub(crate) fn of(&Field { physical, kind, .. }: &Field) -> Result<Self> {
        Ok(match (physical, kind) {
            (_, Kind::Nested) => return Err(Error::Unsupported("nested values")),
            (Physical::Boolean, _) | (_, Kind::Null) => Self::Boolean,
            (Physical::Int32, Kind::Unsigned { .. }) => Self::U32,
            (Physical::Int64, Kind::Unsigned { .. }) => Self::U64,
            (Physical::Int32, _) => Self::I32,
            (Physical::Int64, _) => Self::I64,
            (Physical::Float, _) => Self::F32,
            (Physical::Double, _) => Self::F64,
            (Physical::Int96, _) => Self::Int96,
            (_, Kind::Float { .. }) => Self::HalfFloat,
            (_, Kind::Decimal { precision: ..=18, .. }) => Self::ShortDecimal,
            (_, Kind::Decimal { .. }) => Self::LongDecimal,
            _ => Self::Strings,
        })
    }

    /// The bytes of a value, or of the span of a string.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::Boolean => 1,
            Self::I32 | Self::U32 | Self::F32 | Self::HalfFloat => 4,
            Self::LongDecimal => 16,
            _ => 8,
        }
    }

    /// The numbers that `bytes` hold.
    pub(crate) fn numbers(self, bytes: &[u8]) -> Values<'_> {
        match self {
            Self::Boolean => Values::U8(bytes),
            Self::I32 => Values::I32(cast_slice(bytes)),
            Self::U32 => Values::U32(cast_slice(bytes)),
            Self::U64 => Values::U64(cast_slice(bytes)),
            Self::F32 | Self::HalfFloat => Values::F32(cast_slice(bytes)),
            Self::F64 => Values::F64(cast_slice(bytes)),
            Self::LongDecimal => Values::I128(cast_slice(bytes)),
            _ => Values::I64(cast_slice(bytes)),
        }
    }
}

impl Field {
    /// No values, of the type that a [reader](crate::Table::reader) gives. `text` has no strings.
    pub fn no_values<'a>(&self, text: &'a Arc<Text>) -> Result<Values<'a>> {
        Ok(match Form::of(self)? {
            Form::Strings => Values::Text(text),
            form => form.numbers(cast_slice::<u128, _>(&[])),
        })
    }
}

/// Evaluates `$body` with `$name` as an integer type of `$width` bytes.
macro_rules! with_width {
    ($width:expr, $name:ident => $body:expr) => {
        match $width {
            1 => {
                type $name = u8;
                $body
            }
            4 => {
                type $name = u32;
                $body
            }
            8 => {
                type $name = u64;
                $body
            }
            _ => {
                type $name = u128;
                $body
            }
        }
    };
}

/// Consecutive rows, which have either all codes or all values. A NULL has zeros.
pub(crate) struct Rows {
    form: Form,
    pub(crate) codes: Growing<u32>,
    pub(crate) numbers: Growing<u8>,
    pub(crate) spans: Growing<Span>,
    /// What `spans` refer to.
    pub(crate) bytes: Growing<u8>,
    /// From the first NULL on, for all rows.
    pub(crate) validity: Growing<u8>,
    len: usize,
}

/// The values that codes refer to.
#[derive(Clone, Copy)]
pub(crate) enum Dictionary<'a> {
    Numbers(&'a [u8]),
    Strings(&'a [Span], &'a [u8]),
}

impl Rows {
    pub(crate) fn new(form: Form, memory: &Memory) -> Result<Self> {
        Ok(Self {
            form,
            codes: Growing::new(memory)?,
            numbers: Growing::new(memory)?,
            spans: Growing::new(memory)?,
            bytes: Growing::new(memory)?,
            validity: Growing::new(memory)?,
            len: 0,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_coded(&self) -> bool {
        !self.codes.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.codes.truncate(0);
        self.numbers.truncate(0);
        self.spans.truncate(0);
        self.bytes.truncate(0);
        self.validity.truncate(0);
        self.len = 0;
    }

    /// Makes room for `rows` in all, so that none has to be moved.
    pub(crate) fn reserve(&mut self, rows: usize, is_coded: bool) -> Result<()> {
        let more = rows.saturating_sub(self.len);
        Ok(match self.form {
            _ if is_coded => self.codes.reserve(more),
            Form::Strings => self.spans.reserve(more),
            form => self.numbers.reserve(more * form.width()),
        }?)
    }

    /// Starts `count` more rows, and returns how many of them are not NULL.
    pub(crate) fn add_levels(&mut self, levels: Option<&[u8]>, count: usize) -> Result<usize> {
        let are_all_set = |mut runs: &[u8]| {
            encoding::varint(&mut runs) == Some(2 * count as u64) && runs.starts_with(&[1])
        };
        let Some(runs) = levels.filter(|runs| !are_all_set(runs)) else {
            return self.add_validity(None, count).map(|()| count);
        };
        self.validity.pad(self.len, 1)?;
        let valid = self.validity.append(count)?;
        hybrid::decode_flags(runs, valid).or_damaged("a page's levels")?;
        self.len += count;
        Ok(valid.chunks(u8::MAX.into()).map(|flags| usize::from(flags.iter().sum::<u8>())).sum())
    }

    fn add_validity(&mut self, valid: Option<&[u8]>, count: usize) -> Result<()> {
        if let Some(valid) = valid {
            self.validity.pad(self.len, 1)?;
            self.validity.extend(valid)?;
        }
        self.len += count;
        Ok(self.validity.pad(if self.validity.is_empty() { 0 } else { self.len }, 1)?)
    }

    /// Gives the last `count` rows, of which `present` are not NULL, codes below `entries`.
    pub(crate) fn add_codes(
        &mut self,
        data: &[u8],
        [count, present]: [usize; 2],
        entries: usize,
        isa: Isa,
    ) -> Result<()> {
        let codes = self.codes.append(count)?;
        if present > 0 {
            encoding::codes(isa, data, entries, &mut codes[..present])?;
        }
        spread(codes, present, &self.validity);
        Ok(())
    }

    /// Gives them values.
    pub(crate) fn add_values(
        &mut self,
        page: Encoded<'_>,
        [count, present]: [usize; 2],
    ) -> Result<()> {
        if self.form == Form::Strings {
            let spans = self.spans.append(count)?;
            if present > 0 {
                page.strings(&mut spans[..present], &mut self.bytes)?;
            }
            spread(spans, present, &self.validity);
            return Ok(());
        }
        let width = self.form.width();
        let all = self.numbers.append(count * width)?;
        let to = &mut all[..present * width];
        match self.form {
            _ if present == 0 => Ok(()),
            Form::Boolean => page.booleans(to),
            Form::I32 | Form::U32 | Form::F32 => page.numbers::<4>(cast_slice_mut(to)),
            Form::Int96 => page
                .converted(cast_slice_mut(to), |bytes| Some(int96_micros(bytes.try_into().ok()?))),
            Form::HalfFloat => {
                page.converted(cast_slice_mut(to), |bytes| Some(half_float(bytes.try_into().ok()?)))
            }
            Form::ShortDecimal => {
                page.converted(cast_slice_mut(to), |bytes| i64::try_from(big_endian(bytes)?).ok())
            }
            Form::LongDecimal => page.converted(cast_slice_mut(to), big_endian),
            _ => page.numbers::<8>(cast_slice_mut(to)),
        }?;
        with_width!(width, T => spread::<T>(cast_slice_mut(all), present, &self.validity));
        Ok(())
    }

    /// Replaces any codes by the values that they refer to, after those that there are.
    pub(crate) fn look_up(&mut self, dictionary: Dictionary<'_>) -> Result<()> {
        fn look_up<T: Pod>(codes: &[u32], dictionary: &[T], to: &mut [T]) {
            let value = |code: u32| dictionary.get(code as usize).copied().unwrap_or(T::zeroed());
            to.iter_mut().zip(codes).for_each(|(to, &code)| *to = value(code));
        }
        match dictionary {
            _ if !self.is_coded() => {}
            Dictionary::Numbers(numbers) => {
                let to = self.numbers.append(self.codes.len() * self.form.width())?;
                with_width!(self.form.width(), T => look_up::<T>(&self.codes, cast_slice(numbers), cast_slice_mut(to)));
            }
            Dictionary::Strings(spans, bytes) => {
                let (shift, to) = (self.bytes.len(), self.spans.append(self.codes.len())?);
                encoding::span(shift + bytes.len(), 0)?;
                self.bytes.extend(bytes)?;
                look_up(&self.codes, spans, to);
                to.iter_mut().for_each(|span| *span = span.shifted(shift));
            }
        }
        self.codes.truncate(0);
        Ok(())
    }

    /// Adds `count` rows of `other` from `start` on.
    pub(crate) fn add_rows(&mut self, other: &Self, start: usize, count: usize) -> Result<()> {
        let (rows, width) = (start..start + count, self.form.width());
        self.add_validity(other.validity.get(rows.clone()), count)?;
        if other.is_coded() {
            return Ok(self.codes.extend(&other.codes[rows])?);
        }
        if self.form != Form::Strings {
            return Ok(self.numbers.extend(&other.numbers[start * width..][..count * width])?);
        }
        let mut last = (&[][..], encoding::span(0, 0)?);
        for string in other.spans[rows].iter().map(|span| span.of(&other.bytes)) {
            // Rows that shared their bytes go on sharing them.
            if !core::ptr::eq(string, last.0) {
                last = (string, encoding::span(self.bytes.len(), string.len())?);
                self.bytes.extend(string)?;
            }
            self.spans.push(last.1)?;
        }
        Ok(())
    }
}

/// Moves the first `present` values to their rows, which are the last of `validity`.
fn spread<T: Pod>(rows: &mut [T], mut present: usize, validity: &[u8]) {
    if present == rows.len() {
        return;
    }
    let (groups, rest) = validity[validity.len() - rows.len()..].as_chunks::<8>();
    let value =
        |valid: u8, value: T| core::hint::select_unpredictable(valid == 1, value, T::zeroed());
    for (row, &valid) in (8 * groups.len()..rows.len()).zip(rest).rev() {
        present -= usize::from(valid);
        rows[row] = value(valid, rows[present]);
    }
    for (index, flags) in groups.iter().enumerate().rev() {
        // Each byte of the product is the sum of the flags up to it.
        let sums = u64::from_le_bytes(*flags).wrapping_mul(0x0101_0101_0101_0101);
        present -= (sums >> 56) as usize;
        let (from, before): (&[T; 8], _) = (
            rows[present..].first_chunk().expect("they are not after their rows"),
            (sums << 8).to_le_bytes(),
        );
        rows.as_chunks_mut::<8>().0[index] =
            core::array::from_fn(|at| value(flags[at], from[usize::from(before[at]) % 8]));
    }
}
