//! The tables of a folder, and the parts of a table.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const EXTENSIONS: [&str; 5] = [".csv", ".tsv", ".psv", ".tbl", ".parquet"];
const COMPRESSIONS: [&str; 3] = [".gz", ".zst", ".zstd"];

/// What is in `folder`, in order, without hidden files, markers such as Spark's `_SUCCESS`, and the
/// lock files of Excel.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let all = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let shown = all
        .iter()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_', '~']));
    let mut paths: Vec<_> = shown.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

/// The files of the table at `path`, of which there is at least one.
pub fn parts(path: &Path) -> Result<Vec<PathBuf>> {
    let parts = if path.is_dir() { entries(path)? } else { vec![path.into()] };
    ensure!(!parts.is_empty(), "the folder {} is empty", path.display());
    for part in &parts {
        ensure!(
            !part.is_dir(),
            "{} is a folder, but the parts of a table must be files",
            part.display()
        );
    }
    Ok(parts)
}

/// The name and the path of each table in `folder`, of which there is at least one.
pub fn tables(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let table = |path: PathBuf| {
        let name = path.file_name()?.to_string_lossy();
        let stem = without(without(&name, &COMPRESSIONS).unwrap_or(&name), &EXTENSIONS);
        Some((stem.or(path.is_dir().then_some(&name))?.to_owned(), path.clone()))
    };
    let tables: Vec<_> = entries(folder)?.into_iter().filter_map(table).collect();
    let extensions = EXTENSIONS.join(", ");
    ensure!(
        !tables.is_empty(),
        "{} has no folder, and no file ending in {extensions}",
        folder.display()
    );
    Ok(tables)
}

fn without<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, extension) = name.split_at(name.rfind('.')?);
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(stem)
}
