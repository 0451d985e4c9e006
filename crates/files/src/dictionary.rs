//! Text and binary columns that keep a dictionary, because their rows share long values.
//!
//! A small file can hold a string of a megabyte in each of a million rows. Such a column stays a
//! dictionary with 32-bit keys until a slice of it is needed. Its field has the type of the values.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::{ByteViewType, UInt32Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, GenericByteViewArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use crate::arrays::cast;
use crate::slices::SLICE_BYTES;
use crate::spill::Spill;

/// A batch of ordinary text is about a slice long, and stays under this.
const MAX_EXPANDED_BYTES: usize = 2 * SLICE_BYTES;

type Dictionary = DictionaryArray<UInt32Type>;

/// `array`, if it is such a dictionary.
pub(crate) fn of(array: &ArrayRef) -> Option<&Dictionary> {
    array.as_dictionary_opt().filter(|dictionary| offsets(dictionary.values()).is_some())
}

fn offsets(array: &ArrayRef) -> Option<&OffsetBuffer<i64>> {
    let of_text = array.as_string_opt().map(|text| text.offsets());
    of_text.or(array.as_binary_opt().map(|bytes| bytes.offsets()))
}

/// The length of the longest value, if `array` is text or binary, with or without a dictionary.
pub(crate) fn longest_bytes(array: &ArrayRef) -> Option<usize> {
    offsets(of(array).map_or(array, Dictionary::values))?.lengths().max()
}

/// The memory that `array` would take without its dictionary, if it has one.
pub(crate) fn expanded_bytes(array: &ArrayRef) -> Option<usize> {
    let dictionary = of(array)?;
    let offsets = offsets(dictionary.values())?;
    let lengths = dictionary.keys_iter().flatten().map(|key| offsets[key + 1] - offsets[key]);
    Some(lengths.sum::<i64>() as usize + array.len() * size_of::<i64>())
}

/// The values of `array` as `data_type`, or a dictionary of such values if `array` has views of too much.
pub(crate) fn cast_or_keep(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let distinct = match array.data_type() {
        DataType::Utf8View => distinct_views(array.as_string_view()),
        DataType::BinaryView => distinct_views(array.as_binary_view()),
        _ => None,
    };
    let Some((keys, values)) = distinct else { return cast(array, data_type) };
    Ok(Arc::new(Dictionary::try_new(keys, cast(&values, data_type)?)?))
}

/// Keys and values, if `array` is too long to expand. Rows that share an entry of a file's dictionary
/// have equal views, so no value needs to be read.
fn distinct_views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
) -> Option<(UInt32Array, ArrayRef)> {
    if array.lengths().map(|len| len as usize).sum::<usize>() <= MAX_EXPANDED_BYTES {
        return None;
    }
    let mut known = HashMap::new();
    let mut first_rows = Vec::new();
    let key = |(row, view): (usize, &u128)| {
        array.is_valid(row).then(|| {
            *known.entry(*view).or_insert_with(|| {
                first_rows.push(row);
                first_rows.len() as u32 - 1
            })
        })
    };
    let keys = array.views().iter().enumerate().map(key).collect();
    let views = first_rows.iter().map(|&row| array.views()[row]).collect();
    let values = GenericByteViewArray::<T>::new(views, array.data_buffers().to_vec(), None);
    Some((keys, Arc::new(values)))
}

/// The values of `parts`, one after another, with a dictionary if any has one. There must be a part.
pub(crate) fn concat(parts: &[&ArrayRef], spill: &Spill) -> Result<ArrayRef> {
    if parts.len() == 1 || parts.iter().all(|part| of(part).is_none()) {
        return spill.concat(parts);
    }
    let values =
        Vec::from_iter(parts.iter().map(|&part| of(part).map_or(part, Dictionary::values)));
    let mut keys = Vec::new();
    let mut first_key = 0;
    for (part, values) in parts.iter().zip(&values) {
        let end_key = first_key + values.len() as u32;
        let moved = match of(part) {
            Some(dictionary) => dictionary.keys().unary(|key| first_key + key),
            None => UInt32Array::new((first_key..end_key).collect(), part.nulls().cloned()),
        };
        keys.push(spill.keep(Arc::new(moved))?);
        first_key = end_key;
    }
    let keys = spill.concat(&Vec::from_iter(&keys))?;
    Ok(Arc::new(Dictionary::try_new(keys.as_primitive().clone(), spill.concat(&values)?)?))
}
