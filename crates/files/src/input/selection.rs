//! Reads some columns of a table's parts, and puts their rows together.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, LargeStringArray, new_null_array};
use arrow_schema::{Field, FieldRef};
use sealstone_engine::{Partition, Place};
use sealstone_operators::MAX_ROWS;
use sealstone_protocol::mailbox::NO_ROW;

use super::TableFile;
use super::block::{Arena, Block};
use super::column::{Column, Values};
use super::fields::{Fields, Grid};
use super::part::Rows;
use super::widening::widened;
use crate::arrays::{cast, take};
use crate::panics::as_error;
use crate::spill::Spill;
use crate::{dictionary, slices};

pub(super) struct Selection<'a> {
    file: &'a TableFile,
    /// In order.
    columns: Vec<Selected>,
}

struct Selected {
    index: usize,
    /// `None` for fields of text.
    stored: Option<FieldRef>,
    /// If it is in folders, its different values.
    partition: Option<ArrayRef>,
}

/// Some rows of one part.
pub(super) struct Piece {
    rows: usize,
    /// The selected columns that are fields of text.
    blocks: Vec<Block>,
    /// The others.
    arrays: Vec<ArrayRef>,
}

impl Piece {
    /// The same rows, to be held until their table has been read.
    pub(super) fn kept(self, spill: &Spill) -> Result<Self> {
        let arrays = self.arrays.into_iter().map(|array| spill.keep(array));
        Ok(Self { arrays: arrays.collect::<Result<_>>()?, ..self })
    }

    /// Passes on the same rows, in pieces that are still short once their dictionaries have been expanded.
    pub(super) fn cut(self, mut on_piece: impl FnMut(Self) -> Result<()>) -> Result<()> {
        if self.arrays.iter().all(|array| dictionary::of(array).is_none()) {
            return on_piece(self);
        }
        // Only Parquet has dictionaries, and it has no blocks.
        slices::ranges(self.arrays.clone(), self.rows).try_for_each(|rows| {
            let arrays = self.arrays.iter().map(|array| array.slice(rows.start, rows.len()));
            on_piece(Self { rows: rows.len(), blocks: Vec::new(), arrays: arrays.collect() })
        })
    }
}

impl<'a> Selection<'a> {
    pub(super) fn new(file: &'a TableFile, is_wanted: impl Fn(usize) -> bool) -> Result<Self> {
        let select = |index| {
            let stored = file.stored_field(index)?.map(Arc::new);
            let partition = match (file.place(index), &stored) {
                (Place::Folders(partition), Some(field)) => Some(values_of(partition, field)?),
                _ => None,
            };
            Ok(Selected { index, stored, partition })
        };
        let columns = (0..file.names().all().len()).filter(|&index| is_wanted(index)).map(select);
        Ok(Self { file, columns: columns.collect::<Result<_>>()? })
    }

    /// The positions of the columns in their table.
    pub(super) fn indices(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.index)
    }

    /// Passes on the rows of `part`, and returns what [`Part::read`](super::part::Part::read) does.
    pub(super) fn read_part(
        &self,
        part: usize,
        window_bytes: usize,
        on_piece: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<usize> {
        let (file, own) = (self.file, &self.file.parts[part]);
        let positions = Vec::from_iter(
            self.indices().map(|index| file.place(index).position_in(file.schemas[part])),
        );
        let mut wanted = vec![false; own.width()];
        positions.iter().flatten().for_each(|&position| wanted[position] = true);
        // For each selected column, its place among those that the part gives.
        let given = Vec::from_iter((0..wanted.len()).filter(|&position| wanted[position]));
        let picks =
            Vec::from_iter(positions.iter().map(|&position| given.binary_search(&position?).ok()));
        let of_text = self.columns.iter().zip(&picks).filter(|(column, _)| column.stored.is_none());
        let text_picks = Vec::from_iter(of_text.map(|(_, &pick)| pick));
        let is_in_order = text_picks.iter().copied().eq((0..given.len()).map(Some));

        own.read(&wanted, window_bytes, &mut |rows| {
            let (rows, mut blocks, batch) = match rows {
                Rows::Text(blocks) => (blocks.iter().map(|block| block.rows).sum(), blocks, None),
                Rows::Parquet(batch) => (batch.num_rows(), Vec::new(), Some(batch)),
            };
            if !is_in_order {
                let arena = Arena::new(&file.options.spill);
                for block in &mut blocks {
                    *block = block.rearranged(given.len(), &text_picks, &arena)?;
                }
            }
            let mut arrays = Vec::new();
            for (column, &pick) in self.columns.iter().zip(&picks) {
                let Some(field) = &column.stored else { continue };
                let array =
                    match (file.place(column.index), &column.partition, batch.as_ref().zip(pick)) {
                        (Place::Folders(Partition { codes, .. }), Some(values), _) => {
                            take(values, &vec![codes[part].unwrap_or(NO_ROW); rows])
                        }
                        (.., Some((batch, pick))) => widened(batch.column(pick), field.data_type()),
                        _ => Ok(new_null_array(field.data_type(), rows)),
                    };
                arrays.push(array.with_context(|| {
                    format!("cannot read {} in {}", file.label(column.index), own.at.within)
                })?);
            }
            on_piece(Piece { rows, blocks, arrays })
        })
    }

    /// The number of rows of `pieces`, and each selected column of them all.
    pub(super) fn assemble(&self, mut pieces: Vec<Piece>) -> Result<(usize, Vec<Column>)> {
        let rows = pieces.iter().map(|piece| piece.rows).sum();
        ensure!(
            rows <= MAX_ROWS,
            "{} has more rows than the limit of {MAX_ROWS}",
            self.file.path.display()
        );
        let blocks = pieces.iter_mut().flat_map(|piece| piece.blocks.drain(..)).collect();
        let grid =
            Grid::new(blocks, self.columns.iter().filter(|column| column.stored.is_none()).count());
        let (mut texts, mut arrays) = (0.., 0..);
        let spill = &self.file.options.spill;
        let mut columns = Vec::new();
        for Selected { index, stored, .. } in &self.columns {
            let (label, rules) =
                (self.file.label(*index), self.file.rules_of(*index, stored.as_deref()));
            let values = match (stored, rules) {
                (Some(field), rules) => {
                    let at = arrays.next().expect("it is endless");
                    let all = Vec::from_iter(pieces.iter().map(|piece| &piece.arrays[at]));
                    let array = as_error("it is damaged", || {
                        if all.is_empty() {
                            Ok(new_null_array(field.data_type(), 0))
                        } else {
                            dictionary::concat(&all, spill)
                        }
                    })?;
                    match rules {
                        Some(rules) => Values::Text(
                            Fields::of(&array, spill)
                                .with_context(|| format!("cannot read {label} as text"))?,
                            rules,
                        ),
                        None => Values::Typed(field.clone(), array),
                    }
                }
                (None, rules) => Values::Text(
                    Fields::within_grid(&grid, texts.next().expect("it is endless")),
                    rules.unwrap_or_default(),
                ),
            };
            columns.push(Column { label, values, spill: spill.clone() });
        }
        Ok((rows, columns))
    }
}

/// The different values of `partition`, whose column has `field`.
fn values_of(partition: &Partition, field: &Field) -> Result<ArrayRef> {
    let text: ArrayRef = Arc::new(LargeStringArray::from_iter_values(&partition.values));
    if text.is_empty() {
        Ok(new_null_array(field.data_type(), 0))
    } else {
        cast(&text, field.data_type())
    }
}
