//! One type for a column of Parquet parts that store it in different ones.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow, ensure};
use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::{DataType, Field, FieldRef};
use sealstone_engine::widen;
use sealstone_protocol::sql::Type;
use sealstone_runtime::data_type;

use crate::arrays::cast;
use crate::dictionary;
use crate::field_metadata::{self, is_uuid, sql_type, type_name};

/// The field of the column `name`, given the path of some parts and its field in each. Differing types are
/// widened as the enclave widens them.
pub(super) fn common_field(name: &str, stored: &[(&str, &FieldRef)]) -> Result<Field> {
    let typed = Vec::from_iter(stored.iter().filter(|(_, field)| !field.data_type().is_null()));
    let Some(&&(first_path, first)) = typed.first() else {
        return Ok(Field::new(name, DataType::Null, true));
    };
    let number = typed
        .iter()
        .try_fold(Type::Null, |all, (_, field)| all.common(field_metadata::number(field)?));
    let field = match typed.iter().find(|(_, field)| field.data_type() != first.data_type()) {
        None => Field::clone(first).with_name(name),
        Some(&&(other_path, other)) => {
            let types = typed
                .iter()
                .map(|&&(path, field)| Some((path, sql_type(field).filter(|_| !is_uuid(field))?)));
            let types = types.collect::<Option<Vec<_>>>().ok_or_else(|| {
                let [one, other] = [first, other].map(|field| type_name(field));
                anyhow!("column {name:?} is {one} in {first_path}, but {other} in {other_path}")
            })?;
            Field::new(name, data_type(widen(name, types).map_err(Error::msg)?), true)
        }
    };
    Ok(field_metadata::with_number(field, number))
}

/// The values of `array` as `wider`, unless that would alter one.
pub(super) fn widened(array: &ArrayRef, wider: &DataType) -> Result<ArrayRef> {
    if let Some(dictionary) = dictionary::of(array) {
        return Ok(Arc::new(dictionary.with_values(widened(dictionary.values(), wider)?)));
    }
    let own = array.data_type();
    if own.is_null() {
        return Ok(new_null_array(wider, array.len()));
    }
    let widened = cast(array, wider)?;
    let may_round = wider.is_floating() && !own.is_floating();
    ensure!(
        !may_round || Arc::as_ref(&cast(&widened, own)?) == Arc::as_ref(array),
        "a value has more digits than a float"
    );
    Ok(widened)
}
