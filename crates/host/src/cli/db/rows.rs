//! Writes SQLite's rows, in whose columns each value has a type of its own.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{
    ArrayRef, Float64Array, Int64Array, LargeBinaryArray, LargeStringArray, RecordBatch,
};
use sealstone_files::output::{Destination, Format, write_result};
use sealstone_protocol::store::Value;

use crate::store::session::Session;

/// Runs one statement, and tells whether it has a result.
pub(super) fn write(
    session: &mut Session,
    sql: &str,
    values: &[Value<'_>],
    destination: &Destination,
) -> Result<bool> {
    // A Parquet column has one type, which any value can change.
    let (mut names, mut held, holds) =
        (Vec::new(), Vec::new(), destination.format == Format::Parquet);
    write_result(destination, |on_batch| {
        session.run(sql, values, true, &mut |given, rows| {
            names.extend(given);
            match names[..] {
                [] => Ok(()),
                _ if holds => rows
                    .values()
                    .try_for_each(|value| value.map(|value| held.push(value.into_owned()))),
                _ => on_batch(batch(&names, &rows.values().collect::<Result<Vec<_>>>()?, false)?),
            }
        })?;
        if holds && !names.is_empty() { on_batch(batch(&names, &held, true)?) } else { Ok(()) }
    })?;
    Ok(!names.is_empty())
}

fn batch(names: &[String], values: &[Value<'_>], widens: bool) -> Result<RecordBatch> {
    let column = |index| array(values.iter().skip(index).step_by(names.len()), widens);
    Ok(RecordBatch::try_from_iter_with_nullable(
        names.iter().enumerate().map(|(index, name)| (name, column(index), true)),
    )?)
}

/// The narrowest that holds them all. If it `widens`, integers may become floats of the same value.
fn array<'a>(values: impl Iterator<Item = &'a Value<'a>> + Clone, widens: bool) -> ArrayRef {
    fn all<'a, T, A: FromIterator<Option<T>>>(
        values: impl Iterator<Item = &'a Value<'a>>,
        convert: impl Fn(&'a Value<'a>) -> Option<T>,
    ) -> Option<A> {
        let cells = values
            .map(|value| if *value == Value::Null { Some(None) } else { convert(value).map(Some) });
        cells.collect::<Option<Vec<_>>>().map(A::from_iter)
    }
    let bytes = |value: &'a Value<'a>| match value {
        Value::Integer(number) => Some(number.to_string().into_bytes()),
        Value::Real(number) => Some(format!("{number:?}").into_bytes()),
        Value::Text(text) => Some(text.as_bytes().into()),
        Value::Blob(bytes) => Some(bytes.to_vec()),
        Value::Null => None,
    };
    let integer =
        |value: &Value<'_>| if let Value::Integer(number) = *value { Some(number) } else { None };
    let float = |value: &Value<'_>| match *value {
        Value::Real(number) => Some(number),
        Value::Integer(number) if widens && number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
            Some(number as f64)
        }
        _ => None,
    };
    let text = |value| {
        bytes(value)
            .filter(|_| !matches!(value, Value::Blob(_)))
            .and_then(|bytes| String::from_utf8(bytes).ok())
    };
    (all::<_, Int64Array>(values.clone(), integer).map(|array| Arc::new(array) as ArrayRef))
        .or_else(|| all::<_, Float64Array>(values.clone(), float).map(|array| Arc::new(array) as _))
        .or_else(|| {
            all::<_, LargeStringArray>(values.clone(), text).map(|array| Arc::new(array) as _)
        })
        .unwrap_or_else(|| Arc::new(LargeBinaryArray::from_iter(Vec::from_iter(values.map(bytes)))))
}
