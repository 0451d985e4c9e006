//! Turns the row ids that the enclave posts into rows of the files.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use sealstone_protocol::mailbox::NO_ROW;
use sealstone_terminal::{Notices, Progress};

use super::picks::{Pick, Picks};
use super::window::{Ids, Window};
use super::{Destination, Format, Piece, Writer};

/// This many rows, or as many as the tables have, are sorted before they are written. That puts all
/// but huge results in the order of the left file, and makes fetching its columns sequential.
const MIN_WINDOW_ROWS: usize = 1 << 22;
const BATCH_ROWS: usize = 1 << 12;
/// Keeps a batch small even if it repeats very long values.
const BATCH_BYTES: usize = 4 << 20;
/// The batches of a thread that are made while the ones before are written.
const WAVE_BATCHES: usize = 8;
/// Fewer are made if they could take more than this.
const WAVE_BYTES: usize = 4 << 20;

/// Takes row ids in any order, and writes their rows.
pub struct Gatherer {
    /// The length of the left table and, if the rows have ids in it, of the right.
    table_rows: Vec<usize>,
    picks: Picks,
    batch_rows: usize,
    wave_batches: usize,
    window: Window,
    format: Format,
    writer: Writer,
}

impl Gatherer {
    /// Each row will have an id in each of one or two tables of these lengths.
    pub fn new(
        table_rows: &[usize],
        picks: &[Pick<'_>],
        destination: &Destination,
    ) -> Result<Self> {
        let spill = picks.first().map(|pick| pick.column.spill.clone()).unwrap_or_default();
        let picks = Picks::new(
            picks,
            (destination.format == Format::Parquet).then_some(&Notices::printed()),
        )?;
        let row_bytes = picks.longest_row_bytes().max(1);
        let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS);
        let thread_batches = (WAVE_BYTES / (batch_rows * row_bytes)).clamp(1, WAVE_BATCHES);
        Ok(Self {
            table_rows: table_rows.into(),
            batch_rows,
            wave_batches: thread_batches * rayon::current_num_threads(),
            window: Window::new(table_rows[0], spill),
            format: destination.format,
            writer: Writer::create(destination, picks.schema.clone())?,
            picks,
        })
    }

    /// Takes whole rows of ids.
    pub fn push(&mut self, ids: &[u32]) -> Result<()> {
        let (sides, tables) = (self.table_rows.len(), &self.table_rows);
        ensure!(ids.len().is_multiple_of(sides), "the enclave posted part of a row");
        for row in ids.chunks_exact(sides) {
            let (left, right) = (row[0], row[sides - 1]);
            let exists = (left as usize) < tables[0]
                && (right == NO_ROW || (right as usize) < tables[sides - 1]);
            ensure!(exists, "the enclave posted a row that is not there");
            self.window.push(left, right)?;
        }
        if self.window.len > MIN_WINDOW_ROWS.max(tables.iter().sum()) {
            self.write_window()?;
        }
        Ok(())
    }

    /// Writes the rest, and finishes the output.
    pub fn finish(mut self) -> Result<()> {
        self.write_window()?;
        self.writer.finish()
    }

    fn write_window(&mut self) -> Result<()> {
        let progress = Progress::of_rows("writing", Some(self.window.len as u64));
        let Self { picks, batch_rows, wave_batches, window, format, writer, .. } = self;
        let make = |rows: &&[Ids]| {
            progress.advance(rows.len());
            match *format {
                Format::Csv(csv) => picks.csv(rows, csv).map(Piece::Csv),
                _ => picks.batch(rows).map(Piece::Rows),
            }
        };
        window.drain(|lists| {
            let batches: Vec<_> = lists.iter().flat_map(|rows| rows.chunks(*batch_rows)).collect();
            let mut ready = Vec::new();
            for wave in batches.chunks(*wave_batches).chain([&[][..]]) {
                let (written, made) = rayon::join(
                    || ready.into_iter().try_for_each(|piece| writer.put(piece)),
                    || wave.par_iter().map(make).collect::<Result<_>>(),
                );
                ready = written.and(made)?;
            }
            Ok(())
        })
    }
}
