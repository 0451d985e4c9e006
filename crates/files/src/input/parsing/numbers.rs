//! A column of numbers, all of which have the same decimal mark.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::types::{Decimal64Type, Decimal128Type, Float64Type, Int64Type};
use sealstone_protocol::sql::MAX_DIGITS;

use super::number::{Number, Point};
use super::{Cause, ParseError, ParseRules};
use crate::input::fields::Fields;

/// Numbers with more places were most likely floats when they were written.
const MAX_USUAL_PLACES: usize = 9;
/// The digits that always fit in 64 bits.
const NARROW_DIGITS: usize = 18;

/// What the rest of a file says of its decimal mark.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::input) struct LocaleHints {
    has_semicolons: bool,
    /// Whether a column can only be read with a decimal point, and one only with a comma.
    needs: [bool; 2],
}

impl LocaleHints {
    /// `cells` gives the first fields of a column.
    pub(in crate::input) fn of<'a, I: Iterator<Item = &'a str>>(
        delimiter: u8,
        columns: usize,
        cells: impl Fn(usize) -> I,
    ) -> Self {
        let fits = |column, point| {
            cells(column).all(|cell| cell.is_empty() || Number::parse(cell, point).is_some())
        };
        let needs =
            [[Point::Dot, Point::Comma], [Point::Comma, Point::Dot]].map(|[point, other]| {
                (0..columns).any(|column| fits(column, point) && !fits(column, other))
            });
        Self { has_semicolons: delimiter == b';', needs }
    }

    pub(in crate::input) fn and(self, other: Self) -> Self {
        let needs = [0, 1].map(|index| self.needs[index] || other.needs[index]);
        Self { has_semicolons: self.has_semicolons || other.has_semicolons, needs }
    }

    /// The mark of a column whose numbers are all like `example`: `1.234` or `1,234`.
    fn settle(self, example: &str) -> Option<Point> {
        match self.needs {
            [true, false] => Some(Point::Dot),
            [false, true] if self.has_semicolons => Some(Point::Comma),
            [false, false] if !self.has_semicolons && !example.contains(',') => Some(Point::Dot),
            _ => None,
        }
    }
}

/// How the numbers of a column are written.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(in crate::input) struct Shape {
    /// The least and the most digits before the point, and after it.
    extents: Option<[[usize; 2]; 2]>,
    pub(in crate::input) has_exponent: bool,
    /// Such as `NaN`.
    has_word: bool,
    is_grouped: bool,
    has_spaces: bool,
    has_code: bool,
    /// Whether one is a number beyond doubt. `Nan` alone may be a name, and `(555)` alone a code.
    has_proof: bool,
}

impl Shape {
    fn of(field: &str, point: Point) -> Option<Self> {
        let Some(number) = Number::parse(field, point) else {
            return word(field).map(|_| Self { has_word: true, ..Self::default() });
        };
        Some(Self {
            extents: Some(number.extent().map(|digits| [digits; 2])),
            has_exponent: number.exponent.is_some(),
            has_word: false,
            is_grouped: number.is_grouped,
            has_code: number.may_be_code,
            has_proof: !number.has_odd_minus,
            has_spaces: number.is_grouped && field.trim().contains(' '),
        })
    }

    fn and(self, other: Self) -> Self {
        let widen = |a: [[usize; 2]; 2], b: [[usize; 2]; 2]| {
            [0, 1].map(|part| [a[part][0].min(b[part][0]), a[part][1].max(b[part][1])])
        };
        Self {
            extents: self.extents.into_iter().chain(other.extents).reduce(widen),
            has_exponent: self.has_exponent | other.has_exponent,
            has_word: self.has_word | other.has_word,
            is_grouped: self.is_grouped | other.is_grouped,
            has_spaces: self.has_spaces | other.has_spaces,
            has_code: self.has_code | other.has_code,
            has_proof: self.has_proof | other.has_proof,
        }
    }

    /// The most digits before the point, and after it.
    fn extent(self) -> [usize; 2] {
        self.extents.unwrap_or_default().map(|[_, most]| most)
    }

    /// The places of every number, if they are the same and the numbers are written out in full.
    pub(in crate::input) fn fixed_places(self) -> Option<usize> {
        let [_, [least, most]] = self.extents?;
        (least == most && !self.has_exponent && !self.has_word).then_some(most)
    }
}

/// The shape of `field`, and whether it can be had as an integer and as a float.
pub(super) fn value_class(field: &str, point: Point) -> Option<(Shape, [bool; 2])> {
    let (shape, number) = (Shape::of(field, point)?, Number::parse(field, point));
    let is_short = field.len() < 16 && !shape.has_exponent;
    Some((
        shape,
        number.map_or([false, true], |number| {
            [integer(&number).is_some(), is_short || number.to_float().is_some()]
        }),
    ))
}

fn integer(number: &Number<'_>) -> Option<i64> {
    let [down, up] = [false, true].map(|round_up| number.scaled(0, round_up));
    down.try_into().ok().filter(|_| down == up)
}

fn word(field: &str) -> Option<f64> {
    field.trim().parse().ok().filter(|_| !field.bytes().any(|byte| byte.is_ascii_digit()))
}

/// A column that has been found to hold numbers.
pub(in crate::input) struct Numbers<'a> {
    fields: &'a Fields,
    point: Point,
    rules: ParseRules,
    pub(in crate::input) shape: Shape,
}

