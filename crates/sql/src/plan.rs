//! The logical plan: a tree of relational operators.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use crate::expr::window::WindowCall;
use crate::expr::{ColumnId, ColumnSet, Expr, Function};

/// An operator, and the plans whose rows it takes.
#[derive(Default)]
pub struct Plan {
    /// What it does.
    pub node: Node,
    /// Two for a join or a recursion, any number for a union, none for a leaf, and otherwise one.
    pub inputs: Vec<Plan>,
    /// Once columns have been pruned, those that are read above it.
    pub needed: Vec<ColumnId>,
    /// Once joins are in order, the rows that it is expected to give.
    pub rows: f64,
}

/// Unless it says otherwise, an operator passes on the columns of its inputs.
#[derive(Default)]
pub enum Node {
    /// What a `SELECT` without `FROM` reads.
    #[default]
    OneRow,
    /// The rows of a table.
    Scan(Scan),
    /// The rows of a common table expression, which is computed once.
    Cte {
        /// Its position in [`Query::ctes`](crate::Query::ctes).
        index: usize,
        /// Each column here, and what it is there.
        columns: Vec<(ColumnId, ColumnId)>,
    },
    /// The rows for which all of these are true, in the order in which to test them.
    Filter(Vec<Expr>),
    /// Adds these columns.
    Project(Vec<(ColumnId, Expr)>),
    /// Makes several rows of each, with only new columns.
    Expand {
        /// Those columns.
        columns: Vec<ColumnId>,
        /// Their values in each of the rows.
        rows: Vec<Vec<Expr>>,
    },
    /// The rows of one input after another, with only new columns: `UNION ALL`.
    Union {
        /// Those columns.
        columns: Vec<ColumnId>,
        /// Their values in a row of each input.
        rows: Vec<Vec<Expr>>,
    },
    /// `WITH RECURSIVE`: the rows of its first input, and then in rounds those of its second, until
    /// a round gives none.
    Recursion {
        /// As for a union.
        columns: Vec<ColumnId>,
        /// Likewise.
        rows: Vec<Vec<Expr>>,
        /// Whether a row is dropped if it has come before.
        is_distinct: bool,
    },
    /// The rows of the round before, within a recursion.
    Previous {
        /// The first column of that recursion.
        of: ColumnId,
        /// What each of its columns is here.
        columns: Vec<ColumnId>,
    },
    /// Adds columns that depend on other rows too.
    Window(Window),
    /// Of its left and its right input.
    Join(Join),
    /// A row for each group, with only these columns. Without keys there is always one group.
    Aggregate {
        /// What the rows of a group share.
        keys: Vec<(ColumnId, Expr)>,
        /// What is made of them.
        aggregates: Vec<Aggregate>,
    },
    /// Its input in order. Rows that tie keep theirs.
    Sort {
        /// The first decides.
        keys: Vec<SortKey>,
        /// No more rows than this are needed.
        top: Option<usize>,
    },
    /// Some consecutive rows.
    Limit {
        /// Those before them.
        offset: usize,
        /// Their number.
        limit: Option<usize>,
    },
}

/// In a [`Scan`], the position of a column that has each row's number in its table.
pub const ROW_ID: usize = usize::MAX;

/// The rows of a table that pass some filters.
#[derive(Default)]
pub struct Scan {
    /// Its position among the statement's tables.
    pub table: usize,
    /// What `EXPLAIN` calls it.
    pub name: String,
    /// Each with its position in the table.
    pub columns: Vec<(ColumnId, usize)>,
    /// As [`Node::Filter`].
    pub filters: Vec<Expr>,
    /// For whoever has the rows to fill in.
    pub statistics: Statistics,
    /// Whether each task of its [stage](crate::stages) reads only a share of the rows.
    pub is_split: bool,
}

/// What the order of joins is chosen by.
#[derive(Default)]
pub struct Statistics {
    /// The rows of the table.
    pub rows: f64,
    /// Those expected to pass the filters.
    pub passing: f64,
    /// For some columns, a bound on their distinct values.
    pub distinct: Vec<(ColumnId, f64)>,
}

