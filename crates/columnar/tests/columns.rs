//! Packed columns against plain vectors of cells.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealstone_columnar::cell::NULL;
use sealstone_columnar::{Array, Chunk, Column, DecodeError, Growing, Pool, Values};
use sealstone_operators::Context;

/// Cells that need offsets of any one width, with NULLs.
fn cells() -> impl Strategy<Value = Vec<i128>> {
    (any::<i64>(), 0..70_u32).prop_flat_map(|(least, bits)| {
        let cell = (0..1_i128 << bits).prop_map(move |offset| i128::from(least) + offset);
        vec(option::weighted(0.9, cell).prop_map(|cell| cell.unwrap_or(NULL)), 0..40)
    })
}

fn pack(cells: &[i128], context: &Context<'_>) -> Column {
    let valid = Vec::from_iter(cells.iter().map(|&cell| u8::from(cell != NULL)));
    Column::pack(Array { validity: Some(&valid), ..Array::of(Values::I128(cells)) }, context)
        .unwrap()
}

fn unpack(column: &Column) -> Vec<i128> {
    (0..column.rows()).map(|row| column.cell(row)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn cells_survive_packing_joining_and_taking(parts in vec(cells(), 1..4)) {
        let context = Context::default();
        let columns = Vec::from_iter(parts.iter().map(|cells| pack(cells, &context)));
        let whole = Column::concatenate(&Vec::from_iter(&columns), &context).unwrap();
        let cells = parts.concat();
        prop_assert_eq!(&unpack(&whole), &cells);

        let rows = Vec::from_iter((0..cells.len() as u32).rev().step_by(2));
        let taken = whole.take(&rows, &Pool::new(&context), &context).unwrap();
        prop_assert_eq!(unpack(&taken), Vec::from_iter(rows.iter().map(|&row| cells[row as usize])));
    }

    #[test]
    fn a_chunk_is_decoded_whole_or_not_at_all(cells in cells(), cut in any::<prop::sample::Index>()) {
        let context = Context::default();
        let (memory, columns) = (context.memory(), vec![Arc::new(pack(&cells, &context))]);
        let mut bytes = Growing::new(memory).unwrap();
        Chunk { rows: cells.len(), columns }.encode(&mut bytes).unwrap();
        prop_assert_eq!(unpack(&Chunk::decode(&bytes, memory).unwrap().columns[0]), cells);
        let short = Chunk::decode(&bytes[..cut.index(bytes.len())], memory);
        prop_assert_eq!(short.err(), Some(DecodeError::Damaged));
    }
}
