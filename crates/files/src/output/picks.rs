//! The columns of a result, and their values for given row ids.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use sealstone_protocol::mailbox::NO_ROW;

use super::csv::{Csv, end_record};
use super::window::Ids;
use crate::arrays::take;
use crate::input::{Column, Fields, Neighbours, Values};

/// The rows whose cache misses overlap.
const GROUP_ROWS: usize = 128;

/// A column of the result.
pub struct Pick<'a> {
    /// Which of a row's ids selects its value: 0 for the left table, 1 for the right.
    pub side: usize,
    /// Where its values come from.
    pub column: &'a Column,
}

pub(super) struct Picks {
    pub(super) schema: SchemaRef,
    columns: Vec<(usize, Values)>,
    /// The untyped ones of `columns`, with neighbours in their file taken together.
    runs: Vec<Run>,
}

struct Run {
    side: usize,
    first: Fields,
    count: usize,
}

impl Picks {
    pub(super) fn new(picks: &[Pick<'_>], are_typed: bool) -> Result<Self> {
        let (mut fields, mut columns, mut runs) = (Vec::new(), Vec::new(), Vec::<Run>::new());
        for (&Pick { side, column }, name) in picks.iter().zip(distinct_names(picks)) {
            let values = if are_typed { column.for_typed_file()? } else { column.values.clone() };
            let data_type = match &values {
                Values::Typed(array) => array.data_type(),
                Values::Untyped(fields) => {
                    match runs.last_mut().filter(|run| fields.follows(&run.first, run.count)) {
                        Some(run) => run.count += 1,
                        None => runs.push(Run { side, first: fields.clone(), count: 1 }),
                    }
                    &DataType::LargeUtf8
                }
            };
            let mut metadata = column.field.metadata().clone();
            // Two files' field ids would clash, and a forced type is not the one annotated.
            metadata.remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
            metadata.retain(|_, _| data_type == column.field.data_type());
            fields.push(Field::new(name, data_type.clone(), true).with_metadata(metadata));
            columns.push((side, values));
        }
        Ok(Self { schema: Arc::new(Schema::new(fields)), columns, runs })
    }

    /// About the most that one row can take.
    pub(super) fn longest_row_bytes(&self) -> usize {
        let of_text = (0..2).filter_map(|side| self.runs.iter().find(|run| run.side == side));
        let longest = |(_, values): &(usize, Values)| {
            let Values::Typed(array) = values else { return None };
            let text = array.as_string_opt::<i64>().map(|text| text.offsets());
            text.or(array.as_binary_opt().map(|bytes| bytes.offsets()))?.lengths().max()
        };
        of_text.map(|run| run.first.longest_row_bytes()).sum::<usize>()
            + self.columns.iter().map(|column| 8 + longest(column).unwrap_or(0)).sum::<usize>()
    }

    pub(super) fn batch(&self, rows: &[Ids]) -> Result<RecordBatch> {
        let ids = [0, 1].map(|side| Vec::from_iter(rows.iter().map(|row| row.of(side))));
        let fetch = |&(side, ref values): &(usize, Values)| match values {
            Values::Typed(array) => take(array, &ids[side]),
            Values::Untyped(fields) => {
                let field = |&id: &u32| {
                    (id != NO_ROW).then(|| fields.get(id as usize)).filter(|text| !text.is_empty())
                };
                Ok(Arc::new(ids[side].iter().map(field).collect::<LargeStringArray>()) as ArrayRef)
            }
        };
        let columns = self.columns.iter().map(fetch).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    pub(super) fn csv(&self, rows: &[Ids], csv: Csv) -> Result<Vec<u8>> {
        if self.runs.iter().map(|run| run.count).sum::<usize>() < self.columns.len() {
            return csv.rows(&self.batch(rows)?);
        }
        let (mut bytes, mut fetched) = (Vec::with_capacity(rows.len() * 128), Vec::new());
        for group in rows.chunks(GROUP_ROWS) {
            fetched.clear();
            for Run { side, first, count } in &self.runs {
                let ids = group.iter().map(|row| Some(row.of(*side)).filter(|&id| id != NO_ROW));
                let find = |id: Option<u32>| Some(first.neighbours(id? as usize, *count));
                fetched.extend(ids.map(|id| find(id).inspect(Neighbours::prefetch_place)));
            }
            fetched.iter().flatten().for_each(Neighbours::prefetch_text);
            for row in 0..group.len() {
                let start = bytes.len();
                for (number, run) in self.runs.iter().enumerate() {
                    match &fetched[number * group.len() + row] {
                        Some(fields)
                            if csv.copies_plain_fields() && fields.append_plain(&mut bytes) => {}
                        Some(fields) => {
                            for field in fields.iter() {
                                csv.field(field, &mut bytes)?;
                                bytes.push(b',');
                            }
                        }
                        None => bytes.resize(bytes.len() + run.count, b','),
                    }
                }
                end_record(&mut bytes, start);
            }
        }
        Ok(bytes)
    }
}

/// The first column with a name keeps it. A later one gets `_right` if it is from the right table,
/// and then a number if that is taken too.
fn distinct_names(picks: &[Pick<'_>]) -> Vec<String> {
    let originals: HashSet<&str> = picks.iter().map(|pick| pick.column.name()).collect();
    let (mut used, mut number) = (HashSet::new(), 1);
    let name = |pick: &Pick<'_>| {
        let mut name = pick.column.name().to_owned();
        let stem = if pick.side == 1 { format!("{name}_right") } else { name.clone() };
        if used.contains(&name) {
            name.clone_from(&stem);
            while used.contains(&name) || originals.contains(name.as_str()) {
                number += 1;
                name = format!("{stem}_{number}");
            }
        }
        used.insert(name.clone());
        name
    };
    picks.iter().map(name).collect()
}