/// Pairs the rows of two inputs.
pub struct Join {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// Expressions on the left and on the right that are equal in a match. Ordering the joins finds them.
    pub keys: Vec<[Expr; 2]>,
    /// What else is true of a match.
    pub predicates: Vec<Expr>,
    /// How it is run.
    pub strategy: Strategy,
}

/// Until it is decorrelated, the right input of any but an inner or a full join can read the left's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Each match.
    Inner,
    /// Each match, and each left row that has none, with NULLs.
    Left,
    /// The same, and each right row that has none.
    Full,
    /// A left join in which a second match is an error: a scalar subquery.
    Single,
    /// Each left row that has a match: `EXISTS`.
    Semi,
    /// Each left row that has none: `NOT EXISTS`.
    Anti,
    /// Each left row, with this column saying whether it has one.
    Mark(ColumnId),
}

/// Which input of a join is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// The right one, and the left streams past it.
    BuildRight,
    /// The left one, of an inner, a left or a full join.
    BuildLeft,
    /// The left one first, so that its keys can filter the right, which is then built on.
    ReduceRight,
}

/// One result for each group.
#[derive(Clone, PartialEq)]
pub struct Aggregate {
    /// The column that it is.
    pub id: ColumnId,
    /// What it computes.
    pub function: Function,
    /// For `count(*)`, a constant.
    pub input: Expr,
    /// Whether each value counts once. Normalising leaves none of these.
    pub is_distinct: bool,
}

/// The window functions that see their rows in one order.
pub struct Window {
    /// What the rows of a partition share.
    pub partition: Vec<Expr>,
    /// The order within a partition. Rows that tie are *peers*.
    pub order: Vec<SortKey>,
    /// What is computed.
    pub columns: Vec<WindowColumn>,
}

/// One call of a window function.
pub struct WindowColumn {
    /// The column that it is.
    pub id: ColumnId,
    /// What it computes, and over which rows.
    pub call: WindowCall,
    /// What it computes that from.
    pub args: Vec<Expr>,
}

/// One key of `ORDER BY`.
#[derive(Clone, PartialEq)]
pub struct SortKey {
    /// What is compared.
    pub expr: Expr,
    /// Whether the greatest comes first.
    pub is_descending: bool,
    /// Whether NULL does.
    pub nulls_first: bool,
}

impl SortKey {
    /// With NULLs last.
    pub fn ascending(expr: Expr) -> Self {
        Self { expr, is_descending: false, nulls_first: false }
    }
}

impl JoinKind {
    /// Whether it passes on the columns of its right input.
    pub fn keeps_right(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Full | Self::Single)
    }
}

/// The expressions of a node, by `iter` or `iter_mut`.
macro_rules! expressions {
    ($node:expr, $iter:ident, $($mutable:tt)?) => {
        match $node {
            Node::OneRow | Node::Cte { .. } | Node::Previous { .. } | Node::Limit { .. } => Vec::new(),
            Node::Scan(Scan { filters, .. }) | Node::Filter(filters) => filters.$iter().collect(),
            Node::Project(columns) => columns.$iter().map(|(_, expr)| expr).collect(),
            Node::Expand { rows, .. } | Node::Union { rows, .. } | Node::Recursion { rows, .. } => {
                rows.$iter().flatten().collect()
            }
            Node::Window(Window { partition, order, columns }) => {
                let order = order.$iter().map(|key| &$($mutable)? key.expr);
                let args = columns.$iter().flat_map(|column| column.args.$iter());
                partition.$iter().chain(order).chain(args).collect()
            }
            Node::Join(Join { keys, predicates, .. }) => keys.$iter().flatten().chain(predicates).collect(),
            Node::Aggregate { keys, aggregates } => {
                let inputs = aggregates.$iter().map(|one| &$($mutable)? one.input);
                keys.$iter().map(|(_, expr)| expr).chain(inputs).collect()
            }
            Node::Sort { keys, .. } => keys.$iter().map(|key| &$($mutable)? key.expr).collect(),
        }
    };
}

