//! The parts of a table as one table, whose columns are matched by name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail};
use arrow_schema::Field;
use rayon::prelude::*;
use sealstone_engine::{Layout, PartInfo, Partition, Place, annotations};
use sealstone_runtime::data_type;
use sealstone_terminal::{Notices, Said, quote};

use super::column::Table;
use super::folders::{self, PartPath};
use super::inference::{LocaleHints, Rules};
use super::names::Label;
use super::options::Given;
use super::parsing::number::Point;
use super::part::{Heading, Part, cannot_read};
use super::selection::Selection;
use super::widening::common_field;
use super::{KeySource, Mapped, Names, ReadOptions};
use crate::field_metadata;

/// A table whose column names are known, and whose rows have not been read yet.
pub struct TableFile {
    pub(super) path: PathBuf,
    pub(super) parts: Vec<Part>,
    /// For each part, the position of its schema in `layout`.
    pub(super) schemas: Vec<usize>,
    /// For each schema, the first part that has it.
    exemplars: Vec<usize>,
    layout: Layout,
    names: Names,
    /// For all columns of text, but for `--type`.
    rules: Rules,
    pub(super) options: ReadOptions,
    /// The notices so far. Each is given once, however many passes there are.
    said: Said,
}

impl TableFile {
    /// Both files of a join. Fails if `--type` names a column that neither has.
    pub fn open_pair([left, right]: [&Path; 2], options: &ReadOptions) -> Result<[Self; 2]> {
        let files = [Self::open(left, options)?, Self::open(right, options)?];
        options
            .check_types(files.iter().flat_map(|file| file.names().all()).map(String::as_str))?;
        Ok(files)
    }

    /// The only file of a command. Fails if `--type` names a column that it does not have.
    pub fn open_alone(path: &Path, options: &ReadOptions) -> Result<Self> {
        let file = Self::open(path, options)?;
        options.check_types(file.names().all().iter().map(String::as_str)).and(Ok(file))
    }

