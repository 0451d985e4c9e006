//! From the types of Parquet to those of SQL.

use sealstone_columnar::{MAX_DIGITS, Type};
use sealstone_parquet::Kind;
use sealstone_sql::expr::cast;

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

/// How the numbers of a file become cells of its table.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    has_millis: bool,
    from: Type,
    to: Type,
}

impl Conversion {
    pub(super) fn new(stored: Kind, to: Type) -> Self {
        let has_millis = matches!(stored, Kind::Timestamp { nanos_per_unit: MILLISECOND, .. });
        Self { has_millis, from: type_of(stored).unwrap_or(to), to }
    }

    /// Whether it changes a value's type, and not just its unit.
    pub(super) fn widens(self) -> bool {
        self.from != self.to && self.from != Type::Null
    }

    /// Whether each cell stays as it is.
    pub(super) fn is_identity(self) -> bool {
        let is_same = matches!(
            (self.from, self.to),
            (Type::Integer, Type::Decimal(0)) | (Type::Real, Type::Float)
        );
        !self.has_millis && (is_same || !self.widens())
    }

    /// `None` if the value would be altered.
    #[inline]
    pub(super) fn apply(self, cell: i128) -> Option<i128> {
        let Self { has_millis, from, to } = self;
        let cell = if has_millis { (cell as i64).checked_mul(1000)?.into() } else { cell };
        if !self.widens() {
            return Some(cell);
        }
        let widened = cast::convert(cell, from, to, MAX_DIGITS).ok()?;
        // Any 15 digits survive in a float.
        let may_round = to.is_float() && !from.is_float() && cell.abs() >= 10_i128.pow(f64::DIGITS);
        (!may_round || cast::convert(widened, to, from, MAX_DIGITS) == Ok(cell)).then_some(widened)
    }
}
