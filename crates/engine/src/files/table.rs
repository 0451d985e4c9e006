//! The Parquet files of one table.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sealstone_columnar::cell::NULL;
use sealstone_operators::{Context, Memory};
use sealstone_parquet::{self as parquet, Field, Kind, RowGroup, Storage, Weakness};
use sealstone_protocol::sql::{ColumnInfo, Keys, TableInfo};
use sealstone_sql::expr::cast;

use super::annotations;
use super::layout::{Layout, PartInfo, Place, widen};
use super::reader::{Constant, Stored};
use super::types::{self, Conversion};
use crate::{Error, Reader, Result, Table, TableId, Zone};

/// A table in Parquet files, whose footers have been read.
pub struct FileTable<'a> {
    /// What its columns can be cached under.
    pub id: Option<TableId>,
    /// Whether a statement may read columns that anyone could have altered, despite its keys.
    pub allows_unauthenticated: bool,
    info: TableInfo<()>,
    footers: parquet::Table<'a>,
    layout: Layout,
    groups: Vec<RowGroup>,
    group_rows: Vec<usize>,
}

impl<'a> FileTable<'a> {
    /// Each of `parts` comes with its path within the table. `keys` are none for plain files, and
    /// otherwise those that all parts share, or those of each.
    pub fn new(
        name: &str,
        parts: &[(&str, &'a dyn Storage)],
        keys: &'a [Keys],
        memory: &Memory,
    ) -> Result<Self> {
        let whole = |reason: &str| Error::File(format!("cannot read the table {name:?}: {reason}"));
        let of_part = |path: &str, error| match parts.len() {
            1 => unreadable(&format!("the table {name:?}"), error),
            _ => unreadable(&format!("{path} of the table {name:?}"), error),
        };
        if keys.len() > 1 && keys.len() != parts.len() {
            return Err(whole("its keys are those of another number of parts"));
        }
        let (mut footers, mut schemas) = (parquet::Table::new(memory), Vec::new());
        for (index, &(path, storage)) in parts.iter().enumerate() {
            let keys = keys.get(index).or(keys.first());
            schemas.push(footers.push(storage, keys).map_err(|error| of_part(path, error))?);
        }
        let (mut infos, mut numbers) = (Vec::new(), Numbers::default());
        for (index, (&(path, _), &schema)) in parts.iter().zip(&schemas).enumerate() {
            let annotation =
                |key| footers.annotation(index, key).map_err(|error| of_part(path, error));
            infos.push(PartInfo { path, schema, partitions: annotation(annotations::PARTITIONS)? });
            numbers.add(schema, footers.schemas()[schema].len(), annotation(annotations::NUMBERS)?);
        }
        let names = footers
            .schemas()
            .iter()
            .map(|fields| fields.iter().map(|field| &*field.name).collect());
        let layout =
            Layout::new(&infos, &Vec::from_iter(names)).map_err(|reason| whole(&reason))?;
        let groups: Vec<_> = footers.row_groups().collect();
        let group_rows: Vec<_> = groups.iter().map(|group| group.rows).collect();
        let rows = group_rows.iter().copied().fold(0, usize::saturating_add);
        let info = TableInfo { name: name.into(), rows, columns: Vec::new() };
        let mut table = Self {
            id: None,
            allows_unauthenticated: false,
            info,
            footers,
            layout,
            groups,
            group_rows,
        };
        table.info.columns =
            (0..table.layout.columns.len()).map(|at| table.describe(at, &numbers)).collect();
        Ok(table)
    }

    fn field(&self, schema: usize, position: usize) -> &Field {
        &self.footers.schemas()[schema][position]
    }

    fn describe(&self, column: usize, numbers: &Numbers) -> ColumnInfo<()> {
        let (name, place) = &self.layout.columns[column];
        let (kind, number) = match place {
            Place::Folders(partition) => (Ok(partition.kind), partition.number),
            Place::Files(positions) => {
                let type_in = |&(schema, position): &(usize, usize)| {
                    let kind = types::type_of(self.field(schema, position).kind).map_err(|what| {
                        format!(
                            "{} holds {what}, which a query cannot use",
                            self.column_name(column)
                        )
                    });
                    Ok((&*self.layout.first_parts[schema], kind?))
                };
                let types = positions.iter().map(type_in).collect::<Result<Vec<_>, String>>();
                let number =
                    positions.iter().try_fold(Type::Null, |all, &at| all.common(numbers.get(at)?));
                (types.and_then(|types| widen(name, types)), number)
            }
        };
        let number = number.filter(|_| kind == Ok(Type::Text));
        ColumnInfo { number, ..ColumnInfo::new(name, kind.map(|kind| (kind, ()))) }
    }

    /// What messages call a column.
    pub fn column_name(&self, column: usize) -> String {
        format!("column {:?} of {:?}", self.layout.columns[column].0, self.info.name)
    }

    pub(super) fn type_of(&self, column: usize) -> Type {
        self.info.columns[column].contents.as_ref().map_or(Type::Null, |&(kind, ())| kind)
    }

    /// Where the file of `group` has `column`, if it does, and what it is there.
    fn locate(&self, group: RowGroup, column: usize) -> Option<(usize, Kind)> {
        let position = self.layout.columns[column].1.position_in(group.schema)?;
        Some((position, self.field(group.schema, position).kind))
    }

    /// The length of a chunk's pages, once they have been decompressed.
    fn plain_bytes(&self, group: usize, column: usize) -> usize {
        let bytes = |(position, _)| self.footers.plain_bytes(self.groups[group], position).ok();
        self.locate(self.groups[group], column).and_then(bytes).unwrap_or(0)
    }

    /// Each row group whose file has `column`, with what [`locate`](Self::locate) finds.
    fn chunks(&self, column: usize) -> impl Iterator<Item = (RowGroup, (usize, Kind))> {
        self.groups.iter().filter_map(move |&group| Some((group, self.locate(group, column)?)))
    }

    /// Why anyone could have altered a column, despite its table's keys. The worst reason counts.
    pub fn weakness(&self, column: usize) -> Result<Option<Weakness>> {
        let worst = self.chunks(column).try_fold(None, |worst, (group, (position, _))| {
            self.footers.weakness(group, position).map(|own| own.max(worst))
        });
        worst.map_err(|error| unreadable(&self.column_name(column), error))
    }
}

impl Table for FileTable<'_> {
    fn info(&self) -> &TableInfo<()> {
        &self.info
    }

    fn groups(&self) -> &[usize] {
        &self.group_rows
    }

    fn open(
        &self,
        group: usize,
        column: usize,
        context: &Context<'_>,
    ) -> Result<Box<dyn Reader + '_>> {
        let Some((position, stored)) =
            self.locate(self.groups[group], column).filter(|&(_, kind)| kind != Kind::Null)
        else {
            return Ok(Box::new(Constant::new(
                self.zone(group, column),
                self.type_of(column),
                context.memory(),
            )?));
        };
        let chunk = self.footers.reader(self.groups[group], position, context.isa());
        let chunk = chunk.map_err(|error| unreadable(&self.column_name(column), error))?;
        Ok(Box::new(Stored::new(chunk, stored, self, column, context.memory())?))
    }

