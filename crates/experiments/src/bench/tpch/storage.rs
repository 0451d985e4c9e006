//! TPC-H's tables as the enclave gets them: as columns, or as Parquet files in the host's memory.

use std::str;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, Int32Array, LargeStringArray, RecordBatch,
};
use clap::ValueEnum;
use parquet::encryption::encrypt::FileEncryptionProperties;
use rayon::prelude::*;
use sealstone_crypto::Key;
use sealstone_files::output::{Codec, Pages};
use sealstone_protocol::sql::{ColumnInfo, FileTable, Keys, Parts, Statement, TableInfo, Type};
use sealstone_protocol::{ColumnData, Layout, Span};
use sealstone_runtime::{Runtime, random_bytes};

use super::tables::Values;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Storage {
    /// In columns that are already packed
    Memory,
    /// In Parquet files, which each run decodes
    Plain,
    /// The same, under AES-256-GCM
    Encrypted,
}

pub(super) fn point_to(table: &TableInfo<Values>) -> TableInfo<ColumnData> {
    let column = |column: &ColumnInfo<Values>| {
        let contents = column.contents.as_ref().map_err(String::clone).map(|(kind, values)| {
            let (layout, values) = match kind {
                Type::Text => {
                    (Layout::Text { offsets: Span::of(&values.offsets) }, Span::of(&values.bytes))
                }
                _ => (Layout::I32, Span::of(&values.numbers)),
            };
            (*kind, ColumnData { layout, values, validity: None })
        });
        ColumnInfo::new(&column.name, contents)
    };
    TableInfo {
        name: table.name.clone(),
        rows: table.rows,
        columns: table.columns.iter().map(column).collect(),
    }
}

pub(super) struct Files {
    /// Each table's name, and its one file.
    tables: Vec<(String, Vec<u8>)>,
    keys: Option<Keys>,
    entropy: Key,
}

impl Files {
    pub(super) fn of(tables: &[TableInfo<Values>], storage: Storage, codec: Codec) -> Result<Self> {
        let key = (storage == Storage::Encrypted).then(random_bytes).transpose()?;
        let file = |table: &TableInfo<Values>| {
            let encryption =
                key.as_ref().map(|key| FileEncryptionProperties::builder(key.to_vec()).build());
            let pages = Pages { codec, encryption: encryption.transpose()?, decisions: Vec::new() };
            Ok((table.name.clone(), pages.file_of(&batch(table)?)?))
        };
        let tables = tables.par_iter().map(file).collect::<Result<_>>()?;
        let keys =
            key.map(|key| Keys { footer: Key::of(&key), columns: Vec::new(), aad_prefix: None });
        Ok(Self { tables, keys, entropy: Key::of(&*random_bytes()?) })
    }

    /// One without text, which points into `self`.
    pub(super) fn statement(&self, runtime: &Runtime) -> Statement {
        let file = |(name, bytes): &(String, Vec<u8>)| FileTable {
            name: name.clone(),
            parts: Parts { files: vec![Span::of(bytes)], paths: Span::of(b"\0") },
            keys: Vec::from_iter(self.keys.clone()),
        };
        Statement {
            sql: "".into(),
            tables: Vec::new(),
            files: self.tables.iter().map(file).collect(),
            rules: Vec::new(),
            allows_unauthenticated: false,
            versions: Vec::new(),
            entropy: self.entropy.clone(),
            ticks_per_second: runtime.ticks_per_second(),
            runs: None,
        }
    }
}

fn batch(table: &TableInfo<Values>) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for ColumnInfo { name, contents, .. } in &table.columns {
        let Ok((kind, Values { numbers, offsets, bytes })) = contents else { continue };
        let array: ArrayRef = match *kind {
            Type::Text => {
                let all = str::from_utf8(bytes)?;
                let texts = offsets.windows(2).map(|ends| &all[ends[0] as usize..ends[1] as usize]);
                Arc::new(LargeStringArray::from_iter_values(texts))
            }
            Type::Decimal(scale) => {
                let array = Decimal128Array::from_iter_values(numbers.iter().map(|&n| n.into()));
                Arc::new(array.with_precision_and_scale(15, scale as i8)?)
            }
            Type::Date => Arc::new(Date32Array::from(numbers.clone())),
            _ => Arc::new(Int32Array::from(numbers.clone())),
        };
        columns.push((name, array));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}
