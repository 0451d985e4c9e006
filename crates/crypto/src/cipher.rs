//! AES under a key of any of its lengths.

use alloc::boxed::Box;

use aes_gcm::aead::consts::U12;
use aes_gcm::aes::cipher::{InnerIvInit, StreamCipher};
use aes_gcm::aes::{Aes128, Aes192, Aes256};
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use ctr::CtrCore;
use ctr::flavors::Ctr32BE;
use subtle::ConstantTimeEq;

use crate::Key;

/// The length of a nonce.
pub const NONCE_BYTES: usize = 12;
/// The length of a tag.
pub const TAG_BYTES: usize = 16;

type Nonce = [u8; NONCE_BYTES];
type Tag = [u8; TAG_BYTES];

/// The key is wrong, or something has been altered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key is wrong, or the data has been altered")]
pub struct Forged;

/// An expanded key, which is wiped when it is dropped.
///
/// ```
/// use sealstone_crypto::{Cipher, Key};
///
/// let (cipher, mut text) = (Cipher::new(&Key::new(&[7; 24]).unwrap()), *b"secret");
/// let tag = cipher.seal(&[0; 12], b"page 1", &mut text);
/// assert!(cipher.open(&[0; 12], b"page 2", &mut text.clone(), &tag).is_err());
/// assert!(cipher.open(&[0; 12], b"page 1", &mut text, &tag).is_ok() && text == *b"secret");
/// ```
pub struct Cipher(Box<Expanded>);

enum Expanded {
    Short(Aes128, AesGcm<Aes128, U12>),
    Middle(Aes192, AesGcm<Aes192, U12>),
    Long(Aes256, AesGcm<Aes256, U12>),
}

macro_rules! with_modes {
    ($cipher:expr, $block:pat, $gcm:pat => $body:expr) => {
        match &*$cipher.0 {
            Expanded::Short($block, $gcm) => $body,
            Expanded::Middle($block, $gcm) => $body,
            Expanded::Long($block, $gcm) => $body,
        }
    };
}

impl Cipher {
    /// Expands `key`.
    pub fn new(key: &Key) -> Self {
        fn expand<T: KeyInit>(key: &Key) -> T {
            T::new_from_slice(key.bytes()).expect("the length has been matched")
        }
        Self(Box::new(match key.bytes().len() {
            16 => Expanded::Short(expand(key), expand(key)),
            24 => Expanded::Middle(expand(key), expand(key)),
            _ => Expanded::Long(expand(key), expand(key)),
        }))
    }

    /// Encrypts `text` with GCM. No `nonce` may be used twice with one key.
    ///
    /// # Panics
    ///
    /// If `text` is longer than GCM's 64 GiB.
    pub fn seal(&self, nonce: &Nonce, context: &[u8], text: &mut [u8]) -> Tag {
        with_modes!(self, _, gcm => gcm.encrypt_inout_detached(nonce.into(), context, text.into()))
            .expect("the text is not too long")
            .into()
    }

    /// Decrypts `text` with GCM.
    pub fn open(
        &self,
        nonce: &Nonce,
        context: &[u8],
        text: &mut [u8],
        tag: &Tag,
    ) -> Result<(), Forged> {
        with_modes!(self, _, gcm => {
            gcm.decrypt_inout_detached(nonce.into(), context, text.into(), tag.into())
        })
        .map_err(|_| Forged)
    }

    /// Checks that `tag` is that of the encryption of `text`, which is left as it was.
    pub fn verify_plain(
        &self,
        nonce: &Nonce,
        context: &[u8],
        text: &mut [u8],
        tag: &Tag,
    ) -> Result<(), Forged> {
        let expected = self.seal(nonce, context, text);
        self.open(nonce, context, text, &expected)?;
        bool::from(expected.ct_eq(tag)).then_some(()).ok_or(Forged)
    }

    /// Encrypts or decrypts `text` with CTR, counting from 1. **Nothing is authenticated.**
    ///
    /// # Panics
    ///
    /// If `text` is longer than 64 GiB.
    pub fn apply_keystream(&self, nonce: &Nonce, text: &mut [u8]) {
        let mut start = [0; 16];
        start[..NONCE_BYTES].copy_from_slice(nonce);
        start[15] = 1;
        with_modes!(self, block, _ => {
            let core = CtrCore::<_, Ctr32BE>::inner_iv_init(block, &start.into());
            ctr::Ctr32BE::from_core(core).apply_keystream(text);
        });
    }
}
