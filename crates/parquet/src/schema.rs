//! The columns of a file, and what their values mean.

use alloc::string::String;
use alloc::vec::Vec;

use crate::error::OrDamaged;
use crate::thrift::Value;
use crate::{Error, Result};

/// The most columns of a file. They are described outside the budget.
pub const MAX_FIELDS: usize = 10_000;
/// The most bytes in all their names.
pub const MAX_NAME_BYTES: usize = 1 << 20;
const PART: &str = "its schema";

/// How values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Physical {
    Boolean,
    Int32,
    Int64,
    Int96,
    Float,
    Double,
    Bytes,
    Fixed(usize),
}

impl Physical {
    /// The bytes of each value, if that is fixed.
    pub(crate) fn width(self) -> Option<usize> {
        match self {
            Self::Boolean | Self::Bytes => None,
            Self::Int32 | Self::Float => Some(4),
            Self::Int64 | Self::Double => Some(8),
            Self::Int96 => Some(12),
            Self::Fixed(width) => Some(width),
        }
    }
}

/// What the values of a column mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of the standard")]
pub enum Kind {
    /// Every value is NULL.
    Null,
    Boolean,
    Signed,
    /// If it is wide, it has 64 bits.
    Unsigned {
        is_wide: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// If it is wide, it has 64 bits.
    Float {
        is_wide: bool,
    },
    Date,
    Time,
    /// `INT96` is read as microseconds.
    Timestamp {
        nanos_per_unit: u32,
        is_utc: bool,
    },
    Text,
    Binary,
    Uuid,
    Interval,
    /// A list, a map or a structure, which cannot be read.
    Nested,
}

/// A column at the top of a file's schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// What its values mean.
    pub kind: Kind,
    pub(crate) physical: Physical,
    /// Which of a row group's chunks is its first.
    pub(crate) leaf: usize,
}

pub(crate) struct Schema {
    pub(crate) fields: Vec<Field>,
    /// For each field, whether its pages say which values are NULL.
    pub(crate) are_optional: Vec<bool>,
    pub(crate) leaves: usize,
}

#[derive(Default)]
struct Element<'a> {
    name: &'a [u8],
    physical: Option<u8>,
    width: usize,
    repetition: u8,
    children: u32,
    converted: Option<u8>,
    digits: [i32; 2],
    logical: Option<Kind>,
}

impl Schema {
    pub(crate) fn read(list: Value<'_, '_>) -> Result<Self> {
        let mut schema = Self { fields: Vec::new(), are_optional: Vec::new(), leaves: 0 };
        // The elements still to come within the last field.
        let (mut is_root, mut within, mut name_bytes) = (true, 0_u64, 0);
        list.elements(|value| {
            let element = Element::read(value)?;
            if core::mem::take(&mut is_root) {
                return Ok(());
            }
            if within == 0 {
                name_bytes += element.name.len();
                if schema.fields.len() == MAX_FIELDS || name_bytes > MAX_NAME_BYTES {
                    return Err(Error::Unsupported("over 10,000 columns, or 1 MiB of their names"));
                }
                schema.fields.push(element.field(schema.leaves)?);
                schema.are_optional.push(element.repetition == 1);
            }
            within = within.saturating_sub(1).saturating_add(element.children.into());
            schema.leaves += usize::from(element.children == 0 && element.physical.is_some());
            Ok(())
        })?;
        (within == 0).or_damaged(PART).map(|()| schema)
    }
}

