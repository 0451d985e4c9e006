//! The columns of a table whose parts need not all have the same ones.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_protocol::sql::Type;

use super::partitions::{Partition, partitions};

/// One file of a table.
pub struct PartInfo<'a> {
    /// Its path within the table, with `/` after each folder.
    pub path: &'a str,
    /// The position of its list of names. Those are numbered in the order of their first use.
    pub schema: usize,
    /// What its footer has under [`PARTITIONS`](super::annotations::PARTITIONS).
    pub partitions: Option<&'a str>,
}

/// The columns of a table, and where its parts have them.
pub struct Layout {
    /// In order.
    pub columns: Vec<(String, Place)>,
    /// For each schema, the path of the first part that has it.
    pub first_parts: Vec<String>,
}

/// Where the values of a column are.
pub enum Place {
    /// In the files. This has each schema that has the column, in order, and its position there. In other
    /// parts it is NULL.
    Files(Vec<(usize, usize)>),
    /// In the names of folders.
    Folders(Partition),
}

impl Place {
    /// The position of the column in `schema`, if it is read from there.
    pub fn position_in(&self, schema: usize) -> Option<usize> {
        let Self::Files(positions) = self else { return None };
        positions.binary_search_by_key(&schema, |&(own, _)| own).ok().map(|at| positions[at].1)
    }
}

impl Layout {
    /// Matches columns by name. Case counts only where it tells the columns of a part apart.
    pub fn new(parts: &[PartInfo<'_>], schemas: &[Vec<&str>]) -> Result<Self, String> {
        let mut first_parts = Vec::new();
        for part in parts {
            if part.schema == first_parts.len() {
                first_parts.push(String::from(part.path));
            }
        }
        let mut stored: Vec<(&str, Vec<(usize, usize)>)> = Vec::new();
        let mut namesakes: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (schema, names) in schemas.iter().enumerate() {
            let known = stored.len();
            let mut spellings = BTreeMap::new();
            names.iter().for_each(|name| *spellings.entry(name.to_lowercase()).or_insert(0) += 1);
            for (position, &name) in names.iter().enumerate() {
                let folded = name.to_lowercase();
                let is_alone = spellings[&folded] == 1;
                let alike = namesakes.entry(folded).or_default();
                let is_free =
                    |&column: &usize| stored[column].1.last().is_some_and(|last| last.0 < schema);
                let mut free = alike.iter().copied().filter(is_free);
                let exact = free.clone().find(|&column| stored[column].0 == name);
                let column =
                    exact.or_else(|| free.next().filter(|_| is_alone)).unwrap_or_else(|| {
                        stored.push((name, Vec::new()));
                        alike.push(stored.len() - 1);
                        stored.len() - 1
                    });
                stored[column].1.push((schema, position));
            }
            if known > 0 && !names.is_empty() && stored.len() == known + names.len() {
                let [first, own] = [0, schema].map(|schema| &first_parts[schema]);
                return Err(format!("{own} has no column in common with {first}"));
            }
        }

        let mut columns = Vec::from_iter(
            stored.into_iter().map(|(name, at)| (String::from(name), Place::Files(at))),
        );
        let mut partitions = partitions(parts)?;
        partitions.sort_by_key(|(_, partition)| partition.position.unwrap_or(usize::MAX));
        for (name, partition) in partitions {
            // A column that the files have too keeps its place.
            match columns.iter().position(|(own, _)| *own == name) {
                Some(at) => columns[at].1 = Place::Folders(partition),
                None => {
                    let at = partition.position.unwrap_or(usize::MAX).min(columns.len());
                    columns.insert(at, (name, Place::Folders(partition)));
                }
            }
        }
        Ok(Self { columns, first_parts })
    }
}

/// The type that holds the column `name` of all parts, given the path of some and its type in each.
pub fn widen<'a>(
    name: &str,
    types: impl IntoIterator<Item = (&'a str, Type)>,
) -> Result<Type, String> {
    let (mut widest, mut its_path) = (Type::Null, "");
    for (path, own) in types {
        let conflict = || format!("column {name:?} is {widest} in {its_path}, but {own} in {path}");
        let common = widest.common(own).ok_or_else(conflict)?;
        if common != widest {
            (widest, its_path) = (common, path);
        }
    }
    Ok(widest)
}
