//! From the types of Parquet to those of SQL.

use sealstone_operators::{Buffer, Context};
use sealstone_parquet::{self as parquet, Error, Kind, Result, Strings};
use sealstone_protocol::sql::{MAX_DIGITS, Type};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::{Data, Text, Values};

/// Or what the column holds, if SQL has no type for that.
pub(super) fn type_of(kind: Kind) -> Result<Type, &'static str> {
    Ok(match kind {
        Kind::Null => Type::Null,
        Kind::Boolean => Type::Boolean,
        Kind::Unsigned { is_wide: true } => Type::Decimal(0),
        Kind::Signed | Kind::Unsigned { .. } => Type::Integer,
        Kind::Decimal { scale: scale @ ..=MAX_DIGITS, .. } => Type::Decimal(scale),
        Kind::Float => Type::Float,
        Kind::Date => Type::Date,
        Kind::Timestamp { .. } => Type::Timestamp,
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
        Kind::Timestamp { nanos_per_unit } => {
            Some(range.map(|units| (units * i128::from(nanos_per_unit)).div_euclid(1000)))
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
        (Read::I64(units), Kind::Timestamp { nanos_per_unit }) => {
            Values::I64(Data::Owned(microseconds(units, nanos_per_unit)?))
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

fn microseconds(mut times: Buffer<i64>, nanos_per_unit: u32) -> Result<Buffer<i64>> {
    let mut convert = |exactly: fn(i64) -> Option<i64>, otherwise| {
        let all = times.iter_mut().try_for_each(|time| exactly(*time).map(|exact| *time = exact));
        all.ok_or(Error::Unsupported(otherwise))
    };
    match nanos_per_unit {
        1 => convert(
            |nanos| (nanos % 1000 == 0).then_some(nanos / 1000),
            "times finer than a microsecond",
        )?,
        1000 => {}
        _ => convert(|millis| millis.checked_mul(1000), "a time too far from ours")?,
    }
    Ok(times)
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
