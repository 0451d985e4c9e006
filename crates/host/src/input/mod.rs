//! Reads tables from CSV and Parquet files.

mod bounds;
mod column;
mod csv;
mod inference;
mod keys;
mod parquet;
mod sql_types;
pub(crate) mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef, Fields};
use sealstone_operators::MAX_ROWS;

use crate::terminal::quote;
pub(crate) use bounds::scan_column;
pub(crate) use column::{Column, Shared, is_uuid};
pub(crate) use keys::key_pair;

/// A file whose column names are known, and whose rows have not been read yet.
pub(crate) struct TableFile {
    path: PathBuf,
    fields: Fields,
    reader: Reader,
}

enum Reader {
    Csv(csv::Reader),
    Parquet(Box<parquet::Reader>),
}

/// Some columns of a file, in memory.
pub(crate) struct Table {
    /// By position in the file, and `None` where not read.
    columns: Vec<Option<Column>>,
}

impl TableFile {
    /// The format is told from the contents.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<_> {
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            (&file).take(4).read_to_end(&mut bytes)?;
            ensure!(bytes != b"PARE", "it is an encrypted Parquet file");
            if bytes == b"PAR1" {
                let reader = parquet::Reader::open(file)?;
                return Ok((reader.fields(), Reader::Parquet(Box::new(reader))));
            }
            file.read_to_end(&mut bytes)?;
            let (names, reader) = csv::Reader::open(bytes)?;
            let fields = names.into_iter().map(|name| Field::new(name, DataType::LargeUtf8, true));
            Ok((fields.collect(), Reader::Csv(reader)))
        };
        let (fields, reader) = open().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), fields, reader })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name().as_str())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names().any(|candidate| candidate == name)
    }

    /// The position of the column called `name`.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        let path = self.path.display();
        let mut found = (0..self.fields.len()).filter(|&index| self.fields[index].name() == name);
        match (found.next(), found.next()) {
            (Some(index), None) => Ok(index),
            (Some(_), Some(_)) => bail!("{path} has more than one column {}", quote(name)),
            (None, _) => bail!("{path} has no column {}; {}", quote(name), self.hint(name)),
        }
    }

    fn hint(&self, name: &str) -> String {
        const LISTED: usize = 12;
        if let [header] = &self.fields[..]
            && matches!(self.reader, Reader::Csv(_))
        {
            let header = quote(header.name());
            return format!(
                "its first line is {header}, and must be a header with commas between the names"
            );
        }
        let likeness = |candidate: &str| {
            strsim::normalized_damerau_levenshtein(
                &name.to_lowercase(),
                &candidate.trim().to_lowercase(),
            )
        };
        let best = self.names().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        if let Some(best) = best.filter(|best| likeness(best) >= 0.6) {
            return format!("did you mean {}?", quote(best));
        }
        let listed: Vec<_> = self.names().take(LISTED).map(quote).collect();
        let more = if self.fields.len() > LISTED { " and more" } else { "" };
        format!("it has {}{more}", listed.join(", "))
    }

    /// Reads the columns for whose position `is_wanted` holds.
    pub(crate) fn read(self, is_wanted: impl Fn(usize) -> bool) -> Result<Table> {
        let Self { path, fields, reader } = self;
        let wanted: Vec<bool> = (0..fields.len()).map(is_wanted).collect();
        let is_untyped = matches!(reader, Reader::Csv(_));
        let arrays: Result<Vec<ArrayRef>> = match reader {
            Reader::Csv(reader) => reader.read(&wanted),
            Reader::Parquet(reader) => reader.read(&wanted),
        };
        let arrays = arrays.with_context(|| format!("cannot read {}", path.display()))?;
        let fits = arrays.iter().all(|array| array.len() <= MAX_ROWS);
        ensure!(fits, "{} has more rows than the limit of {MAX_ROWS}", path.display());

        let mut arrays = arrays.into_iter();
        let column = |(field, wanted): (&FieldRef, bool)| {
            let array = wanted.then(|| arrays.next()).flatten()?;
            Some(Column { path: path.clone(), field: field.clone(), array, is_untyped })
        };
        Ok(Table { columns: fields.iter().zip(wanted).map(column).collect() })
    }
}

impl Table {
    /// The column at `index` in the file, which must have been read.
    pub(crate) fn column(&self, index: usize) -> &Column {
        self.columns[index].as_ref().expect("the column was asked for")
    }

    /// The columns that were read, with their positions in the file.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns
            .iter()
            .enumerate()
            .filter_map(|(index, column)| Some((index, column.as_ref()?)))
    }
}
