//! The Parquet files of one table.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_operators::{Context, MAX_ROWS};
use sealstone_parquet::{Field, RowGroup, Storage, Table};
use sealstone_protocol::sql::{ColumnInfo, Keys, Type};

use super::layout::{Layout, PartInfo, Place, widen};
use super::pieces::{self, Piece};
use super::{annotations, values};
use crate::expr::cast;
use crate::outline::Outline;
use crate::store::{NULL, TextBuilder};
use crate::{Column, Error, Result};

pub(super) struct FileTable<'a> {
    pub(super) name: String,
    pub(super) footers: Table<'a>,
    layout: Layout,
    /// Its columns, each with its position.
    pub(super) columns: Vec<ColumnInfo<usize>>,
    /// Those that are to be read.
    groups: Vec<RowGroup>,
}

impl<'a> FileTable<'a> {
    pub(super) fn open(
        name: &str,
        parts: &[(&str, &'a dyn Storage)],
        keys: &'a [Keys],
        context: &Context<'_>,
    ) -> Result<Self> {
        let whole = |reason: &str| Error::File(format!("cannot read the table {name:?}: {reason}"));
        let of_part = |path: &str, error| match parts.len() {
            1 => unreadable(&format!("the table {name:?}"), error),
            _ => unreadable(&format!("{path} of the table {name:?}"), error),
        };
        if keys.len() > 1 && keys.len() != parts.len() {
            return Err(whole("its keys are those of another number of parts"));
        }
        let (mut footers, mut schemas) = (Table::new(context.memory()), Vec::new());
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
        let groups = footers.row_groups().collect();
        let mut table = Self { name: name.into(), footers, layout, columns: Vec::new(), groups };
        table.columns =
            (0..table.layout.columns.len()).map(|at| table.describe(at, &numbers)).collect();
        Ok(table)
    }

    fn field(&self, schema: usize, position: usize) -> &Field {
        &self.footers.schemas()[schema][position]
    }

    fn describe(&self, column: usize, numbers: &Numbers) -> ColumnInfo<usize> {
        let (name, place) = &self.layout.columns[column];
        let (kind, number) = match place {
            Place::Folders(partition) => (Ok(partition.kind), partition.number),
            Place::Files(positions) => {
                let type_in = |&(schema, position): &(usize, usize)| {
                    let kind = values::type_of(self.field(schema, position).kind).map_err(|what| {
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
        ColumnInfo { number, ..ColumnInfo::new(name, kind.map(|kind| (kind, column))) }
    }

    /// What messages call a column.
    pub(super) fn column_name(&self, column: usize) -> String {
        format!("column {:?} of {:?}", self.layout.columns[column].0, self.name)
    }

    fn type_of(&self, column: usize) -> Option<Type> {
        self.columns[column].contents.as_ref().ok().map(|&(kind, _)| kind)
    }

    /// Whether some part has values of `column` in another type than the table's.
    pub(super) fn is_widened(&self, column: usize) -> bool {
        self.chunks(column).any(|(group, position)| {
            let own = values::type_of(self.field(group.schema, position).kind).ok();
            own != self.type_of(column) && own != Some(Type::Null)
        })
    }

    /// The rows that are to be read.
    pub(super) fn rows(&self) -> usize {
        self.groups.iter().fold(0, |rows, group| group.rows.saturating_add(rows))
    }

    /// Each row group whose file has `column`, and its position there.
    pub(super) fn chunks(&self, column: usize) -> impl Iterator<Item = (RowGroup, usize)> {
        let place = &self.layout.columns[column].1;
        self.footers
            .row_groups()
            .filter_map(|group| Some((group, place.position_in(group.schema)?)))
    }

    /// Drops the row groups in which the folders or the footers show that `outline` can find nothing.
    /// It knows this table by the number `table`.
    pub(super) fn prune(
        &mut self,
        outline: &Outline<'_>,
        table: usize,
        context: &Context<'_>,
    ) -> Result<()> {
        let mut constants = BTreeMap::new();
        for (column, (_, place)) in self.layout.columns.iter().enumerate() {
            let Place::Folders(partition) = place else { continue };
            let cells: Vec<_> = if partition.kind == Type::Text {
                let strings = partition.values.iter().map(String::as_bytes);
                let first = outline.text.add(TextBuilder::collect(strings, context.memory())?)?;
                (first..).take(partition.values.len()).map(|cell| Some(cell.into())).collect()
            } else {
                partition.values.iter().map(|value| cast::parse(value, partition.kind)).collect()
            };
            constants.insert(column, (&partition.codes, cells));
        }
        let mut kept = Vec::new();
        for groups in self.groups.chunk_by(|a, b| a.part == b.part) {
            let cell = |column| {
                let (codes, cells) = constants.get(&column)?;
                codes[groups[0].part].map_or(Some(NULL), |code| cells[code as usize])
            };
            if constants.is_empty() || outline.may_need_constants(table, &cell) {
                let is_needed = |&group: &RowGroup| {
                    outline.may_need_range(table, &|column| self.range(group, column))
                };
                kept.extend(groups.iter().copied().filter(is_needed));
            }
        }
        self.groups = kept;
        Ok(())
    }

    /// The least and the greatest cell of `column` in `group`, if the footer has them.
    fn range(&self, group: RowGroup, column: usize) -> Option<[i128; 2]> {
        let position = self.layout.columns[column].1.position_in(group.schema)?;
        let stored = self.field(group.schema, position).kind;
        // Metadata that cannot be read is an error once its column is.
        let range = values::cells(self.footers.range(group, position).ok()??, stored)?;
        let (from, to) = (values::type_of(stored).ok()?, self.type_of(column)?);
        let [min, max] = range
            .map(|cell| if from == to { Some(cell) } else { pieces::widen_cell(cell, from, to) });
        Some([min?, max?])
    }

    /// Decrypts, decompresses and decodes a column.
    pub(super) fn read(&self, column: usize, context: &Context<'_>) -> Result<Column> {
        if self.rows() > MAX_ROWS {
            return Err(sealstone_operators::Error::TooManyRows { rows: self.rows() }.into());
        }
        let kind =
            self.type_of(column).ok_or(Error::Invalid("a column that is read must have a type"))?;
        let place = &self.layout.columns[column].1;
        let are_alike = |a: &RowGroup, b: &RowGroup| match place {
            Place::Files(_) => a.schema == b.schema,
            Place::Folders(partition) => partition.codes[a.part] == partition.codes[b.part],
        };
        let mut pieces = Vec::new();
        for groups in self.groups.chunk_by(are_alike) {
            let RowGroup { part, schema, .. } = groups[0];
            let rows = groups.iter().map(|group| group.rows).sum();
            pieces.push(match (place, place.position_in(schema)) {
                (Place::Folders(partition), _) => Piece::Constant(
                    rows,
                    partition.codes[part].map(|code| &*partition.values[code as usize]),
                ),
                (_, None) => Piece::Constant(rows, None),
                (_, Some(position)) => {
                    let stored = self.field(schema, position).kind;
                    let (values, validity) = (self.footers.read(schema, position, groups, context))
                        .and_then(|read| {
                            Ok((values::convert(read.values, stored, context)?, read.validity))
                        })
                        .map_err(|error| unreadable(&self.column_name(column), error))?;
                    Piece::Stored(
                        Column::new(values, validity)?.into(),
                        values::type_of(stored).unwrap_or(kind),
                    )
                }
            });
        }
        let is_whole = matches!(pieces[..], [Piece::Stored(_, own)] if own == kind);
        match pieces.pop_if(|_| is_whole) {
            Some(Piece::Stored(whole, _)) => Ok(*whole),
            _ => {
                pieces::concatenate(&pieces, kind, context.memory()).map_err(|error| match error {
                    Error::Sql(reason) => {
                        Error::File(format!("cannot read {}: {reason}", self.column_name(column)))
                    }
                    error => error,
                })
            }
        }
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
