//! Reads a table of any size, a batch at a time, with the types that a query would give it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use sealstone_protocol::sql::Keys;
use sealstone_runtime::OnBatch;
use sealstone_terminal::{Notices, quote};

use super::fields::Grid;
use super::parquet::{self, Storage};
use super::table::{Part, Reader, cannot_read};
use super::type_evidence::{Seen, Survey, WINDOW_BYTES};
use super::watched::{Changed, WatchedFile};
use super::{Column, Mapped, Names, ReadOptions, delimited, folders, own_reader};

/// A table of which only the header has been read.
pub struct Batches<'a> {
    path: &'a Path,
    /// Those of all parts.
    paths: Vec<PathBuf>,
    first: Part,
    options: &'a ReadOptions,
}

impl<'a> Batches<'a> {
    /// `path` is a file, a folder of parts, or `-` for standard input.
    pub fn open(path: &'a Path, options: &'a ReadOptions) -> Result<Self> {
        let paths = folders::parts(path)?;
        let first = Part::open(&paths[0], options)?;
        options.check_types(first.names.all().iter().map(String::as_str))?;
        Ok(Self { path, paths, first, options })
    }

    /// The names of its columns.
    pub fn names(&self) -> &[String] {
        self.first.names.all()
    }

    /// Passes on at least one batch. Only text from a pipe is held whole.
    pub fn stream(self, on_batch: OnBatch<'_>) -> Result<()> {
        let Self { path, paths, first, options } = self;
        let names = Names::new(first.names.all());
        let is_text = matches!(first.reader, Reader::Text(_));
        let open = |path: &PathBuf, options| {
            let part = Part::open(path, options)?;
            part.check_names(&names, &paths[0]).map(|()| part)
        };
        let parts =
            [Ok(first)].into_iter().chain(paths[1..].iter().map(|path| open(path, options)));
        let mixed =
            || anyhow!("{}: some of its parts are Parquet, and others text", cannot_read(path));
        if !is_text {
            let readers = parts.map(|part| match part? {
                Part { reader: Reader::Parquet(reader), path, .. } => Ok((*reader, path)),
                _ => Err(mixed()),
            });
            return stream_retyped(readers, path, options, on_batch);
        }

        let mut survey = Survey::new(&names, options);
        let mut seen = Vec::new();
        for part in parts {
            let Part { reader: Reader::Text(reader), path, stamp, .. } = part? else {
                bail!(mixed())
            };
            seen.push(survey.add(*reader, stamp).with_context(|| cannot_read(&path))?);
        }
        let typer = survey.conclude(path, &paths[0], options)?;
        on_batch(RecordBatch::new_empty(typer.schema.clone()))?;
        // The first pass has given every notice.
        let quiet = options.clone().with_notices(Notices::default());
        let mut rows = 0;
        for (path, Seen { rows: mut left, stamp, held }) in paths.iter().zip(seen) {
            let mut pass_on = |grid: Arc<Grid>| {
                let batch = typer
                    .batch(&grid)
                    .with_context(|| format!("{}, from row {} on", cannot_read(path), rows + 1))?;
                // Empty lines at the end are no rows.
                let len = left.min(batch.num_rows());
                left -= len;
                rows += len;
                on_batch(batch.slice(0, len))
            };
            if let Some(held) = held {
                held.into_iter().try_for_each(pass_on)?;
                continue;
            }
            let changed = || anyhow!(Changed).context(cannot_read(path));
            let reader = match open(path, &quiet) {
                Ok(Part { reader: Reader::Text(reader), stamp: now, .. }) if now == stamp => reader,
                _ => return Err(changed()),
            };
            let found = read_again(*reader, path, &mut pass_on)?;
            ensure!(left == 0 && found <= rows, changed());
        }
        Ok(())
    }
}

/// The second pass over a text file. Returns the number of its rows.
fn read_again(
    reader: delimited::Reader,
    path: &Path,
    on_grid: &mut dyn FnMut(Arc<Grid>) -> Result<()>,
) -> Result<usize> {
    let wanted = vec![true; reader.names().len()];
    let mut is_taken = true;
    let mut on_window =
        |blocks| on_grid(Grid::new(blocks, wanted.len())).inspect_err(|_| is_taken = false);
    match reader.read_windows(&wanted, WINDOW_BYTES, &mut on_window) {
        Ok(extent) => Ok(extent.rows),
        Err(error) if is_taken => Err(error.context(cannot_read(path))),
        Err(error) => Err(error),
    }
}

