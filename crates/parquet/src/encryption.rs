//! Parquet's modular encryption. Each module is bound to its file, kind and place.

use alloc::vec::Vec;

use sealstone_crypto::{Cipher, NONCE_BYTES, TAG_BYTES};
use sealstone_protocol::sql::Keys;

use crate::error::OrDamaged;
use crate::thrift::Value;
use crate::{Error, Result};

/// The prefix and the file's own part together. This is outside the budget.
const MAX_AAD_BYTES: usize = 512;

/// The cipher of a column that has its own key. One that has been given none may well have the footer's.
pub(crate) fn column_cipher(keys: &Keys, name: &str) -> Cipher {
    let own = keys.columns.iter().find(|(own, _)| own == name);
    Cipher::new(own.map_or(&keys.footer, |(_, key)| key))
}

/// How one file is encrypted.
pub(crate) struct Scheme {
    /// What every module's authenticated data starts with.
    aad: Vec<u8>,
    /// Whether pages are encrypted with CTR, and so are not authenticated.
    pub(crate) has_ctr_pages: bool,
}

/// What is encrypted, with its row group, column and page as far as it has those.
#[derive(Clone, Copy)]
pub(crate) enum Module {
    Footer,
    ChunkInfo([usize; 2]),
    DataPage([usize; 3]),
    DictionaryPage([usize; 2]),
    DataHeader([usize; 3]),
    DictionaryHeader([usize; 2]),
}

impl Module {
    fn parts(&self) -> (u8, &[usize], &'static str) {
        match self {
            Self::Footer => (0, &[], "its footer"),
            Self::ChunkInfo(place) => (1, place, "the column's metadata"),
            Self::DataPage(place) => (2, place, "a page"),
            Self::DictionaryPage(place) => (3, place, "a page"),
            Self::DataHeader(place) => (4, place, "a page's header"),
            Self::DictionaryHeader(place) => (5, place, "a page's header"),
        }
    }
}

impl Scheme {
    /// Reads an `EncryptionAlgorithm`.
    pub(crate) fn read(union: Value<'_, '_>, keys: Option<&Keys>) -> Result<Self> {
        let (mut algorithm, mut stored, mut unique, mut needs_prefix) = (0, None, &[][..], false);
        union.fields(|member, value| {
            algorithm = member;
            value.fields(|id, value| {
                match id {
                    1 => stored = Some(value.binary()?),
                    2 => unique = value.binary()?,
                    3 => needs_prefix = value.boolean()?,
                    _ => {}
                }
                Ok(())
            })
        })?;
        let given = keys.and_then(|keys| keys.aad_prefix.as_deref());
        if given.zip(stored).is_some_and(|(given, stored)| given != stored) {
            return Err(Error::Keys("it has another AAD prefix than the one given"));
        }
        if needs_prefix && given.is_none() && keys.is_some() {
            return Err(Error::Keys("it needs its AAD prefix, which --aad-prefix gives"));
        }
        let prefix = given.or(stored).unwrap_or_default();
        if !matches!(algorithm, 1 | 2) || prefix.len() + unique.len() > MAX_AAD_BYTES {
            return Err(Error::Unsupported(
                "an unknown cipher, or an AAD prefix of over 500 bytes",
            ));
        }
        Ok(Self { aad: [prefix, unique].concat(), has_ctr_pages: algorithm == 2 })
    }

    /// The one place where authenticated data is put together.
    fn aad(&self, module: Module) -> Result<Vec<u8>> {
        let (kind, place, name) = module.parts();
        let mut aad = [&self.aad[..], &[kind]].concat();
        for &ordinal in place {
            aad.extend(i16::try_from(ordinal).ok().or_damaged(name)?.to_le_bytes());
        }
        Ok(aad)
    }

    /// Decrypts the module at the start of `rest` in place, and leaves what follows it.
    pub(crate) fn open<'a>(
        &self,
        cipher: &Cipher,
        module: Module,
        rest: &mut &'a mut [u8],
    ) -> Result<&'a mut [u8]> {
        let name = module.parts().2;
        let len = u32::from_le_bytes(*rest.first_chunk().or_damaged(name)?) as usize;
        let sealed = &mut rest.split_off_mut(..4 + len).or_damaged(name)?[4..];
        let (nonce, text) = sealed.split_first_chunk_mut().or_damaged(name)?;
        if self.has_ctr_pages && matches!(module, Module::DataPage(_) | Module::DictionaryPage(_)) {
            cipher.apply_keystream(nonce, text);
            return Ok(text);
        }
        let (text, tag) = text.split_last_chunk_mut().or_damaged(name)?;
        cipher.open(nonce, &self.aad(module)?, text, tag).map_err(|_| Error::Forged(name))?;
        Ok(text)
    }

    /// Checks a footer that is in the clear, and followed by its signature.
    pub(crate) fn verify(&self, cipher: &Cipher, signed: &mut [u8]) -> Result<()> {
        let (rest, tag) = signed.split_last_chunk_mut::<TAG_BYTES>().or_damaged("its footer")?;
        let (text, nonce) = rest.split_last_chunk_mut::<NONCE_BYTES>().or_damaged("its footer")?;
        let aad = self.aad(Module::Footer)?;
        cipher.verify_plain(nonce, &aad, text, tag).map_err(|_| Error::Forged("its footer"))
    }
}
