//! The rows of a file, or of a folder of parts, in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use rayon::prelude::*;
use sealstone_operators::MAX_ROWS;

use super::column::{Column, Values};
use super::fields::{Fields, Grid};
use super::names::{Names, fold};
use super::options::ReadOptions;
use super::parsing::{LocaleHints, ParseRules};
use super::source::{self, Contents};
use super::watched::Stamp;
use super::{delimited, folders, parquet};
use crate::arrays::concat;

/// A table whose column names are known, and whose rows have not been read yet.
pub struct TableFile<'a> {
    path: PathBuf,
    first: Part,
    /// The parts after the first, which are opened one by one.
    others: Vec<PathBuf>,
    options: &'a ReadOptions,
}

/// Some columns of a table.
pub struct Table {
    /// The number of its rows.
    pub rows: usize,
    names: Names,
    /// By position, and `None` where not read.
    columns: Vec<Option<Column>>,
    /// The columns after this many have neither a name nor a value.
    width: usize,
}

pub(super) struct Part {
    pub(super) path: PathBuf,
    pub(super) names: Names,
    pub(super) reader: Reader,
    /// A pipe has none, and cannot be read again.
    pub(super) stamp: Option<Stamp>,
}

pub(super) enum Reader {
    Text(Box<delimited::Reader>),
    Parquet(Box<parquet::Reader>),
}

enum Rows {
    Text(delimited::Body, LocaleHints),
    /// Their number, and the wanted columns.
    Parquet(usize, Vec<ArrayRef>),
}

impl Part {
    /// The format is told from the contents.
    pub(super) fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        let given = options.given_for(path)?;
        let (contents, stamp) =
            source::open(path, given.encoding).with_context(|| cannot_read(path))?;
        let open = || {
            anyhow::Ok(match contents {
                Contents::Text(stream) => {
                    let reader = delimited::Reader::open(stream, path, &given)?;
                    (Names::new(reader.names()), Reader::Text(Box::new(reader)))
                }
                Contents::Parquet(storage) => {
                    let reader = parquet::Reader::open(storage, None)?;
                    let names = reader.fields().iter().map(|field| field.name().clone());
                    (Names::new(&names.collect::<Vec<_>>()), Reader::Parquet(Box::new(reader)))
                }
            })
        };
        let (names, reader) = open().with_context(|| cannot_read(path))?;
        Ok(Self { path: path.into(), names, reader, stamp })
    }

    /// Fails unless it has the `names` of the part at `first`.
    pub(super) fn check_names(&self, names: &Names, first: &Path) -> Result<()> {
        let [own, its] =
            [&self.names, names].map(|names| names.all().iter().map(|name| fold(name)));
        ensure!(own.eq(its), "{} has other columns than {}", self.path.display(), first.display());
        Ok(())
    }
}

impl Reader {
    fn read(self, wanted: &[bool], path: &Path) -> Result<Rows> {
        let rows = match self {
            Self::Text(reader) => {
                let hints = reader.hints();
                reader.read(wanted).map(|body| Rows::Text(body, hints))
            }
            Self::Parquet(reader) => {
                reader.read(wanted, path).map(|(rows, arrays)| Rows::Parquet(rows, arrays))
            }
        };
        rows.with_context(|| cannot_read(path))
    }
}

pub(super) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

impl<'a> TableFile<'a> {
    /// Both files of a join. Fails if `--type` names a column that neither has.
    pub fn open_pair([left, right]: [&Path; 2], options: &'a ReadOptions) -> Result<[Self; 2]> {
        let files = [Self::open(left, options)?, Self::open(right, options)?];
        options
            .check_types(files.iter().flat_map(|file| file.names().all()).map(String::as_str))?;
        Ok(files)
    }

    /// `path` is a file, a folder of parts, or `-` for standard input.
    pub fn open(path: &Path, options: &'a ReadOptions) -> Result<Self> {
        let mut others = folders::parts(path)?;
        Ok(Self {
            path: path.into(),
            first: Part::open(&others.remove(0), options)?,
            others,
            options,
        })
    }

    /// The names of its columns.
    pub fn names(&self) -> &Names {
        &self.first.names
    }

