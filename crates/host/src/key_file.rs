//! A key file is the key in hexadecimal.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use sealstone_crypto::{Key, KeyError, Zeroizing};

/// Enough for a key with a byte-order mark and line breaks, in UTF-16.
const MAX_BYTES: usize = 512;

/// 32 bytes from the system's generator.
pub(crate) fn random_bytes() -> Result<Zeroizing<[u8; 32]>> {
    let mut bytes = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *bytes)
        .map_err(|error| anyhow!("the system gives no randomness: {error}"))?;
    Ok(bytes)
}

pub(crate) fn read(path: &Path) -> Result<Key> {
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
        anyhow::Ok(hex.trim().parse()?)
    };
    read().with_context(|| format!("cannot read the key file {}", path.display()))
}

/// Makes a file that only its owner can read, unless anything has that name.
pub(crate) fn create(path: &Path, key: &Key) -> Result<()> {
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

/// Fails if `output` would replace one of `keys`.
pub(crate) fn spare<'a>(
    output: Option<&Path>,
    keys: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let Some(output) = output.and_then(|output| output.canonicalize().ok()) else { return Ok(()) };
    match keys.into_iter().find(|key| key.canonicalize().is_ok_and(|key| key == output)) {
        Some(key) => Err(anyhow!("{} is a key file, which is never overwritten", key.display())),
        None => Ok(()),
    }
}
