//! Presents encoded keys to a join.

use core::marker::PhantomData;

use sealstone_operators::{BitVector, Buffer, Context, Key, Source, Tuple};

use super::Codes;
use crate::Result;

/// The rows that have a code, as tuples of the code and the row's position. They are made as the
/// join reads them.
pub(crate) struct Tuples<K> {
    values: Buffer<u64>,
    /// The rows with a code, unless all have one.
    positions: Option<Buffer<u32>>,
    keyless: BitVector,
    key: PhantomData<K>,
}

impl<K> Tuples<K> {
    /// Every code must fit in `K`.
    pub(crate) fn new(Codes { values, present }: Codes, context: &Context<'_>) -> Result<Self> {
        let has_gaps = present.count_ones() < present.len();
        let positions = has_gaps.then(|| present.row_ids(context)).transpose()?;
        Ok(Self { values, positions, keyless: !present, key: PhantomData })
    }

    /// The positions of the rows without a code.
    pub(crate) fn keyless(&self) -> impl Iterator<Item = u32> {
        self.keyless.ones().map(|position| position as u32)
    }
}

impl<K: Key + TryFrom<u64>> Source for Tuples<K> {
    type Item = Tuple<K>;

    fn rows(&self) -> usize {
        self.positions.as_ref().map_or(self.values.len(), |positions| positions.len())
    }

    fn read(&self, start: usize, block: &mut [Tuple<K>]) {
        let (values, positions) = (&*self.values, self.positions.as_deref());
        for (tuple, index) in block.iter_mut().zip(start..) {
            let position = positions.map_or(index as u32, |positions| positions[index]);
            let key = K::try_from(values[position as usize]).ok().expect("every code fits");
            *tuple = Tuple { key, payload: position.into() };
        }
    }
}
