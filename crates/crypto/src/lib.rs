//! Sealstone's cryptography: how the primitives of ring, RustCrypto, dalek and snow are put together.
//!
//! This crate is part of the enclave, not a stable interface.

#![no_std]

extern crate alloc;

pub mod channel;
mod cipher;
pub mod digest;
mod gcm;
mod id;
mod key;
pub mod sealed;

pub use cipher::{Cipher, Forged, NONCE_BYTES, TAG_BYTES};
pub use id::IdKind;
pub use key::{Key, KeyError, Public};
pub use zeroize::Zeroizing;

/// Overwrites a secret, in a way that the compiler keeps.
pub fn wipe(bytes: &mut [u8]) {
    zeroize::Zeroize::zeroize(bytes);
}