impl<'a> Element<'a> {
    fn read(value: Value<'_, 'a>) -> Result<Self> {
        let mut element = Self::default();
        value.fields(|id, value| {
            match id {
                1 => element.physical = Some(value.integer()?),
                2 => element.width = value.integer::<i32>()?.max(0) as usize,
                3 => element.repetition = value.integer()?,
                4 => element.name = value.binary()?,
                5 => element.children = value.integer()?,
                6 => element.converted = Some(value.integer()?),
                7 => element.digits[1] = value.integer()?,
                8 => element.digits[0] = value.integer()?,
                10 => element.logical = logical(value)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(element)
    }

    fn field(&self, leaf: usize) -> Result<Field> {
        use Physical::{Boolean, Bytes, Double, Fixed, Float, Int32, Int64, Int96};
        let name = str::from_utf8(self.name).ok().or_damaged(PART)?.into();
        let Some(number) = self.physical.filter(|_| self.children == 0 && self.repetition < 2)
        else {
            return Ok(Field { name, kind: Kind::Nested, physical: Bytes, leaf });
        };
        let all = [Boolean, Int32, Int64, Int96, Float, Double, Bytes, Fixed(self.width)];
        let physical =
            *all.get(usize::from(number)).filter(|&&one| one != Fixed(0)).or_damaged(PART)?;
        let converted = match self.converted {
            Some(0 | 4 | 19) => Some(Kind::Text),
            Some(5) => Some(decimal(self.digits)?),
            Some(6) => Some(Kind::Date),
            Some(7 | 8) => Some(Kind::Time),
            Some(9) => Some(Kind::Timestamp { nanos_per_unit: 1_000_000, is_utc: true }),
            Some(10) => Some(Kind::Timestamp { nanos_per_unit: 1000, is_utc: true }),
            Some(11..=14) => Some(Kind::Unsigned { is_wide: false }),
            Some(21) => Some(Kind::Interval),
            _ => None,
        };
        let kind = match (self.logical.or(converted), physical) {
            (Some(Kind::Unsigned { .. }), Int32 | Int64) => {
                Kind::Unsigned { is_wide: physical == Int64 }
            }
            (Some(kind @ Kind::Null), _)
            | (Some(kind @ (Kind::Signed | Kind::Time)), Int32 | Int64)
            | (Some(kind @ Kind::Decimal { .. }), Int32 | Int64 | Bytes | Fixed(_))
            | (Some(kind @ Kind::Date), Int32)
            | (Some(kind @ Kind::Timestamp { .. }), Int64)
            | (Some(kind @ Kind::Text), Bytes | Fixed(_))
            | (Some(kind @ Kind::Float { .. }), Fixed(2))
            | (Some(kind @ Kind::Interval), Fixed(12))
            | (Some(kind @ Kind::Uuid), Fixed(16)) => kind,
            (_, Int96) => Kind::Timestamp { nanos_per_unit: 1000, is_utc: false },
            (Some(_), _) => return Err(Error::Damaged(PART)),
            (None, Boolean) => Kind::Boolean,
            (None, Int32 | Int64) => Kind::Signed,
            (None, Float | Double) => Kind::Float { is_wide: physical == Double },
            (None, Bytes | Fixed(_)) => Kind::Binary,
        };
        Ok(Field { name, kind, physical, leaf })
    }
}

fn decimal([precision, scale]: [i32; 2]) -> Result<Kind> {
    let [precision, scale] = [precision.min(255), scale].map(|digits| u8::try_from(digits).ok());
    Ok(Kind::Decimal { precision: precision.or_damaged(PART)?, scale: scale.or_damaged(PART)? })
}

/// `None` for one that says no more than the physical type, or that is not known.
fn logical(union: Value<'_, '_>) -> Result<Option<Kind>> {
    let mut kind = None;
    union.fields(|member, value| {
        let (mut digits, mut is_signed, mut unit, mut is_utc) = ([0; 2], true, 0, false);
        value.fields(|id, value| {
            match (member, id) {
                (5, 1) => digits[1] = value.integer()?,
                (5, 2) => digits[0] = value.integer()?,
                (8, 1) => is_utc = value.boolean()?,
                (8, 2) => value.fields(|id, _| {
                    unit = id;
                    Ok(())
                })?,
                (10, 2) => is_signed = value.boolean()?,
                _ => {}
            }
            Ok(())
        })?;
        kind = match (member, unit) {
            (1 | 4 | 12, _) => Some(Kind::Text),
            (5, _) => Some(decimal(digits)?),
            (6, _) => Some(Kind::Date),
            (7, _) => Some(Kind::Time),
            (8, 1..=3) => {
                Some(Kind::Timestamp { nanos_per_unit: 1000_u32.pow(3 - unit as u32), is_utc })
            }
            (10, _) => {
                Some(if is_signed { Kind::Signed } else { Kind::Unsigned { is_wide: false } })
            }
            (11, _) => Some(Kind::Null),
            (14, _) => Some(Kind::Uuid),
            (15, _) => Some(Kind::Float { is_wide: false }),
            _ => None,
        };
        Ok(())
    })?;
    Ok(kind)
}
