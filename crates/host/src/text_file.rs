//! Short files that people write: statements and agreements.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The text of a file in UTF-8, or with a byte order mark in UTF-16.
pub(crate) fn read(path: &Path, max_bytes: usize) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= max_bytes, "it is longer than the limit of {max_bytes} bytes");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed && !text.trim().is_empty(), "it is empty, or is not Unicode text");
        Ok(text.into_owned())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
