//! Reads Parquet files into Arrow batches, with the one reader that the footer calls for.

mod arrow;
mod own;
mod storage;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use arrow_schema::Fields;
use sealstone_operators::Memory;
use sealstone_parquet::{Kind, Table, Weakness};
use sealstone_protocol::sql::Keys;
use sealstone_runtime::{OnBatch, default_memory_bytes};
use sealstone_terminal::quote;

pub(super) use storage::Storage;

/// The length of a key that the `parquet` crate lacks.
pub const MIDDLE_KEY_BYTES: usize = 24;

/// What a file's footer says. This does not keep the file open.
pub(super) enum Footer {
    /// For the `parquet` crate, which has every type.
    Arrow(arrow::Footer),
    /// For the enclave's reader, which has every way to encrypt.
    Own(Keys, Fields),
}

/// The enclave's reader on one file.
pub(super) fn own_table<'a>(
    file: &'a dyn sealstone_parquet::Storage,
    keys: Option<&'a Keys>,
) -> Result<Table<'a>> {
    let mut table = Table::new(&Memory::with_limit(default_memory_bytes()));
    table.push(file, keys)?;
    Ok(table)
}

impl Footer {
    pub(super) fn plain(file: &Storage) -> Result<Self> {
        arrow::Footer::read(file, None).map(Self::Arrow)
    }

    /// Fails if anyone could have altered a column, unless that is allowed.
    pub(super) fn encrypted(
        file: &Storage,
        keys: Keys,
        allows_unauthenticated: bool,
    ) -> Result<Self> {
        let table = own_table(file, Some(&keys))?;
        let fields = &table.schemas()[0];
        let mut has_ctr = false;
        for (column, field) in fields.iter().enumerate() {
            for group in table.row_groups() {
                match table.weakness(group, column)? {
                    Some(weakness) if !allows_unauthenticated => {
                        bail!(weakness.refusal(format_args!("column {}", quote(&field.name))))
                    }
                    weakness => has_ctr |= weakness == Some(Weakness::CounterMode),
                }
            }
        }
        let mut all_keys = keys.columns.iter().map(|(_, key)| key).chain([&keys.footer]);
        let first_chunk = table
            .row_groups()
            .next()
            .zip(fields.iter().position(|field| field.kind != Kind::Nested));
        // The `parquet` crate checks the checksum of an encrypted page against the wrong bytes.
        let has_checksums = first_chunk
            .is_some_and(|(group, column)| table.has_checksum(group, column) == Ok(true));
        if has_ctr || has_checksums || all_keys.any(|key| key.bytes().len() == MIDDLE_KEY_BYTES) {
            let fields = own::fields(&table).context(
                "it has AES-CTR, checksums or a key of 192 bits, with which only the types of SQL are read",
            )?;
            return Ok(Self::Own(keys.clone(), fields));
        }
        // It must also be told of each column whose own key is the footer's.
        let given = HashSet::<&String>::from_iter(keys.columns.iter().map(|(name, _)| name));
        let keyed =
            table.column_key_metadata(0)?.into_iter().filter(|(name, _)| !given.contains(name));
        let columns =
            keyed.map(|(name, _)| (name, keys.footer.clone())).chain(keys.columns.clone());
        arrow::Footer::read(file, Some(&Keys { columns: columns.collect(), ..keys.clone() }))
            .map(Self::Arrow)
    }

    /// As they are in the batches.
    pub(super) fn fields(&self) -> &Fields {
        match self {
            Self::Arrow(footer) => &footer.fields,
            Self::Own(_, fields) => fields,
        }
    }

    /// The text that the writer has left under `key`. Sealstone writes no file that needs its own reader.
    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        if let Self::Arrow(footer) = self { footer.annotation(key) } else { None }
    }

    /// Whether the enclave would give the column at `position` the same type. It knows nothing of those
    /// that only Arrow's annotations give.
    pub(super) fn has_parquet_type(&self, position: usize) -> bool {
        matches!(self, Self::Arrow(footer) if footer.has_parquet_type(position))
    }

    /// Passes on the wanted columns of `file`, whose footer this is. Text may come with a
    /// [dictionary](crate::dictionary).
    pub(super) fn read(
        &self,
        file: Storage,
        wanted: &[bool],
        path: &Path,
        on_batch: OnBatch<'_>,
    ) -> Result<()> {
        let mut pass_on = |batch| file.check_unchanged().and_then(|()| on_batch(batch));
        let read = match self {
            Self::Arrow(footer) => footer.read_rows(file.clone(), wanted, path, &mut pass_on),
            Self::Own(keys, _) => {
                own::read_rows(&own_table(&file, Some(keys))?, wanted, &mut pass_on)
            }
        };
        file.check_unchanged().and(read)
    }
}
