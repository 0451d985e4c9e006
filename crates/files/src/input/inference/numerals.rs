//! How the numbers of a column are written.

use sealstone_protocol::sql::MAX_DIGITS;

use super::format::{Format, NARROW_DIGITS};
use super::rules::Rules;
use crate::input::parsing::number::{self, Number, Point, Sign, UNITS};

/// Numbers with more places were most likely floats when they were written.
const MAX_USUAL_PLACES: usize = 9;
/// No writer of floats needs more digits.
const MAX_FLOAT_DIGITS: usize = 17;

/// What can be true of a number as it is written. Each of [`UNITS`] is a trait too, after these.
#[derive(Clone, Copy)]
pub(super) enum Trait {
    /// `12`
    NoFraction,
    /// `12.0`
    PointZero,
    /// `12.50`
    TrailingZero,
    /// `.5`
    NoWhole,
    /// `1.5e-7`
    Exponent,
    /// `NaN`
    Word,
    /// `1,234` or `1 234`
    Grouped,
    /// `1 234`
    Spaced,
    /// `1234` or `1,234`
    LongAndUnspaced,
    /// `1234`
    LongAndUngrouped,
    /// `-5`
    Minus,
    /// `−5`, `(5)` or `5-`
    OtherMinus,
    /// `+5`
    Plus,
    /// `007`, `+49`, `12.` or `1e5`
    Code,
    /// It is a number beyond doubt. `Nan` alone may be a name, and `(555)` alone a code.
    Proof,
    /// It does not fit in 64 bits.
    Wide,
    /// It has more digits than the shortest that give the same float.
    NotShortest,
    /// A float would make it equal to its neighbours.
    BeyondFloat,
}

const FIRST_UNIT: usize = Trait::BeyondFloat as usize + 1;

/// What is true of any of some numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Numerals {
    traits: u32,
    /// The least and the most digits before the point, and after it.
    extents: Option<[[usize; 2]; 2]>,
}

impl Numerals {
    #[inline]
    pub(super) fn of(field: &str, point: Point) -> Option<Self> {
        let Some(number) = Number::parse(field, point) else {
            return number::float_word(field)
                .map(|_| Self { traits: 1 << Trait::Word as u32, extents: None });
        };
        let Number { sign, whole, fraction, is_grouped, .. } = number;
        let extent = number.extent();
        let is_spaced = is_grouped && whole.contains(char::is_whitespace);
        let mut traits = number.unit.map_or(0, |unit| 1 << (FIRST_UNIT + unit));
        let mut note = |own: Trait, holds: bool| traits |= u32::from(holds) << own as u32;
        note(Trait::NoFraction, fraction.is_empty());
        note(Trait::PointZero, fraction == "0");
        note(Trait::TrailingZero, fraction.len() > 1 && fraction.ends_with('0'));
        note(Trait::NoWhole, whole.is_empty());
        note(Trait::Exponent, number.exponent.is_some());
        note(Trait::Grouped, is_grouped);
        note(Trait::Spaced, is_spaced);
        note(Trait::LongAndUnspaced, extent[0] > 3 && !is_spaced);
        note(Trait::LongAndUngrouped, extent[0] > 3 && !is_grouped);
        note(Trait::Minus, sign == Sign::Minus);
        note(Trait::OtherMinus, matches!(sign, Sign::Typographic | Sign::Accounting));
        note(Trait::Plus, sign == Sign::Plus);
        note(Trait::Code, number.may_be_code);
        note(Trait::Proof, sign != Sign::Accounting || !fraction.is_empty());
        if extent[0] + extent[1] > f64::DIGITS as usize {
            note(
                Trait::Wide,
                extent[0] > NARROW_DIGITS.into() && i64::try_from(number.scaled(0, false)).is_err(),
            );
            let (is_shortest, is_kept) = as_float(field, &number, point);
            note(Trait::NotShortest, !is_shortest);
            note(Trait::BeyondFloat, !is_kept);
        }
        Some(Self { traits, extents: Some(extent.map(|digits| [digits; 2])) })
    }

    #[inline]
    pub(super) fn and(self, other: Self) -> Self {
        let widen = |a: [[usize; 2]; 2], b: [[usize; 2]; 2]| {
            [0, 1].map(|part| [a[part][0].min(b[part][0]), a[part][1].max(b[part][1])])
        };
        let extents = self.extents.into_iter().chain(other.extents).reduce(widen);
        Self { traits: self.traits | other.traits, extents }
    }

