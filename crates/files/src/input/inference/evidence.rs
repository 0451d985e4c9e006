//! All that the fields of a column say about its type, gathered in one pass and in constant memory.

use std::sync::LazyLock;
use std::time::SystemTime;
use std::{fmt, mem};

use sealstone_terminal::quote;

use super::numerals::Numerals;
use super::rules::Rules;
use crate::input::fields::{Fields, is_blank};
use crate::input::options::Kind;
use crate::input::parsing::datetime::{self, DEFAULT_EARLIEST_YEAR, DateOrder, Written};
use crate::input::parsing::number::{self, Point};
use crate::input::parsing::plain::PlainNumber;
use crate::input::parsing::{self, TRUTH_WORDS};

/// So many of its first fields tell whether it may surprise that a column is text.
const SAMPLE_FIELDS: usize = 100;

static NOW_NANOS: LazyLock<i128> =
    LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i128));

/// A field that shows something.
#[derive(Clone)]
pub(in crate::input) struct Example {
    pub(super) row: usize,
    pub(super) text: String,
}

impl Example {
    /// A long field is cut short.
    pub(in crate::input) fn new(row: usize, field: &str) -> Self {
        Self { row, text: field[..field.floor_char_boundary(200)].into() }
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} has {}", self.row + 1, quote(&self.text))
    }
}

/// A way to read a column: what it has found so far, or the first field that refutes it.
pub(super) type Candidate<T> = Result<T, Example>;

/// What is true of any of some dates.
#[derive(Clone, Copy, Default)]
pub(super) struct Datetimes {
    pub(super) has_time: bool,
    pub(super) has_offset: bool,
    pub(super) has_nanos: bool,
    pub(super) may_be_version: bool,
}

impl Datetimes {
    fn and(self, other: Self) -> Self {
        Self {
            has_time: self.has_time | other.has_time,
            has_offset: self.has_offset | other.has_offset,
            has_nanos: self.has_nanos | other.has_nanos,
            may_be_version: self.may_be_version | other.may_be_version,
        }
    }
}

/// What a field can be the first to do.
#[derive(Clone, Copy)]
pub(super) enum First {
    /// To be anything but NULL, if only spaces.
    Present,
    /// To be neither blank nor a marker.
    Value,
    /// To be like `NA`, and so perhaps NULL.
    Marker,
    /// To be `NaN`, which is a marker among anything but numbers.
    NaN,
    /// To be a number with a point or a comma.
    Marked,
    /// To be a number that is written like an identifier, or with a unit.
    Code,
    /// To have another length than the first value.
    Uneven,
    /// To be two dates, as its day or its month comes first.
    EitherOrder,
    ShortYear,
    /// To have a short year that is taken for a future one.
    Future,
    /// To be a date that 64 bits of nanoseconds do not reach.
    Remote,
}

#[derive(Clone)]
pub(super) struct Evidence {
    /// With a decimal point, and with a decimal comma.
    pub(super) numbers: [Candidate<Numerals>; 2],
    /// Dates in any order.
    pub(super) datetimes: Candidate<Datetimes>,
    /// Dates in each of [`Rules::date_orders`].
    pub(super) orders: [Candidate<()>; 2],
    pub(super) booleans: Candidate<()>,
    firsts: [Option<Example>; First::Remote as usize + 1],
    /// For each of the first fields that are not blank, whether it is a number, and whether like a date.
    sample: Vec<[bool; 2]>,
}

impl Rules {
    /// The orders that are tried.
    pub(super) fn date_orders(&self) -> [DateOrder; 2] {
        self.date_order.map_or([DateOrder::Dmy, DateOrder::Mdy], |order| [order; 2])
    }

    pub(super) fn expects_dates(&self) -> bool {
        matches!(self.forced, Some(Kind::Date | Kind::Timestamp))
    }
}

/// Adds what `find` makes of a field, unless `candidate` is refuted already, or is so by that.
#[inline]
fn update<T: Copy>(
    candidate: &mut Candidate<T>,
    (row, field): (usize, &str),
    find: impl FnOnce(T) -> Option<T>,
) {
    if let Ok(so_far) = *candidate {
        *candidate = find(so_far).ok_or_else(|| Example::new(row, field));
    }
}

fn merge<T: Copy>(earlier: &mut Candidate<T>, later: Candidate<T>, and: fn(T, T) -> T) {
    if let Ok(so_far) = *earlier {
        *earlier = later.map(|later| and(so_far, later));
    }
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            numbers: [Ok(Numerals::default()), Ok(Numerals::default())],
            datetimes: Ok(Datetimes::default()),
            orders: [Ok(()), Ok(())],
            booleans: Ok(()),
            firsts: Default::default(),
            sample: Vec::new(),
        }
    }
}

impl Evidence {
    /// Adds the next `fields`, the first of which is from `first_row`.
    pub(super) fn add(&mut self, fields: &Fields, first_row: usize, rules: &Rules) {
        let next =
            fields.iter().filter(|field| !is_blank(field)).take(SAMPLE_FIELDS - self.sample.len());
        self.sample.extend(next.map(|field| [number::is_number(field), Written::resembles(field)]));
        if self.is_text() {
            return;
        }
        let start = || (Self::default(), [false; PlainNumber::PATTERNS]);
        let blocks = fields.fold_blocks(start, |(evidence, seen), row, field| {
            let are_only_numbers_left = evidence.datetimes.is_err() && evidence.booleans.is_err();
            let plain = are_only_numbers_left.then(|| PlainNumber::parse(field)).flatten();
            if plain.is_none_or(|plain| !mem::replace(&mut seen[plain.pattern()], true)) {
                evidence.add_field(first_row + row, field, rules);
            }
            !evidence.is_text()
        });
        blocks.into_iter().for_each(|(later, _)| self.append(later));
    }

