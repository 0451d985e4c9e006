//! One file of a table, which is opened once for its columns and again for each pass over its rows.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;

use super::block::Block;
use super::folders::PartPath;
use super::options::Given;
use super::parquet::{Footer, Storage};
use super::source::{self, Contents};
use super::watched::{Changed, Stamp, WatchedFile};
use super::{KeySource, Names, delimited};

pub(super) struct Part {
    pub(super) at: PartPath,
    pub(super) heading: Heading,
    pub(super) given: Given,
    /// A pipe has none, and cannot be opened again.
    pub(super) stamp: Option<Stamp>,
    /// Whether it is a Parquet file as it stands, neither compressed nor piped.
    pub(super) is_mappable: bool,
    /// Present until the first pass, unless it has been closed.
    opened: Mutex<Option<Opened>>,
}

pub(super) enum Heading {
    Text(Arc<delimited::Layout>),
    Parquet(Footer),
}

enum Opened {
    Text(Box<delimited::Reader>),
    Parquet(Storage),
}

/// Some rows of a part, with its wanted columns.
pub(super) enum Rows {
    Text(Vec<Block>),
    Parquet(RecordBatch),
}

pub(super) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

impl Part {
    /// The format is told from the contents.
    pub(super) fn open(at: &PartPath, given: Given) -> Result<Self> {
        let (contents, stamp) = source::open(&at.path, &given)?;
        let (heading, opened) = match contents {
            Contents::Text(stream) => {
                let reader = delimited::Reader::open(stream, &at.path, &given)?;
                (Heading::Text(reader.layout.clone()), Opened::Text(Box::new(reader)))
            }
            Contents::Parquet(file) => {
                (Heading::Parquet(Footer::plain(&file)?), Opened::Parquet(file))
            }
        };
        let is_mappable = matches!(opened, Opened::Parquet(Storage::File(_)));
        Ok(Self { at: at.clone(), heading, given, stamp, is_mappable, opened: Some(opened).into() })
    }

    pub(super) fn open_encrypted(
        at: &PartPath,
        given: Given,
        keys: &KeySource,
        allows_unauthenticated: bool,
    ) -> Result<Self> {
        ensure!(
            at.path != Path::new("-") && at.path.metadata()?.is_file(),
            "it must be a file, not a stream"
        );
        let watched = WatchedFile::open(&at.path)?;
        let (stamp, file) = (watched.stamp, Storage::File(watched));
        let footer =
            Footer::encrypted(&file, keys.keys_of(&file, &at.path)?, allows_unauthenticated)?;
        let opened = Some(Opened::Parquet(file)).into();
        Ok(Self {
            at: at.clone(),
            heading: Heading::Parquet(footer),
            given,
            stamp,
            is_mappable: true,
            opened,
        })
    }

    /// Lets go of the file if it can be opened again, since a table can have more parts than a process
    /// may have open.
    pub(super) fn close(mut self) -> Self {
        if self.stamp.is_some() {
            self.opened = Mutex::default();
        }
        self
    }

    pub(super) fn names(&self) -> Names {
        match &self.heading {
            Heading::Text(layout) => Names::new(&layout.names),
            Heading::Parquet(footer) => Names::new(&Vec::from_iter(
                footer.fields().iter().map(|field| field.name().clone()),
            )),
        }
    }

    /// The number of its columns.
    pub(super) fn width(&self) -> usize {
        match &self.heading {
            Heading::Text(layout) => layout.names.len(),
            Heading::Parquet(footer) => footer.fields().len(),
        }
    }

    pub(super) fn footer(&self) -> Option<&Footer> {
        if let Heading::Parquet(footer) = &self.heading { Some(footer) } else { None }
    }

    fn reopen(&self) -> Result<Opened> {
        if let Some(opened) = self.opened.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(opened);
        }
        let path = &self.at.path;
        let watched = WatchedFile::open(path)?;
        ensure!(watched.stamp == self.stamp, Changed);
        if self.is_mappable {
            return Ok(Opened::Parquet(Storage::File(watched)));
        }
        Ok(match (source::recognise(watched, path, self.stamp, &self.given)?, &self.heading) {
            (Contents::Text(stream), Heading::Text(layout)) => Opened::Text(Box::new(
                delimited::Reader::reopen(stream, layout.clone(), path, &self.given)?,
            )),
            (Contents::Parquet(file), _) => Opened::Parquet(file),
            _ => bail!(Changed),
        })
    }

    /// Passes on the wanted columns, of text about `window_bytes` at a time. Returns the number of its
    /// columns, without those at the end that have neither a name nor a value.
    pub(super) fn read(
        &self,
        wanted: &[bool],
        window_bytes: usize,
        on_rows: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<usize> {
        let mut is_own_fault = true;
        let mut pass_on = |rows| on_rows(rows).inspect_err(|_| is_own_fault = false);
        let read = self.reopen().and_then(|opened| match (opened, self.footer()) {
            (Opened::Text(reader), _) => {
                reader.read(wanted, window_bytes, &mut |blocks| pass_on(Rows::Text(blocks)))
            }
            (Opened::Parquet(file), Some(footer)) => footer
                .read(file, wanted, &self.at.path, &mut |batch| pass_on(Rows::Parquet(batch)))
                .and(Ok(wanted.len())),
            _ => bail!(Changed),
        });
        if is_own_fault { read.with_context(|| cannot_read(&self.at.path)) } else { read }
    }
}
