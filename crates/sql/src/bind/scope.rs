//! The columns that an expression can name.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sqlparser::ast::{Ident, ObjectName};

use crate::error::{Object, refuse, unsupported};
use crate::expr::{ColumnId, Expr};
use crate::{Error, Result};

pub(super) struct Entry {
    /// The name or alias of its table, if that has one.
    pub(super) table: String,
    pub(super) name: String,
    /// Or why it cannot be used.
    pub(super) value: Result<Expr, String>,
    /// Whether `USING` has merged it into another, so that only its table's name reaches it.
    pub(super) is_merged: bool,
}

impl Entry {
    pub(super) fn expr(&self) -> Result<&Expr> {
        self.value.as_ref().map_err(|reason| Error::Sql(reason.clone()))
    }

    fn full_name(&self) -> String {
        if self.table.is_empty() {
            self.name.clone()
        } else {
            format!("{}.{}", self.table, self.name)
        }
    }
}

#[derive(Default)]
pub(super) struct Scope(pub(super) Vec<Entry>);

pub(super) fn is_same(name: &str, other: &str) -> bool {
    name.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// The positions of those `names` that `wanted` can mean. Case counts only where that settles it.
pub(crate) fn matching<'a>(
    wanted: &str,
    names: impl Iterator<Item = (usize, &'a str)>,
) -> Vec<usize> {
    let alike: Vec<_> = names.filter(|(_, name)| is_same(name, wanted)).collect();
    let has_exact = alike.iter().any(|(_, name)| *name == wanted);
    alike
        .into_iter()
        .filter(|(_, name)| !has_exact || *name == wanted)
        .map(|(index, _)| index)
        .collect()
}

/// The one of `names` that is most like `wanted`, if any is.
pub(super) fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let unlikeness = |name: &str| {
        let name = name.to_lowercase();
        let is_part = wanted.len() > 2 && name.contains(&wanted);
        (100 * distance(&wanted, &name) / wanted.len().max(name.len()).max(1)).min(if is_part {
            40
        } else {
            100
        })
    };
    names.min_by_key(|name| unlikeness(name)).filter(|name| unlikeness(name) <= 40)
}

/// What to say after "there is no such thing": the nearest of `names`, or else the first few.
pub fn hint<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    const LISTED: usize = 12;
    if let Some(best) = nearest(wanted, names.clone()) {
        return format!("did you mean {best:?}?");
    }
    let listed: Vec<_> = names.clone().take(LISTED).map(|name| format!("{name:?}")).collect();
    match names.count() {
        0 => "there are none".into(),
        1 => format!("there is only {}", listed[0]),
        count => format!(
            "there are {}{}",
            listed.join(", "),
            if count > LISTED { " and more" } else { "" }
        ),
    }
}

/// The edits from the start of one name to that of the other, a swap of neighbours counting as one.
fn distance(a: &str, b: &str) -> usize {
    const MAX_LEN: usize = 48;
    let [a, b] = [a, b].map(|name| &name.as_bytes()[..name.len().min(MAX_LEN)]);
    let mut table = [[0_u8; MAX_LEN + 1]; MAX_LEN + 1];
    for (i, j) in (0..=a.len()).flat_map(|i| (0..=b.len()).map(move |j| (i, j))) {
        table[i][j] = if i == 0 || j == 0 {
            (i + j) as u8
        } else if i > 1
            && j > 1
            && a[i - 1] != b[j - 1]
            && [a[i - 2], a[i - 1]] == [b[j - 1], b[j - 2]]
        {
            table[i - 2][j - 2] + 1
        } else {
            (table[i - 1][j - 1] + u8::from(a[i - 1] != b[j - 1]))
                .min(table[i - 1][j].min(table[i][j - 1]) + 1)
        };
    }
    table[a.len()][b.len()].into()
}

/// The name, which must have a single part.
pub(super) fn plain(name: &ObjectName) -> Result<&Ident> {
    match &name.0[..] {
        [part] if let Some(ident) = part.as_ident() => Ok(ident),
        _ => unsupported!("a name with a schema"),
    }
}

impl Scope {
    /// The columns of `table`, or without one all that an unqualified name can reach.
    pub(super) fn of<'s>(
        &'s self,
        table: Option<&'s Ident>,
    ) -> Result<impl Iterator<Item = (usize, &'s Entry)> + Clone> {
        let is_reached = move |entry: &Entry| {
            table.map_or(!entry.is_merged, |table| is_same(&entry.table, &table.value))
        };
        if let Some(table) = table.filter(|_| !self.0.iter().any(is_reached)) {
            let mut tables: Vec<_> =
                self.0.iter().map(|entry| &*entry.table).filter(|name| !name.is_empty()).collect();
            tables.dedup();
            refuse!(
                "there is no table {:?} here; {}",
                table.value,
                hint(&table.value, tables.iter().copied())
            );
        }
        Ok(self.0.iter().enumerate().filter(move |(_, entry)| is_reached(entry)))
    }

    pub(super) fn has(&self, name: &Ident) -> bool {
        self.0.iter().any(|entry| is_same(&entry.name, &name.value))
    }

    pub(super) fn has_table(&self, name: &Ident) -> bool {
        self.0.iter().any(|entry| is_same(&entry.table, &name.value))
    }

    /// Whether one of its columns is, or is computed from, `id`.
    pub(super) fn reads(&self, id: ColumnId) -> bool {
        self.0.iter().flat_map(|entry| &entry.value).any(|expr| expr.reads(|own| own == id))
    }

    /// The position of a column.
    pub(super) fn find(&self, table: Option<&Ident>, name: &Ident) -> Result<usize> {
        let names = self.of(table)?.map(|(index, entry)| (index, &*entry.name));
        // Case settles nothing between tables.
        let found = match &matching(&name.value, names.clone())[..] {
            &[index] => {
                let is_rival = |&(other, its): &(usize, &str)| {
                    self.0[other].table != self.0[index].table && is_same(its, &name.value)
                };
                [index]
                    .into_iter()
                    .chain(names.clone().filter(is_rival).map(|(other, _)| other))
                    .collect()
            }
            found => found.to_vec(),
        };
        match found[..] {
            [index] => Ok(index),
            [] => {
                let hint = hint(&name.value, names.map(|(_, name)| name));
                let quotes = if name.quote_style == Some('"') {
                    " (text goes in single quotes)"
                } else {
                    ""
                };
                let message = format!("there is no column {:?}{quotes}; {hint}", name.value);
                Err(Error::missing(Object::Column, &name.value, message))
            }
            [first, second, ..] => match [first, second].map(|index| self.0[index].full_name()) {
                [first, second] if first == second => {
                    refuse!("there is more than one column {first:?}")
                }
                [first, second] => refuse!(
                    "column {:?} is ambiguous; did you mean {first} or {second}?",
                    name.value
                ),
            },
        }
    }
}