impl Node {
    /// All that it computes or tests.
    pub fn exprs(&self) -> Vec<&Expr> {
        expressions!(self, iter,)
    }

    pub(crate) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        expressions!(self, iter_mut, mut)
    }

    /// The columns that are its own.
    pub fn defined(&self) -> Vec<ColumnId> {
        match self {
            Self::Scan(scan) => scan.columns.iter().map(|column| column.0).collect(),
            Self::Cte { columns, .. } => columns.iter().map(|column| column.0).collect(),
            Self::Project(columns) => columns.iter().map(|column| column.0).collect(),
            Self::Expand { columns, .. }
            | Self::Union { columns, .. }
            | Self::Recursion { columns, .. }
            | Self::Previous { columns, .. } => columns.clone(),
            Self::Window(window) => window.columns.iter().map(|column| column.id).collect(),
            Self::Join(Join { kind: JoinKind::Mark(mark), .. }) => vec![*mark],
            Self::Aggregate { keys, aggregates } => {
                keys.iter().map(|key| key.0).chain(aggregates.iter().map(|one| one.id)).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Plan {
    /// A plan without inputs.
    pub fn leaf(node: Node) -> Self {
        Self { node, ..Self::default() }
    }

    /// `node` on top of this.
    #[must_use]
    pub fn under(self, node: Node) -> Self {
        Self { inputs: vec![self], ..Self::leaf(node) }
    }

    #[must_use]
    pub(crate) fn filter(self, predicates: Vec<Expr>) -> Self {
        if predicates.is_empty() { self } else { self.under(Node::Filter(predicates)) }
    }

    #[must_use]
    pub(crate) fn project(self, columns: Vec<(ColumnId, Expr)>) -> Self {
        if columns.is_empty() { self } else { self.under(Node::Project(columns)) }
    }

    /// This joined with `right`.
    #[must_use]
    pub fn join(self, kind: JoinKind, right: Self, predicates: Vec<Expr>) -> Self {
        let join = Join { kind, keys: Vec::new(), predicates, strategy: Strategy::BuildRight };
        Self { inputs: vec![self, right], ..Self::leaf(Node::Join(join)) }
    }

    /// Replaces it by what `change` makes of it.
    pub(crate) fn update(&mut self, change: impl FnOnce(Self) -> Self) {
        *self = change(mem::take(self));
    }

    /// The columns of its rows.
    pub fn columns(&self) -> ColumnSet {
        fn add(plan: &Plan, all: &mut ColumnSet) {
            all.extend(plan.node.defined());
            let passed = match &plan.node {
                Node::Expand { .. }
                | Node::Union { .. }
                | Node::Recursion { .. }
                | Node::Aggregate { .. } => 0,
                Node::Join(join) if join.kind.keeps_right() => 2,
                _ => 1,
            };
            plan.inputs.iter().take(passed).for_each(|input| add(input, all));
        }
        let mut all = ColumnSet::new();
        add(self, &mut all);
        all
    }

    /// Whether it reads columns of a query around it.
    pub(crate) fn is_correlated(&self) -> bool {
        let (mut own, mut exprs) = (ColumnSet::new(), Vec::new());
        self.for_each(&mut |plan| {
            own.extend(plan.node.defined());
            exprs.extend(plan.node.exprs());
        });
        exprs.iter().any(|expr| !expr.is_over(&own))
    }

    /// The most rows that any of its steps is expected to read.
    pub fn rows_read(&self) -> f64 {
        let own = if let Node::Scan(scan) = &self.node { scan.statistics.rows } else { self.rows };
        self.inputs.iter().map(Self::rows_read).fold(own, f64::max)
    }

    /// Calls `visit` with this and each plan below it.
    pub fn for_each<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.inputs.iter().for_each(|input| input.for_each(visit));
    }

    /// The same, from the leaves up, to change them.
    pub(crate) fn for_each_mut(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        self.inputs.iter_mut().for_each(|input| input.for_each_mut(visit));
        visit(self);
    }
}
