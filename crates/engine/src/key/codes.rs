//! One side's encoded keys.

use core::ops::Range;

use sealstone_operators::{BitVector, Buffer, Context};

use crate::Result;

pub(crate) struct Codes {
    pub(super) values: Buffer<u64>,
    /// The rows that have a code.
    pub(super) present: BitVector,
}

/// Takes the codes of one task's rows.
pub(super) struct Writer<'a> {
    values: &'a mut [u64],
    present: &'a mut [u64],
}

impl Writer<'_> {
    /// `offset` counts from the task's first row.
    #[inline]
    pub(super) fn set(&mut self, offset: usize, code: Option<u64>) {
        self.values[offset] = code.unwrap_or(0);
        self.present[offset / 64] |= u64::from(code.is_some()) << (offset % 64);
    }
}

impl Codes {
    /// Has `task` write the codes of one range of rows after another, in parallel.
    pub(super) fn from_tasks(
        rows: usize,
        task: impl Fn(Range<usize>, &mut Writer<'_>) + Sync,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut values = context.memory().buffer(rows)?;
        let mut present = context.memory().zeroed(rows.div_ceil(64))?;
        let task_rows = context.task_rows(rows);
        let chunks = values.chunks_mut(task_rows).zip(present.chunks_mut(task_rows / 64));
        context.for_each((0..).step_by(task_rows).zip(chunks), |(start, (values, present))| {
            task(start..start + values.len(), &mut Writer { values, present });
            Ok(())
        })?;
        Ok(Self { values, present: BitVector::from_words(present, rows) })
    }

    pub(super) fn from_fn(
        rows: usize,
        code: impl Fn(usize) -> Option<u64> + Sync,
        context: &Context<'_>,
    ) -> Result<Self> {
        let task = |rows: Range<usize>, writer: &mut Writer<'_>| {
            rows.enumerate().for_each(|(offset, row)| writer.set(offset, code(row)));
        };
        Self::from_tasks(rows, task, context)
    }

    pub(super) fn len(&self) -> usize {
        self.present.len()
    }

    /// A row past the end, such as `NO_ROW`, has no code.
    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<u64> {
        self.present.contains(row).then(|| self.values[row])
    }
}
