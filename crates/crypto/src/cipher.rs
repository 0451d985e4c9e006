//! AES under a key of any of its lengths.

use alloc::boxed::Box;

use aes_gcm::aes::cipher::{KeyIvInit, StreamCipher};
use aes_gcm::aes::{Aes128, Aes192, Aes256};
use ctr::Ctr32BE;
use subtle::ConstantTimeEq;

use crate::Key;
use crate::gcm::Gcm;

/// The length of a nonce.
pub const NONCE_BYTES: usize = 12;
/// The length of a tag.
pub const TAG_BYTES: usize = 16;

pub(crate) type Nonce = [u8; NONCE_BYTES];
pub(crate) type Tag = [u8; TAG_BYTES];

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
pub struct Cipher {
    gcm: Box<Gcm>,
    /// For CTR, which is so rare that each use expands it.
    key: Key,
}

impl Cipher {
    /// Expands `key`.
    pub fn new(key: &Key) -> Self {
        Self { gcm: Box::new(Gcm::new(key)), key: key.clone() }
    }

    /// Encrypts `text` with GCM. No `nonce` may be used twice with one key.
    ///
    /// # Panics
    ///
    /// If `text` is longer than GCM's 64 GiB.
    pub fn seal(&self, nonce: &Nonce, context: &[u8], text: &mut [u8]) -> Tag {
        self.gcm.seal(nonce, context, text)
    }

    /// Decrypts `text` with GCM. After a failure it holds no plaintext, and may have been cleared.
    pub fn open(
        &self,
        nonce: &Nonce,
        context: &[u8],
        text: &mut [u8],
        tag: &Tag,
    ) -> Result<(), Forged> {
        self.gcm.open(nonce, context, text, tag)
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
        fn apply<Mode: KeyIvInit + StreamCipher>(key: &[u8], start: &[u8], text: &mut [u8]) {
            let mut mode = Mode::new_from_slices(key, start).expect("the length has been matched");
            mode.apply_keystream(text);
        }
        let mut start = [0; 16];
        start[..NONCE_BYTES].copy_from_slice(nonce);
        start[15] = 1;
        let key = self.key.bytes();
        match key.len() {
            16 => apply::<Ctr32BE<Aes128>>(key, &start, text),
            24 => apply::<Ctr32BE<Aes192>>(key, &start, text),
            _ => apply::<Ctr32BE<Aes256>>(key, &start, text),
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use aes_gcm::aead::consts::U12;
    use aes_gcm::{AeadInOut, AesGcm, KeyInit};

    use super::*;

    /// Compares with RustCrypto's GCM, at lengths on both sides of each width of vector code.
    fn check<Reference: KeyInit + AeadInOut>(key_bytes: u8) {
        let key = Key::new(&Vec::from_iter(0..key_bytes)).unwrap();
        let cipher = Cipher::new(&key);
        let reference = Reference::new_from_slice(key.bytes()).unwrap();
        let nonce = [9; NONCE_BYTES];
        for len in (0..300).chain([4096, 20_001]) {
            let plain = Vec::from_iter((0..len).map(|at| at as u8));
            let context = &plain[..len % 41];
            let (mut text, mut expected) = (plain.clone(), plain.clone());
            let tag = cipher.seal(&nonce, context, &mut text);
            let expected_tag = reference.encrypt_inout_detached(
                nonce[..].try_into().unwrap(),
                context,
                expected.as_mut_slice().into(),
            );
            assert_eq!((&text, &tag[..]), (&expected, &expected_tag.unwrap()[..]));

            assert_eq!(cipher.open(&nonce, b"another", &mut expected, &tag), Err(Forged));
            assert!(len < 16 || expected != plain);
            assert_eq!(cipher.open(&nonce, context, &mut text, &tag), Ok(()));
            assert_eq!(text, plain);

            // GCM spends the block with the count 1 on its tag.
            let mut stream = [&[0; 16], &plain[..]].concat();
            cipher.apply_keystream(&nonce, &mut stream);
            cipher.seal(&nonce, &[], &mut text);
            assert_eq!(stream[16..], text);
        }
    }

    #[test]
    fn every_length_of_key_agrees_with_another_implementation() {
        check::<AesGcm<Aes128, U12>>(16);
        check::<AesGcm<Aes192, U12>>(24);
        check::<AesGcm<Aes256, U12>>(32);
    }
}
