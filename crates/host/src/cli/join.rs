//! `sealstone join`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::TypedValueParser;
use sealstone_files::input::{ReadOptions, Shared, TableFile, fold, key_names, key_pair};
use sealstone_files::output::Pick;
use sealstone_operators::JoinKind;
use sealstone_operators::join::Method;
use sealstone_protocol::Query;
use sealstone_runtime::flags::{
    Named, Settings, hopeless, method_parser, padding_parser, with_padding,
};
use sealstone_terminal::notice;

use super::rows::{RowOptions, within_budget};

const MAX_KEY_COLUMNS: usize = 256;

/// Join two files on equal keys
#[derive(Args)]
#[command(
    after_help = "Example:\n  sealstone join orders.csv customers.parquet --on customer=id --how left"
)]
pub(super) struct Join {
    /// A CSV or Parquet file, a folder of parts, or - for standard input
    left: PathBuf,
    /// Another
    right: PathBuf,
    /// The key columns: a name or number that both files have, or LEFT=RIGHT
    #[arg(long, required = true, value_name = "COL[=COL][,...]")]
    on: Vec<String>,
    /// Which rows to return
    #[arg(long, value_parser = JoinKind::parser(), default_value = "inner")]
    how: JoinKind,
    /// How to find them
    #[arg(long, default_value = "auto")]
    #[arg(value_parser = method_parser(&[]).try_map(|method| method))]
    algorithm: Method,
    /// Have the oblivious join work as if its result had this many rows
    #[arg(long, value_name = "ROWS", value_parser = padding_parser())]
    pad: Option<usize>,
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Join {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let algorithm = with_padding(self.algorithm, self.pad)?;
        let destination = self.rows.written.destination([&self.left, &self.right])?;
        let reading = within_budget(&self.reading, settings);
        let files = TableFile::open_pair([&self.left, &self.right], &reading)?;
        let names =
            self.on.iter().flat_map(|list| key_names(list, files.each_ref().map(TableFile::names)));
        let find = |[left, right]: [&str; 2]| Ok([files[0].find(left)?, files[1].find(right)?]);
        let keys = names.map(find).collect::<Result<Vec<_>>>()?;
        ensure!(keys.len() <= MAX_KEY_COLUMNS, "a key can have at most {MAX_KEY_COLUMNS} columns");

        let is_shown = [!self.rows.count, !self.rows.count && self.how.keeps_right()];
        let read = |file: TableFile, side: usize| {
            file.read(|index| is_shown[side] || keys.iter().any(|key| key[side] == index))
        };
        let [left, right] = files;
        let (left, right) = rayon::join(|| read(left, 0), || read(right, 1));
        let (left, right) = (left?, right?);
        let pairs: Vec<_> =
            keys.iter().map(|key| [left.column(key[0]), right.column(key[1])]).collect();
        let shared = pairs
            .iter()
            .map(|&pair| key_pair(pair, &self.reading.notices))
            .collect::<Result<Vec<_>>>()?;

        let table_rows = [left.rows, right.rows];
        if let Some(warning) = hopeless(self.algorithm, table_rows) {
            notice(warning);
        }

        // As with SQL's USING, a key that has one name in both files appears once.
        let is_repeat = |index| {
            keys.iter().zip(&pairs).any(|(key, [left, right])| {
                key[1] == index && fold(left.name()) == fold(right.name())
            })
        };
        let from_right = right.columns().filter(|&(index, ..)| is_shown[1] && !is_repeat(index));
        let picks: Vec<_> = (left.columns().map(|(.., column)| (0, column)))
            .chain(from_right.map(|(.., column)| (1, column)))
            .filter_map(|(side, column)| Some(Pick { side, column: column? }))
            .collect();

        let keys = shared.iter().map(|pair| pair.each_ref().map(Shared::data)).collect();
        let query = Query::Join { kind: self.how, algorithm, keys };
        let table_rows = &table_rows[..1 + usize::from(self.how.keeps_right())];
        // SAFETY: `shared` lives until the end of this function.
        unsafe {
            self.rows.deliver(&settings.start_runtime()?, query, table_rows, &picks, &destination)
        }
    }
}
