//! The name of a committed state.

use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

/// Drawn at random each time that a store is opened.
pub type OpeningName = [u8; 12];

/// Names one committed state of a database. It is no secret.
///
/// Its text, which users keep, is the format's version, the commit's number, and the name of the opening
/// that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Each commit's number is one more than that of the one before.
    pub commit: u64,
    #[doc(hidden)]
    pub opening: OpeningName,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "state1-{}-", self.commit)?;
        self.opening.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (commit, hex) = text.strip_prefix("state1-")?.split_once('-')?;
            let is_whole = hex.len() == 24 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
            let name = u128::from_str_radix(hex, 16).ok().filter(|_| is_whole)?.to_be_bytes();
            Some(Self { commit: commit.parse().ok()?, opening: *name.last_chunk()? })
        };
        parse().ok_or(
            "expected a token: state1, a number and 24 hexadecimal digits, joined by hyphens",
        )
    }
}
