//! Turns the row ids that the enclave posts into rows of the files.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{Field, Schema, SchemaRef};
use arrow_select::take::{TakeOptions, take};
use sealstone_protocol::mailbox::NO_ROW;

use super::{Destination, Format, Writer};
use crate::input::{Column, text};

/// This many rows are sorted before they are written. That puts all but huge results in the order
/// of the left file, and makes fetching their columns nearly sequential.
const WINDOW_ROWS: usize = 1 << 22;
const BATCH_ROWS: usize = 1 << 13;
/// Keeps a batch small even if it repeats very long values.
const BATCH_BYTES: usize = 32 << 20;

/// A column of the result.
pub(crate) struct Pick<'a> {
    /// Which of a row's ids selects its value: 0 for the left table, 1 for the right.
    pub(crate) side: usize,
    pub(crate) column: &'a Column,
}

pub(crate) struct Gatherer {
    sides: usize,
    columns: Vec<(usize, ArrayRef)>,
    schema: SchemaRef,
    /// The columns with values so long that a full batch of them would be too large.
    bulky: Vec<(usize, ArrayRef)>,
    /// The left id above the right one.
    window: Vec<u64>,
    writer: Writer,
}

impl Gatherer {
    /// Each row will have an id for each of `sides` tables, one or two.
    pub(crate) fn new(sides: usize, picks: &[Pick<'_>], destination: &Destination) -> Result<Self> {
        let array = |column: &Column| match column.untyped() {
            Some(fields)
                if destination.format == Format::Parquet && fields.null_count() < fields.len() =>
            {
                text::exact(fields).unwrap_or_else(|_| column.array.clone())
            }
            _ => column.array.clone(),
        };
        let columns: Vec<_> = picks.iter().map(|pick| (pick.side, array(pick.column))).collect();
        let field = |((name, pick), (_, array)): ((String, &Pick<'_>), &(usize, ArrayRef))| {
            // Two files' field ids would clash.
            let mut metadata = pick.column.field.metadata().clone();
            metadata.remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
            Field::new(name, array.data_type().clone(), true).with_metadata(metadata)
        };
        let fields = distinct_names(picks).into_iter().zip(picks).zip(&columns).map(field);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let is_long = |ends: &[i64]| (ends[1] - ends[0]) as usize > BATCH_BYTES / BATCH_ROWS;
        let bulky = columns.iter().filter(|(_, array)| offsets(array).windows(2).any(is_long));
        let bulky = bulky.cloned().collect();
        let writer = Writer::create(destination, schema.clone())?;
        Ok(Self { sides, columns, schema, bulky, window: Vec::new(), writer })
    }

    pub(crate) fn push(&mut self, ids: &[u32]) -> Result<()> {
        ensure!(ids.len().is_multiple_of(self.sides), "the enclave posted part of a row");
        if self.window.len() >= WINDOW_ROWS {
            self.write_window()?;
        }
        let pack = |row: &[u32]| u64::from(row[0]) << 32 | u64::from(row[self.sides - 1]);
        self.window.extend(ids.chunks_exact(self.sides).map(pack));
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.write_window()?;
        self.writer.finish()
    }

    /// How many of `rows` make the next batch.
    fn batch_len(&self, rows: &[u64]) -> usize {
        let bulky: Vec<_> = self.bulky.iter().map(|(side, array)| (side, offsets(array))).collect();
        let mut bytes = 0;
        let fits = |&&row: &&u64| {
            let has_room = bytes < BATCH_BYTES;
            for &(side, offsets) in &bulky {
                let ends = offsets.get(id_of(row, *side) as usize..).and_then(<[_]>::first_chunk);
                bytes += ends.map_or(0, |[start, end]| (end - start) as usize);
            }
            has_room
        };
        rows.iter().take(BATCH_ROWS).take_while(fits).count()
    }

    fn write_window(&mut self) -> Result<()> {
        self.window.sort_unstable();
        let mut rest = &self.window[..];
        while !rest.is_empty() {
            let rows;
            (rows, rest) = rest.split_at(self.batch_len(rest));
            let ids: [UInt32Array; 2] = [0, 1].map(|side| {
                let ids = rows.iter().map(|&row| id_of(row, side));
                ids.map(|id| (id != NO_ROW).then_some(id)).collect()
            });
            let fetch = |(side, array): &(usize, ArrayRef)| {
                if ids[*side].null_count() == rows.len() {
                    return Ok(arrow_array::new_null_array(array.data_type(), rows.len()));
                }
                take(array, &ids[*side], Some(TakeOptions { check_bounds: true }))
            };
            let columns = self.columns.iter().map(fetch).collect::<Result<_, _>>()?;
            self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns)?)?;
        }
        self.window.clear();
        Ok(())
    }
}

/// The first column with a name keeps it. A later one gets `_right` if it is from the right table,
/// and then a number if that is taken too.
fn distinct_names(picks: &[Pick<'_>]) -> Vec<String> {
    let originals: HashSet<&str> = picks.iter().map(|pick| pick.column.name()).collect();
    let (mut used, mut number) = (HashSet::new(), 1);
    let name = |pick: &Pick<'_>| {
        let mut name = pick.column.name().to_owned();
        let stem = if pick.side == 1 { format!("{name}_right") } else { name.clone() };
        if used.contains(&name) {
            name.clone_from(&stem);
            while used.contains(&name) || originals.contains(name.as_str()) {
                number += 1;
                name = format!("{stem}_{number}");
            }
        }
        used.insert(name.clone());
        name
    };
    picks.iter().map(name).collect()
}

/// Where each value of a text or binary column starts and ends. Other columns have none.
fn offsets(array: &ArrayRef) -> &[i64] {
    let text = array.as_string_opt().map(|text| text.value_offsets());
    text.or(array.as_binary_opt().map(|bytes| bytes.value_offsets())).unwrap_or_default()
}

fn id_of(row: u64, side: usize) -> u32 {
    (row >> (32 * (1 - side))) as u32
}
