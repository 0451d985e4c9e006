//! Values between Python and Arrow, for callers that have no Arrow library.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType,
    TimestampNanosecondType, UInt64Type,
};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple, PyType};
use sealstone::Parameter;

use crate::errors::DataError;

/// A parameter, as the package passes it on.
#[derive(FromPyObject)]
pub(crate) enum Scalar {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Decimal((String,)),
}

pub(crate) type Named = Vec<(String, Option<Scalar>)>;

impl From<&Scalar> for Parameter {
    fn from(value: &Scalar) -> Self {
        match *value {
            Scalar::Boolean(truth) => truth.into(),
            Scalar::Integer(integer) => integer.into(),
            Scalar::Float(float) => float.into(),
            Scalar::Text(ref text) => text.as_str().into(),
            Scalar::Decimal((ref digits,)) => Self::decimal(digits),
        }
    }
}

pub(crate) fn parameters(named: &Named) -> Vec<(&str, Parameter)> {
    named.iter().map(|(name, value)| (name.as_str(), value.as_ref().into())).collect()
}

/// What a cursor's description calls the type of a result's column.
pub(crate) fn type_name(kind: &DataType) -> &'static str {
    match kind {
        DataType::Boolean => "boolean",
        DataType::Int64 | DataType::UInt64 => "integer",
        DataType::Decimal128(..) => "decimal",
        DataType::Float32 | DataType::Float64 => "float",
        DataType::Date32 => "date",
        DataType::Timestamp(..) => "timestamp",
        DataType::LargeUtf8 => "text",
        _ => "null",
    }
}

/// Appends a tuple for each of some `rows` of `batch`.
pub(crate) fn append(
    batch: &RecordBatch,
    rows: Range<usize>,
    to: &Bound<'_, PyList>,
) -> PyResult<()> {
    let (py, mut values) = (to.py(), Vec::with_capacity(batch.num_columns()));
    for row in rows {
        for column in batch.columns() {
            values.push(value(py, column, row)?);
        }
        to.append(PyTuple::new(py, values.drain(..))?)?;
    }
    Ok(())
}

fn value<'py>(py: Python<'py>, array: &dyn Array, row: usize) -> PyResult<Bound<'py, PyAny>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let within_years = |moment: Option<PyResult<_>>| {
        moment.and_then(Result::ok).ok_or_else(|| {
            DataError::new_err("Python's dates end at the years 1 and 9999; cast this one to text")
        })
    };
    match array.data_type() {
        _ if array.is_null(row) => Ok(py.None().into_bound(py)),
        DataType::Boolean => array.as_boolean().value(row).into_bound_py_any(py),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into_bound_py_any(py),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().value(row).into_bound_py_any(py),
        DataType::Float32 => array.as_primitive::<Float32Type>().value(row).into_bound_py_any(py),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into_bound_py_any(py),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).into_bound_py_any(py),
        // A sum of integers has this type.
        DataType::Decimal128(_, 0) => {
            array.as_primitive::<Decimal128Type>().value(row).into_bound_py_any(py)
        }
        DataType::Decimal128(..) => {
            let digits = array.as_primitive::<Decimal128Type>().value_as_string(row);
            DECIMAL.import(py, "decimal", "Decimal")?.call1((digits,))
        }
        DataType::Date32 => {
            let day = array.as_primitive::<Date32Type>().value_as_date(row);
            within_years(day.map(|day| day.into_bound_py_any(py)))
        }
        DataType::Timestamp(unit, zone) => {
            let moment = match unit {
                TimeUnit::Nanosecond => {
                    array.as_primitive::<TimestampNanosecondType>().value_as_datetime(row)
                }
                _ => array.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row),
            };
            within_years(moment.map(|moment| match zone {
                Some(_) => moment.and_utc().into_bound_py_any(py),
                None => moment.into_bound_py_any(py),
            }))
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
