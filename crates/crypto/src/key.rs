//! Secret keys, and 32 bytes that are no secret.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use hkdf::Hkdf;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use zeroize::Zeroizing;

/// A key of 128, 192 or 256 bits, which is wiped when it is dropped.
///
/// ```
/// let key: sealstone_crypto::Key = "000102030405060708090a0b0c0d0e0f".parse()?;
/// assert_eq!(key.bytes().len(), 16);
/// assert_eq!(format!("{key:?}"), "Key(..)");
/// # Ok::<(), sealstone_crypto::KeyError>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Zeroizing<Vec<u8>>")]
pub struct Key(Zeroizing<Vec<u8>>);

/// Something is not a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a key must be 32, 48 or 64 hexadecimal digits")]
pub struct KeyError;

impl Key {
    /// The key of these 16, 24 or 32 bytes.
    pub fn new(bytes: &[u8]) -> Result<Self, KeyError> {
        Zeroizing::new(bytes.to_vec()).try_into()
    }

    /// The key of these 256 bits.
    pub fn of(bytes: &[u8; 32]) -> Self {
        Self(bytes.to_vec().into())
    }

    /// The secret itself.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The secret, as a key file has it.
    pub fn to_hex(&self) -> Zeroizing<String> {
        base16ct::lower::encode_string(&self.0).into()
    }

    /// A key of 256 bits for `purpose` alone, which reveals nothing of this one.
    #[must_use]
    pub fn derive(&self, purpose: &str, salt: &[u8]) -> Self {
        let mut derived = Zeroizing::new(alloc::vec![0; 32]);
        let extracted = Hkdf::<Sha256>::new(Some(salt), &self.0);
        extracted.expand(purpose.as_bytes(), &mut derived).expect("the length is within HKDF's");
        Self(derived)
    }

    /// A new key from this one, as a generator. This one is replaced, and then reveals no earlier key.
    pub fn draw(&mut self) -> Self {
        *self = self.derive("sealstone next", &[]);
        self.derive("sealstone fresh", &[])
    }
}

impl TryFrom<Zeroizing<Vec<u8>>> for Key {
    type Error = KeyError;

    fn try_from(bytes: Zeroizing<Vec<u8>>) -> Result<Self, KeyError> {
        matches!(bytes.len(), 16 | 24 | 32).then_some(Self(bytes)).ok_or(KeyError)
    }
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(hex: &str) -> Result<Self, KeyError> {
        let mut bytes = Zeroizing::new([0; 32]);
        Self::new(base16ct::mixed::decode(hex, &mut *bytes).map_err(|_| KeyError)?)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// A public key or a digest, which is written in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Public(pub [u8; 32]);

impl fmt::Display for Public {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", base16ct::HexDisplay(&self.0))
    }
}

impl FromStr for Public {
    type Err = &'static str;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        let is_whole = base16ct::mixed::decode(hex, &mut bytes).is_ok_and(|all| all.len() == 32);
        is_whole.then_some(Self(bytes)).ok_or("expected 64 hexadecimal digits")
    }
}
