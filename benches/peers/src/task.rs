//! What a peer is asked to do, and the files from which it takes the data into its own memory.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytemuck::Pod;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) threads: usize,
    /// Has a file `table.column` of plain values for each column.
    pub(crate) folder: PathBuf,
    /// The width of those values, which are unsigned.
    pub(crate) bits: usize,
    #[serde(flatten)]
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Kind {
    /// Joins `build` and `probe` on `key`. The answer is the number of matches and the sum of each
    /// side's `payload` over them. A peer may rely on what it is told of the keys.
    Join { materialise: bool, sorted: bool, distinct: bool },
    /// Lists the rows of `scanned` whose `value` is at most `high`. The answer is their number and
    /// the sum of their ids.
    Scan { high: u64 },
    /// Has each Parquet file as a table, which it either `loads` or reads anew for each statement. A
    /// request has a statement after its variant, and the answer is that statement's rows.
    Sql { loads: bool },
    /// Joins `orders.csv` with `customers.csv` on `customer`, reading both anew each time. The answer
    /// is the number of rows and, if they are written to `joined.csv`, the sum of their bytes.
    Files { writes: bool },
}

impl Task {
    pub(crate) fn write<T: Pod>(&self, column: &str, values: &[T]) -> Result<()> {
        let path = self.folder.join(column);
        fs::write(&path, bytemuck::cast_slice(values))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn read<T: Pod>(&self, column: &str) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&fs::read(self.folder.join(column))?))
    }
}
