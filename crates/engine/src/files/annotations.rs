//! What `sealstone encrypt` records in a footer, so that the file is read as its source was.
//!
//! Owners keep such files, so this is a stored format, whose version is in its keys. A value has a line
//! for each column that it is about: the column's position, its type, and perhaps more, with spaces
//! between them.

use alloc::format;
use alloc::string::{String, ToString};

use sealstone_protocol::sql::{MAX_DIGITS, Type};

/// The key of the columns of text that are [numbers where those are needed](sealstone_protocol::sql::ColumnInfo::number).
pub const NUMBERS: &str = "sealstone.1.numbers";
/// The key of the columns that are stored in the file's path. A line ends in that folder's name.
pub const PARTITIONS: &str = "sealstone.1.partitions";

const TYPES: [(&str, Type); 11] = [
    ("null", Type::Null),
    ("boolean", Type::Boolean),
    ("integer", Type::Integer),
    ("float32", Type::Real),
    ("float64", Type::Float),
    ("date", Type::Date),
    ("micros", Type::Timestamp { has_nanos: false, is_utc: false }),
    ("micros-utc", Type::Timestamp { has_nanos: false, is_utc: true }),
    ("nanos", Type::Timestamp { has_nanos: true, is_utc: false }),
    ("nanos-utc", Type::Timestamp { has_nanos: true, is_utc: true }),
    ("text", Type::Text),
];

/// The word for `kind`.
pub fn type_word(kind: Type) -> String {
    match kind {
        Type::Decimal(scale) => format!("decimal-{scale}"),
        _ => {
            TYPES.iter().find(|(_, own)| *own == kind).expect("the others are listed").0.to_string()
        }
    }
}

/// The type that `word` stands for.
pub fn type_of_word(word: &str) -> Option<Type> {
    match word.strip_prefix("decimal-") {
        Some(scale) => scale.parse().ok().filter(|&scale| scale <= MAX_DIGITS).map(Type::Decimal),
        None => TYPES.iter().find(|(own, _)| *own == word).map(|&(_, kind)| kind),
    }
}

/// One line of a value.
pub fn line(position: usize, kind: Type, rest: &str) -> String {
    format!("{position} {} {rest}\n", type_word(kind))
}

/// The parts of each line of `value`, or `None` for a line that is garbled.
pub(super) fn lines(value: Option<&str>) -> impl Iterator<Item = Option<(usize, Type, &str)>> {
    value.unwrap_or_default().lines().map(|line| {
        let mut words = line.splitn(3, ' ');
        Some((words.next()?.parse().ok()?, type_of_word(words.next()?)?, words.next()?))
    })
}
