//! Reads a table of any size a batch at a time, with the types that its whole columns have.
//!
//! Those take a pass over the text of their own, or rarely two. Only text from a pipe is held whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use rayon::prelude::*;
use sealstone_runtime::OnBatch;
use sealstone_terminal::quote;

use super::TableFile;
use super::column::{Column, Values};
use super::inference::{Reading, Remarks, Survey};
use super::selection::Selection;
use crate::field_metadata::{NOTE, type_name};

/// The text of one batch.
const WINDOW_BYTES: usize = if cfg!(test) { 64 } else { 16 << 20 };

/// A table whose columns have been given their types.
pub struct Batches {
    passes: Passes,
    /// Each column that has a name or a value, with its position.
    columns: Vec<(usize, Result<Typing>)>,
}

enum Typing {
    Stored(Field),
    Read(Reading),
}

/// What is known of a column.
pub struct Description {
    /// Its name.
    pub name: String,
    /// Its type, unless the user has to settle that first.
    pub type_name: Option<String>,
    /// What has been decided about it, or is still open.
    pub note: Option<String>,
}

impl Description {
    /// A row for each of `columns`.
    pub fn rows(columns: &[Self]) -> Result<RecordBatch> {
        let array = |cell: fn(&Self) -> Option<&str>| {
            Arc::new(columns.iter().map(cell).collect::<LargeStringArray>()) as ArrayRef
        };
        Ok(RecordBatch::try_from_iter([
            ("column", array(|column| Some(&column.name))),
            ("type", array(|column| column.type_name.as_deref())),
            ("note", array(|column| column.note.as_deref())),
        ])?)
    }
}

/// The length and the columns of each window of a part, and the part's width.
type Held = (Vec<(usize, Vec<Column>)>, usize);

struct Passes {
    file: TableFile,
    /// For each part that cannot be opened again, all its columns, once they have been read.
    held: Vec<Option<Held>>,
}

impl Passes {
    /// Passes on the length of each window and its wanted columns, and returns the width of each part.
    fn make(
        &mut self,
        wanted: &[bool],
        on_window: &mut dyn FnMut(usize, &[&Column]) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let some = Selection::new(&self.file, |index| wanted[index])?;
        let mut widths = Vec::new();
        for (index, part) in self.file.parts.iter().enumerate() {
            if part.stamp.is_some() {
                widths.push(some.read_part(index, WINDOW_BYTES, &mut |piece| {
                    piece.cut(|piece| {
                        let (rows, columns) = some.assemble(vec![piece])?;
                        on_window(rows, &Vec::from_iter(&columns))
                    })
                })?);
                continue;
            }
            let (windows, width) = match &mut self.held[index] {
                Some(held) => held,
                none => {
                    let (all, mut windows) = (Selection::new(&self.file, |_| true)?, Vec::new());
                    let width = all.read_part(index, WINDOW_BYTES, &mut |piece| {
                        piece.cut(|piece| {
                            windows.push(all.assemble(vec![piece])?);
                            Ok(())
                        })
                    })?;
                    none.insert((windows, width))
                }
            };
            for (rows, columns) in windows {
                on_window(*rows, &Vec::from_iter(some.indices().map(|index| &columns[index])))?;
            }
            widths.push(*width);
        }
        Ok(widths)
    }
}

impl Batches {
    /// Reads as much of `file` as its types take.
    pub fn new(file: TableFile) -> Result<Self> {
        let stored =
            Vec::from_iter((0..file.names().all().len()).map(|index| file.stored_field(index)));
        let survey = |(index, stored): (usize, &Result<Option<Field>>)| {
            Some(Survey::new(
                file.label(index),
                file.rules_of(index, stored.as_ref().ok()?.as_ref())?,
            ))
        };
        let mut surveys = Vec::from_iter(stored.iter().enumerate().map(survey));
        // Only a pass shows which of the columns that have no name have a value.
        let is_text = file.parts[0].footer().is_none();
        let mut is_used = (!is_text).then(|| vec![true; stored.len()]);
        let mut passes = Passes { held: file.parts.iter().map(|_| None).collect(), file };
        let is_used = loop {
            let wanted = Vec::from_iter(
                surveys.iter().map(|survey| survey.as_ref().is_some_and(Survey::wants_pass)),
            );
            if let Some(is_used) = is_used.take_if(|_| !wanted.contains(&true)) {
                break is_used;
            }
            let mut active =
                Vec::from_iter(surveys.iter_mut().flatten().filter(|survey| survey.wants_pass()));
            let widths = passes.make(&wanted, &mut |_, columns| {
                active.par_iter_mut().zip(columns).for_each(|(survey, column)| {
                    if let Values::Text(fields, _) = &column.values {
                        survey.add(fields);
                    }
                });
                Ok(())
            })?;
            active.into_iter().for_each(Survey::end_pass);
            is_used = Some(passes.file.used_columns(&widths));
        };
        let typing =
            |(stored, survey): (Result<Option<Field>>, Option<Survey>)| match (stored?, survey) {
                (_, Some(survey)) => survey.reading().map(Typing::Read),
                (stored, None) => Ok(Typing::Stored(stored.expect("text is surveyed"))),
            };
        let columns = stored
            .into_iter()
            .zip(surveys)
            .map(typing)
            .enumerate()
            .filter(|&(index, _)| is_used[index]);
        Ok(Self { columns: columns.collect(), passes })
    }