    /// The position of the column that `name` stands for.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.names().find(name, &self.path)
    }

    /// Reads the columns for whose position `is_wanted` holds.
    pub fn read(self, is_wanted: impl Fn(usize) -> bool) -> Result<Table> {
        let Self { path, first: Part { path: first_path, names, reader, .. }, others, options } =
            self;
        let wanted: Vec<bool> = (0..names.all().len()).map(is_wanted).collect();
        let fields = match &reader {
            Reader::Parquet(reader) => reader.fields().clone(),
            Reader::Text(_) => vec![Field::new("", DataType::LargeUtf8, true); wanted.len()].into(),
        };
        let read_other = |path: &PathBuf| {
            let part = Part::open(path, options)?;
            part.check_names(&names, &first_path)?;
            part.reader.read(&wanted, path)
        };
        let (first, rest) = rayon::join(
            || reader.read(&wanted, &first_path),
            || others.par_iter().map(read_other).collect::<Vec<_>>(),
        );
        let parts = [first].into_iter().chain(rest).collect::<Result<Vec<_>>>()?;
        let kept: Vec<_> = (0..wanted.len()).filter(|&index| wanted[index]).collect();
        let kept_names: Vec<_> = kept.iter().map(|&index| &*names.all()[index]).collect();
        let Joined { rows, width, values, hints } =
            join_parts(parts, &kept_names).with_context(|| cannot_read(&path))?;
        ensure!(rows <= MAX_ROWS, "{} has more rows than the limit of {MAX_ROWS}", path.display());

        let given = options.given_for(&first_path)?;
        let rules = ParseRules { point: given.point, date_order: given.date_order, hints };
        let mut columns = vec![None; wanted.len()];
        for ((index, name), values) in kept.into_iter().zip(kept_names).zip(values) {
            let field = Arc::new(Field::clone(&fields[index]).with_name(name));
            let forced = options.kind_of(name);
            columns[index] = Some(Column { path: path.clone(), field, values, rules, forced });
        }
        Ok(Table { rows, columns, width: width.unwrap_or(wanted.len()), names })
    }
}

struct Joined {
    rows: usize,
    /// The columns of text files, without the empty ones at the end.
    width: Option<usize>,
    values: Vec<Values>,
    hints: LocaleHints,
}

/// Puts the rows of `parts`, which have columns of these `names`, one after another.
fn join_parts(parts: Vec<Rows>, names: &[&str]) -> Result<Joined> {
    let mut joined =
        Joined { rows: 0, width: None, values: Vec::new(), hints: LocaleHints::default() };
    let (mut blocks, mut typed) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Rows::Text(body, hints) => {
                joined.width = joined.width.max(Some(body.columns));
                joined.hints = joined.hints.and(hints);
                blocks.extend(body.blocks);
            }
            Rows::Parquet(rows, arrays) => {
                joined.rows += rows;
                typed.push(arrays);
            }
        }
    }
    if typed.is_empty() {
        let grid = Grid::new(blocks, names.len());
        let column = |column| Values::Untyped(Fields::within_grid(&grid, column));
        return Ok(Joined {
            rows: grid.rows(),
            values: (0..names.len()).map(column).collect(),
            ..joined
        });
    }
    ensure!(joined.width.is_none(), "some of its parts are Parquet, and others text");
    for (index, name) in names.iter().enumerate() {
        let arrays = typed.iter().map(|arrays| &arrays[index]);
        let mut types = arrays.clone().map(|array| array.data_type()).filter(|one| !one.is_null());
        let data_type = types.next().unwrap_or(&DataType::Null);
        if let Some(other) = types.find(|&other| other != data_type) {
            bail!("column {name:?} is {data_type} in one part, and {other} in another");
        }
        let arrays = arrays.map(|array| arrow_cast::cast(array, data_type));
        let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        let arrays: Vec<_> = arrays.iter().map(|array| &**array).collect();
        joined.values.push(Values::Typed(concat(&arrays)?));
    }
    Ok(joined)
}

impl Table {
    /// The column at `index`, which must have been read.
    pub fn column(&self, index: usize) -> &Column {
        self.columns[index].as_ref().expect("the column was asked for")
    }

    /// The name of each column that has a name or a value, and the column if it was read.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Option<&Column>)> {
        let all = self.names.all().iter().zip(&self.columns).take(self.width);
        all.map(|(name, column)| (&**name, column.as_ref()))
    }
}
