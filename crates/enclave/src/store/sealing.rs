//! A database's grant, sealed to this enclave and this processor.
//!
//! It is the processor's security version, a salt, the ciphertext and the tag. No other build can open
//! it, so it has no version of its own. The salt names it, and it opens only a file that has that name.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_crypto::{Cipher, NONCE_BYTES, Public, TAG_BYTES, Zeroizing, wipe};
use sealstone_protocol::store::{MAX_CLIENTS, Opening, Refused, Role, switchless};
use sealstone_store::GrantName;
use sealstone_store::sqlite::Result;

use crate::{CpuSvn, Platform};

const _: () =
    assert!(MAX_CLIENTS * size_of::<(Public, Role)>() + 1024 <= switchless::MAX_SEALED_BYTES);

/// A key that is used once.
pub(super) struct Sealer {
    /// A processor derives the keys of its earlier versions too, but only if it is told which.
    cpu_svn: CpuSvn,
    salt: [u8; 32],
    cipher: Cipher,
}

impl Sealer {
    pub(super) fn new(salt: [u8; 32], platform: &dyn Platform) -> Result<Self> {
        let sealer = platform.cpu_svn().and_then(|cpu_svn| Self::derive(cpu_svn, salt, platform));
        sealer.ok_or_else(|| Refused::because("only a signed enclave can seal"))
    }

    fn derive(cpu_svn: CpuSvn, salt: [u8; 32], platform: &dyn Platform) -> Option<Self> {
        let key = platform.sealing_key(salt, cpu_svn)?.derive("sealstone sealed grant", &salt);
        Some(Self { cpu_svn, salt, cipher: Cipher::new(&key) })
    }

    pub(super) fn name(&self) -> GrantName {
        *self.salt.first_chunk().expect("it is longer")
    }

    pub(super) fn seal(self, opening: &Opening) -> Vec<u8> {
        let mut room = Zeroizing::new(vec![0; switchless::MAX_SEALED_BYTES]);
        let text = postcard::to_slice(opening, &mut room).expect("the clients have been counted");
        let tag = self.cipher.seal(&[0; NONCE_BYTES], &[], text);
        [&self.cpu_svn[..], &self.salt, text, &tag].concat()
    }
}

pub(super) fn unseal(sealed: &mut [u8], platform: &dyn Platform) -> Result<(Opening, GrantName)> {
    let mut open = || {
        let (cpu_svn, rest) = sealed.split_first_chunk_mut()?;
        let (salt, rest) = rest.split_first_chunk_mut()?;
        let (text, tag) = rest.split_last_chunk_mut::<TAG_BYTES>()?;
        let sealer = Sealer::derive(*cpu_svn, *salt, platform)?;
        sealer.cipher.open(&[0; NONCE_BYTES], &[], text, tag).ok()?;
        let opening = postcard::from_bytes(text);
        wipe(text);
        Some((opening.ok()?, sealer.name()))
    };
    open().ok_or_else(|| {
        Refused::because(
            "it was sealed by another enclave or processor, or under later microcode, or has been altered",
        )
    })
}