/// Passes on the rows of Parquet files, with the types that `--type` gives some columns.
fn stream_retyped(
    readers: impl Iterator<Item = Result<(parquet::Reader, PathBuf)>>,
    path: &Path,
    options: &ReadOptions,
    on_batch: OnBatch<'_>,
) -> Result<()> {
    let mut is_first = true;
    stream_parquet(readers, &mut |batch| {
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let column = Column::in_memory(path, field.clone(), array.clone());
            let array = column.retyped(options)?.unwrap_or_else(|| array.clone());
            let data_type = array.data_type();
            if is_first && matches!(data_type, DataType::Duration(_)) {
                let name = quote(field.name());
                options.notices.give(format_args!(
                    "{name} is {data_type}, which a query will take for integers"
                ));
            }
            fields.push(match data_type == field.data_type() {
                true => field.clone(),
                false => Field::new(field.name(), data_type.clone(), true).into(),
            });
            arrays.push(array);
        }
        is_first = false;
        on_batch(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
    })
}

/// Passes on the rows of encrypted Parquet, in at least one batch.
pub fn stream_encrypted(
    path: &Path,
    keys: &Keys,
    allows_unauthenticated: bool,
    on_batch: OnBatch<'_>,
) -> Result<()> {
    let open = |path: PathBuf| {
        let open = || parquet::Reader::open(Storage::File(WatchedFile::open(&path)?), Some(keys));
        anyhow::Ok((open().with_context(|| cannot_read(&path))?, path))
    };
    let begin = |(reader, path): (parquet::Reader, PathBuf)| {
        let wanted = vec![true; reader.fields().len()];
        reader.batches(&wanted, &path)?.take(2).try_for_each(|batch| batch.map(drop))
    };
    let (parts, context) = (folders::parts(path)?, sealstone_operators::Context::default());
    Mapped::open(path)?.with_table(keys, |table| {
        for (column, field) in table.fields().iter().enumerate() {
            let weakness = table.weakness(column).with_context(|| cannot_read(path))?;
            if let Some(weakness) = weakness.filter(|_| !allows_unauthenticated) {
                let name = quote(&field.name);
                bail!(weakness.refusal(format_args!("column {name} of {}", path.display())));
            }
        }
        // Only the `parquet` crate reads nested columns.
        match open(parts[0].clone()).and_then(begin) {
            Ok(()) => stream_parquet(parts.into_iter().map(open), on_batch),
            Err(first) => {
                own_reader::stream(table, &context, on_batch).map_err(|error| {
                    match error.downcast_ref() {
                        Some(sealstone_parquet::Error::Unsupported(_)) => {
                            anyhow!("{first:#}; and by another reader, {error:#}")
                        }
                        _ => error.context(cannot_read(path)),
                    }
                })
            }
        }
    })
}

fn stream_parquet(
    readers: impl Iterator<Item = Result<(parquet::Reader, PathBuf)>>,
    on_batch: OnBatch<'_>,
) -> Result<()> {
    let mut fields = None;
    for reader in readers {
        let (reader, path) = reader?;
        let is_alike = fields.get_or_insert_with(|| reader.fields().clone()) == reader.fields();
        ensure!(is_alike, "{} has other columns than the parts before it", path.display());
        let wanted = vec![true; reader.fields().len()];
        let mut batches = reader.batches(&wanted, &path).with_context(|| cannot_read(&path))?;
        batches.try_for_each(|batch| on_batch(batch.with_context(|| cannot_read(&path))?))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::RngSeed;

    use super::super::TableFile;
    use super::super::sql_types::SAMPLE_FIELDS;
    use super::*;

    const FIELDS: &str = "| |0|1|7|-3|007|+7|20240229|3000000000|-9223372036854775808|18446744073709551615\
        |1.5|2.25|1.234|1,234|1,5|1.234,5|12.345.678|1 000|(4)|1e5|1.5e300|NaN|0.1234567890123456789\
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
            fields in (0..38_usize).prop_flat_map(|start| {
                let near: Vec<_> = FIELDS.split('|').skip(start).take(7).chain([""]).collect();
                (subsequence(near, 1..=4).prop_shuffle(), select(Vec::from_iter(FIELDS.split('|'))), any::<bool>())
            }),
        ) {
            let (near, far, has_far) = fields;
            let all = [near[0]; SAMPLE_FIELDS].into_iter().chain(near).chain(has_far.then_some(far));
            let file = tempfile::NamedTempFile::new().unwrap();
            let text: String = all.map(|field| format!("k\t{field}\n")).collect();
            std::fs::write(&file, format!("key\tvalue\n{text}")).unwrap();
            let options = ReadOptions::default();

            let whole = TableFile::open(file.path(), &options).unwrap().read(|_| true).unwrap();
            let expected = whole.column(1).for_storing().map(|(array, _)| array);
            let mut parts = Vec::new();
            let streamed = Batches::open(file.path(), &options).and_then(|batches| batches.stream(&mut |batch| { parts.push(batch.column(1).clone()); Ok(()) }));
            let found = streamed.map(|()| {
                assert!(parts.len() > 3);
                arrow_select::concat::concat(&Vec::from_iter(parts.iter().map(|part| &**part))).unwrap()
            });
            let [found, expected] = [found, expected].map(|one| one.map(|array| format!("{array:?}")).map_err(|error| error.to_string()));
            prop_assert_eq!(found, expected);
        }
    }
}
