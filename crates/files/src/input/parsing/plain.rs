//! Numbers as programs write them, which most are, and which one loop reads.

use std::str::FromStr;

/// As many digits as any type of number keeps.
const MAX_DIGITS: usize = f64::DIGITS as usize;

/// A number like `-12.50`.
#[derive(Clone, Copy)]
pub(in crate::input) struct PlainNumber {
    /// Its digits, without the point.
    magnitude: i64,
    is_negative: bool,
    whole_digits: usize,
    places: usize,
    starts_with_zero: bool,
}

impl PlainNumber {
    /// The number of different [patterns](Self::pattern).
    pub(in crate::input) const PATTERNS: usize = 8 * (MAX_DIGITS + 1) * (MAX_DIGITS + 1);

    #[inline]
    pub(in crate::input) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        if !(1..=MAX_DIGITS).contains(&unsigned.len()) {
            return None;
        }
        let (mut magnitude, mut point) = (0, None);
        for (at, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => magnitude = 10 * magnitude + i64::from(byte - b'0'),
                b'.' if point.is_none() && at > 0 && at + 1 < unsigned.len() => point = Some(at),
                _ => return None,
            }
        }
        Some(Self {
            magnitude,
            is_negative: unsigned.len() < text.len(),
            whole_digits: point.unwrap_or(unsigned.len()),
            places: point.map_or(0, |at| unsigned.len() - at - 1),
            starts_with_zero: unsigned[0] == b'0',
        })
    }

    /// Two numbers of one pattern say the same about the type of their column.
    #[inline]
    pub(in crate::input) fn pattern(self) -> usize {
        let bits = [self.is_negative, self.starts_with_zero, self.magnitude % 10 == 0];
        let lengths = self.whole_digits * (MAX_DIGITS + 1) + self.places;
        bits.into_iter().fold(lengths, |pattern, bit| 2 * pattern + usize::from(bit))
    }

    /// The number times 10^`scale`, if that is whole and has 64 bits.
    #[inline]
    pub(in crate::input) fn exactly(self, scale: u8) -> Option<i64> {
        let factor = 10_i64.checked_pow(u32::from(scale).checked_sub(self.places as u32)?)?;
        self.magnitude.checked_mul(if self.is_negative { -factor } else { factor })
    }
}

/// An integer that is written as it would be printed.
#[inline]
pub(in crate::input) fn plain_integer<T: TryFrom<u64> + FromStr>(text: &str) -> Option<T> {
    match text.as_bytes() {
        digits @ ([b'0'] | [b'1'..=b'9', ..]) if digits.len() < 20 => {
            let append = |sum: u64, digit: &u8| {
                digit.is_ascii_digit().then(|| 10 * sum + u64::from(digit - b'0'))
            };
            digits.iter().try_fold(0, append)?.try_into().ok()
        }
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => text.parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::input::parsing::number::{Number, Point};

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_agrees_with_the_general_parser(text in "-?[0-9]{0,9}[.-]?[0-9]{0,7}", scale in 0..12_u8) {
            let general = Number::parse(&text, Point::Dot).and_then(|number| number.exactly(scale as i8));
            if let Some(plain) = PlainNumber::parse(&text) {
                prop_assert!(plain.pattern() < PlainNumber::PATTERNS);
                prop_assert!(plain.exactly(scale).is_none_or(|cell| general == Some(cell.into())));
                prop_assert!(plain.exactly(plain.places as u8).is_some());
            }
        }
    }
}