    pub(super) fn has(self, own: Trait) -> bool {
        self.traits >> own as u32 & 1 == 1
    }

    /// How many different [`UNITS`] they have.
    pub(super) fn units(self) -> u32 {
        const { assert!(FIRST_UNIT + UNITS.len() <= u32::BITS as usize) };
        (self.traits >> FIRST_UNIT).count_ones()
    }

    /// Whether one is written as an identifier might be, or has a unit.
    pub(super) fn is_peculiar(self) -> bool {
        self.has(Trait::Code) || self.units() > 0
    }

    /// The most digits after the point.
    pub(super) fn places(self) -> usize {
        self.extents.unwrap_or_default()[1][1]
    }

    /// Whether SQL's `CAST` reads them all.
    pub(super) fn are_castable(self, point: Point) -> bool {
        let has_commas = point == Point::Comma && self.places() > 0;
        !has_commas
            && !self.has(Trait::Grouped)
            && !self.has(Trait::OtherMinus)
            && self.units() == 0
    }

    /// Whether one number may be written in two ways among them. No one formatter does that.
    pub(super) fn are_irregular(self) -> bool {
        use Trait::*;
        let [_, [least, most]] = self.extents.unwrap_or_default();
        let both = |one, other| self.has(one) && self.has(other);
        (least < most && (self.has(TrailingZero) || both(PointZero, NoFraction)))
            || both(Grouped, LongAndUngrouped)
            || both(Spaced, LongAndUnspaced)
            || both(Minus, OtherMinus)
            || [NoWhole, Plus, Exponent].into_iter().any(|own| self.has(own))
            || (self.has(NotShortest) && self.are_floats())
    }

    /// Whether they may be identifiers, which reading them as numbers would alter. So may long whole
    /// numbers in groups, such as `12.345.678` and `552 100 554`, unless `--decimal`, their
    /// file or their different lengths speak for thousands.
    pub(super) fn may_be_codes(self, point: Point, rules: &Rules) -> bool {
        let has_dots = self.has(Trait::Grouped) && point == Point::Comma;
        let is_patterned = match self.extents {
            Some([[least, most], [0, 0]]) if most > 6 && rules.point.is_none() => {
                (has_dots && !rules.hints.has_semicolons)
                    || (least == most && (has_dots || self.has(Trait::Spaced)))
            }
            _ => false,
        };
        self.has(Trait::Code) || !self.has(Trait::Proof) || is_patterned
    }

    fn are_floats(self) -> bool {
        let look_so =
            self.has(Trait::Exponent) || self.has(Trait::Word) || self.places() > MAX_USUAL_PLACES;
        look_so && !self.has(Trait::BeyondFloat)
    }

    /// Integers or decimals if they are written like those, and otherwise floats. `None` if no type
    /// keeps all their digits.
    pub(super) fn format(self, point: Point) -> Option<Format> {
        match self.decimal(point) {
            _ if self.are_floats() => Some(Format::Float(point)),
            Some(_) if self.places() == 0 && !self.has(Trait::Wide) => Some(Format::Integer(point)),
            decimal => decimal,
        }
    }

    /// The decimal type that holds them, if one does.
    pub(super) fn decimal(self, point: Point) -> Option<Format> {
        let [[_, whole], [_, places]] = self.extents.unwrap_or_default();
        let digits =
            [NARROW_DIGITS, MAX_DIGITS].into_iter().find(|&digits| whole + places <= digits.into());
        let digits = digits.filter(|_| !self.has(Trait::Word))?;
        Some(Format::Decimal { point, digits, places: places as u8 })
    }
}

/// Whether a long `number` has the shortest digits of its float, and whether that float stands for it.
fn as_float(field: &str, number: &Number<'_>, point: Point) -> (bool, bool) {
    if number.fraction.is_empty() && number.exponent.is_none() {
        return (true, number.scaled(0, false).abs() < 1 << f64::MANTISSA_DIGITS);
    }
    let Some(float) = number::float(field, point) else { return (false, false) };
    let all = String::from_iter(number.digits().map(char::from));
    let digits = all.trim_matches('0');
    let is_kept = digits.len() <= MAX_FLOAT_DIGITS && (float != 0.0 || digits.is_empty());
    let is_shortest = digits.len() <= f64::DIGITS as usize || {
        let shortest = format!("{float:e}");
        shortest
            .bytes()
            .take_while(|&byte| byte != b'e')
            .filter(u8::is_ascii_digit)
            .eq(digits.bytes())
    };
    (is_shortest, is_kept)
}
