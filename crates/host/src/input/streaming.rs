//! Reads a table of any size, a batch at a time, with the types that a query would give it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_array::RecordBatch;
use arrow_schema::DataType;
use sealstone_protocol::sql::Keys;

use super::fields::Grid;
use super::parquet::{self, Storage};
use super::table::{Part, Reader, cannot_read};
use super::witnesses::{CHANGED, Seen, Survey, WINDOW_BYTES};
use super::{Mapped, Names, ReadOptions, folders, own_reader};
use crate::database::OnBatch;
use crate::terminal::{notice, quietly, quote};

/// Passes on at least one batch. Only text from a pipe is held whole.
pub(crate) fn stream(path: &Path, options: &ReadOptions, on_batch: OnBatch<'_>) -> Result<()> {
    let paths = folders::parts(path)?;
    let mut parts = paths.iter().map(|path| Part::open(path, options));
    let first = parts.next().expect("a table has a part")?;
    let names = Names::new(first.names.all());
    options.check_types(names.all().iter().map(String::as_str))?;
    if let Reader::Parquet(reader) = &first.reader
        && let Some(field) =
            reader.fields().iter().find(|field| matches!(field.data_type(), DataType::Duration(_)))
    {
        notice(format_args!(
            "{} is {}, which a query will take for integers",
            quote(field.name()),
            field.data_type()
        ));
    }
    let is_text = matches!(first.reader, Reader::Text(_));
    let parts = [Ok(first)]
        .into_iter()
        .chain(parts)
        .map(|part| part.and_then(|part| part.check_names(&names, &paths[0]).map(|()| part)));
    let mixed = || format!("{}: some of its parts are Parquet, and others text", cannot_read(path));
    if !is_text {
        ensure!(
            !options.forces_types(),
            "--type is for text files, and {} is Parquet",
            path.display()
        );
        let readers = parts.map(|part| match part? {
            Part { reader: Reader::Parquet(reader), path, .. } => Ok((*reader, path)),
            _ => bail!(mixed()),
        });
        return stream_parquet(readers, on_batch);
    }
    let (mut survey, mut seen) = (Survey::new(&names, options), Vec::new());
    for part in parts {
        let Part { reader: Reader::Text(reader), path, .. } = part? else { bail!(mixed()) };
        let can_reopen = path != Path::new("-") && path.is_file();
        seen.push(survey.add(*reader, can_reopen).with_context(|| cannot_read(&path))?);
    }
    let (typer, mut rows) = (survey.conclude(path, &paths[0], options)?, 0);
    on_batch(RecordBatch::new_empty(typer.schema.clone()))?;
    for (path, Seen { rows: mut left, held }) in paths.iter().zip(seen) {
        let mut pass_on = |grid: Arc<Grid>| {
            let batch = typer
                .batch(&grid)
                .with_context(|| format!("{}, from row {} on", cannot_read(path), rows + 1))?;
            // Empty lines at the end are no rows.
            let len = left.min(batch.num_rows());
            (left, rows) = (left - len, rows + len);
            on_batch(batch.slice(0, len))
        };
        if let Some(held) = held {
            held.into_iter().try_for_each(pass_on)?;
            continue;
        }
        let (wanted, mut found) = (vec![true; names.all().len()], 0);
        quietly(|| {
            let Part { reader: Reader::Text(reader), .. } = Part::open(path, options)? else {
                bail!(CHANGED)
            };
            let mut each = |blocks| pass_on(Grid::new(blocks, wanted.len()));
            reader.read_windows(&wanted, WINDOW_BYTES, &mut each).map(|extent| found = extent.rows)
        })?;
        ensure!(left == 0 && found <= rows, "{}: {CHANGED}", cannot_read(path));
    }
    Ok(())
}

pub(crate) fn warn_of(table: &str, weakness: &str) {
    notice(format_args!(
        "warning: a column of {} {weakness}, and so is not authenticated",
        quote(table)
    ));
}

/// Passes on the rows of encrypted Parquet, in at least one batch.
pub(crate) fn stream_encrypted(path: &Path, keys: &Keys, on_batch: OnBatch<'_>) -> Result<()> {
    let open = |path: PathBuf| {
        let open = || parquet::Reader::open(Storage::File(File::open(&path)?), Some(keys));
        anyhow::Ok((open().with_context(|| cannot_read(&path))?, path))
    };
    let begin = |(reader, path): (parquet::Reader, PathBuf)| {
        let wanted = vec![true; reader.fields().len()];
        reader.batches(&wanted, &path)?.take(2).try_for_each(|batch| batch.map(drop))
    };
    let (parts, context) = (folders::parts(path)?, sealstone_operators::Context::default());
    Mapped::open(path)?.with_table(keys, |table| {
        let weaknesses = BTreeSet::from_iter(
            (0..table.fields().len()).filter_map(|column| table.weakness(column)),
        );
        weaknesses.iter().for_each(|weakness| warn_of(&path.display().to_string(), weakness));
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
            let streamed = quietly(|| stream(file.path(), &options, &mut |batch| { parts.push(batch.column(1).clone()); Ok(()) }));
            let found = streamed.map(|()| {
                assert!(parts.len() > 3);
                arrow_select::concat::concat(&Vec::from_iter(parts.iter().map(|part| &**part))).unwrap()
            });
            let [found, expected] = [found, expected].map(|one| one.map(|array| format!("{array:?}")).map_err(|error| error.to_string()));
            prop_assert_eq!(found, expected);
        }
    }
}
