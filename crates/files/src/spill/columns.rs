//! Makes whole columns, in memory if the allowance has room for them, and otherwise in files.

use std::iter;

use anyhow::Result;
use arrow_array::{Array, ArrayRef, make_array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::Spill;
use super::appender::Appender;
use crate::arrays::{self, bytes_of};
use crate::slices::{expanded_bytes, slices};

impl Spill {
    /// The values of `parts`, one after another, in files. There must be a part, and all have one type.
    pub(crate) fn write_column(
        &self,
        mut parts: impl Iterator<Item = Result<ArrayRef>>,
    ) -> Result<ArrayRef> {
        let first = parts.next().expect("there is a part")?;
        let appender = Appender::new(first.data_type(), self);
        let mut parts = iter::once(Ok(first)).chain(parts);
        let Some(mut appender) = appender else {
            let parts = parts.collect::<Result<Vec<_>>>()?;
            return arrays::concat(&Vec::from_iter(parts.iter().map(|part| &**part)));
        };
        parts.try_for_each(|part| appender.push(&part?))?;
        appender.finish()
    }

    /// As [`arrays::concat`].
    pub(crate) fn concat(&self, parts: &[&ArrayRef]) -> Result<ArrayRef> {
        if let [only] = parts {
            Ok(ArrayRef::clone(only))
        } else if self.reserve(parts.iter().copied().map(bytes_of).sum()) {
            arrays::concat(&Vec::from_iter(parts.iter().map(|&part| &**part)))
        } else {
            self.write_column(parts.iter().flat_map(|&part| slices(part)).map(Ok))
        }
    }

    /// What `convert` makes of `array`, which it may be given in slices.
    pub(crate) fn convert(
        &self,
        array: &ArrayRef,
        convert: impl Fn(&ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        if self.reserve(expanded_bytes(array) + array.len() * size_of::<i128>()) {
            return convert(array);
        }
        self.write_column(slices(array).map(|slice| convert(&slice)))
    }

    /// As [`arrays::cast`].
    pub(crate) fn cast(&self, array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        let own = array.data_type();
        let copies_nothing =
            own == data_type || (own, data_type) == (&DataType::LargeBinary, &DataType::LargeUtf8);
        let cast = |array: &ArrayRef| arrays::cast(array, data_type);
        if copies_nothing { cast(array) } else { self.convert(array, cast) }
    }

    /// As many NULLs as `array` has rows, in the smallest layout that the enclave knows.
    pub(crate) fn nulls_like(&self, array: &ArrayRef) -> Result<ArrayRef> {
        self.convert(array, |slice| Ok(new_null_array(&DataType::Int8, slice.len())))
    }

    /// `array` itself, or else a copy of it in a file.
    pub(crate) fn keep(&self, array: ArrayRef) -> Result<ArrayRef> {
        if self.reserve(array.get_array_memory_size()) {
            return Ok(array);
        }
        self.write_array(array.to_data()).map(make_array)
    }

    fn write_array(&self, data: ArrayData) -> Result<ArrayData> {
        let write_nulls = |nulls: &NullBuffer| {
            let bits = BooleanBuffer::new(self.write(nulls.buffer())?, nulls.offset(), nulls.len());
            anyhow::Ok(NullBuffer::new(bits))
        };
        let nulls = data.nulls().map(write_nulls).transpose()?;
        let buffers = data.buffers().iter().map(|buffer| self.write(buffer));
        let buffers = buffers.collect::<Result<_>>()?;
        let children = data.child_data().iter().map(|child| self.write_array(child.clone()));
        let children = children.collect::<Result<_>>()?;
        let builder = data.into_builder().nulls(nulls).buffers(buffers).child_data(children);
        // SAFETY: each buffer of a valid array has been replaced by an equal one, aligned for any type.
        Ok(unsafe { builder.build_unchecked() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::arrays::tests::arrays;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 100,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_column_in_files_equals_one_in_memory(
            numbers in prop_oneof![vec(any::<Option<i8>>(), 200), vec(any::<i8>().prop_map(Some), 200)],
            ranges in vec((0..100_usize, 0..100_usize), 2..6),
        ) {
            let spill = Spill::after(0);
            for whole in arrays(&numbers) {
                let parts = Vec::from_iter(ranges.iter().map(|&(start, len)| whole.slice(start, len)));
                let kept = Vec::from_iter(parts.iter().map(|part| spill.keep(part.clone()).unwrap()));
                let expected = Spill::default().concat(&Vec::from_iter(&parts)).unwrap();
                prop_assert_eq!(&spill.concat(&Vec::from_iter(&kept)).unwrap(), &expected);
            }
        }
    }
}
