//! From the types of Parquet to those of SQL.

use sealstone_operators::{Buffer, Context};
use sealstone_parquet::{self as parquet, Error, Kind, Result, Strings};
use sealstone_protocol::sql::{MAX_DIGITS, Type};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::{Data, Text, Values};

/// In nanoseconds.
const MILLISECOND: u32 = 1_000_000;

/// Or what the column holds, if SQL has no type for that.
pub(super) fn type_of(kind: Kind) -> Result<Type, &'static str> {
    Ok(match kind {
        Kind::Null => Type::Null,
        Kind::Boolean => Type::Boolean,
        Kind::Unsigned { is_wide: true } => Type::Decimal(0),
        Kind::Signed | Kind::Unsigned { .. } => Type::Integer,
        Kind::Decimal { scale: scale @ ..=MAX_DIGITS, .. } => Type::Decimal(scale),
        Kind::Float { is_wide: false } => Type::Real,
        Kind::Float { is_wide: true } => Type::Float,
        Kind::Date => Type::Date,
        Kind::Timestamp { nanos_per_unit, is_utc } => {
            Type::Timestamp { has_nanos: nanos_per_unit == 1, is_utc }
        }
        Kind::Text | Kind::Binary | Kind::Uuid => Type::Text,
        Kind::Decimal { .. } => return Err("decimals with too many places"),
        Kind::Time => return Err("times of day"),
        Kind::Interval => return Err("intervals"),
        Kind::Nested => return Err("nested values"),
    })
}

/// The range of the cells of values that are stored within `range`.
pub(super) fn cells(range: [i128; 2], kind: Kind) -> Option<[i128; 2]> {
    match kind {
        Kind::Timestamp { nanos_per_unit: MILLISECOND, .. } => {
            Some(range.map(|millis| millis * 1000))
        }
        Kind::Null => None,
        _ => Some(range),
    }
}

pub(super) fn convert(
    values: parquet::Values,
    kind: Kind,
    context: &Context<'_>,
) -> Result<Values> {
    use parquet::Values as Read;
    Ok(match (values, kind) {
        (Read::I64(millis), Kind::Timestamp { nanos_per_unit: MILLISECOND, .. }) => {
            Values::I64(Data::Owned(microseconds(millis)?))
        }
        (Read::Strings(strings), Kind::Uuid) => text(spell_uuids(strings, context)?)?,
        (Read::Strings(strings), _) => text(strings)?,
        (Read::Boolean(values), _) => Values::U8(Data::Owned(values)),
        (Read::I32(values), _) => Values::I32(Data::Owned(values)),
        (Read::I64(values), _) => Values::I64(Data::Owned(values)),
        (Read::I128(values), _) => Values::I128(Data::Owned(values)),
        (Read::U32(values), _) => Values::U32(Data::Owned(values)),
        (Read::U64(values), _) => Values::U64(Data::Owned(values)),
        (Read::F32(values), _) => Values::F32(Data::Owned(values)),
        (Read::F64(values), _) => Values::F64(Data::Owned(values)),
    })
}

fn microseconds(mut millis: Buffer<i64>) -> Result<Buffer<i64>> {
    for time in &mut *millis {
        *time = time.checked_mul(1000).ok_or(Error::Unsupported("a time too far from ours"))?;
    }
    Ok(millis)
}

fn text(Strings { codes, offsets, bytes }: Strings) -> Result<Values> {
    let is_text = bytes.is_ascii()
        || str::from_utf8(&bytes)
            .is_ok_and(|all| offsets.iter().all(|&offset| all.is_char_boundary(offset as usize)));
    let text = Text::new(offsets, bytes).ok().filter(|_| is_text);
    let text = text.ok_or(Error::Unsupported("bytes that are not UTF-8"))?;
    Ok(match codes {
        Some(codes) => Values::Coded(text, codes),
        None => Values::Text(text),
    })
}

fn spell_uuids(
    Strings { codes, mut offsets, bytes }: Strings,
    context: &Context<'_>,
) -> Result<Strings> {
    let uuids = bytes.as_chunks().0;
    let mut spelt = context.memory().buffer(uuids.len() * Hyphenated::LENGTH)?;
    for (&uuid, to) in uuids.iter().zip(spelt.chunks_mut(Hyphenated::LENGTH)) {
        Uuid::from_bytes(uuid).hyphenated().encode_lower(to);
    }
    offsets.iter_mut().for_each(|offset| *offset = *offset / 16 * Hyphenated::LENGTH as u64);
    Ok(Strings { codes, offsets, bytes: spelt })
}
