//! From the evidence to a type, or to the question that only the user can answer.

use std::fmt::{self, Display};

use anyhow::{Error, Result, anyhow, bail};
use arrow_array::ArrayRef;
use arrow_schema::Field;
use sealstone_protocol::sql::Type;

use super::evidence::{Datetimes, Evidence, Example, First};
use super::format::Format;
use super::numerals::{Numerals, Trait};
use super::rules::Rules;
use crate::field_metadata;
use crate::input::fields::Fields;
use crate::input::names::{Label, shell_word};
use crate::input::options::Kind;
use crate::input::parsing::datetime::{DEFAULT_EARLIEST_YEAR, DateOrder};
use crate::input::parsing::number::Point;

/// How a column is read.
pub(in crate::input) struct Reading {
    pub(in crate::input) format: Format,
    pub(in crate::input) remarks: Remarks,
    /// Whether it stands only if no number turns out to have two spellings.
    pub(super) is_irregular: bool,
}

/// What there is to know of a column beside its type.
#[derive(Clone, Default)]
pub(in crate::input) struct Remarks {
    /// For text such as `007`, its type where a number is needed.
    pub(in crate::input) number: Option<Type>,
    /// For text that may be meant as something else, why it can be neither ordered nor stored.
    pub(in crate::input) doubt: Option<String>,
    /// What has been decided, if anything had to be.
    pub(in crate::input) note: Option<String>,
    /// Whether whoever uses the column should be told that unasked.
    pub(in crate::input) may_surprise: bool,
}

impl Reading {
    fn new(format: Format, note: Option<String>) -> Self {
        Self { format, remarks: Remarks { note, ..Remarks::default() }, is_irregular: false }
    }

    fn text(remarks: Remarks) -> Self {
        Self { remarks, ..Self::new(Format::Text, None) }
    }

    fn doubted(doubt: Error, number: Option<Type>) -> Self {
        Self::text(Remarks { doubt: Some(doubt.to_string()), number, ..Remarks::default() })
    }

    pub(in crate::input) fn field(&self, name: &str) -> Field {
        field_metadata::with_number(
            Field::new(name, self.format.data_type(), true),
            self.remarks.number,
        )
    }

    /// The values of `fields`, the first of which is from `first_row` of the column `label`.
    pub(in crate::input) fn convert(
        &self,
        fields: &Fields,
        first_row: usize,
        label: &Label,
    ) -> Result<ArrayRef> {
        self.format.convert(fields).map_err(|row| {
            let example = Example::new(first_row + row, fields.get(row));
            match self.format {
                Format::Decimal { digits, places, .. } => anyhow!(
                    "{label} must fit in decimal({digits},{places}) without rounding, but {example}"
                ),
                Format::Datetime { kind: Type::Date, .. } => {
                    anyhow!("{label} has times of day, so its --type must be timestamp: {example}")
                }
                format => anyhow!("{label} must hold only {}s, but {example}", format.sql_type()),
            }
        })
    }
}

/// What a column that is not text holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Numbers,
    Booleans,
    Dates,
}

impl Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Numbers => "numbers",
            Self::Booleans => "truth values",
            Self::Dates => "dates",
        })
    }
}

pub(super) struct Decision<'a> {
    pub(super) label: &'a Label,
    pub(super) rules: &'a Rules,
    pub(super) evidence: &'a Evidence,
    /// A number that an earlier row has in another spelling.
    pub(super) respelt: Option<&'a Example>,
}