    /// Keeps only the columns of these `names`, in that order.
    pub fn select<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut all = BTreeMap::from_iter(self.columns.drain(..));
        for name in names {
            let column = all.remove_entry(&self.passes.file.find(name)?);
            self.columns.push(column.with_context(|| format!("{} is named twice", quote(name)))?);
        }
        Ok(())
    }

    /// The table, whose rows have not all been passed on yet.
    pub fn file(&self) -> &TableFile {
        &self.passes.file
    }

    /// The field of the column at `index`, with what has been decided about it.
    fn field(&self, index: usize, typing: &Typing) -> Field {
        let reading = match typing {
            Typing::Stored(field) => return field.clone(),
            Typing::Read(reading) => reading,
        };
        let mut field = reading.field(&self.file().names().all()[index]);
        if let Some(note) = reading.remarks.doubt.as_ref().or(reading.remarks.note.as_ref()) {
            field.metadata_mut().insert(NOTE, note);
        }
        field
    }

    /// Each of its columns.
    pub fn describe(&self) -> Vec<Description> {
        let describe = |(index, typing): &(usize, Result<Typing>)| {
            let name = self.file().names().all()[*index].clone();
            match typing.as_ref().map(|typing| self.field(*index, typing)) {
                Ok(field) => {
                    Description { name, type_name: Some(type_name(&field)), note: note(&field) }
                }
                Err(error) => {
                    Description { name, type_name: None, note: Some(format!("{error:#}")) }
                }
            }
        };
        self.columns.iter().map(describe).collect()
    }

    /// That of its batches. Fails if the type of a column is in doubt, since a guess would be stored for good.
    pub fn schema(&self) -> Result<SchemaRef> {
        let field = |(index, typing): &(usize, Result<Typing>)| match typing {
            Err(error) => bail!("{error:#}"),
            Ok(Typing::Read(Reading { remarks: Remarks { doubt: Some(doubt), .. }, .. })) => {
                bail!("{doubt}")
            }
            Ok(typing) => Ok(self.field(*index, typing)),
        };
        Ok(Arc::new(Schema::new(self.columns.iter().map(field).collect::<Result<Vec<_>>>()?)))
    }

    /// Fails if the type of a column is in doubt, and otherwise tells of each that may surprise.
    pub fn review(&self) -> Result<()> {
        self.schema()?;
        let notices = &self.file().options.notices;
        for (index, typing) in &self.columns {
            match typing {
                Ok(Typing::Read(reading)) => {
                    reading
                        .remarks
                        .warning(&self.file().label(*index))
                        .inspect(|warning| notices.give(warning));
                }
                Ok(Typing::Stored(field)) if matches!(field.data_type(), DataType::Duration(_)) => {
                    let (name, data_type) = (quote(field.name()), field.data_type());
                    notices.give(format_args!(
                        "{name} is {data_type}, which a query will take for integers"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Passes on at least one batch.
    pub fn stream(mut self, on_batch: OnBatch<'_>) -> Result<()> {
        let schema = self.schema()?;
        on_batch(RecordBatch::new_empty(schema.clone()))?;
        let mut wanted = vec![false; self.file().names().all().len()];
        self.columns.iter().for_each(|&(index, _)| wanted[index] = true);
        // A pass gives the wanted columns in the order of the file.
        let read = Vec::from_iter((0..wanted.len()).filter(|&index| wanted[index]));
        let places = Vec::from_iter(
            self.columns.iter().map(|(index, _)| read.partition_point(|other| other < index)),
        );
        let mut first_row = 0;
        self.passes.make(&wanted, &mut |rows, columns| {
            let columns = Vec::from_iter(places.iter().map(|&place| columns[place]));
            let array = |(column, (_, typing)): (&&Column, &(usize, Result<Typing>))| match (
                &column.values,
                typing,
            ) {
                (Values::Text(fields, _), Ok(Typing::Read(reading))) => {
                    reading.convert(fields, first_row, &column.label)
                }
                _ => Ok(column.typed()?.array),
            };
            let arrays = Vec::from_par_iter(columns.par_iter().zip(&self.columns).map(array));
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            first_row += rows;
            on_batch(RecordBatch::try_new_with_options(
                schema.clone(),
                arrays.into_iter().collect::<Result<_>>()?,
                &options,
            )?)
        })?;
        Ok(())
    }
}

/// What has been decided about a column, and what the name of its type leaves out.
fn note(field: &Field) -> Option<String> {
    let details = match field.data_type() {
        DataType::Timestamp(unit, zone) => vec![
            (*unit == TimeUnit::Nanosecond).then_some("with nanoseconds"),
            zone.as_ref().map(|_| "marked as UTC"),
        ],
        DataType::Float16 | DataType::Float32 => vec![Some("of 32 bits")],
        _ => Vec::new(),
    };
    let all = [field.metadata().get(NOTE).map(String::as_str)].into_iter().chain(details).flatten();
    Some(Vec::from_iter(all).join("; ")).filter(|note| !note.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::input::ReadOptions;

    const FIELDS: &str = "| |0|1|7|-3|007|+7|20240229|3000000000|-9223372036854775808|18446744073709551615\
        |1.5|1.50|NA|2.25|1.234|1,234|1,5|1.234,5|12.345.678|1 000|(4)|1e5|1.5e300|NaN|0.1234567890123456789\
        |99999999999999999999999999999999999999|2024-02-29|2023-02-29|01/01/2020|01/02/2020|13/01/2020\
        |01/13/2020|1/2/03|3 Mar 2020|2020-01-01 10:00|2020-01-01 10:00:00.123456789|9999-01-01 00:00|true|FALSE|yes|x";

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Each batch has a few bytes, and only the last rows differ from the first hundred.
        #[test]
        fn batches_have_the_types_and_values_of_the_whole_file(
            fields in (0..40_usize).prop_flat_map(|start| {
                let near: Vec<_> = FIELDS.split('|').skip(start).take(7).chain([""]).collect();
                (subsequence(near, 1..=4).prop_shuffle(), select(Vec::from_iter(FIELDS.split('|'))), any::<bool>())
            }),
        ) {
            let (near, far, has_far) = fields;
            let all = [near[0]; 100].into_iter().chain(near).chain(has_far.then_some(far));
            let file = tempfile::NamedTempFile::new().unwrap();
            let text: String = all.map(|field| format!("k\t{field}\n")).collect();
            std::fs::write(&file, format!("key\tvalue\n{text}")).unwrap();
            let options = ReadOptions::default();

            let [expected, spilled] = [&options, &options.within(0)].map(|options| {
                let whole = TableFile::open(file.path(), options).unwrap().read(|_| true).unwrap();
                whole.column(1).typed().and_then(|typed| match typed.remarks.doubt {
                    Some(doubt) => bail!(doubt),
                    None => Ok(typed.array),
                })
            });
            prop_assert_eq!(spilled.as_ref().map_err(|error| error.to_string()), expected.as_ref().map_err(|error| error.to_string()));
            let mut parts = Vec::new();
            let streamed = TableFile::open(file.path(), &options).and_then(Batches::new).and_then(|batches| batches.stream(&mut |batch| { parts.push(batch.column(1).clone()); Ok(()) }));
            let found = streamed.map(|()| {
                assert!(parts.len() > 3);
                arrow_select::concat::concat(&Vec::from_iter(parts.iter().map(|part| &**part))).unwrap()
            });
            let [found, expected] = [found, expected].map(|one| one.map(|array| (crate::field_metadata::sql_type(&Field::new("", array.data_type().clone(), true)), format!("{:?}", arrow_cast::cast(&array, &DataType::Utf8)))).map_err(|error| error.to_string()));
            prop_assert_eq!(found, expected);
        }
    }
}
