//! A column of a file.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef};
use sealstone_terminal::quote;

use super::fields::{Fields, is_blank};
use super::options::{Kind, ReadOptions};
use super::parsing::{self, Cause, Numbers, ParseError, ParseRules, datetimes};

/// The values of one column of a table, and the rules by which its text is parsed.
#[derive(Clone)]
pub struct Column {
    pub(super) path: PathBuf,
    /// The name, and any annotation of the type.
    pub(crate) field: FieldRef,
    pub(crate) values: Values,
    pub(super) rules: ParseRules,
    /// What `--type` says of it.
    pub(super) forced: Option<Kind>,
}

#[derive(Clone)]
pub(crate) enum Values {
    Typed(ArrayRef),
    /// From a file that has no types.
    Untyped(Fields),
}

impl Column {
    /// A typed column of the table `table`, whatever that is read from.
    pub fn in_memory(table: impl Into<PathBuf>, field: FieldRef, array: ArrayRef) -> Self {
        let (values, rules) = (Values::Typed(array), ParseRules::default());
        Self { path: table.into(), field, values, rules, forced: None }
    }

    /// Its name, which no other column of its table has.
    pub fn name(&self) -> &str {
        self.field.name()
    }

    pub(super) fn has_values(&self) -> bool {
        match &self.values {
            Values::Typed(array) => array.logical_null_count() < array.len(),
            Values::Untyped(fields) => fields.iter().any(|field| !field.is_empty()),
        }
    }

    /// The values with the type that `--type` gives them, or else as they are.
    pub(super) fn settled(&self) -> Result<Values> {
        let (Some(kind), rules) = (self.forced, self.rules) else {
            return Ok(self.values.clone());
        };
        let fields = match &self.values {
            Values::Untyped(fields) => fields.clone(),
            Values::Typed(array) => {
                let text = self.cast(array, &DataType::LargeUtf8)?;
                if kind == Kind::Text {
                    return Ok(Values::Typed(text));
                }
                let fields = text.as_string::<i64>().iter().map(Option::unwrap_or_default);
                ensure!(fields.clone().all(|field| field.len() < 1 << 16), "{self} has long text");
                Fields::of(fields)
            }
        };
        let numbers = || Numbers::survey(&fields, rules);
        let datetimes = || datetimes::column(&fields, rules.date_order, true);
        let (array, wanted) = match kind {
            Kind::Text => return Ok(Values::Typed(std::sync::Arc::new(fields.to_strings()))),
            Kind::Integer => (numbers().and_then(|all| all.integers()), "only integers"),
            Kind::Decimal => (numbers().and_then(|all| all.exact()), "only numbers"),
            Kind::Float => (numbers().and_then(|all| all.rounded()), "only numbers"),
            Kind::Date | Kind::Timestamp => (datetimes(), "only dates"),
            Kind::Boolean => {
                (parsing::booleans(&fields, &parsing::TRUTH_WORDS), "only truth values")
            }
        };
        let array = array.map_err(|parse_error| self.explain(&fields, parse_error, wanted))?;
        Ok(Values::Typed(match (kind, array.data_type()) {
            (Kind::Decimal, DataType::Int64) => self.cast(&array, &DataType::Decimal128(38, 0))?,
            (Kind::Timestamp, DataType::Date32) => {
                self.cast(&array, &DataType::Timestamp(arrow_schema::TimeUnit::Microsecond, None))?
            }
            (Kind::Date, DataType::Timestamp(..)) => {
                let dates = self.cast(&array, &DataType::Date32)?;
                let is_whole = *self.cast(&dates, array.data_type())? == *array;
                ensure!(is_whole, "{self} has times of day, so its --type must be timestamp");
                dates
            }
            _ => array,
        }))
    }

    /// A batch of a typed column with the type that `--type` gives it, if it is given one. No value has a
    /// say in that type, since the next batch must have the same.
    pub(super) fn retyped(self, options: &ReadOptions) -> Result<Option<ArrayRef>> {
        let forced = options.forced_kind(self.name());
        ensure!(
            matches!(forced, None | Some(Kind::Text | Kind::Float)),
            "{self} is in a Parquet file, so here its --type can only be text or float"
        );
        Ok(match (Self { forced, ..self }).settled()? {
            Values::Typed(array) if forced.is_some() => Some(array),
            _ => None,
        })
    }

    /// The values for a file that has types. A text column gets one if that loses nothing of its text.
    pub(crate) fn for_typed_file(&self) -> Result<Values> {
        Ok(match self.settled()? {
            Values::Untyped(fields) if self.has_values() => match parsing::lossless(&fields) {
                Some(array) if array.data_type() == &DataType::Int32 => {
                    Values::Typed(self.cast(&array, &DataType::Int64)?)
                }
                array => array.map_or(Values::Untyped(fields), Values::Typed),
            },
            values => values,
        })
    }

    /// Says why the `fields` of this column are not what is `wanted`, and what would settle it.
    pub(super) fn explain(
        &self,
        fields: &Fields,
        ParseError { row, cause }: ParseError,
        wanted: &str,
    ) -> Error {
        let (example, field) = (example(fields, row), fields.get(row));
        let or_text =
            format!("or --type {} keeps the text", shell_word(&format!("{}=text", self.name())));
        match cause {
            Cause::Other if parsing::is_value(field) || is_blank(field) || field.len() > 20 => {
                anyhow!("{self} must hold {wanted}, but {example}")
            }
            Cause::Other => anyhow!(
                "{self} must hold {wanted}, but {example}; if that means no value, pass --null {}",
                shell_word(field.trim())
            ),
            Cause::TooLong => anyhow!("{self} has too many digits to compare exactly: {example}"),
            Cause::EitherMark => anyhow!(
                "in {self} {example}, which may have a fraction or thousands; \
                 --decimal point or --decimal comma says which, {or_text}"
            ),
            Cause::EitherOrder => anyhow!(
                "in {self} {example}, which may start with the day or the month; \
                 --date-order dmy or --date-order mdy says which, {or_text}"
            ),
            Cause::BothOrders => anyhow!(
                "in {self} {example}, but an earlier date has day and month the other way round; \
                 mend the file, {or_text}"
            ),
            Cause::ShortYear => anyhow!(
                "in {self} {example}, whose year has two digits; \
                 --date-order dmy, mdy or ymd reads it as one from 1969 to 2068"
            ),
        }
    }

    /// The values of `array`, which are this column's, as `data_type`. All of them must fit.
    pub(super) fn cast(&self, array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(array, data_type, &strict)
            .with_context(|| format!("cannot read {self} as {data_type}"))
    }

    /// The type of `array`, which has this column's values.
    pub(super) fn type_name(&self, array: &ArrayRef) -> String {
        match array.data_type() {
            DataType::FixedSizeBinary(_) if is_uuid(&self.field) => "uuid".into(),
            DataType::LargeUtf8 => "text".into(),
            DataType::LargeBinary | DataType::FixedSizeBinary(_) => "binary".into(),
            DataType::Date32 => "date".into(),
            other => other.to_string().to_lowercase(),
        }
    }
}

/// Shows one field.
pub(super) fn example(fields: &Fields, row: usize) -> String {
    format!("row {} has {}", fields.row_in_file(row) + 1, quote(fields.get(row)))
}

/// `text` as a shell would need it.
pub(super) fn shell_word(text: &str) -> String {
    let is_bare = text.chars().all(|c| c.is_alphanumeric() || "-_=/.".contains(c));
    if is_bare { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {} of {}", quote(self.name()), self.path.display())
    }
}
