//! Writes rows to standard output or to a file.

mod csv;
mod encodings;
mod fields;
mod folder;
mod gather;
mod parquet;
mod picks;
mod table;
mod window;

use std::io::{self, IsTerminal, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sealstone_runtime::OnBatch;
use sealstone_terminal::print;

use crate::Replacement;
pub use csv::Csv;
pub use csv::Formulas;
pub use fields::column_as_text;
pub use folder::FolderWriter;
pub use gather::Gatherer;
pub use parquet::{Codec, Pages};
pub use picks::Pick;

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// In aligned columns, for a terminal.
    Table,
    /// As CSV.
    Csv(Csv),
    /// As Parquet.
    Parquet,
}

/// Where rows go, and in what format.
#[derive(Clone)]
pub struct Destination {
    /// How they are written.
    pub format: Format,
    /// `None` for standard output.
    path: Option<PathBuf>,
    pages: Pages,
    /// Whether only its owner may read the file.
    is_private: bool,
}

impl Destination {
    fn new(format: Format, path: Option<PathBuf>) -> Self {
        Self { format, path, pages: Pages::default(), is_private: false }
    }

    /// Standard output, as a table or as CSV.
    pub fn stdout(is_table: bool) -> Self {
        let csv = Csv { formulas: Formulas::Keep, is_for_terminal: io::stdout().is_terminal() };
        Self::new(if is_table { Format::Table } else { Format::Csv(csv) }, None)
    }

    /// A Parquet file.
    pub fn parquet(path: PathBuf, pages: Pages) -> Self {
        Self { pages, ..Self::new(Format::Parquet, Some(path)) }
    }

    /// A CSV file.
    pub fn csv(path: PathBuf, formulas: Formulas) -> Self {
        Self::new(Format::Csv(Csv { formulas, is_for_terminal: false }), Some(path))
    }

    /// The same, for rows that may have been encrypted.
    pub fn private(self, is_private: bool) -> Self {
        Self { is_private, ..self }
    }

    /// `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

impl Default for Destination {
    fn default() -> Self {
        Self::stdout(io::stdout().is_terminal())
    }
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = PathBuf::from(text);
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            _ if text == "-" => Ok(Self::stdout(false)),
            Some("csv") => Ok(Self::csv(path, Formulas::Refuse)),
            Some("parquet") => Ok(Self::parquet(path, Pages::default())),
            _ => Err("the name must end in .csv or .parquet"),
        }
    }
}

/// Some rows, on their way to a [`Writer`].
enum Piece {
    Rows(RecordBatch),
    /// For one that writes CSV, which any thread can make.
    Csv(Vec<u8>),
}

enum Encoder {
    Table(table::Table),
    /// With the header, until that is written.
    Csv(Csv, Vec<u8>),
    Parquet(Box<parquet::Parquet>),
}

/// Writes batches of rows. A file appears, whole, when this is finished, and otherwise never.
pub struct Writer {
    encoder: Encoder,
    file: Option<Replacement>,
    /// In a CSV file, a row of NULLs that may be the last.
    null_record: Vec<u8>,
    failure: String,
}

impl Writer {
    /// Opens `destination` for rows of `schema`.
    pub fn create(destination: &Destination, schema: SchemaRef) -> Result<Self> {
        let name = destination.path.as_deref().map(|path| path.display().to_string());
        let failure = format!("cannot write {}", name.as_deref().unwrap_or("the output"));
        let open =
            if destination.is_private { Replacement::open_private } else { Replacement::open };
        let file = destination.path.as_deref().map(open).transpose().context(failure.clone())?;
        let encoder = match destination.format {
            Format::Table => Encoder::Table(table::Table::new(schema)),
            Format::Csv(csv) => Encoder::Csv(csv, csv.header(&schema).context(failure.clone())?),
            Format::Parquet => Encoder::Parquet(Box::new(
                parquet::Parquet::new(&schema, &destination.pages).context(failure.clone())?,
            )),
        };
        Ok(Self { encoder, file, null_record: Vec::new(), failure })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.put(Piece::Rows(batch.clone()))
    }

    /// Writes the rest, and gives a file its name.
    pub fn finish(mut self) -> Result<()> {
        let rest = match &mut self.encoder {
            Encoder::Table(table) => table.finish(),
            Encoder::Csv(..) => Ok(csv::last_null_record(&mem::take(&mut self.null_record))),
            Encoder::Parquet(parquet) => parquet.finish(),
        };
        self.send(rest)?;
        let finished = self.file.map_or_else(|| Ok(io::stdout().flush()?), Replacement::commit);
        finished.context(self.failure)
    }

    fn put(&mut self, piece: Piece) -> Result<()> {
        let bytes = match (piece, &mut self.encoder) {
            (Piece::Csv(bytes), _) => Ok(bytes),
            (Piece::Rows(batch), Encoder::Table(table)) => table.encode(&batch),
            (Piece::Rows(batch), Encoder::Csv(csv, _)) => csv.rows(&batch),
            (Piece::Rows(batch), Encoder::Parquet(parquet)) => parquet.encode(&batch),
        };
        self.send(bytes)
    }

    fn send(&mut self, bytes: Result<Vec<u8>>) -> Result<()> {
        let sent = bytes.and_then(|mut bytes| {
            let mut before = Vec::new();
            if let Encoder::Csv(_, header) = &mut self.encoder {
                before = mem::take(header);
                if self.file.is_some() && !bytes.is_empty() {
                    before.extend(mem::replace(
                        &mut self.null_record,
                        csv::take_null_record(&mut bytes),
                    ));
                }
            }
            let write = |bytes: &Vec<u8>| match &mut self.file {
                Some(file) => file.write(bytes),
                None => print(bytes),
            };
            [before, bytes].iter().filter(|bytes| !bytes.is_empty()).try_for_each(write)
        });
        sent.with_context(|| self.failure.clone())
    }
}

/// Writes the batches that `run` passes on.
pub fn write_result(
    destination: &Destination,
    run: impl FnOnce(OnBatch<'_>) -> Result<()>,
) -> Result<()> {
    let mut writer = None;
    run(&mut |batch| match &mut writer {
        Some(writer) => Writer::write(writer, &batch),
        None => writer.insert(Writer::create(destination, batch.schema())?).write(&batch),
    })?;
    writer.map_or(Ok(()), Writer::finish)
}
