//! What must hold for each decoder, whatever bytes it is given. Each function panics if it does not.

use std::fs;

use sealstone_columnar::{Array, BATCH_ROWS, Chunk, Column, Growing, Pool};
use sealstone_files::input::{ReadOptions, TableFile};
use sealstone_operators::{Context, Memory, Serial};
use sealstone_parquet::{Decompressor, Table};

/// Runs and constants let a few bytes stand for any number of rows. Only so many are looked at.
const MAX_ROWS: usize = 3000;

fn context() -> Context<'static> {
    Context::default().with_workers(&Serial).with_memory(Memory::with_limit(4 << 20))
}

/// All that the Thrift of a Parquet file's footer says can be asked for.
pub fn thrift(file: &[u8]) {
    let mut table = Table::new(context().memory());
    if table.push(&file, None).is_err() {
        return;
    }
    _ = (table.annotation(0, "ARROW:schema"), table.column_key_metadata(0));
    for group in table.row_groups() {
        for column in 0..table.schemas()[0].len() {
            _ = (
                table.range(group, column),
                table.string_range(group, column),
                table.plain_bytes(group, column),
            );
            _ = (table.weakness(group, column), table.is_stored_plainly(group, column));
        }
    }
}

/// The pages of a Parquet file give the same values in stretches as at once, and those can be packed.
pub fn pages(file: &[u8]) {
    let context = context();
    let mut table = Table::new(context.memory());
    let Some(group) = table.push(&file, None).ok().and_then(|_| table.row_groups().next()) else {
        return;
    };
    let values = |array: Array<'_>| {
        let column = Column::pack(array, &context).ok()?;
        let value = |row| match (column.text(), array.is_valid(row)) {
            (Some(_), true) => (0, column.string(column.cell(row)).len()),
            _ => (column.cell(row), 0),
        };
        Some(Vec::from_iter((0..column.rows()).map(value)))
    };
    for column in 0..table.schemas()[0].len() {
        let (rows, open) =
            (group.rows.min(MAX_ROWS), || table.reader(group, column, context.isa()));
        let (Ok(mut first), Ok(mut second)) = (open(), open()) else { continue };
        let whole = first.read(0..rows).ok().and_then(values);
        for stretch in [0..rows / 4, rows / 2..rows * 3 / 4, rows * 3 / 4..rows] {
            let Some(part) = second.read(stretch.clone()).ok().and_then(values) else { break };
            assert_eq!(part.len(), stretch.len());
            assert!(whole.as_ref().is_none_or(|whole| whole[stretch] == part));
        }
    }
}

/// Our Snappy agrees with the `snap` crate.
pub fn snappy(input: &[u8]) {
    const SNAPPY: u8 = 1;
    let Ok(len @ 1..=0x10_0000) = snap::raw::decompress_len(input) else { return };
    let mut ours = Decompressor::new(context().memory()).expect("it takes no memory");
    let theirs = snap::raw::Decoder::new().decompress_vec(input).ok();
    assert_eq!(ours.run(SNAPPY, input, len).ok(), theirs.as_deref());
}

/// A chunk can be read row by row and in batches, and survives being encoded again.
pub fn chunks(bytes: &[u8]) {
    let context = context();
    let (memory, pool) = (context.memory(), Pool::new(&context));
    let Ok(chunk) = Chunk::decode(bytes, memory) else { return };
    let mut encoded = Growing::new(memory).expect("it takes no memory");
    chunk.encode(&mut encoded).expect("it is no longer than its input");
    let again = Chunk::decode(&encoded, memory).expect("it has just been encoded");
    let rows = chunk.rows.min(BATCH_ROWS);
    for (column, again) in chunk.columns.iter().zip(&again.columns) {
        let backwards = Vec::from_iter((0..rows as u32).rev());
        let (Ok(slice), Ok(taken)) =
            (column.slice(0..rows, &pool), again.take(&backwards, &pool, &context))
        else {
            return;
        };
        for (row, cell) in (0..rows).map(|row| (row, column.cell(row))) {
            assert_eq!((slice.cell(row), again.cell(row)), (cell, cell));
            assert!(column.text().is_some() || taken.cell(rows - 1 - row) == cell);
            assert_eq!(column.string(cell), again.string(cell));
        }
    }
}

/// A text file is refused, or its columns are split, given types and converted.
pub fn csv(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::with_suffix(".csv").expect("there is a temporary folder");
    fs::write(&file, bytes).expect("it has room");
    let table = TableFile::open(file.path(), &ReadOptions::default());
    _ = table
        .and_then(|table| sealstone_files::input::Batches::new(table)?.stream(&mut |_| Ok(())));
}