    pub(super) fn first(&self, what: First) -> Option<&Example> {
        self.firsts[what as usize].as_ref()
    }

    /// Whether at least half of the first fields are numbers, and whether as many are like dates.
    pub(super) fn looks(&self) -> [bool; 2] {
        [0, 1].map(|kind| {
            2 * self.sample.iter().filter(|looks| looks[kind]).count() >= self.sample.len()
        })
    }

    /// Whether no other type is left.
    fn is_text(&self) -> bool {
        self.numbers.iter().all(Result::is_err) && self.datetimes.is_err() && self.booleans.is_err()
    }

    /// The field that has refuted the last type, if none is left.
    pub(super) fn first_word(&self) -> Option<&Example> {
        let [dot, comma] = self.numbers.each_ref().map(|one| one.as_ref().err());
        let all = [dot?, comma?, self.datetimes.as_ref().err()?, self.booleans.as_ref().err()?];
        all.into_iter().max_by_key(|example| example.row)
    }

    #[inline]
    fn note(&mut self, what: First, (row, field): (usize, &str), holds: bool) {
        if holds {
            self.firsts[what as usize].get_or_insert_with(|| Example::new(row, field));
        }
    }

    #[inline]
    fn add_field(&mut self, row: usize, field: &str, rules: &Rules) {
        self.note(First::Present, (row, field), true);
        if is_blank(field) {
            return;
        }
        let at @ (_, field) = (row, field.trim());
        if parsing::is_null_marker(field) {
            let is_nan = number::float_word(field).is_some();
            self.note(if is_nan { First::NaN } else { First::Marker }, at, true);
            if is_nan {
                self.add_number(at);
            }
            return;
        }
        let is_no_date = self.datetimes.is_ok() && !self.add_datetime(at, rules);
        self.add_number(at);
        let words = &TRUTH_WORDS[..if rules.forced.is_some() { TRUTH_WORDS.len() } else { 2 }];
        update(&mut self.booleans, at, |()| parsing::truth(field, words).map(drop));
        self.note(if is_no_date { First::Marker } else { First::Value }, at, true);
        let first_len = self.first(First::Value).map_or(0, |first| first.text.len());
        self.note(First::Uneven, at, field.len() != first_len);
    }

    #[inline]
    fn add_number(&mut self, at @ (_, field): (usize, &str)) {
        if self.numbers.iter().all(Result::is_err) {
            return;
        }
        let is_marked = field.bytes().any(|byte| matches!(byte, b'.' | b','));
        let (mut own, mut is_code) = (None, false);
        for (candidate, point) in self.numbers.iter_mut().zip([Point::Dot, Point::Comma]) {
            update(candidate, at, |so_far| {
                own = own.filter(|_| !is_marked).or_else(|| Numerals::of(field, point));
                is_code |= own?.is_peculiar();
                Some(so_far.and(own?))
            });
        }
        self.note(First::Marked, at, is_marked);
        self.note(First::Code, at, is_code);
    }

    /// Returns false for a date that does not exist, which is a marker like `0000-00-00`.
    fn add_datetime(&mut self, at @ (_, field): (usize, &str), rules: &Rules) -> bool {
        if let Some(days) = datetime::iso_date(field) {
            self.note(
                First::Remote,
                at,
                i64::try_from(i128::from(days) * datetime::NANOS_PER_DAY).is_err(),
            );
            return true;
        }
        let Some(written) = Written::parse(field, rules.expects_dates()) else {
            update(&mut self.datetimes, at, |_| None);
            return true;
        };
        let earliest_year = rules.earliest_year.unwrap_or(DEFAULT_EARLIEST_YEAR);
        let [one, other] = rules.date_orders();
        let first = written.nanos(Some(one), earliest_year);
        let second =
            if written.is_evident() { first } else { written.nanos(Some(other), earliest_year) };
        let nanos = first.or(second);
        let is_possible = nanos.is_some() || written.is_possible();
        if !is_possible && written.is_full() {
            return false;
        }
        let own = Datetimes {
            has_time: written.time_nanos.is_some(),
            has_offset: written.has_offset,
            has_nanos: written.time_nanos.is_some_and(|nanos| nanos as i64 % 1000 != 0),
            may_be_version: written.may_be_version,
        };
        update(&mut self.datetimes, at, |so_far| is_possible.then(|| so_far.and(own)));
        for (candidate, nanos) in self.orders.iter_mut().zip([first, second]) {
            update(candidate, at, |()| nanos.map(drop));
        }
        let is_short = written.has_short_year();
        self.note(First::ShortYear, at, is_short);
        self.note(First::Future, at, is_short && nanos > Some(*NOW_NANOS));
        self.note(First::EitherOrder, at, first != second);
        self.note(First::Remote, at, nanos.is_some_and(|nanos| i64::try_from(nanos).is_err()));
        true
    }

    /// Adds the evidence of the rows that come next.
    fn append(&mut self, mut later: Self) {
        if let Some((own, its)) = self.first(First::Value).zip(later.first(First::Value))
            && own.text.len() != its.text.len()
        {
            later.firsts[First::Uneven as usize] = Some(its.clone());
        }
        for (own, later) in self.numbers.iter_mut().zip(later.numbers) {
            merge(own, later, Numerals::and);
        }
        merge(&mut self.datetimes, later.datetimes, Datetimes::and);
        for (own, later) in self.orders.iter_mut().zip(later.orders) {
            merge(own, later, |(), ()| ());
        }
        merge(&mut self.booleans, later.booleans, |(), ()| ());
        for (own, later) in self.firsts.iter_mut().zip(later.firsts) {
            *own = own.take().or(later);
        }
    }
}
