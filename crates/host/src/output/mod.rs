//! Writes rows to standard output or to a file.

mod csv;
mod fields;
mod gather;
mod parquet;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use atomic_write_file::AtomicWriteFile;

pub(crate) use gather::{Gatherer, Pick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Table,
    Csv,
    Parquet,
}

/// Where rows go, and in what format.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub(crate) format: Format,
    /// `None` for standard output.
    pub(crate) path: Option<PathBuf>,
}

impl Default for Destination {
    fn default() -> Self {
        Self {
            format: if io::stdout().is_terminal() { Format::Table } else { Format::Csv },
            path: None,
        }
    }
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = PathBuf::from(text);
        let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            _ if text == "-" => return Ok(Self { format: Format::Csv, path: None }),
            Some("csv") => Format::Csv,
            Some("parquet") => Format::Parquet,
            _ => return Err("the name must end in .csv or .parquet"),
        };
        Ok(Self { format, path: Some(path) })
    }
}

/// Turns rows into the bytes of one format.
trait Encoder {
    /// Appends to `bytes` what is ready to be written after `batch`.
    fn encode(&mut self, batch: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()>;

    /// Appends whatever remains.
    fn finish(&mut self, bytes: &mut Vec<u8>) -> Result<()>;
}

/// Writes batches of rows. A file appears, whole, when this is finished, and otherwise never.
pub(crate) struct Writer {
    encoder: Box<dyn Encoder>,
    file: Option<AtomicWriteFile>,
    failure: String,
}

impl Writer {
    pub(crate) fn create(destination: &Destination, schema: SchemaRef) -> Result<Self> {
        let name = destination.path.as_deref().map(|path| path.display().to_string());
        let failure = format!("cannot write {}", name.as_deref().unwrap_or("the output"));
        let file =
            destination.path.as_deref().map(replace_file).transpose().context(failure.clone())?;
        let encoder: Box<dyn Encoder> = match destination.format {
            Format::Table => Box::new(table::Table::new(schema)),
            Format::Csv => Box::new(csv::Csv::new(schema)),
            Format::Parquet => Box::new(parquet::Parquet::new(schema).context(failure.clone())?),
        };
        Ok(Self { encoder, file, failure })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.put(|encoder, bytes| encoder.encode(batch, bytes))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.put(|encoder, bytes| encoder.finish(bytes))?;
        self.file
            .map_or_else(|| io::stdout().flush(), AtomicWriteFile::commit)
            .context(self.failure)
    }

    fn put(
        &mut self,
        encode: impl FnOnce(&mut dyn Encoder, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let written = encode(&mut *self.encoder, &mut bytes).and_then(|()| match &mut self.file {
            Some(file) => Ok(file.write_all(&bytes)?),
            None => Ok(io::stdout().write_all(&bytes)?),
        });
        written.with_context(|| self.failure.clone())
    }
}

/// Opens a file that takes the place of `path` when it is committed, and leaves no trace otherwise.
pub(crate) fn replace_file(path: &Path) -> Result<AtomicWriteFile> {
    // Replacing a link would leave the file behind it as it was.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    ensure!(path.is_file() || !path.exists(), "it is not a regular file");
    Ok(AtomicWriteFile::open(path)?)
}

/// Prints one line on standard output. Unlike `println!`, it does not panic on a closed pipe.
pub(crate) fn print_line(line: impl std::fmt::Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").context("cannot write the output")
}
