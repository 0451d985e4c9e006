//! Keeps an output from destroying a key, a database, or anything that its command reads.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use same_file::Handle;

use crate::input::folders;
use crate::key_file;

const DATABASE_MARKS: [&[u8; 16]; 2] = [sealstone_store::MAGIC, b"SQLite format 3\0"];

/// Fails if writing `output` would destroy a key or a database, or change one of `inputs`. Those are
/// files, folders of parts, or `-` for standard input.
pub fn check_output(output: &Path, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    let check = || {
        check_contents(output)?;
        inputs.into_iter().try_for_each(|input| check_apart(output, input.as_ref()))
    };
    check().with_context(|| format!("cannot write {}", output.display()))
}

/// Fails if `path` holds what no command replaces, whether or not the command names it elsewhere.
pub(super) fn check_contents(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut head = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut head)?;
    let is_signing_key =
        head.starts_with(b"-----BEGIN ") && memchr::memmem::find(&head, b"PRIVATE KEY").is_some();
    if is_signing_key || key_file::read(path).is_ok() {
        bail!("it is a key file, which is never overwritten");
    }
    if DATABASE_MARKS.iter().any(|mark| head.starts_with(*mark)) {
        bail!("it is a database, which is never overwritten");
    }
    Ok(())
}

fn check_apart(output: &Path, input: &Path) -> Result<()> {
    let target = resolve(output);
    let is_inside =
        input.is_dir() && target.ancestors().skip(1).any(|folder| is_same(folder, input));
    ensure!(
        !is_inside && !folders::would_match(input, &target),
        "it would become a part of the table in {}; write it to another folder",
        input.display()
    );
    // A part may be a link to elsewhere. A folder that is no table is refused when it is read.
    let parts = folders::parts(input).unwrap_or_default().into_iter().map(|part| part.path);
    let files = Vec::from_iter(parts.chain([input.to_owned()]));
    let is_folder = output.is_dir();
    let overlaps = |file: &&PathBuf| {
        is_same(output, file) || (is_folder && resolve(file).starts_with(&target))
    };
    match files.iter().find(overlaps) {
        Some(file) => bail!("this command also uses it, as {}; name another file", file.display()),
        None => Ok(()),
    }
}

/// Whether both name one file or folder, which need not exist yet.
fn is_same(path: &Path, other: &Path) -> bool {
    let handle = |path: &Path| match path.to_str() {
        Some("-") => Handle::stdin().ok(),
        // To open a pipe would wait for its writer.
        _ if path.is_file() || path.is_dir() => Handle::from_path(path).ok(),
        _ => None,
    };
    match handle(path) {
        Some(own) => handle(other) == Some(own),
        None => resolve(path) == resolve(other),
    }
}

/// The path without links, `.` and `..`, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let through_folder = || {
        let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(folder.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(through_folder).unwrap_or_else(|| path.to_owned())
}
