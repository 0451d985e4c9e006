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

/// What can stand before or after an amount.
pub(in crate::input) const UNITS: [char; 5] = ['$', '€', '£', '¥', '%'];

pub(in crate::input) fn is_number(text: &str) -> bool {
    [Point::Dot, Point::Comma].into_iter().any(|point| Number::parse(text, point).is_some())
}

/// A float that is written as a word, such as `NaN` or `-inf`.
pub(in crate::input) fn float_word(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|_| !text.bytes().any(|byte| byte.is_ascii_digit()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::input) enum Sign {
    None,
    Plus,
    Minus,
    /// As in `−5`, with the character that is meant for it.
    Typographic,
    /// As in `(5)` or `5-`.
    Accounting,
}

pub(in crate::input) struct Number<'a> {
    pub(in crate::input) sign: Sign,
    /// With any separators of thousands.
    pub(in crate::input) whole: &'a str,
    pub(in crate::input) fraction: &'a str,
    pub(in crate::input) exponent: Option<i16>,
    /// Its position among [`UNITS`].
    pub(in crate::input) unit: Option<usize>,
    pub(in crate::input) is_grouped: bool,
    /// Whether it is written as an identifier might be: `007`, `+49`, `12.` or `1e5`.
    pub(in crate::input) may_be_code: bool,
}

/// `text` without a unit at either end, which is put in `unit` unless one is there.
#[inline]
fn without_unit<'a>(text: &'a str, unit: &mut Option<usize>) -> &'a str {
    if matches!(text.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'9' | b'-', .., b'0'..=b'9'])
        || unit.is_some()
    {
        return text;
    }
    let strip = |own| text.strip_prefix(own).or_else(|| text.strip_suffix(own));
    *unit = UNITS.into_iter().position(|own| strip(own).is_some());
    unit.and_then(|at| strip(UNITS[at])).map_or(text, str::trim)
}

impl<'a> Number<'a> {
    pub(in crate::input) fn parse(text: &'a str, point: Point) -> Option<Self> {
        let mut unit = None;
        let text = without_unit(text.trim(), &mut unit);
        let (sign, text) = match text.as_bytes() {
            [b'-', ..] => (Sign::Minus, &text[1..]),
            [b'+', ..] => (Sign::Plus, &text[1..]),
            [b'(', .., b')'] => (Sign::Accounting, &text[1..text.len() - 1]),
            [.., b'-'] => (Sign::Accounting, &text[..text.len() - 1]),
            _ => {
                text.strip_prefix('−').map_or((Sign::None, text), |rest| (Sign::Typographic, rest))
            }
        };
        let text = without_unit(text, &mut unit);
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
            sign,
            unit,
            whole,
            fraction,
            exponent: exponent.map(str::parse).transpose().ok()?,
            is_grouped,
            may_be_code: (whole.len() > 1 && whole.starts_with('0'))
                || (fraction.is_empty() && (sign == Sign::Plus || exponent.is_some_and(is_digits)))
                || ends_in_mark,
        })
    }

    fn is_negative(&self) -> bool {
        !matches!(self.sign, Sign::None | Sign::Plus)
    }

    pub(in crate::input) fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.whole.bytes().filter(u8::is_ascii_digit).chain(self.fraction.bytes())
    }

    /// The digits before the point and after it, once the exponent has moved it.
    pub(in crate::input) fn extent(&self) -> [usize; 2] {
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
            .saturating_add((is_inexact && round_up != self.is_negative()).into());
        let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
        if self.is_negative() { -magnitude } else { magnitude }
    }

    /// The number times 10^`scale`, if that is whole.
    pub(in crate::input) fn exactly(&self, scale: i8) -> Option<i128> {
        let down = self.scaled(scale, false);
        (self.extent()[1] <= scale as usize || down == self.scaled(scale, true)).then_some(down)
    }

    /// `None` if it is beyond all floats.
    pub(in crate::input) fn nearest_float(&self) -> Option<f64> {
        let digits: String = self.digits().map(char::from).collect();
        let exponent = isize::from(self.exponent.unwrap_or(0)) - self.fraction.len() as isize;
        let magnitude: f64 = format!("{digits}e{exponent}").parse().ok()?;
        magnitude.is_finite().then_some(if self.is_negative() { -magnitude } else { magnitude })
    }
}

/// The nearest float to `text`, unless it is no number or beyond all floats.
#[inline]
pub(in crate::input) fn float(text: &str, point: Point) -> Option<f64> {
    let usual =
        (point == Point::Dot).then(|| text.parse().ok().filter(|value: &f64| value.is_finite()));
    usual
        .flatten()
        .or_else(|| float_word(text))
        .or_else(|| Number::parse(text, point)?.nearest_float())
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
            ("-$1,200.50", 2, -120_050, -120_050),
            ("12 %", 0, 12, 12),
            ("1e99", 0, i128::MAX, i128::MAX),
        ] {
            let number = Number::parse(text, Point::Dot).unwrap();
            assert_eq!([false, true].map(|up| number.scaled(scale, up)), [down, up], "{text}");
        }
        for text in [
            "",
            "-",
            ".",
            "1,5",
            "0,125",
            "1234,567",
            "1,234 567",
            "1.2.3",
            "e5",
            "1e",
            "--1",
            "$",
            "$1%",
        ] {
            assert!(Number::parse(text, Point::Dot).is_none(), "{text}");
        }
    }
}
