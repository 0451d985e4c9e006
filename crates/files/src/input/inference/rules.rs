//! What is known of a column before its values are seen.

use crate::input::options::Kind;
use crate::input::parsing::datetime::DateOrder;
use crate::input::parsing::number::{Number, Point};

/// What the flags and the rest of its file say of a column.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    pub(in crate::input) forced: Option<Kind>,
    pub(in crate::input) point: Option<Point>,
    pub(in crate::input) date_order: Option<DateOrder>,
    pub(in crate::input) earliest_year: Option<i32>,
    pub(in crate::input) hints: LocaleHints,
}

/// What the first rows of a file say of its decimal mark.
#[derive(Clone, Copy, Default)]
pub(in crate::input) struct LocaleHints {
    pub(super) has_semicolons: bool,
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

    /// The mark of a column whose numbers are all like `1.234`, `1,234` or `950`. `all_have_points` says
    /// that they are all like the first, as they are when they are written to three places.
    pub(super) fn settle(self, all_have_points: bool) -> Option<Point> {
        match self.needs {
            [true, false] => Some(Point::Dot),
            [false, true] if self.has_semicolons => Some(Point::Comma),
            [false, false] if !self.has_semicolons && all_have_points => Some(Point::Dot),
            _ => None,
        }
    }
}
