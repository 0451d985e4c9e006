//! Converts one cell to another type.

use alloc::string::String;
use core::fmt::{self, Write};

use sealstone_columnar::cell::{fits, float_cell, float_of};
use sealstone_columnar::{MAX_DIGITS, Type};

use super::calendar::{self, nanos_per_unit};
use super::number::{checked, parse_exact, power_of_ten, rescale, round_to, scale_of};
use super::{Op, interval};
use crate::Result;
use crate::error::refuse;

fn is_number(kind: Type) -> bool {
    matches!(kind, Type::Integer | Type::Decimal(_) | Type::Real | Type::Float)
}

pub(crate) fn is_possible(from: Type, to: Type) -> bool {
    match (from, to) {
        (Type::Null | Type::Text, _) | (_, Type::Text) => true,
        _ if from.is_datetime() => to.is_datetime(),
        (Type::Boolean, _) => is_number(to) || to == Type::Boolean,
        (_, Type::Boolean) => from == Type::Integer,
        _ => is_number(from) && is_number(to),
    }
}

/// Whether the cast `op` takes all ordinary values.
pub(super) fn is_widening(from: Type, to: Type, op: &Op) -> bool {
    let from_float = from.is_float() && !matches!(to, Type::Text | Type::Float);
    from != Type::Text && !from_float && *op == Op::Cast { digits: MAX_DIGITS }
}

/// The cell of `text` in another type, which if it is a decimal may have `digits`.
pub fn read(text: &[u8], to: Type, digits: u8) -> Result<i128> {
    match attempt(0, text, Type::Text, to, digits) {
        Some(cell) => Ok(cell),
        None => refuse!("cannot read {} as {}", Quoted(text), Target(to, digits)),
    }
}

/// A cell or, if it is `from` text, that text, as a cell of a type other than text.
pub fn attempt(cell: i128, text: &[u8], from: Type, to: Type, digits: u8) -> Option<i128> {
    if from != Type::Text {
        return convert(cell, from, to, digits).ok();
    }
    parse(str::from_utf8(text).ok()?.trim(), to).filter(|&cell| has_room(cell, to, digits))
}

#[inline]
fn has_room(cell: i128, kind: Type, digits: u8) -> bool {
    fits(cell, kind) && (digits == MAX_DIGITS || cell.abs() < power_of_ten(digits))
}

/// The same from any type but text.
#[inline]
pub fn convert(cell: i128, from: Type, to: Type, digits: u8) -> Result<i128> {
    let scale = scale_of(from).unwrap_or(0);
    let converted = match (from, to) {
        _ if from.is_datetime() && to.is_datetime() => {
            return checked(Some((cell * nanos_per_unit(from)).div_euclid(nanos_per_unit(to))), to);
        }
        (_, Type::Boolean) => Some((cell != 0).into()),
        (Type::Real, Type::Float) => return Ok(cell),
        (Type::Float, Type::Real) => {
            let (wide, narrow) = (float_of(cell), round_to(to, float_of(cell)));
            (narrow.is_finite() == wide.is_finite()).then(|| float_cell(narrow))
        }
        (_, Type::Real | Type::Float) => {
            return Ok(float_cell(round_to(to, to_float(cell, scale))));
        }
        (Type::Real | Type::Float, _) => {
            // By its shortest digits, so that 1.005 is rounded as it is written.
            let mut text = String::new();
            write(&mut text, cell, from)?;
            parse(&text, to)
        }
        _ => rescale(cell, scale, scale_of(to).unwrap_or(0)),
    };
    match converted.filter(|&cell| has_room(cell, to, digits)) {
        Some(cell) => Ok(cell),
        None => refuse!("overflow: {} does not fit in {}", Shown(cell, from), Target(to, digits)),
    }
}

#[inline]
fn to_float(cell: i128, scale: u8) -> f64 {
    // Both are exact in the first arm, so their quotient is the nearest float.
    match (i64::try_from(cell), scale) {
        (Ok(cell), 0) => cell as f64,
        (Ok(cell), ..=18) if cell.unsigned_abs() < 1 << 53 => {
            cell as f64 / 10_i64.pow(scale.into()) as f64
        }
        _ => alloc::format!("{cell}e-{scale}").parse().expect("it is a number"),
    }
}

/// The cell of `text` in a type other than text, which it may not fit.
pub fn parse(text: &str, to: Type) -> Option<i128> {
    match to {
        Type::Real | Type::Float => {
            let is_spelled_out = !text.bytes().any(|byte| byte.is_ascii_digit());
            text.parse()
                .ok()
                .map(|value| round_to(to, value))
                .filter(|value| value.is_finite() || is_spelled_out)
                .map(float_cell)
        }
        Type::Boolean => {
            let is_one_of =
                |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
            [["false", "f", "0"], ["true", "t", "1"]]
                .into_iter()
                .position(is_one_of)
                .map(|truth| truth as i128)
        }
        Type::Date | Type::Timestamp { .. } => calendar::parse(text, to),
        Type::Interval { .. } => interval::parse(text, to),
        _ => parse_exact(text, scale_of(to)?),
    }
}

/// Writes a cell of any type but text.
pub fn write(to: &mut dyn Write, cell: i128, kind: Type) -> Result<()> {
    _ = match kind {
        Type::Boolean => write!(to, "{}", cell != 0),
        Type::Real => write!(to, "{:?}", float_of(cell) as f32),
        Type::Float => write!(to, "{:?}", float_of(cell)),
        Type::Date => write!(to, "{}", calendar::datetime(cell, kind)?.date()),
        Type::Timestamp { .. } => write!(to, "{}", calendar::datetime(cell, kind)?),
        Type::Interval { .. } => interval::write(to, cell, kind),
        Type::Decimal(scale @ 1..) => {
            let (unit, sign, width) =
                (power_of_ten(scale), if cell < 0 { "-" } else { "" }, scale.into());
            write!(to, "{sign}{}.{:0width$}", (cell / unit).abs(), (cell % unit).abs())
        }
        _ => write!(to, "{cell}"),
    };
    Ok(())
}

/// A cell in a message.
pub(super) struct Shown(pub(super) i128, pub(super) Type);

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write(f, self.0, self.1).or_else(|_| write!(f, "{}", self.0))
    }
}

/// Text in a message, cut short.
pub(crate) struct Quoted<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.len().min(60));
        write!(f, "'{}{}'", String::from_utf8_lossy(shown), if rest.is_empty() { "" } else { "…" })
    }
}

struct Target(Type, u8);

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(Type::Decimal(scale), digits) => write!(f, "a decimal({digits}, {scale})"),
            Self(Type::Integer, _) => f.write_str("an integer"),
            Self(Type::Date, _) => f.write_str("a date such as 2024-02-29"),
            Self(Type::Interval { .. }, _) => f.write_str("an interval such as 2 days 03:00:00"),
            Self(kind, _) => write!(f, "a {kind}"),
        }
    }
}
