//! The keys of a user's two files, as the data of a benchmarked join.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::DataType;
use clap::Args;
use sealstone_files::input::{ReadOptions, TableFile, key_names, key_pair};
use sealstone_operators::Tuple;
use sealstone_operators::join::Summary;
use sealstone_runtime::flags::path_as_text;

use super::workload::JoinData;

#[derive(Args)]
#[command(next_help_heading = "Your own data")]
pub(crate) struct KeyFiles {
    /// Join the keys of these two files or folders, which are read as by `join`
    #[arg(long, num_args = 2, value_names = ["LEFT", "RIGHT"], requires = "on", action = clap::ArgAction::Set)]
    files: Vec<PathBuf>,
    /// Their key, of exact numbers or text: a name or number that both have, or LEFT=RIGHT
    #[arg(long, value_name = "COL[=COL]", requires = "files")]
    on: Option<String>,
}

impl KeyFiles {
    /// The same flags, for another process.
    pub(crate) fn flags(&self) -> Result<Option<[String; 4]>> {
        let ([left, right], Some(on)) = (&self.files[..], &self.on) else { return Ok(None) };
        let is_lasting = |path: &PathBuf| path.is_file() || path.is_dir();
        ensure!(self.files.iter().all(is_lasting), "--files must be files that can be read again");
        Ok(Some([
            "--files".into(),
            path_as_text(left)?,
            path_as_text(right)?,
            format!("--on={on}"),
        ]))
    }

    /// Each key with the number of its row, if files are given. Rows with NULL are left out.
    pub(crate) fn read(&self, options: &ReadOptions) -> Result<Option<JoinData>> {
        let ([left, right], Some(on)) = (&self.files[..], &self.on) else { return Ok(None) };
        let files = TableFile::open_pair([left, right], options)?;
        let [names] = key_names(on, files.each_ref().map(TableFile::names))[..] else {
            bail!("a benchmark takes one key column from each file")
        };
        let at = [files[0].find(names[0])?, files[1].find(names[1])?];
        let [left, right] = files;
        let tables = [left.read(|index| index == at[0])?, right.read(|index| index == at[1])?];
        let columns = [0, 1].map(|side| tables[side].column(at[side]));

        let (shared, mut dictionary) = (key_pair(columns, &options.notices)?, HashMap::new());
        let [left, right] = [0, 1].map(|side| {
            let hint = || {
                format!("{} must hold text, or exact numbers that fit in 64 bits", columns[side])
            };
            tuples(shared[side].array(), &mut dictionary).with_context(hint)
        });
        let sides = [left?, right?];
        let expected = summarise(&sides);
        let is_narrow = sides.iter().flatten().all(|tuple| u32::try_from(tuple.key).is_ok());
        Ok(Some(match is_narrow {
            true => JoinData::of(sides.map(narrowed), expected),
            false => JoinData::of(sides, expected),
        }))
    }
}

/// A text gets the next number of `dictionary` when it is first seen.
fn tuples(array: &ArrayRef, dictionary: &mut HashMap<Vec<u8>, u64>) -> Result<Vec<Tuple<u64>>> {
    let keys: Vec<_> = match array.data_type() {
        DataType::LargeUtf8 | DataType::LargeBinary => {
            let mut number = |text: &[u8]| {
                let next = dictionary.len() as u64;
                *dictionary.entry(text.into()).or_insert(next)
            };
            let texts = cast(array, &DataType::LargeBinary)?;
            texts.as_binary::<i64>().iter().map(|text| text.map(&mut number)).collect()
        }
        // Both sides have one scale, so that their digits can stand for them.
        DataType::Decimal128(..) => {
            let digits = array.as_primitive::<Decimal128Type>();
            let narrow = digits.try_unary::<_, Int64Type, _>(i64::try_from)?;
            narrow.iter().map(|key| Some(key? as u64)).collect()
        }
        kind if kind.is_integer() => {
            let exactly = CastOptions { safe: false, ..CastOptions::default() };
            let numbers = cast_with_options(array, &DataType::Int64, &exactly)?;
            numbers.as_primitive::<Int64Type>().iter().map(|key| Some(key? as u64)).collect()
        }
        _ => bail!("it holds something else"),
    };
    let tuple = |(key, payload): (Option<u64>, u64)| Some(Tuple { key: key?, payload });
    Ok(keys.into_iter().zip(0..).filter_map(tuple).collect())
}

fn narrowed(side: Vec<Tuple<u64>>) -> Vec<Tuple<u32>> {
    side.iter()
        .map(|tuple| Tuple { key: tuple.key as u32, payload: tuple.payload as u32 })
        .collect()
}

/// The answer, found without any of the joins under test.
fn summarise([left, right]: &[Vec<Tuple<u64>>; 2]) -> Summary {
    let mut groups = HashMap::<u64, Summary>::new();
    for tuple in left {
        let group = groups.entry(tuple.key).or_default();
        *group = [*group, Summary::of_row(tuple.payload, None)].into_iter().sum();
    }
    let matches = |tuple: &Tuple<u64>| {
        let (group, own) = (groups.get(&tuple.key)?, Summary::of_row(0, Some(tuple.payload)));
        Some(Summary { checksum: group.checksum.wrapping_mul(own.checksum), ..*group })
    };
    right.iter().filter_map(matches).sum()
}
