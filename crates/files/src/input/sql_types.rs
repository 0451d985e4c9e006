//! Prepares a column for a statement.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_schema::{DataType, Field};
use sealstone_protocol::ColumnData;
use sealstone_protocol::sql::{ColumnInfo, Type};
use sealstone_runtime::data_type;
use uuid::Uuid;

use super::column::Typed;
use super::inference::Remarks;
use super::{Column, Shared};
use crate::field_metadata::{is_uuid, sql_type, type_name};
use crate::spill::Spill;

/// A column for a statement.
pub struct ForSql {
    /// What the enclave is told of it. A column that has no type is an error only where it is used.
    pub info: ColumnInfo<ColumnData>,
    /// What that points to.
    pub values: Option<Shared>,
    /// Why it is text, if that may surprise whoever uses it.
    pub warning: Option<String>,
}

impl Column {
    /// Gives it the type that it has in a statement.
    pub fn for_sql(&self) -> ForSql {
        let shared = self.typed().and_then(|Typed { field, array, remarks, .. }| {
            let kind = sql_type(&field).with_context(|| {
                format!("{self} is {}, which a query cannot use", type_name(&field))
            })?;
            let array = in_layout(&field, array, kind, &self.spill)
                .with_context(|| format!("cannot read {self} as {kind}"))?;
            Ok((kind, Shared::new(array).expect("each type has a layout"), remarks))
        });
        match shared {
            Ok((kind, shared, remarks)) => {
                let warning = remarks.warning(&self.label);
                let Remarks { number, doubt, .. } = remarks;
                let info = ColumnInfo {
                    number,
                    doubt,
                    ..ColumnInfo::new(self.name(), Ok((kind, shared.data())))
                };
                ForSql { info, values: Some(shared), warning }
            }
            Err(error) => ForSql {
                info: ColumnInfo::new(self.name(), Err(format!("{error:#}"))),
                values: None,
                warning: None,
            },
        }
    }
}

/// The values of `array`, whose type in SQL is `kind`, in a layout that the enclave knows.
fn in_layout(field: &Field, array: ArrayRef, kind: Type, spill: &Spill) -> Result<ArrayRef> {
    match (array.data_type(), kind) {
        (_, Type::Null) => spill.nulls_like(&array),
        (_, Type::Boolean) => spill.cast(&array, &DataType::UInt8),
        (
            DataType::Decimal32(_, 0..)
            | DataType::Decimal64(_, 0..)
            | DataType::Decimal128(_, 0..),
            _,
        ) => Ok(array),
        (integer, _) if integer.is_integer() => Ok(array),
        (DataType::FixedSizeBinary(_), _) if is_uuid(field) => {
            let spell =
                |bytes: Option<&[u8]>| Uuid::from_slice(bytes?).ok().map(|uuid| uuid.to_string());
            spill.convert(&array, |ids| {
                Ok(Arc::new(
                    ids.as_fixed_size_binary().iter().map(spell).collect::<LargeStringArray>(),
                ))
            })
        }
        _ => spill.cast(&array, &data_type(kind)),
    }
}