impl Decision<'_> {
    pub(super) fn reading(&self) -> Result<Reading> {
        match self.rules.forced {
            Some(Kind::Identifier) => {
                let found =
                    self.numerals().ok().filter(|_| self.check_markers(Content::Numbers).is_ok());
                let castable = found.filter(|(point, numerals)| numerals.are_castable(*point));
                let number = castable
                    .and_then(|(point, numerals)| numerals.format(point))
                    .map(Format::sql_type);
                Ok(Reading::text(Remarks { number, ..Remarks::default() }))
            }
            Some(kind) => Ok(Reading::new(self.forced(kind)?, Some("as declared".into()))),
            None => self.inferred(),
        }
    }

    fn inferred(&self) -> Result<Reading> {
        let evidence = self.evidence;
        let Some(first) = evidence.first(First::Value) else {
            let is_null = evidence.first(First::Present).is_none();
            return Ok(Reading::new(if is_null { Format::Null } else { Format::Text }, None));
        };
        if let Some(word) = evidence.first_word() {
            let [like_numbers, like_dates] = evidence.looks();
            if like_dates {
                let doubt = anyhow!(
                    "{} holds dates, but {word}{}, {}",
                    self.label,
                    null_advice(word),
                    self.or_text()
                );
                return Ok(Reading::doubted(doubt, None));
            }
            let note = like_numbers.then(|| format!("{word}, among numbers{}", null_advice(word)));
            return Ok(Reading::text(Remarks {
                may_surprise: note.is_some(),
                note,
                ..Remarks::default()
            }));
        }
        if evidence.numbers.iter().any(Result::is_ok) {
            return self.inferred_numbers(first);
        }
        let Ok(datetimes) = evidence.datetimes else {
            let doubted = |doubt| Reading::doubted(doubt, None);
            return Ok(self
                .check_markers(Content::Booleans)
                .map_or_else(doubted, |()| Reading::new(Format::Boolean, None)));
        };
        if let Err(doubt) = self.check_markers(Content::Dates) {
            return Ok(Reading::doubted(doubt, None));
        }
        match self.datetime_format(datetimes) {
            Err(doubt)
                if datetimes.may_be_version && evidence.first(First::ShortYear).is_some() =>
            {
                Ok(Reading::doubted(doubt, None))
            }
            format => Ok(Reading::new(format?, self.datetime_note())),
        }
    }

    fn inferred_numbers(&self, first: &Example) -> Result<Reading> {
        let (label, evidence) = (self.label, self.evidence);
        let markers = self.check_markers(Content::Numbers);
        let (point, numerals) = match (self.numerals(), &markers) {
            (Err(_), Err(_)) => return Ok(Reading::doubted(markers.unwrap_err(), None)),
            (found, _) => found?,
        };
        let format = numerals.format(point);
        let is_castable = numerals.are_castable(point) && markers.is_ok();
        let number = format.filter(|_| is_castable).map(Format::sql_type);
        let example = evidence.first(First::Code).unwrap_or(first);
        let (as_numbers, or_text) = (label.type_flag("decimal"), self.or_text());
        let is_long_identifier =
            format.is_none() && numerals.places() == 0 && !numerals.has(Trait::Exponent);
        if numerals.may_be_codes(point, self.rules) || is_long_identifier {
            return Ok(Reading::text(Remarks {
                number: number.filter(|_| numerals.has(Trait::Proof)),
                note: Some(format!(
                    "{example}, which may be an identifier; to sort it by number, pass {as_numbers}"
                )),
                may_surprise: evidence.first(First::Uneven).is_some(),
                doubt: None,
            }));
        }
        let doubt = match (markers, format, self.respelt) {
            (Err(doubt), ..) => doubt,
            _ if numerals.units() > 1 => anyhow!(
                "{label} has amounts in different units; {} keeps them",
                label.type_flag("text")
            ),
            _ if numerals.units() == 1 => {
                anyhow!("in {label} {example}; {as_numbers} drops the unit, {or_text}")
            }
            (_, None, _) => anyhow!(
                "{label} has numbers with more digits than any type keeps; {} rounds them, {or_text}",
                label.type_flag("float")
            ),
            (.., Some(second)) => anyhow!(
                "in {label} {second}, and an earlier row has that number in another spelling; \
                 {} makes them equal, {or_text}",
                label.type_flag(if matches!(format, Some(Format::Float(_))) {
                    "float"
                } else {
                    "decimal"
                })
            ),
            (_, Some(format), None) => {
                let reading = Reading::new(format, self.number_note(point, numerals));
                return Ok(Reading { is_irregular: numerals.are_irregular(), ..reading });
            }
        };
        Ok(Reading::doubted(doubt, number))
    }

    fn forced(&self, kind: Kind) -> Result<Format> {
        let numerals = || {
            let (point, numerals) = self.numerals()?;
            self.check_markers(Content::Numbers)?;
            if numerals.units() > 1 {
                bail!("{} has amounts in different units", self.label);
            }
            Ok((point, numerals))
        };
        let fitted = |fit: fn(Numerals, Point) -> Option<Format>| {
            let (point, numerals) = numerals()?;
            fit(numerals, point).ok_or_else(|| {
                let flag = self.label.type_flag("float");
                anyhow!(
                    "{} has NaN, or too many digits to compare exactly; {flag} rounds them",
                    self.label
                )
            })
        };
        match kind {
            Kind::Text | Kind::Identifier => Ok(Format::Text),
            Kind::Integer => Ok(Format::Integer(numerals()?.0)),
            Kind::Float => Ok(Format::Float(numerals()?.0)),
            Kind::Decimal(Some([digits, places])) => {
                Ok(Format::Decimal { point: numerals()?.0, digits, places })
            }
            Kind::Decimal(None) => fitted(Numerals::decimal),
            Kind::Number => fitted(Numerals::format),
            Kind::Boolean => {
                self.evidence
                    .booleans
                    .as_ref()
                    .map_err(|word| self.misfit(Content::Booleans, word))?;
                self.check_markers(Content::Booleans).and(Ok(Format::Boolean))
            }
            Kind::Date | Kind::Timestamp => {
                let found = self
                    .evidence
                    .datetimes
                    .as_ref()
                    .map_err(|word| self.misfit(Content::Dates, word))?;
                self.check_markers(Content::Dates)?;
                self.datetime_format(Datetimes { has_time: kind == Kind::Timestamp, ..*found })
            }
        }
    }

    fn or_text(&self) -> String {
        format!("or {} keeps the text", self.label.type_flag("text"))
    }

    fn misfit(&self, wanted: Content, example: &Example) -> Error {
        anyhow!("{} must hold only {wanted}, but {example}{}", self.label, null_advice(example))
    }

    /// Fails if there is something like `NA` among the column's `values`.
    fn check_markers(&self, values: Content) -> Result<()> {
        let nan = self.evidence.first(First::NaN).filter(|_| values != Content::Numbers);
        match self.evidence.first(First::Marker).or(nan) {
            Some(marker) => bail!(
                "{} holds {values}, but {marker}{}, {}",
                self.label,
                null_advice(marker),
                self.or_text()
            ),
            None => Ok(()),
        }
    }

    /// The decimal mark, and how the numbers are written if it is that.
    fn numerals(&self) -> Result<(Point, Numerals)> {
        let [dot, comma] = &self.evidence.numbers;
        let point = match (self.rules.point, dot, comma, self.evidence.first(First::Marked)) {
            (Some(given), ..) => given,
            (_, Ok(dot), Ok(_), Some(marked)) => {
                let all_have_points = !dot.has(Trait::NoFraction);
                self.rules.hints.settle(all_have_points).ok_or_else(|| {
                    self.question(marked, "which may have a fraction or thousands; --decimal point or --decimal comma says which")
                })?
            }
            (_, Err(_), Ok(_), _) => Point::Comma,
            (_, Err(dot), Err(comma), _) if comma.row > dot.row => Point::Comma,
            _ => Point::Dot,
        };
        let found = if point == Point::Dot { dot } else { comma };
        Ok((point, *found.as_ref().map_err(|word| self.misfit(Content::Numbers, word))?))
    }

    fn number_note(&self, point: Point, numerals: Numerals) -> Option<String> {
        let could_differ = self.evidence.first(First::Marked).is_some()
            && self.evidence.numbers.iter().all(Result::is_ok);
        match point {
            Point::Comma => Some("with a decimal comma".into()),
            Point::Dot => (could_differ || numerals.has(Trait::Grouped))
                .then(|| "with a decimal point".into()),
        }
    }

    /// Day and month are never guessed, and neither is a century that has not come.
    fn datetime_format(&self, found: Datetimes) -> Result<Format> {
        let (rules, first) = (self.rules, |what| self.evidence.first(what));
        if let Some(short) = first(First::ShortYear).filter(|_| rules.date_order.is_none()) {
            return Err(self.question(
                short,
                "whose year has two digits; --date-order dmy, mdy or ymd says which part that is",
            ));
        }
        if let Some(future) = first(First::Future).filter(|_| rules.earliest_year.is_none()) {
            return Err(self.question(future, format_args!(
                "which is in the future if years start at {DEFAULT_EARLIEST_YEAR}; --earliest-year YEAR says where they start"
            )));
        }
        if let Some(remote) = first(First::Remote).filter(|_| found.has_nanos) {
            return Err(self.question(
                remote,
                "but with nanoseconds, years reach only from 1678 to 2261; --null makes it NULL",
            ));
        }
        let (Datetimes { has_nanos, has_offset: is_utc, .. }, order) = (found, self.date_order()?);
        let kind = if found.has_time { Type::Timestamp { has_nanos, is_utc } } else { Type::Date };
        Ok(Format::Datetime {
            kind,
            order,
            earliest_year: rules.earliest_year.unwrap_or(DEFAULT_EARLIEST_YEAR),
        })
    }

    fn date_order(&self) -> Result<DateOrder> {
        let orders = self.rules.date_orders();
        match (&self.evidence.orders, self.evidence.first(First::EitherOrder)) {
            ([Ok(()), Ok(())], Some(either)) => Err(self.question(either, "which may start with the day or the month; --date-order dmy or --date-order mdy says which")),
            ([Ok(()), _], _) => Ok(orders[0]),
            ([_, Ok(())], _) => Ok(orders[1]),
            ([Err(one), _], _) if self.rules.date_order.is_some() => Err(self.question(one, "which is no date in that --date-order; change it")),
            ([Err(one), Err(other)], _) => {
                let later = if one.row > other.row { one } else { other };
                Err(self.question(later, "but an earlier date has day and month the other way round; mend the file"))
            }
        }
    }

    fn datetime_note(&self) -> Option<String> {
        let has_choice =
            self.evidence.first(First::EitherOrder).or(self.evidence.first(First::ShortYear));
        let order = match self.date_order().ok().filter(|_| has_choice.is_some())? {
            DateOrder::Dmy => "day first",
            DateOrder::Mdy => "month first",
            DateOrder::Ymd => "year first",
        };
        let earliest = self.rules.earliest_year.unwrap_or(DEFAULT_EARLIEST_YEAR);
        let years = self
            .evidence
            .first(First::ShortYear)
            .map(|_| format!(", in the years from {earliest} on"));
        Some(format!("{order}{}", years.unwrap_or_default()))
    }

    /// Shows a field, and says what is open about it and what settles that.
    fn question(&self, example: &Example, rest: impl Display) -> Error {
        anyhow!("in {} {example}, {rest}, {}", self.label, self.or_text())
    }
}

/// Short text among values may well mean NULL.
fn null_advice(example: &Example) -> String {
    match example.text.len() {
        ..=20 => format!("; if that means no value, pass --null {}", shell_word(&example.text)),
        _ => String::new(),
    }
}
