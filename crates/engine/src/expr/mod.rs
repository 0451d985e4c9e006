//! Typed expressions.

pub(crate) mod calendar;
pub(crate) mod cast;
pub(crate) mod like;
pub(crate) mod number;
mod show;

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Ordering;

use sealstone_protocol::sql::Type;

use super::store::NULL;
use calendar::Part;
pub(crate) use show::Show;

/// A bit for each source of a statement.
pub(crate) type Sources = u128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expr {
    pub(crate) op: Op,
    pub(crate) args: Vec<Expr>,
    pub(crate) kind: Type,
    /// The sources whose columns it reads.
    pub(crate) sources: Sources,
    pub(crate) fallibility: Fallibility,
    /// The expressions in it, itself included.
    pub(crate) size: usize,
    pub(crate) depth: usize,
}

/// How an expression can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fallibility {
    None,
    /// Only on numbers too large for their type.
    Overflow,
    /// On ordinary values, such as a divisor of zero. It must not be tried on rows that a predicate
    /// before it, or a join, would have dropped.
    Partial,
}

/// Unless it says otherwise, an operation has arguments of one type, and is NULL if any of them is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Column {
        source: usize,
        column: usize,
    },
    /// A cell.
    Constant(i128),
    /// On exact types this works on cells: the binder has aligned the scales.
    Arithmetic(Arithmetic),
    Compare(Comparison),
    /// Whether a cell is in one of these ranges, which are inclusive, disjoint and ascending.
    Within(Vec<[i64; 2]>),
    /// Whether text is one of these constants, whose strings ascend.
    OneOf(Vec<i128>),
    Like {
        escape: Option<u8>,
    },
    /// Of any number of arguments, with SQL's three values.
    And,
    Or,
    Not,
    IsNull,
    /// Predicates and results in turn, and then the result for none of them.
    Case,
    /// The first argument that is not NULL.
    Coalesce,
    /// To the expression's type, and for a decimal to at most `digits`.
    Cast {
        digits: u8,
    },
    /// Rounds a float to this many places.
    Round(u8),
    Extract(Part),
    /// Of a date or timestamp, and an integer.
    AddMonths,
    /// Stands only in an expression that is still being bound.
    Aggregate {
        function: Function,
        is_distinct: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Only of floats.
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Count,
    Sum,
    Average,
    Min,
    Max,
}

/// Which of less, equal and greater satisfy a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Comparison(pub(crate) [bool; 3]);

impl Comparison {
    pub(crate) const EQUAL: Self = Self([false, true, false]);
    pub(crate) const UNEQUAL: Self = Self([true, false, true]);
    pub(crate) const LESS: Self = Self([true, false, false]);
    pub(crate) const AT_MOST: Self = Self([true, true, false]);
    pub(crate) const GREATER: Self = Self([false, false, true]);
    pub(crate) const AT_LEAST: Self = Self([false, true, true]);

    #[inline]
    pub(crate) fn holds(self, ordering: Ordering) -> bool {
        self.0[(ordering as isize + 1) as usize]
    }

    /// The same with its sides exchanged.
    pub(crate) fn swapped(self) -> Self {
        let [less, equal, greater] = self.0;
        Self([greater, equal, less])
    }
}

impl Expr {
    pub(crate) fn new(op: Op, args: Vec<Self>, kind: Type) -> Self {
        let is_safe_divisor = |divisor: &Self| divisor.constant().is_some_and(|cell| cell != 0);
        let fallibility = match op {
            Op::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder)
                if !is_safe_divisor(&args[1]) =>
            {
                Fallibility::Partial
            }
            Op::Cast { .. } if !cast::is_widening(args[0].kind, kind, &op) => Fallibility::Partial,
            Op::Like { escape: Some(_) } => Fallibility::Partial,
            Op::Arithmetic(_) | Op::Cast { .. } | Op::Extract(_) | Op::AddMonths => {
                Fallibility::Overflow
            }
            _ => Fallibility::None,
        };
        let sources = if let Op::Column { source, .. } = op { 1 << source } else { 0 };
        Self {
            sources: args.iter().fold(sources, |all, arg| all | arg.sources),
            fallibility: args.iter().map(|arg| arg.fallibility).fold(fallibility, Fallibility::max),
            size: 1 + args.iter().map(|arg| arg.size).sum::<usize>(),
            depth: 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0),
            op,
            args,
            kind,
        }
    }

    pub(crate) fn column(source: usize, column: usize, kind: Type) -> Self {
        Self::new(Op::Column { source, column }, Vec::new(), kind)
    }

    pub(crate) fn of_cell(cell: i128, kind: Type) -> Self {
        Self::new(Op::Constant(cell), Vec::new(), kind)
    }

    pub(crate) fn null(kind: Type) -> Self {
        Self::of_cell(NULL, kind)
    }

    pub(crate) fn test(op: Op, args: Vec<Self>) -> Self {
        Self::new(op, args, Type::Boolean)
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

    pub(crate) fn constant(&self) -> Option<i128> {
        if let Op::Constant(cell) = self.op { Some(cell) } else { None }
    }

    /// Whether `holds` for this or any expression in it.
    pub(crate) fn any(&self, holds: &mut dyn FnMut(&Self) -> bool) -> bool {
        holds(self) || self.args.iter().any(|arg| arg.any(holds))
    }

    /// The same operation on other arguments.
    pub(crate) fn map_args<E>(self, map: impl FnMut(Self) -> Result<Self, E>) -> Result<Self, E> {
        Ok(Self::new(self.op, self.args.into_iter().map(map).collect::<Result<_, _>>()?, self.kind))
    }
}
