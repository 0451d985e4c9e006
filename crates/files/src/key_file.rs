//! A key file is the key in hexadecimal.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sealstone_crypto::{IdKind, Key, KeyError, Zeroizing};

/// Enough for a key with a byte-order mark and line breaks, in UTF-16.
const MAX_BYTES: usize = 512;

/// The key in the file at `path`. An identity or an id is refused.
pub fn read(path: &Path) -> Result<Key> {
    let read = || {
        // With room to spare, so that no copy is left behind by growing.
        let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_BYTES));
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let (is_whole, marked) = (bytes.len() <= MAX_BYTES, encoding_rs::Encoding::for_bom(&bytes));
        if let Some((encoding, mark_bytes)) = marked {
            bytes.drain(..mark_bytes);
            bytes.retain(|&byte| byte != 0 || encoding == encoding_rs::UTF_8);
        }
        let hex = str::from_utf8(&bytes).ok().filter(|_| is_whole).ok_or(KeyError)?;
        if let Some(kind) = IdKind::of(hex.trim()) {
            bail!("it holds {}, which is public; keygen makes a key", kind.noun());
        }
        anyhow::Ok(hex.trim().parse()?)
    };
    read().with_context(|| format!("cannot read the key file {}", path.display()))
}

/// Fails if the file, under which new data is to be encrypted, is named as an identity or an id is.
/// One of those that is stored without its prefix cannot be told from a key by its contents.
pub fn check_name(path: &Path) -> Result<()> {
    let is_public = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        ["id", "identity", "pub"].iter().any(|public| extension.eq_ignore_ascii_case(public))
    };
    ensure!(
        !is_public(path) && !path.canonicalize().is_ok_and(|target| is_public(&target)),
        "by its name, {} holds an identity or an id, which is public; if it is a key, rename it",
        path.display()
    );
    Ok(())
}

/// Makes a file that only its owner can read, unless anything has that name.
pub fn create(path: &Path, key: &Key) -> Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let created = options.write(true).create_new(true).open(path).and_then(|mut file| {
        let written = writeln!(file, "{}", *key.to_hex()).and_then(|()| file.sync_all());
        written.inspect_err(|_| _ = fs::remove_file(path))
    });
    let explain = |error: std::io::Error| match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("it exists, and a key is never overwritten"),
        _ => error.into(),
    };
    created.map_err(explain).with_context(|| format!("cannot write {}", path.display()))
}
