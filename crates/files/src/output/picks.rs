//! The columns of a result, and their values for given row ids.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use rayon::prelude::*;
use sealstone_protocol::mailbox::NO_ROW;
use sealstone_terminal::Notices;

use super::csv::{Csv, end_record};
use super::window::Ids;
use crate::arrays::{bytes_of, cast, take};
use crate::dictionary::longest_bytes;
use crate::field_metadata::NOTE;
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
    /// With `typed`, fields of text are given their types, and these notices are told of any surprise.
    pub(super) fn new(picks: &[Pick<'_>], typed: Option<&Notices>) -> Result<Self> {
        let (mut fields, mut columns, mut runs) = (Vec::new(), Vec::new(), Vec::<Run>::new());
        let names = distinct_names(&Vec::from_iter(
            picks.iter().map(|pick| (pick.column.name(), pick.side == 1)),
        ));
        let values = picks.par_iter().map(|pick| match typed {
            Some(_) => pick.column.for_typed_file(),
            None => Ok((pick.column.values.clone(), None)),
        });
        for ((&Pick { side, .. }, name), values) in
            picks.iter().zip(names).zip(Vec::from_par_iter(values))
        {
            let (values, warning) = values?;
            typed.zip(warning).inspect(|(notices, warning)| notices.give(warning));
            fields.push(match &values {
                Values::Typed(field, _) => {
                    let mut field = Field::clone(field).with_name(name).with_nullable(true);
                    // Two files' field ids would clash, and a note may quote a row that is not picked.
                    field
                        .metadata_mut()
                        .retain(|key, _| ![PARQUET_FIELD_ID_META_KEY, NOTE].contains(&&**key));
                    field
                }
                Values::Text(text, _) => {
                    match runs.last_mut().filter(|run| text.follows(&run.first, run.count)) {
                        Some(run) => run.count += 1,
                        None => runs.push(Run { side, first: text.clone(), count: 1 }),
                    }
                    Field::new(name, DataType::LargeUtf8, true)
                }
            });
            columns.push((side, values));
        }
        Ok(Self { schema: Arc::new(Schema::new(fields)), columns, runs })
    }

    /// About the most that one row can take.
    pub(super) fn longest_row_bytes(&self) -> usize {
        let of_text = (0..2).filter_map(|side| self.runs.iter().find(|run| run.side == side));
        let longest = |(_, values): &(usize, Values)| {
            let Values::Typed(_, array) = values else { return None };
            longest_bytes(array).or_else(|| bytes_of(array).checked_div(array.len()))
        };
        of_text.map(|run| run.first.longest_row_bytes()).sum::<usize>()
            + self.columns.iter().map(|column| 8 + longest(column).unwrap_or(0)).sum::<usize>()
    }

    pub(super) fn batch(&self, rows: &[Ids]) -> Result<RecordBatch> {
        let ids = [0, 1].map(|side| Vec::from_iter(rows.iter().map(|row| row.of(side))));
        let fetch = |&(side, ref values): &(usize, Values)| match values {
            Values::Typed(field, array) => cast(&take(array, &ids[side])?, field.data_type()),
            Values::Text(fields, _) => {
                let field = |&id: &u32| (id != NO_ROW).then(|| fields.value(id as usize)).flatten();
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
                                field.map_or(Ok(()), |field| csv.field(field, &mut bytes))?;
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

/// Takes each column's name, and whether it is from the right table. The first column with a name keeps
/// it. A later one gets `_right` if it is from there, and then a number if that is taken too.
pub(super) fn distinct_names(columns: &[(&str, bool)]) -> Vec<String> {
    let originals: HashSet<&str> = columns.iter().map(|&(name, _)| name).collect();
    let (mut used, mut number) = (HashSet::new(), 1);
    let name = |&(original, is_right): &(&str, bool)| {
        let mut name = original.to_owned();
        let stem = if is_right { format!("{name}_right") } else { name.clone() };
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
    columns.iter().map(name).collect()
}