    /// `path` is a file, a folder of parts, a pattern that matches them, or `-` for standard input.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        Self::open_with(path, options, &Part::open)
    }

    /// The same, for encrypted Parquet. Fails if anyone could have altered a column, unless that is allowed.
    pub fn open_encrypted(
        path: &Path,
        keys: &KeySource,
        allows_unauthenticated: bool,
        notices: &Notices,
    ) -> Result<Self> {
        let options = ReadOptions::default().with_notices(notices.clone());
        Self::open_with(path, &options, &|at, given| {
            Part::open_encrypted(at, given, keys, allows_unauthenticated)
        })
    }

    fn open_with(
        path: &Path,
        options: &ReadOptions,
        open: &(dyn Fn(&PartPath, Given) -> Result<Part> + Sync),
    ) -> Result<Self> {
        let (notices, said) = options.notices.without_repeats();
        let options = options.clone().with_notices(notices);
        let open = |at: &PartPath| {
            open(at, options.given_for(&at.path)?).with_context(|| cannot_read(&at.path))
        };
        let paths = folders::parts(path)?;
        let first = open(&paths[0])?;
        let others = Vec::from_par_iter(paths[1..].par_iter().map(|at| open(at).map(Part::close)));
        let parts = [Ok(first)].into_iter().chain(others).collect::<Result<Vec<_>>>()?;
        let file = Self::of_parts(path, parts, options, said).with_context(|| cannot_read(path))?;
        file.announce_gaps();
        Ok(file)
    }

    fn of_parts(path: &Path, parts: Vec<Part>, options: ReadOptions, said: Said) -> Result<Self> {
        let (mut known, mut schemas, mut exemplars) = (HashMap::new(), Vec::new(), Vec::new());
        let mut hints = LocaleHints::default();
        for (index, part) in parts.iter().enumerate() {
            if part.footer().is_some() != parts[0].footer().is_some() {
                bail!(
                    "some of its parts are Parquet, and others text: {} and {}",
                    parts[0].at.within,
                    part.at.within
                );
            }
            let columns = match &part.heading {
                Heading::Text(layout) => {
                    hints = hints.and(layout.hints);
                    (&layout.names[..], None)
                }
                Heading::Parquet(footer) => (&[][..], Some(footer.fields())),
            };
            schemas.push(*known.entry(columns).or_insert_with(|| {
                exemplars.push(index);
                exemplars.len() - 1
            }));
        }
        let names = Vec::from_iter(exemplars.iter().map(|&part| parts[part].names()));
        let infos = parts.iter().zip(&schemas).map(|(part, &schema)| {
            let partitions =
                part.footer().and_then(|footer| footer.annotation(annotations::PARTITIONS));
            PartInfo { path: &part.at.within, schema, partitions }
        });
        let lists = names.iter().map(|names| names.all().iter().map(String::as_str).collect());
        let layout =
            Layout::new(&Vec::from_iter(infos), &Vec::from_iter(lists)).map_err(Error::msg)?;
        let names = names[0].within(layout.columns.iter().map(|(name, _)| name.clone()).collect());
        let Given { point, date_order, .. } = parts[0].given;
        let rules =
            Rules { forced: None, point, date_order, earliest_year: options.earliest_year, hints };
        Ok(Self {
            path: path.into(),
            parts,
            schemas,
            exemplars,
            layout,
            names,
            rules,
            options,
            said,
        })
    }

    /// Tells of a column that some parts lack, which may as well be a mistake.
    fn announce_gaps(&self) {
        let gap = |(name, place): &(String, Place)| {
            let schema =
                (0..self.exemplars.len()).find(|&schema| place.position_in(schema).is_none());
            Some((
                quote(name),
                &self.layout.first_parts[schema.filter(|_| matches!(place, Place::Files(_)))?],
            ))
        };
        if let Some((name, part)) = self.layout.columns.iter().find_map(gap) {
            let path = self.path.display();
            self.options.notices.give(format_args!(
                "{path}: a column is NULL in parts that lack it, as {part} lacks {name}"
            ));
        }
    }

    /// The names of its columns.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The position of the column that `name` stands for.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.names().find(name, &self.path)
    }

    /// What has been decided about the files, now or when they were encrypted.
    pub fn decisions(&self) -> Vec<String> {
        let first = match &self.parts[0].heading {
            Heading::Text(layout) => {
                vec![format!("{}: {}", self.path.display(), layout.description())]
            }
            Heading::Parquet(footer) => footer
                .annotation(field_metadata::NOTE)
                .unwrap_or_default()
                .lines()
                .map(String::from)
                .collect(),
        };
        [first, self.said.all()].concat()
    }

    /// Its files, if the enclave can read the wanted columns itself, as it does faster than the host, and
    /// would give them the same names and types. The footers decide that.
    pub fn for_enclave(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<Mapped>> {
        let is_read_alike = |part: &Part| {
            let (Some(footer), names) = (part.footer(), part.names()) else { return false };
            footer.fields().iter().zip(names.all()).enumerate().all(|(position, (field, name))| {
                field.name() == name && (footer.has_parquet_type(position) || !is_wanted(name))
            })
        };
        let is_forced = |name: &String| is_wanted(name) && self.options.forced_kind(name).is_some();
        if !self.parts.iter().all(|part| part.is_mappable)
            || self.names.all().iter().any(is_forced)
            || !self.exemplars.iter().all(|&part| is_read_alike(&self.parts[part]))
        {
            return Ok(None);
        }
        let mapped = Mapped::through(self.parts.iter().map(|part| part.at.clone()).collect(), Ok)?;
        Ok(mapped.suit_enclave(is_wanted).then_some(mapped))
    }

    /// Reads the columns for whose position `is_wanted` holds.
    pub fn read(self, is_wanted: impl Fn(usize) -> bool) -> Result<Table> {
        let selection = Selection::new(&self, is_wanted)?;
        let read_part = |part| {
            let mut pieces = Vec::new();
            let width = selection.read_part(part, usize::MAX, &mut |piece| {
                pieces.push(piece.kept(&self.options.spill)?);
                Ok(())
            })?;
            anyhow::Ok((pieces, width))
        };
        // Of several errors, always the first.
        let parts = Vec::from_par_iter((0..self.parts.len()).into_par_iter().map(read_part));
        let (pieces, widths): (Vec<_>, Vec<_>) = parts.into_iter().collect::<Result<_>>()?;
        let (rows, read) = selection.assemble(pieces.into_iter().flatten().collect())?;
        let mut columns = vec![None; self.names.all().len()];
        selection.indices().zip(read).for_each(|(index, column)| columns[index] = Some(column));
        Ok(Table { rows, columns, is_used: self.used_columns(&widths), names: self.names })
    }

    /// For each column whether it has a name or a value, given how many do in each part.
    pub(super) fn used_columns(&self, widths: &[usize]) -> Vec<bool> {
        let mut of_schemas = vec![0; self.exemplars.len()];
        self.schemas
            .iter()
            .zip(widths)
            .for_each(|(&schema, &width)| of_schemas[schema] = width.max(of_schemas[schema]));
        let is_used = |(_, place): &(String, Place)| match place {
            Place::Files(positions) => {
                positions.iter().any(|&(schema, position)| position < of_schemas[schema])
            }
            Place::Folders(_) => true,
        };
        self.layout.columns.iter().map(is_used).collect()
    }

    /// The field of the column at `index` as it is stored, or `None` for fields of text.
    pub(super) fn stored_field(&self, index: usize) -> Result<Option<Field>> {
        let (name, place) = &self.layout.columns[index];
        let positions = match place {
            Place::Folders(Partition { kind, number, .. }) => {
                return Ok(Some(field_metadata::with_number(
                    Field::new(name, data_type(*kind), true),
                    *number,
                )));
            }
            Place::Files(positions) => positions,
        };
        let stored = positions.iter().map(|&(schema, position)| {
            let part = &self.parts[self.exemplars[schema]];
            Some((&*part.at.within, &part.footer()?.fields()[position]))
        });
        let Some(stored) = stored.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let field = common_field(name, &stored).with_context(|| cannot_read(&self.path))?;
        let is_nullable = field.is_nullable() || self.exemplars.len() > 1;
        Ok(Some(field.with_nullable(is_nullable)))
    }

    pub(super) fn place(&self, index: usize) -> &Place {
        &self.layout.columns[index].1
    }

    pub(super) fn label(&self, index: usize) -> Label {
        Label { table: self.path.clone(), name: self.names.all()[index].clone() }
    }

    /// The rules by which the column at `index` gets its type, unless it keeps the one that it is `stored` with.
    pub(super) fn rules_of(&self, index: usize, stored: Option<&Field>) -> Option<Rules> {
        let name = &self.names.all()[index];
        let Some(stored) = stored else {
            return Some(Rules { forced: self.options.kind_of(name), ..self.rules });
        };
        let point =
            if stored.data_type().is_numeric() { Some(Point::Dot) } else { self.rules.point };
        Some(Rules { forced: Some(self.options.forced_kind(name)?), point, ..self.rules })
    }
}
