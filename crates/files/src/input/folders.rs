//! The tables of a folder, and the parts of a table.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use glob::{MatchOptions, Pattern};
use sealstone_parquet::MAX_PARTS;

const EXTENSIONS: [&str; 5] = [".csv", ".tsv", ".psv", ".tbl", ".parquet"];
const COMPRESSIONS: [&str; 3] = [".gz", ".zst", ".zstd"];
/// Folders in which a table's log says which of its files count, and the formats that have them.
const LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];
/// Links can make folders endless.
const MAX_DEPTH: usize = 40;
const MAX_ENTRIES: usize = 100 * MAX_PARTS;
const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One file of a table.
#[derive(Clone, PartialEq, Eq)]
pub struct PartPath {
    /// Where it is.
    pub path: PathBuf,
    /// Its path within the table, with `/` after each folder.
    pub within: String,
}

/// Whether `name` is that of a hidden file, a marker such as Spark's `_SUCCESS`, or a lock file of Excel.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '~']) || (name.starts_with('_') && !name.contains('='))
}

/// What is in `folder` and not hidden, in order.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let all = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let shown = all.iter().filter(|entry| !is_hidden(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<_> = shown.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

/// Whether `path` is a folder with anything in it that is not hidden.
pub fn has_entries(path: &Path) -> bool {
    entries(path).is_ok_and(|all| !all.is_empty())
}

/// The pattern that `path` is, if it has a wildcard and no file has that very name.
fn as_pattern(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists())
}

/// Fails unless `path` names something: a file, a folder, a pattern, or `-` for standard input.
pub fn check_exists(path: &Path) -> Result<()> {
    if path != Path::new("-") && as_pattern(path).is_none() {
        fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(())
}

/// Whether a file at `file`, which need not exist, would be found by the pattern `table`.
pub(crate) fn would_match(table: &Path, file: &Path) -> bool {
    let Some(text) = as_pattern(table) else { return false };
    let fixed = PathBuf::from_iter(
        table.iter().take_while(|name| !name.to_string_lossy().contains(['*', '?', '['])),
    );
    let root = Path::new(".").join(&fixed).canonicalize().unwrap_or_default();
    let (Ok(pattern), Ok(below)) = (Pattern::new(text), file.strip_prefix(root)) else {
        return false;
    };
    pattern.matches_path_with(&fixed.join(below), AS_IN_A_SHELL)
}

/// The files of the table at `path`, of which there is at least one. Within a folder or a pattern, those
/// without any bytes are left out.
pub fn parts(path: &Path) -> Result<Vec<PartPath>> {
    let mut walk = Walk::default();
    if let Some(pattern) = as_pattern(path) {
        // The folders above the first wildcard belong to the table if they are like `year=2024`.
        let is_outside =
            |name: &&std::ffi::OsStr| !name.to_string_lossy().contains(['*', '?', '[', '=']);
        let outside = path.iter().take_while(is_outside).filter(|&name| name != ".").count();
        for found in glob::glob_with(pattern, AS_IN_A_SHELL)
            .with_context(|| format!("cannot read {pattern}"))?
        {
            let found = found?;
            let names = found
                .iter()
                .filter(|&name| name != ".")
                .skip(outside)
                .map(|name| name.to_string_lossy());
            let names = Vec::from_iter(names);
            // After `**`, the files of a folder are found by themselves.
            let is_redundant = found.is_dir() && pattern.contains("**");
            if !is_redundant && !names.iter().any(|name| is_hidden(name)) {
                found.ancestors().skip(1).take(names.len()).try_for_each(refuse_logged)?;
                walk.visit(&found, names.join("/"))?;
            }
        }
        ensure!(!walk.parts.is_empty(), "no file with any bytes matches {pattern}");
    } else if path.is_dir() {
        walk.visit(path, String::new())?;
        ensure!(!walk.parts.is_empty(), "the folder {} is empty", path.display());
    } else {
        let within = path.file_name().unwrap_or_default().to_string_lossy().into();
        walk.parts.push(PartPath { path: path.into(), within });
    }
    Ok(walk.parts)
}

#[derive(Default)]
struct Walk {
    parts: Vec<PartPath>,
    entries: usize,
}

impl Walk {
    /// Adds a file, or the files of a folder and of the `key=value` folders in it.
    fn visit(&mut self, path: &Path, within: String) -> Result<()> {
        self.entries += 1;
        ensure!(
            self.entries <= MAX_ENTRIES && within.matches('/').count() <= MAX_DEPTH,
            "{} is among too many files or folders",
            path.display()
        );
        let about = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        if !about.is_dir() {
            if about.len() > 0 || !about.is_file() {
                self.parts.push(PartPath { path: path.into(), within });
            }
            return Ok(());
        }
        refuse_logged(path)?;
        for entry in entries(path)? {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            ensure!(
                name.contains('=') || !entry.is_dir(),
                "{} is a folder, and is not named like year=2024; \
                 to read such folders too, give a pattern such as '{}'",
                entry.display(),
                path.join("**/*.parquet").display()
            );
            self.visit(
                &entry,
                if within.is_empty() { name.into() } else { format!("{within}/{name}") },
            )?;
        }
        Ok(())
    }
}

/// The files of such a table include those of rows that have been deleted.
fn refuse_logged(folder: &Path) -> Result<()> {
    match LOGS.iter().find(|(log, _)| folder.join(log).is_dir()) {
        Some((_, format)) => bail!(
            "{} is a {format} table, whose log says which files count; export it as plain Parquet",
            folder.display()
        ),
        None => Ok(()),
    }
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

/// Whether it is a folder of parts, or has the name of a Parquet file.
pub fn can_be_encrypted(table: &Path) -> bool {
    table.is_dir() || table.extension().is_some_and(|end| end.eq_ignore_ascii_case("parquet"))
}

fn without<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, extension) = name.split_at(name.rfind('.')?);
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(stem)
}
