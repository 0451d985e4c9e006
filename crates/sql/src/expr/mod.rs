//! Typed expressions, and what their operations do to one value.

pub mod calendar;
pub mod cast;
mod constant;
pub mod function;
pub(crate) mod interval;
pub mod like;
pub mod moments;
pub mod number;
pub mod regex;
mod show;
pub mod text;
pub mod window;

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::convert::Infallible;

use sealstone_columnar::Type;
use sealstone_columnar::cell::NULL;

use calendar::Part;
use function::Scalar;
use regex::Regex;
pub use show::Show;
use text::TextSet;
use window::Over;

/// Tells a column from all others of a statement, wherever in the plan it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ColumnId(pub u32);

/// Some columns.
pub type ColumnSet = BTreeSet<ColumnId>;

/// An operation, and its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    /// What it does.
    pub op: Op,
    /// What it does that to.
    pub args: Vec<Expr>,
    /// The type of its value.
    pub kind: Type,
    /// The worst of it and its arguments.
    pub fallibility: Fallibility,
    /// The expressions in it, itself included.
    pub size: usize,
    pub(crate) depth: usize,
}

/// How an expression can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fallibility {
    /// Never.
    None,
    /// Only on numbers too large for their type.
    Overflow,
    /// On ordinary values, such as a divisor of zero. It must not be tried on rows that a predicate
    /// before it, or a join, would have dropped.
    Partial,
}

/// Unless it says otherwise, an operation has arguments of one type, and is NULL if any of them is.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// The value that a row has there.
    Column(ColumnId),
    /// A cell, or NULL of any type.
    Constant(i128),
    /// A string.
    Text(Arc<[u8]>),
    /// On exact types this works on cells: the binder has aligned the scales.
    Arithmetic(Arithmetic),
    /// Of two values.
    Compare(Comparison),
    /// Whether a cell is in one of these ranges, which are inclusive, disjoint and ascending.
    Within(Vec<[i128; 2]>),
    /// Whether text is one of these constants.
    OneOf(Arc<TextSet>),
    /// Of text and a pattern.
    Like {
        /// What takes the meaning from the `%` or `_` after it.
        escape: Option<u8>,
    },
    /// Of text, a position and a length.
    Substring,
    /// Of any number of arguments, with SQL's three values.
    And,
    /// Likewise.
    Or,
    /// Of one boolean.
    Not,
    /// Never NULL itself.
    IsNull,
    /// Predicates and results in turn, and then the result for none of them.
    Case,
    /// The first argument that is not NULL.
    Coalesce,
    /// To the expression's type.
    Cast {
        /// The most that a decimal may have.
        digits: u8,
    },
    /// The same, but NULL where that would fail.
    TryCast {
        /// The most that a decimal may have.
        digits: u8,
    },
    /// Of arguments that have the types of its parameters.
    Call(&'static Scalar),
    /// Of text.
    Regex(Arc<Regex>),
    /// Rounds a float to this many places.
    Round(u8),
    /// Of a date, a timestamp or an interval.
    Extract(Part),
    /// Of a date or timestamp, and an integer.
    AddMonths,
    /// A hash that stands for a person. It is never NULL, and zero only for NULL.
    Fingerprint,
    /// Stands only in an expression that is still being bound.
    Aggregate {
        /// Which one.
        function: Function,
        /// Whether each value counts once.
        is_distinct: bool,
    },
    /// A window function. It too stands only in an expression that is still being bound.
    Window(Arc<Over>),
    /// So does `GROUPING`.
    Grouping,
}

/// An operator on numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are `+`, `-`, `*`, `/` and `%`")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Only of floats.
    Divide,
    Remainder,
}

/// What an aggregate makes of the values that are not NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// Their number.
    Count,
    /// Their sum, which is NULL if there is none.
    Sum,
    /// The sum of some counts, which is 0 if there is none.
    Total,
    /// The sum of some [`moments::Precise`] numbers.
    PreciseSum,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The set of some [fingerprints](Op::Fingerprint), as text: [`ENOUGH_PEOPLE`] if it has this many
    /// beside zero, and otherwise the 8 bytes of each of those. It is NULL if there is no value.
    People(u32),
    /// The union of some such sets.
    AllPeople(u32),
}

