//! Key files, identities, and the keys of an encrypted table.
//!
//! ```
//! use sealstone::keys;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("hospital.key");
//! keys::create(&path)?;
//! assert!(keys::identity(&keys::read(&path)?)?.starts_with("identity1-"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
pub use sealstone_crypto::Zeroizing;
use sealstone_crypto::channel::Identity;
use sealstone_crypto::{IdKind, Key};
use sealstone_files::input::{KeySource, Kms};
use sealstone_files::key_file;
use sealstone_protocol::sql::Keys;
use sealstone_runtime::random_bytes;

use crate::config::key_of;
use crate::error::Error;

/// Writes a new key of 256 bits to a file that only you can read. No file is ever overwritten.
pub fn create(path: impl AsRef<Path>) -> Result<(), Error> {
    random_bytes()
        .and_then(|bytes| key_file::create(path.as_ref(), &Key::of(&bytes)))
        .map_err(Error::of_setup)
}

/// The key in such a file.
pub fn read(path: impl AsRef<Path>) -> Result<Zeroizing<Vec<u8>>, Error> {
    Ok(key_file::read(path.as_ref()).map_err(Error::of_setup)?.bytes().to_vec().into())
}

/// The same, to encrypt new data under. Fails if the file is named as an identity is, which is public.
pub fn read_to_encrypt(path: impl AsRef<Path>) -> Result<Zeroizing<Vec<u8>>, Error> {
    key_file::check_name(path.as_ref()).map_err(Error::of_setup).and_then(|()| read(path))
}

/// What others know the holder of `key` by. It is no secret.
pub fn identity(key: &[u8]) -> Result<String, Error> {
    Ok(IdKind::Identity.format(Identity::of(&key_of(key)?).public()))
}

/// What opens the files of an encrypted table.
#[derive(Clone)]
#[must_use]
pub struct TableKeys(pub(crate) KeySource);

impl TableKeys {
    /// The key of the `footer` and of most columns, and the names and keys of `columns` that have their own.
    pub fn new(footer: &[u8], columns: &[(&str, &[u8])]) -> Result<Self, Error> {
        let columns = columns.iter().map(|&(name, key)| Ok((name.into(), key_of(key)?)));
        let columns = columns.collect::<Result<_, Error>>()?;
        Ok(Self(KeySource::Shared(Keys { footer: key_of(footer)?, columns, aad_prefix: None })))
    }

    /// For files that hold their keys as Parquet's key tools wrap them. `unwrap` is given a wrapped key
    /// and the id of its master key, and asks a key management service. Anyone may have written both.
    pub fn wrapped(
        unwrap: impl Fn(&str, &str) -> Result<Zeroizing<Vec<u8>>, String> + Send + Sync + 'static,
    ) -> Self {
        let kms = Kms::of_function(move |wrapped, master| {
            Ok(key_of(&unwrap(wrapped, master).map_err(|reason| anyhow!(reason))?)?)
        });
        Self(KeySource::Wrapped(Arc::new(kms), None))
    }

    /// Demands that the files are bound to this text.
    pub fn with_aad_prefix(mut self, prefix: &[u8]) -> Self {
        let (KeySource::Shared(Keys { aad_prefix, .. }) | KeySource::Wrapped(_, aad_prefix)) =
            &mut self.0;
        *aad_prefix = Some(prefix.into());
        self
    }
}
