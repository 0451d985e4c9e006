//! Where the keys of an encrypted table come from.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sealstone_operators::Memory;
use sealstone_parquet::{Storage, footer_key_metadata};
use sealstone_protocol::sql::Keys;
use sealstone_runtime::default_memory_bytes;
use serde::Deserialize;

use super::kms::Kms;
use super::parquet::own_table;

/// The keys of a table, or the means to get them.
#[derive(Clone)]
pub enum KeySource {
    /// All parts have these.
    Shared(Keys),
    /// Each part has its own, which it holds wrapped. This has the text to which all are bound, if any.
    Wrapped(Arc<Kms>, Option<Vec<u8>>),
}

/// What a footer says of a key, by the conventions of Parquet's key tools.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyMetadata {
    key_material_type: String,
    /// If the material is not here, its name in a file beside the Parquet file.
    key_reference: Option<String>,
}

impl KeySource {
    /// The keys of `file`, which is at `path`.
    pub(super) fn keys_of(&self, file: &dyn Storage, path: &Path) -> Result<Keys> {
        const NOT_WRAPPED: &str = "it has no key that a KMS has wrapped (PKMT1); without --kms-command, --key gives its key";
        let (kms, aad_prefix) = match self {
            Self::Shared(keys) => return Ok(keys.clone()),
            Self::Wrapped(kms, aad_prefix) => (kms, aad_prefix.clone()),
        };
        let mut external = None;
        let mut unwrap = |json: &[u8]| {
            let metadata: KeyMetadata = serde_json::from_slice(json).ok().context(NOT_WRAPPED)?;
            ensure!(metadata.key_material_type == "PKMT1", NOT_WRAPPED);
            let Some(name) = metadata.key_reference else { return kms.data_key(json) };
            let all = match &external {
                Some(all) => all,
                None => external.insert(external_material(path)?),
            };
            kms.data_key(
                all.get(&name).context("the file of its key material lacks a key")?.as_bytes(),
            )
        };
        let metadata = footer_key_metadata(file, &Memory::with_limit(default_memory_bytes()))?;
        let footer = unwrap(&metadata.context(NOT_WRAPPED)?)?;
        let keys = Keys { footer, columns: Vec::new(), aad_prefix };
        let table = own_table(file, Some(&keys))?;
        let columns = table
            .column_key_metadata(0)?
            .into_iter()
            .map(|(name, json)| Ok((name, unwrap(json.context(NOT_WRAPPED)?)?)));
        Ok(Keys { columns: columns.collect::<Result<_>>()?, ..keys })
    }
}

/// The key material that is kept beside the file at `path`, by name.
fn external_material(path: &Path) -> Result<HashMap<String, String>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let beside = path.with_file_name(format!("_KEY_MATERIAL_FOR_{name}.json"));
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&beside)?)?);
    read().with_context(|| format!("cannot read its key material, {}", beside.display()))
}