/// The set that has reached its threshold.
pub const ENOUGH_PEOPLE: &[u8] = b"enough";

impl Function {
    /// What combines the results of this on parts of a group.
    #[must_use]
    pub fn merging(self) -> Self {
        match self {
            Self::Count => Self::Total,
            Self::People(threshold) => Self::AllPeople(threshold),
            _ => self,
        }
    }
}

/// Which of less, equal and greater satisfy a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison(pub [bool; 3]);

#[expect(missing_docs, reason = "the names say it")]
impl Comparison {
    pub const EQUAL: Self = Self([false, true, false]);
    pub const UNEQUAL: Self = Self([true, false, true]);
    pub const LESS: Self = Self([true, false, false]);
    pub const AT_MOST: Self = Self([true, true, false]);
    pub const GREATER: Self = Self([false, false, true]);
    pub const AT_LEAST: Self = Self([false, true, true]);

    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        self.0[(ordering as isize + 1) as usize]
    }

    /// The one that holds where this does not.
    #[must_use]
    pub fn negated(self) -> Self {
        Self(self.0.map(|holds| !holds))
    }

    /// The same with its sides exchanged.
    #[must_use]
    pub fn swapped(self) -> Self {
        let [less, equal, greater] = self.0;
        Self([greater, equal, less])
    }
}

/// What [`Op::Within`] tells.
#[inline]
pub fn is_within(cell: i128, ranges: &[[i128; 2]]) -> bool {
    ranges.get(ranges.partition_point(|range| range[1] < cell)).is_some_and(|next| next[0] <= cell)
}

