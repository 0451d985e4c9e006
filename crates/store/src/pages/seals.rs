//! Protects single pages.
//!
//! Each opening of a store draws a random name, derives its write key from the owner's key and that
//! name, and numbers its writes. The number is the nonce, so none repeats under one key, even if the
//! file is put back to an earlier state.

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};
use sealstone_crypto::{Cipher, Forged, Key, NONCE_BYTES, TAG_BYTES};
use sealstone_protocol::store::OpeningName;

use crate::Protection;

/// A file has pages of many openings, and deriving a key takes as long as opening two pages.
const CACHED_KEYS: usize = 256;

/// Where one version of a page lies, and all that is needed to check it. Zeros stand for a page of
/// zeros, which lies nowhere. Numbers are little-endian, since seals are stored as they are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Seal {
    opening: OpeningName,
    slot: [u8; 4],
    version: [u8; 8],
    tag: [u8; TAG_BYTES],
}

impl Seal {
    pub(super) fn slot(&self) -> Option<u32> {
        Some(u32::from_le_bytes(self.slot)).filter(|&slot| slot != 0)
    }

    pub(super) fn set_slot(&mut self, slot: u32) {
        self.slot = slot.to_le_bytes();
    }

    fn nonce(&self) -> [u8; NONCE_BYTES] {
        let mut nonce = [0; NONCE_BYTES];
        nonce[..8].copy_from_slice(&self.version);
        nonce
    }
}

pub(super) struct Sealer {
    pub(super) key: Key,
    pub(super) protection: Protection,
    pub(super) opening: OpeningName,
    /// The number of the last write.
    version: u64,
    own: Cipher,
    /// Indexed by the first byte of the name.
    earlier: Vec<Option<(OpeningName, Cipher)>>,
}

impl Sealer {
    pub(super) fn new(key: &Key, random: &[u8; 32], protection: Protection) -> Self {
        let opening =
            *key.derive("sealstone opening", random).bytes().first_chunk().expect("it is longer");
        let earlier = (0..CACHED_KEYS).map(|_| None).collect();
        Self {
            own: cipher(key, opening),
            key: key.clone(),
            protection,
            opening,
            version: 0,
            earlier,
        }
    }

    /// Encrypts `text` if the protection is to. The seal has no slot yet.
    pub(super) fn seal_page(&mut self, text: &mut [u8]) -> Seal {
        match self.protection {
            Protection::Encrypted => self.seal(&[], text),
            Protection::IntegrityOnly => self.seal(text, &mut []),
        }
    }

    pub(super) fn open_page(&mut self, seal: &Seal, text: &mut [u8]) -> Result<(), Forged> {
        match self.protection {
            Protection::Encrypted => self.open(seal, &[], text),
            Protection::IntegrityOnly => self.open(seal, text, &mut []),
        }
    }

    pub(super) fn seal(&mut self, clear: &[u8], secret: &mut [u8]) -> Seal {
        self.version += 1;
        let seal =
            Seal { opening: self.opening, version: self.version.to_le_bytes(), ..Seal::zeroed() };
        Seal { tag: self.own.seal(&seal.nonce(), clear, secret), ..seal }
    }

    pub(super) fn open(
        &mut self,
        seal: &Seal,
        clear: &[u8],
        secret: &mut [u8],
    ) -> Result<(), Forged> {
        let cipher = match &mut self.earlier[usize::from(seal.opening[0])] {
            _ if seal.opening == self.opening => &self.own,
            Some((opening, cipher)) if *opening == seal.opening => cipher,
            other => &other.insert((seal.opening, cipher(&self.key, seal.opening))).1,
        };
        cipher.open(&seal.nonce(), clear, secret, &seal.tag)
    }
}

fn cipher(key: &Key, opening: OpeningName) -> Cipher {
    Cipher::new(&key.derive("sealstone pages 1", &opening))
}
