//! [`batch::JoinTable`], for arrays.

use alloc::vec;
use alloc::vec::Vec;

use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType};

use super::JoinType;
use super::keys::{Keys, check_comparable};
use crate::batch::{self, Column, NO_ROW};
use crate::{Context, Error};

/// The right side of one join, which any number of threads can probe. See [`batch::JoinTable`].
#[derive(Clone)]
pub struct JoinTable {
    table: batch::JoinTable,
    types: Vec<DataType>,
}

/// The rows of a join for one batch: pairs, and then lone left rows, both in the order of the batch.
pub struct Probe {
    probe: batch::Probe,
    buffers: [Vec<u32>; 2],
}

fn with_columns<T>(
    arrays: &[ArrayRef],
    visit: impl FnOnce(&[Column<'_>]) -> Result<T, Error>,
) -> Result<T, ArrowError> {
    let keys = arrays.iter().map(|array| Keys::of(array)).collect::<Result<Vec<_>, _>>()?;
    Ok(visit(&Vec::from_iter(keys.iter().map(Keys::column)))?)
}

impl JoinTable {
    /// For the rows whose keys have these columns.
    pub fn new(
        kind: JoinType,
        keys: &[ArrayRef],
        context: &Context<'_>,
    ) -> Result<Self, ArrowError> {
        let table = with_columns(keys, |columns| batch::JoinTable::new(kind, columns, context))?;
        Ok(Self { table, types: keys.iter().map(|key| key.data_type().clone()).collect() })
    }

    /// Looks up a batch of left rows.
    pub fn probe(&self, keys: &[ArrayRef]) -> Result<Probe, ArrowError> {
        keys.iter()
            .zip(&self.types)
            .try_for_each(|(key, kind)| check_comparable(key.data_type(), kind))?;
        let probe = with_columns(keys, |columns| self.table.probe(columns))?;
        Ok(Probe { probe, buffers: Default::default() })
    }

    /// The right rows that the result has without a left one, at most `max_rows` at once. Call it once
    /// every [`Probe`] has given its last rows.
    pub fn finish(&self, max_rows: usize) -> impl Iterator<Item = UInt32Array> + Send + use<> {
        let mut rows = self.table.finish();
        core::iter::repeat_with(move || {
            UInt32Array::from(Vec::from_iter(rows.by_ref().take(max_rows.max(1))))
        })
        .take_while(|rows| !rows.is_empty())
    }
}

impl Probe {
    /// The indices of at most `max_rows` more left and right rows. A lone left row has NULL on the right.
    pub fn next(&mut self, max_rows: usize) -> Option<[UInt32Array; 2]> {
        self.make_room(max_rows);
        let [left, right] = &mut self.buffers;
        let len = self.probe.next(left, right);
        self.indices(len)
    }

    /// The same, where a match needs more than equal keys. `residual` gets the indices of some left and
    /// right rows, and says which of those pairs match.
    pub fn next_where<E: From<ArrowError>>(
        &mut self,
        max_rows: usize,
        mut residual: impl FnMut(&[UInt32Array; 2]) -> Result<BooleanArray, E>,
    ) -> Result<Option<[UInt32Array; 2]>, E> {
        self.make_room(max_rows);
        let [left, right] = &mut self.buffers;
        let len = self.probe.next_where(left, right, |left, right, passes| {
            let mask = residual(&[left, right].map(|rows| rows.to_vec().into()))?;
            Error::check_lengths(mask.len(), passes.len()).map_err(ArrowError::from)?;
            let bits =
                mask.nulls().map_or(mask.values().clone(), |nulls| mask.values() & nulls.inner());
            passes.iter_mut().zip(&bits).for_each(|(passes, bit)| *passes = bit);
            Ok::<_, E>(())
        })?;
        Ok(self.indices(len))
    }

    /// Most batches of a selective join need little.
    fn make_room(&mut self, max_rows: usize) {
        let rows = max_rows.min(self.probe.max_rows()).max(1);
        self.buffers.iter_mut().for_each(|buffer| buffer.resize(rows, 0));
    }

    fn indices(&self, len: usize) -> Option<[UInt32Array; 2]> {
        let [left, right] = self.buffers.each_ref().map(|buffer| &buffer[..len]);
        // One call gives either pairs or lone rows.
        let right = match *right.first()? {
            NO_ROW => UInt32Array::new(vec![0; len].into(), Some(NullBuffer::new_null(len))),
            _ => right.to_vec().into(),
        };
        Some([left.to_vec().into(), right])
    }
}