impl Expr {
    /// `args` must suit `op`.
    pub fn new(op: Op, args: Vec<Self>, kind: Type) -> Self {
        let is_safe_divisor = |divisor: &Self| divisor.constant().is_some_and(|cell| cell != 0);
        let fallibility = match op {
            Op::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder)
                if !is_safe_divisor(&args[1]) =>
            {
                Fallibility::Partial
            }
            Op::Cast { .. } if !cast::is_widening(args[0].kind, kind, &op) => Fallibility::Partial,
            Op::Like { escape: Some(_) } => Fallibility::Partial,
            Op::Call(function) => function.fallibility,
            Op::Arithmetic(_) | Op::Cast { .. } | Op::Extract(_) | Op::AddMonths => {
                Fallibility::Overflow
            }
            _ => Fallibility::None,
        };
        Self {
            fallibility: args.iter().map(|arg| arg.fallibility).fold(fallibility, Fallibility::max),
            size: 1 + args.iter().map(|arg| arg.size).sum::<usize>(),
            depth: 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0),
            op,
            args,
            kind,
        }
    }

    /// A column of type `kind`.
    pub fn column(id: ColumnId, kind: Type) -> Self {
        Self::new(Op::Column(id), Vec::new(), kind)
    }

    /// A literal.
    pub fn of_cell(cell: i128, kind: Type) -> Self {
        Self::new(Op::Constant(cell), Vec::new(), kind)
    }

    /// A literal of text.
    pub fn of_text(text: &[u8]) -> Self {
        Self::new(Op::Text(text.into()), Vec::new(), Type::Text)
    }

    /// The literal NULL.
    pub fn null(kind: Type) -> Self {
        Self::of_cell(NULL, kind)
    }

    /// A predicate.
    pub fn test(op: Op, args: Vec<Self>) -> Self {
        Self::new(op, args, Type::Boolean)
    }

    /// Whether `a = b`.
    pub(crate) fn equality(a: Self, b: Self) -> Self {
        Self::test(Op::Compare(Comparison::EQUAL), vec![a, b])
    }

    /// Two equalities that together say that both sides are equal or NULL. Neither is ever NULL.
    pub(crate) fn sameness(sides: [Self; 2]) -> [Self; 2] {
        let nulls = sides.clone().map(|side| Self::test(Op::IsNull, vec![side]));
        [nulls, sides.map(Self::or_zero)].map(|[a, b]| Self::equality(a, b))
    }

    /// `IS NOT NULL`.
    pub(crate) fn not_null(self) -> Self {
        Self::test(Op::Not, vec![Self::test(Op::IsNull, vec![self])])
    }

    /// With zero, or empty text, in place of NULL.
    pub(crate) fn or_zero(self) -> Self {
        let kind = self.kind;
        let zero = if kind == Type::Text { Self::of_text(&[]) } else { Self::of_cell(0, kind) };
        Self::new(Op::Coalesce, vec![self, zero], kind)
    }

    /// Joins `terms` by `op`, which is `And` or `Or`.
    pub(crate) fn connect(op: Op, terms: impl IntoIterator<Item = Self>) -> Self {
        let mut terms: Vec<_> = terms.into_iter().flat_map(|term| term.into_terms(&op)).collect();
        match terms.len() {
            0 => Self::of_cell((op == Op::And).into(), Type::Boolean),
            1 => terms.remove(0),
            _ => Self::test(op, terms),
        }
    }

    /// The opposite of [`connect`](Self::connect).
    pub(crate) fn into_terms(self, op: &Op) -> Vec<Self> {
        if self.op == *op { self.args } else { vec![self] }
    }

    /// Its cell, if it is a literal other than a string.
    pub fn constant(&self) -> Option<i128> {
        if let Op::Constant(cell) = self.op { Some(cell) } else { None }
    }

    /// Its string, if it is one.
    pub fn text(&self) -> Option<&[u8]> {
        if let Op::Text(text) = &self.op { Some(text) } else { None }
    }

    /// Its id, if it is a column.
    pub fn as_column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    /// Whether it is a constant or a string.
    pub fn is_literal(&self) -> bool {
        matches!(self.op, Op::Constant(_) | Op::Text(_))
    }

    /// Whether it is the literal NULL.
    pub fn is_null(&self) -> bool {
        self.op == Op::Constant(NULL)
    }

    /// Whether `holds` for this or any expression in it.
    pub fn any(&self, holds: &mut dyn FnMut(&Self) -> bool) -> bool {
        holds(self) || self.args.iter().any(|arg| arg.any(holds))
    }

    /// Whether it reads a column for which `holds`.
    pub fn reads(&self, mut holds: impl FnMut(ColumnId) -> bool) -> bool {
        self.any(&mut |part| part.as_column().is_some_and(&mut holds))
    }

    /// Whether it reads no other columns than `these`.
    pub fn is_over(&self, these: &ColumnSet) -> bool {
        !self.reads(|id| !these.contains(&id))
    }

    /// Adds the columns that it reads to `all`.
    pub fn add_columns_to(&self, all: &mut ColumnSet) {
        self.reads(|id| {
            all.insert(id);
            false
        });
    }

    /// The same operation on other arguments.
    pub(crate) fn map_args<E>(self, map: impl FnMut(Self) -> Result<Self, E>) -> Result<Self, E> {
        Ok(Self::new(self.op, self.args.into_iter().map(map).collect::<Result<_, _>>()?, self.kind))
    }

    /// The same with an expression in place of each column for which `replacement` has one.
    #[must_use]
    pub fn substitute(self, replacement: &dyn Fn(ColumnId, Type) -> Option<Self>) -> Self {
        if let Some(new) = self.as_column().and_then(|id| replacement(id, self.kind)) {
            return new;
        }
        let Ok(expr) = self.map_args(|arg| Ok::<_, Infallible>(arg.substitute(replacement)));
        expr
    }

    /// Moves it out of its place.
    pub(crate) fn take(&mut self) -> Self {
        core::mem::replace(self, Self::null(Type::Null))
    }
}
