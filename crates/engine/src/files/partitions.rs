//! Columns that are stored in the names of folders, as in `year=2024/part-0.parquet`.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sealstone_columnar::cell::fits;
use sealstone_columnar::{MAX_DIGITS, Type};
use sealstone_sql::expr::{calendar, cast};

use super::annotations;
use super::layout::PartInfo;

/// What Hive writes for NULL, and so do all others.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_COLUMNS: usize = 32;

/// A column that has one value in each part of a table.
pub struct Partition {
    /// The type of its values.
    pub kind: Type,
    /// As [`ColumnInfo::number`](sealstone_protocol::sql::ColumnInfo::number).
    pub number: Option<Type>,
    /// Its different values, as they are written. Each is of its type.
    pub values: Vec<String>,
    /// For each part the position of its value, or `None` for NULL.
    pub codes: Vec<Option<u32>>,
    /// Its place among all columns, if its parts have recorded one.
    pub(super) position: Option<usize>,
}

/// The name of the folder in which the column `name` has `value`.
pub fn folder_name(name: &str, value: Option<&str>) -> String {
    const IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    const IN_VALUE: &AsciiSet = &IN_NAME.remove(b'.');
    let name = utf8_percent_encode(name, IN_NAME);
    match value {
        None => format!("{name}={NULL_FOLDER}"),
        Some(NULL_FOLDER) => {
            format!("{name}={}", utf8_percent_encode(NULL_FOLDER, NON_ALPHANUMERIC))
        }
        Some(value) => format!("{name}={}", utf8_percent_encode(value, IN_VALUE)),
    }
}

/// What one part has in such a column.
struct Entry {
    value: Option<String>,
    /// Its position and type, if the footer has them.
    recorded: Option<(usize, Type)>,
}

/// The columns that the path of `part` gives it, or that its footer has recorded.
fn entries(part: &PartInfo<'_>) -> Result<BTreeMap<String, Entry>, String> {
    let path = part.path;
    let split = |folder: &str| {
        let Some((name, value)) = folder.split_once('=').filter(|(name, _)| !name.is_empty())
        else {
            return Ok(None);
        };
        let decode = |text| percent_decode_str(text).decode_utf8().map(String::from);
        let value = (value != NULL_FOLDER).then(|| decode(value)).transpose();
        let both = decode(name).and_then(|name| Ok(Some((name, value?))));
        both.map_err(|_| format!("the escapes in the path {path} are not UTF-8"))
    };
    let mut entries = BTreeMap::new();
    for folder in path.rsplit('/').skip(1) {
        if let Some((name, value)) = split(folder)?
            && entries.insert(name, Entry { value, recorded: None }).is_some()
        {
            return Err(format!("two folders in the path {path} name the same column"));
        }
    }
    for line in annotations::lines(part.partitions).take(MAX_COLUMNS + 1) {
        let garbled = || format!("the footer of {path} is damaged");
        let (position, kind, folder) = line.ok_or_else(garbled)?;
        let (name, value) = split(folder)?.ok_or_else(garbled)?;
        // Anyone can rename a folder, but an encrypted footer is authenticated.
        if entries.get(&name).is_some_and(|in_path| in_path.value != value) {
            return Err(format!("{path} has been moved: it was written for the folder {folder}"));
        }
        entries.insert(name, Entry { value, recorded: Some((position, kind)) });
    }
    if entries.len() > MAX_COLUMNS {
        return Err(format!("{path} is in more key=value folders than the limit of {MAX_COLUMNS}"));
    }
    Ok(entries)
}

/// A column of which some parts have been seen.
struct Gathered {
    known: BTreeMap<String, u32>,
    codes: Vec<Option<u32>>,
    /// As long as all of them have recorded types that go together.
    recorded: Option<(usize, Type)>,
}

/// The columns in the folders of `parts`, in the order of their names, as DuckDB has them.
pub(super) fn partitions(parts: &[PartInfo<'_>]) -> Result<Vec<(String, Partition)>, String> {
    let mut columns = BTreeMap::new();
    for (index, part) in parts.iter().enumerate() {
        let entries = entries(part)?;
        if index > 0 && !entries.keys().eq(columns.keys()) {
            return Err(format!(
                "{} is in other key=value folders than {}",
                part.path, parts[0].path
            ));
        }
        for (name, Entry { value, recorded }) in entries {
            let new = || Gathered { known: BTreeMap::new(), codes: Vec::new(), recorded };
            let column = columns.entry(name).or_insert_with(new);
            let next = column.known.len() as u32;
            column.codes.push(value.map(|value| *column.known.entry(value).or_insert(next)));
            column.recorded = (column.recorded.zip(recorded))
                .and_then(|((position, kind), (_, own))| Some((position, kind.common(own)?)));
        }
    }
    Ok(columns.into_iter().map(|(name, column)| (name, column.typed())).collect())
}

impl Gathered {
    fn typed(mut self) -> Partition {
        // Early versions of DuckDB write this for NULL, which among numbers or dates it can only be.
        let is_typed = |value: &String| value == "NULL" || plain_type(value).is_some();
        if self.recorded.is_none()
            && self.known.len() > 1
            && self.known.keys().all(is_typed)
            && let Some(null) = self.known.remove("NULL")
        {
            let renumber = |code: u32| (code != null).then(|| code - u32::from(code > null));
            self.codes.iter_mut().for_each(|code| *code = code.and_then(renumber));
            self.known.values_mut().for_each(|code| *code -= u32::from(*code > null));
        }
        let mut values = alloc::vec![String::new(); self.known.len()];
        self.known.into_iter().for_each(|(value, code)| values[code as usize] = value);
        let holds_all = |&kind: &Type| {
            let holds =
                |value: &String| cast::parse(value, kind).is_some_and(|cell| fits(cell, kind));
            kind == Type::Text || values.iter().all(holds)
        };
        let widest = |type_of: fn(&str) -> Option<Type>| {
            values.iter().try_fold(Type::Null, |kind, value| kind.common(type_of(value)?))
        };
        let recorded = self.recorded.map(|(_, kind)| kind).filter(holds_all);
        let kind = recorded.or_else(|| widest(plain_type)).unwrap_or(Type::Text);
        let number = widest(number_type).filter(holds_all).filter(|_| kind == Type::Text);
        let position = self.recorded.map(|(position, _)| position);
        Partition { kind, number, values, codes: self.codes, position }
    }
}

/// The type of `text` if it is written as such a value would be, so that `01` stays text.
fn plain_type(text: &str) -> Option<Type> {
    match text {
        "true" | "false" => Some(Type::Boolean),
        _ if text.parse::<i64>().is_ok_and(|number| format!("{number}") == text) => {
            Some(Type::Integer)
        }
        _ => calendar::type_of(text).filter(|_| text.len() >= "2024-02-29".len()),
    }
}

/// The type of number that `text` can be cast to without rounding.
fn number_type(text: &str) -> Option<Type> {
    match text.split_once('.') {
        _ if text.contains(['e', 'E']) => Some(Type::Float),
        Some((_, places)) => {
            u8::try_from(places.len()).ok().filter(|&len| len <= MAX_DIGITS).map(Type::Decimal)
        }
        None => Some(Type::Integer),
    }
}