    fn id(&self) -> Option<TableId> {
        self.id
    }

    fn check(&self, column: usize) -> Result<()> {
        let weakness = if self.allows_unauthenticated { None } else { self.weakness(column)? };
        weakness
            .map_or(Ok(()), |weakness| Err(Error::File(weakness.refusal(self.column_name(column)))))
    }

    fn check_oblivious(&self, column: usize) -> Result<()> {
        // A column whose key has not been granted fails when it is read.
        let is_coded = |(group, (position, stored))| {
            Conversion::new(stored, self.type_of(column)).widens()
                || self.footers.is_stored_plainly(group, position) == Ok(false)
        };
        if !self.chunks(column).any(is_coded) {
            return Ok(());
        }
        Err(Error::Oblivious(format!(
            "an oblivious join cannot read {}, which is compressed or coded, or differs in type \
             between parts, since decoding it would show the host its values; its owner must encrypt \
             the table with --compression none",
            self.column_name(column)
        )))
    }

    fn zone(&self, group: usize, column: usize) -> Zone<'_> {
        let (group, kind) = (self.groups[group], self.type_of(column));
        if let Place::Folders(partition) = &self.layout.columns[column].1 {
            return match partition.codes[group.part].map(|code| &*partition.values[code as usize]) {
                None => Zone::Constant(NULL),
                Some(text) if kind == Type::Text => Zone::Text(text),
                Some(text) => cast::parse(text, kind).map_or(Zone::Unknown, Zone::Constant),
            };
        }
        let Some((position, stored)) =
            self.locate(group, column).filter(|&(_, kind)| kind != Kind::Null)
        else {
            return Zone::Constant(NULL);
        };
        // Metadata that cannot be read is an error once its column is.
        if kind == Type::Text {
            let range = self.footers.string_range(group, position);
            return range.ok().flatten().map_or(Zone::Unknown, Zone::Strings);
        }
        let range = || {
            let [min, max] = self
                .footers
                .range(group, position)
                .ok()??
                .map(|end| Conversion::new(stored, kind).apply(end));
            Some([min?, max?])
        };
        range().map_or(Zone::Unknown, Zone::Range)
    }

    fn reader_bytes(&self, group: usize, column: usize) -> usize {
        // No footer says how long the pages are. Most writers end a page and a dictionary at 1 MiB,
        // and a reader holds each both as it is stored and decoded.
        2 * self.plain_bytes(group, column).min(2 << 20)
    }

    fn text_bytes(&self, group: usize, column: usize) -> usize {
        self.plain_bytes(group, column)
    }
}

/// What all parts of each schema have recorded under [`annotations::NUMBERS`], by position.
#[derive(Default)]
struct Numbers(Vec<BTreeMap<usize, Type>>);

impl Numbers {
    fn add(&mut self, schema: usize, width: usize, annotation: Option<&str>) {
        let lines = annotations::lines(annotation).flatten().take(width);
        let own: BTreeMap<_, _> = lines.map(|(position, kind, _)| (position, kind)).collect();
        let Some(known) = self.0.get_mut(schema) else { return self.0.push(own) };
        known.retain(|position, kind| {
            own.get(position).and_then(|own| own.common(*kind)).map(|both| *kind = both).is_some()
        });
    }

    fn get(&self, (schema, position): (usize, usize)) -> Option<Type> {
        self.0[schema].get(&position).copied()
    }
}

pub(super) fn unreadable(what: &str, error: sealstone_parquet::Error) -> Error {
    match error {
        sealstone_parquet::Error::Operator(error) => error.into(),
        error => Error::File(format!("cannot read {what}: {error}")),
    }
}
