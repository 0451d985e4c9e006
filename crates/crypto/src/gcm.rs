//! AES-GCM, from the fastest library that has each length of key.

use core::mem::{MaybeUninit, needs_drop};

use aes_gcm::aead::consts::U12;
use aes_gcm::aes::Aes192;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use ring::aead::{self, AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, UnboundKey};
use zeroize::zeroize_flat_type;

use crate::cipher::{Nonce, Tag};
use crate::{Forged, Key};

/// An expanded key, which is wiped when it is dropped.
pub(crate) enum Gcm {
    /// ring encrypts and hashes in one pass over wide vectors, where RustCrypto takes two.
    Ring(RingKey),
    /// ring has no AES-192.
    Aes192(AesGcm<Aes192, U12>),
}

impl Gcm {
    pub(crate) fn new(key: &Key) -> Self {
        const MATCHED: &str = "the length has been matched";
        let algorithm = match key.bytes().len() {
            16 => &AES_128_GCM,
            24 => return Self::Aes192(AesGcm::new_from_slice(key.bytes()).expect(MATCHED)),
            _ => &AES_256_GCM,
        };
        let key = UnboundKey::new(algorithm, key.bytes()).expect(MATCHED);
        Self::Ring(RingKey(MaybeUninit::new(LessSafeKey::new(key))))
    }

    pub(crate) fn seal(&self, nonce: &Nonce, context: &[u8], text: &mut [u8]) -> Tag {
        const FITS: &str = "the text is not too long";
        match self {
            Self::Ring(key) => {
                let nonce = aead::Nonce::assume_unique_for_key(*nonce);
                let tag = key.get().seal_in_place_separate_tag(nonce, Aad::from(context), text);
                tag.expect(FITS).as_ref().try_into().expect("GCM's tags have one length")
            }
            Self::Aes192(key) => {
                key.encrypt_inout_detached(nonce.into(), context, text.into()).expect(FITS).into()
            }
        }
    }

    pub(crate) fn open(
        &self,
        nonce: &Nonce,
        context: &[u8],
        text: &mut [u8],
        tag: &Tag,
    ) -> Result<(), Forged> {
        match self {
            Self::Ring(key) => {
                let nonce = aead::Nonce::assume_unique_for_key(*nonce);
                let context = Aad::from(context);
                let opened =
                    key.get().open_in_place_separate_tag(nonce, context, (*tag).into(), text, 0..);
                opened.map(drop).map_err(|_| Forged)
            }
            Self::Aes192(key) => key
                .decrypt_inout_detached(nonce.into(), context, text.into(), tag.into())
                .map_err(|_| Forged),
        }
    }
}

/// Wipes a key of ring's, which does not do so itself. It is initialised until it is dropped.
pub(crate) struct RingKey(MaybeUninit<LessSafeKey>);

// A key that owned memory elsewhere would leave its secrets there.
const _: () = assert!(!needs_drop::<LessSafeKey>());

impl RingKey {
    fn get(&self) -> &LessSafeKey {
        // SAFETY: it is made initialised, and only `drop` changes it.
        unsafe { self.0.assume_init_ref() }
    }
}

impl Drop for RingKey {
    fn drop(&mut self) {
        // SAFETY: any bytes are a valid `MaybeUninit`, and this one owns nothing.
        unsafe { zeroize_flat_type(&raw mut self.0) };
    }
}
