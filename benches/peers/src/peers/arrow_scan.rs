//! A parallel scan with the kernels of arrow-rs, in batches that stay in the cache.
//!
//! It makes one comparison, not two, and leaves its result in batches.

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrowPrimitiveType, PrimitiveArray, UInt32Array};
use bytemuck::Pod;
use rayon::prelude::*;

use crate::contest::Run;
use crate::task::Task;

const BATCH_ROWS: usize = 1 << 15;

pub(super) fn serve<T: ArrowPrimitiveType<Native: Pod>>(
    task: &Task,
    high: T::Native,
) -> Result<()> {
    let column = PrimitiveArray::<T>::new(task.read::<T::Native>("scanned.value")?.into(), None);
    let high = PrimitiveArray::<T>::new_scalar(high);
    let offsets = UInt32Array::from_iter_values(0..BATCH_ROWS as u32);

    super::answer(&["filter", "set_indices"], |variant| {
        let ids_from = |start: usize| -> Result<UInt32Array> {
            let batch = column.slice(start, BATCH_ROWS.min(column.len() - start));
            let selected = arrow_ord::cmp::lt_eq(&batch, &high)?;
            let id = |offset: u32| start as u32 + offset;
            if variant == "filter" {
                let kept = arrow_select::filter::filter(&offsets.slice(0, batch.len()), &selected)?;
                return Ok(kept.as_primitive::<UInt32Type>().unary(id));
            }
            let mut ids = Vec::with_capacity(selected.true_count());
            ids.extend(selected.values().set_indices_u32().map(id));
            Ok(ids.into())
        };
        let starts = (0..column.len()).into_par_iter().step_by(BATCH_ROWS);
        Run::of(
            || starts.map(ids_from).collect::<Result<Vec<_>>>(),
            |batches| {
                let ids = batches.iter().flat_map(|batch| batch.values());
                ids.fold([0; 2], |[count, sum], &id| [count + 1, sum + u64::from(id)]).into()
            },
        )
    })
}
