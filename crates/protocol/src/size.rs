//! Amounts of memory, as people write them.

use alloc::format;
use core::fmt;
use core::str::FromStr;

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// A number of bytes, for the flags and messages of the host and of `xtask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = &'static str;

    /// `K`, `KB` and `KiB` all mean 1,024 bytes, and so on up.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size such as 512MiB or 1.5G";
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = text[number.len()..].to_ascii_uppercase();
        let is_unit = |name: &&str| {
            let prefix = name.trim_end_matches(['i', 'B']);
            [prefix, &format!("{prefix}B"), &name.to_ascii_uppercase()].contains(&unit.as_str())
        };
        let power = UNITS.iter().position(is_unit).ok_or(EXPECTED)?;
        let number: f64 = number.trim().parse().map_err(|_| EXPECTED)?;
        let bytes = number * (1_u64 << (10 * power)) as f64;
        if !(0.0..=(1_u64 << 46) as f64).contains(&bytes) {
            return Err("a size must be between 0 and 64TiB");
        }
        Ok(Self(bytes as usize))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
        let tenths = (self.0 as f64 / (1_u64 << (10 * power)) as f64 * 10.0 + 0.5) as u64;
        write!(f, "{} {}", tenths as f64 / 10.0, UNITS[power])
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;

    use super::*;

    #[test]
    fn sizes_are_read_and_written() {
        for (text, bytes, shown) in [
            ("100", 100, "100 B"),
            ("4k", 4096, "4 KiB"),
            ("90 MB", 90 << 20, "90 MiB"),
            ("1.5GiB", 3 << 29, "1.5 GiB"),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(Size(bytes).to_string(), shown);
        }
        for text in ["", "G", "-1", "1X", "nan", "1e99", "1iB", "1 1"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