impl<'a> Numbers<'a> {
    pub(in crate::input) fn survey(
        fields: &'a Fields,
        rules: ParseRules,
    ) -> Result<Self, ParseError> {
        let survey = |point| {
            let step = |all: &mut Shape, field: &str| {
                Shape::of(field, point).map(|one| *all = all.and(one))
            };
            let shape = fields.survey(step)?.into_iter().fold(Shape::default(), Shape::and);
            Ok::<_, usize>(Self { fields, point, rules, shape })
        };
        if let Some(point) = rules.point {
            return Ok(survey(point)?);
        }
        let unmarked = fields.survey(|(), field| (!field.contains(['.', ','])).then_some(()));
        let Err(marked) = unmarked else { return Ok(survey(Point::Dot)?) };
        match (survey(Point::Dot), survey(Point::Comma)) {
            (Ok(dot), Ok(comma)) => match rules.hints.settle(fields.get(marked)) {
                Some(point) => Ok(if point == Point::Dot { dot } else { comma }),
                None => Err(ParseError { row: marked, cause: Cause::EitherMark }),
            },
            (Ok(numbers), Err(_)) | (Err(_), Ok(numbers)) => Ok(numbers),
            (Err(dot), Err(comma)) => Err(dot.max(comma).into()),
        }
    }

    /// Whether they may be identifiers, which reading them as numbers would alter. So may long whole
    /// numbers in groups, such as `12.345.678` and `552 100 554`, unless their file or their
    /// different lengths speak for thousands.
    pub(in crate::input) fn may_be_codes(&self) -> bool {
        let Shape { extents, is_grouped, has_spaces, has_code, has_proof, .. } = self.shape;
        let has_dots = is_grouped && self.point == Point::Comma;
        let is_patterned = match extents {
            Some([[least, most], [0, 0]]) if most > 6 && self.rules.point.is_none() => {
                (has_dots && !self.rules.hints.has_semicolons)
                    || (least == most && (has_dots || has_spaces))
            }
            _ => false,
        };
        has_code || !has_proof || is_patterned
    }

    /// As integers or decimals if they are written like those, and otherwise as floats.
    pub(in crate::input) fn values(&self) -> Result<ArrayRef, ParseError> {
        let Shape { has_exponent, has_word, .. } = self.shape;
        if has_exponent || has_word || self.shape.extent()[1] > MAX_USUAL_PLACES {
            return self
                .floats(|number| number.to_float())
                .or_else(|parse_error| self.exact().map_err(|_| parse_error));
        }
        self.exact()
    }

    pub(in crate::input) fn exact(&self) -> Result<ArrayRef, ParseError> {
        let [whole, places] = self.shape.extent();
        let scale = places.min(MAX_DIGITS.into()) as i8;
        let cell = |field: &str| {
            let number = Number::parse(field, self.point)?;
            let fits = whole + places <= MAX_DIGITS.into() || {
                let [whole, places] = number.extent();
                places <= scale as usize && whole + scale as usize <= MAX_DIGITS.into()
            };
            fits.then(|| number.scaled(scale, false))
        };
        let narrow = |field: &str| cell(field).map(|cell| cell as i64);
        let cells: Result<ArrayRef, _> = match (whole + places, places) {
            (..=NARROW_DIGITS, 0) => {
                self.fields.parse::<Int64Type>(narrow).map(|all| Arc::new(all) as _)
            }
            (..=NARROW_DIGITS, _) => {
                self.fields.parse::<Decimal64Type>(narrow).map(|all| {
                    Arc::new(all.with_data_type(arrow_schema::DataType::Decimal64(
                        NARROW_DIGITS as u8,
                        scale,
                    ))) as _
                })
            }
            _ => self.fields.parse::<Decimal128Type>(cell).map(|all| {
                Arc::new(all.with_data_type(arrow_schema::DataType::Decimal128(MAX_DIGITS, scale)))
                    as _
            }),
        };
        cells.map_err(|row| self.too_long(row))
    }

    /// They must all be whole, though they may be written `12.0`.
    pub(in crate::input) fn integers(&self) -> Result<ArrayRef, ParseError> {
        let integers =
            self.fields.parse::<Int64Type>(|field| integer(&Number::parse(field, self.point)?));
        Ok(Arc::new(integers?))
    }

    /// As floats, even if that loses digits.
    pub(in crate::input) fn rounded(&self) -> Result<ArrayRef, ParseError> {
        self.floats(|number| number.nearest_float())
    }

    fn floats(&self, convert: fn(Number<'_>) -> Option<f64>) -> Result<ArrayRef, ParseError> {
        let floats = self.fields.parse::<Float64Type>(|field| {
            // So short a number has no more digits than a float.
            let is_usual = self.point == Point::Dot && field.len() < 16;
            let usual =
                is_usual.then(|| field.parse().ok().filter(|value: &f64| value.is_finite()));
            usual
                .flatten()
                .or_else(|| word(field))
                .or_else(|| convert(Number::parse(field, self.point)?))
        });
        Ok(Arc::new(floats.map_err(|row| self.too_long(row))?))
    }

    fn too_long(&self, row: usize) -> ParseError {
        let cause =
            if word(self.fields.get(row)).is_some() { Cause::Other } else { Cause::TooLong };
        ParseError { row, cause }
    }
}
