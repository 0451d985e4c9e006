//! One number, as people write it.

use std::str::FromStr;

/// What comes before the fraction. The other mark can then separate thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Point {
    Dot,
    Comma,
}

impl FromStr for Point {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Dot),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("expected point or comma"),
        }
    }
}

pub(in crate::input) fn is_number(text: &str) -> bool {
    [Point::Dot, Point::Comma].into_iter().any(|point| Number::parse(text, point).is_some())
}

pub(in crate::input) struct Number<'a> {
    is_negative: bool,
    /// With any separators of thousands.
    whole: &'a str,
    pub(super) fraction: &'a str,
    pub(super) exponent: Option<i16>,
    pub(in crate::input) is_grouped: bool,
    /// Whether it is written as an identifier might be: `007`, `+49`, `12.` or `1e5`.
    pub(super) may_be_code: bool,
    /// Whether it is like `(555)` or `4-`.
    pub(super) has_odd_minus: bool,
}

impl<'a> Number<'a> {
    pub(in crate::input) fn parse(text: &'a str, point: Point) -> Option<Self> {
        let text = text.trim();
        let (is_negative, is_odd, text) = match text.as_bytes() {
            [b'-', ..] => (true, false, &text[1..]),
            [b'+', ..] => (false, true, &text[1..]),
            [b'(', .., b')'] => (true, true, &text[1..text.len() - 1]),
            [.., b'-'] => (true, true, &text[..text.len() - 1]),
            _ => text.strip_prefix('−').map_or((false, false, text), |rest| (true, false, rest)),
        };
        let (mark, other) = if point == Point::Dot { (b'.', ',') } else { (b',', '.') };
        let split = |text: &'a str, at: Option<usize>| {
            at.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
        };
        let (mantissa, exponent) = split(text, text.bytes().position(|byte| byte | 0x20 == b'e'));
        let (whole, fraction) = split(mantissa, mantissa.bytes().position(|byte| byte == mark));
        let (ends_in_mark, fraction) = (fraction == Some(""), fraction.unwrap_or_default());
        let is_grouped = !is_digits(whole);
        let is_valid = is_digits(fraction)
            && whole.len() + fraction.len() > 0
            && (!is_grouped || has_thousands(whole, other));
        is_valid.then_some(Self {
            is_negative,
            whole,
            fraction,
            exponent: exponent.map(str::parse).transpose().ok()?,
            is_grouped,
            may_be_code: (whole.len() > 1 && whole.starts_with('0'))
                || (fraction.is_empty()
                    && (is_odd && !is_negative || exponent.is_some_and(is_digits)))
                || ends_in_mark,
            has_odd_minus: is_odd && is_negative && fraction.is_empty(),
        })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.whole.bytes().filter(u8::is_ascii_digit).chain(self.fraction.bytes())
    }

    /// The digits before the point and after it, once the exponent has moved it.
    pub(super) fn extent(&self) -> [usize; 2] {
        let exponent = isize::from(self.exponent.unwrap_or(0));
        let whole = self.whole.trim_start_matches('0').bytes().filter(u8::is_ascii_digit).count();
        [
            whole.saturating_add_signed(exponent),
            self.fraction.len().saturating_add_signed(-exponent),
        ]
    }

    /// The number times 10^`scale`, rounded up or down, or else the nearest that 128 bits hold.
    pub(in crate::input) fn scaled(&self, scale: i8, round_up: bool) -> i128 {
        let shift = isize::from(self.exponent.unwrap_or(0)) + isize::from(scale)
            - self.fraction.len() as isize;
        let mut digits = self.digits();
        let dropped = digits.by_ref().rev().take(shift.min(0).unsigned_abs());
        let is_inexact = dropped.fold(false, |any, digit| any | (digit != b'0'));
        let append =
            |sum: u128, digit: u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        let magnitude = (digits.fold(0, append))
            .saturating_mul(10_u128.saturating_pow(shift.max(0) as u32))
            .saturating_add((is_inexact && round_up != self.is_negative).into());
        let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
        if self.is_negative { -magnitude } else { magnitude }
    }

    /// `None` if it has more digits than a float keeps, and so would equal its neighbours.
    pub(super) fn to_float(&self) -> Option<f64> {
        let digits: String = self.digits().map(char::from).collect();
        let is_integer = self.fraction.is_empty() && self.exponent.is_none();
        let limit = if is_integer { 2_f64.powi(53) } else { f64::INFINITY };
        self.nearest_float()
            .filter(|float| digits.trim_matches('0').len() <= 17 && float.abs() < limit)
    }

    /// `None` if it is beyond all floats.
    pub(super) fn nearest_float(&self) -> Option<f64> {
        let digits: String = self.digits().map(char::from).collect();
        let exponent = isize::from(self.exponent.unwrap_or(0)) - self.fraction.len() as isize;
        let magnitude: f64 = format!("{digits}e{exponent}").parse().ok()?;
        magnitude.is_finite().then_some(if self.is_negative { -magnitude } else { magnitude })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `whole` is like `1,234,567`, or like India's `12,34,567`.
fn has_thousands(whole: &str, mark: char) -> bool {
    let is_separator = |c: &char| *c == mark || " '’\u{a0}\u{202f}\u{2009}".contains(*c);
    let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()).filter(is_separator) else {
        return false;
    };
    let mut groups = whole.split(separator);
    let (first, last) = (groups.next().unwrap_or_default(), groups.next_back().unwrap_or_default());
    let is_in =
        |len| (1..=len).contains(&first.len()) && groups.clone().all(|group| group.len() == len);
    (is_in(3) || (separator == ',' && is_in(2)))
        && last.len() == 3
        && !first.starts_with('0')
        && whole.split(separator).all(is_digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_scaled_exactly() {
        for (text, scale, down, up) in [
            ("7", 0, 7, 7),
            ("1.5", 0, 1, 2),
            ("-1.5", 0, -2, -1),
            ("+.25", 2, 25, 25),
            ("−0.001", 2, -1, 0),
            ("1e3", 1, 10_000, 10_000),
            ("25e-4", 0, 0, 1),
            ("150", -2, 1, 2),
            (" (1,234,567.50) ", 1, -12_345_675, -12_345_675),
            ("12,34,567-", 0, -1_234_567, -1_234_567),
            ("1\u{202f}234", 0, 1234, 1234),
            ("18446744073709551615.0", 0, u64::MAX.into(), u64::MAX.into()),
            ("1e99", 0, i128::MAX, i128::MAX),
        ] {
            let number = Number::parse(text, Point::Dot).unwrap();
            assert_eq!([false, true].map(|up| number.scaled(scale, up)), [down, up], "{text}");
        }
        for text in
            ["", "-", ".", "1,5", "0,125", "1234,567", "1,234 567", "1.2.3", "e5", "1e", "--1"]
        {
            assert!(Number::parse(text, Point::Dot).is_none(), "{text}");
        }
    }
}
