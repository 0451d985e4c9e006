//! Which columns of tables reach each clause of a statement, and its result.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use sealstone_columnar::Type;

use crate::Query;
use crate::expr::{ColumnId, Comparison, Expr, Function, Op};
use crate::plan::{Aggregate, JoinKind, Node, Plan};

/// The position of a table among the statement's, and that of one of its columns.
pub type Origin = (usize, usize);
/// Some columns of tables.
pub type Origins = BTreeSet<Origin>;

/// What a column or an expression is made of.
#[derive(Clone, Default)]
pub struct Value {
    /// The columns whose values it has, or is computed from within one row.
    pub shown: Origins,
    /// Those that it is an aggregate of.
    pub aggregated: Origins,
    /// Whether there is an aggregate in it, which can be of no column.
    pub has_aggregate: bool,
    form: Form,
}

/// How far a value is from those of the columns that it shows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    #[default]
    Copied,
    /// As keys are before they are matched.
    Normalised,
    /// It may test them, or be a value that the statement has chosen.
    Computed,
}

/// The functions that normalise keys. So does a replacement by nothing.
const NORMALISING: [&str; 10] =
    ["||", "lower", "upper", "trim", "ltrim", "rtrim", "lpad", "strip_accents", "sha256", "md5"];

/// Where a column is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clause {
    /// In a condition, other than an equality that joins.
    Condition,
    /// As a key of groups or of a window's partitions.
    Key,
    /// In such a key that is more than its values.
    ComputedKey,
    /// In a count of its values.
    Count,
    /// In a sum, or what is made of sums.
    Sum,
    /// In a minimum, a maximum, or the argument of a window function, any of which can be one row's value.
    Choice,
    /// In an order.
    Order,
}

/// What a statement does with the columns of its tables.
#[derive(Default)]
pub struct Lineage {
    /// The tables that it reads.
    pub tables: BTreeSet<usize>,
    /// The columns that are used in each kind of clause.
    pub uses: BTreeMap<Clause, Origins>,
    /// The sides of each equality that joins.
    pub joins: BTreeSet<[Origins; 2]>,
    /// The columns that are one key of groups or partitions together, and so are matched as in a join.
    pub(super) merged: BTreeSet<Origins>,
    /// The columns of its result.
    pub outputs: Vec<Value>,
    /// The ways in which it groups rows. A count of just some of a group's rows is one more.
    pub groupings: usize,
    columns: BTreeMap<ColumnId, Value>,
}

impl Value {
    fn add(&mut self, other: &Self) {
        self.shown.extend(&other.shown);
        self.aggregated.extend(&other.aggregated);
        self.has_aggregate |= other.has_aggregate;
        self.form = self.form.max(other.form);
    }
}

impl Lineage {
    /// `query` is as it was bound.
    pub fn of(query: &Query) -> Self {
        let mut lineage = Self::default();
        query.ctes_in_order().into_iter().for_each(|index| lineage.follow(&query.ctes[index]));
        lineage.follow(&query.plan);
        lineage.outputs = query.outputs.iter().map(|output| lineage.value(output)).collect();
        lineage
    }

    /// A left input comes first, since a right one can read its columns.
    fn follow(&mut self, plan: &Plan) {
        plan.inputs.iter().for_each(|input| self.follow(input));
        match &plan.node {
            Node::OneRow | Node::Limit { .. } | Node::Previous { .. } => {}
            Node::Scan(scan) => {
                self.tables.insert(scan.table);
                for &(id, position) in &scan.columns {
                    let shown = [(scan.table, position)].into();
                    self.columns.insert(id, Value { shown, ..Value::default() });
                }
            }
            Node::Cte { columns, .. } => {
                for (own, theirs) in columns {
                    let value = self.columns.get(theirs).cloned().unwrap_or_default();
                    self.columns.insert(*own, value);
                }
            }
            Node::Filter(predicates) => predicates.iter().for_each(|one| self.test(one)),
            Node::Join(join) => {
                join.predicates.iter().for_each(|one| self.test(one));
                if let JoinKind::Mark(mark) = join.kind {
                    self.columns.insert(mark, Value { form: Form::Computed, ..Value::default() });
                }
            }
            Node::Project(columns) => {
                columns.iter().for_each(|(id, expr)| self.define(*id, [expr]))
            }
            Node::Expand { columns, rows }
            | Node::Union { columns, rows }
            | Node::Recursion { columns, rows, .. } => {
                for (at, &id) in columns.iter().enumerate() {
                    self.define(id, rows.iter().map(|row| &row[at]));
                }
                // What a later round does with its values has not been followed.
                if matches!(plan.node, Node::Recursion { .. }) {
                    rows.iter().flatten().for_each(|expr| self.note(Clause::Condition, expr));
                }
                let is_of_sets = matches!(plan.node, Node::Expand { .. })
                    && !matches!(plan.inputs[0].node, Node::OneRow);
                self.groupings += usize::from(is_of_sets);
            }
            Node::Window(window) => {
                window.partition.iter().for_each(|key| self.key(key));
                let order = window.order.iter().filter(|key| !window.partition.contains(&key.expr));
                order.for_each(|key| self.note(Clause::Order, &key.expr));
                for column in &window.columns {
                    column.args.iter().for_each(|arg| self.note(Clause::Choice, arg));
                    self.define(column.id, &column.args);
                    self.columns.entry(column.id).or_default().form = Form::Computed;
                }
            }
            Node::Aggregate { keys, aggregates } => {
                for (id, key) in keys {
                    self.key(key);
                    self.define(*id, [key]);
                }
                aggregates.iter().for_each(|aggregate| self.aggregate(aggregate));
                let is_conditional = |one: &Aggregate| one.input.op == Op::Case;
                self.groupings += 1 + usize::from(aggregates.iter().any(is_conditional));
            }
            Node::Sort { keys, .. } => {
                keys.iter().for_each(|key| self.note(Clause::Order, &key.expr))
            }
        }
    }

    fn value(&self, expr: &Expr) -> Value {
        if let Some(id) = expr.as_column() {
            return self.columns.get(&id).cloned().unwrap_or_default();
        }
        let is_empty = |expr: &Expr| expr.text() == Some(&[]);
        let removes = expr.args.last().is_some_and(is_empty);
        let form = match expr.op {
            Op::Cast { .. } if expr.kind != Type::Boolean => Form::Copied,
            Op::Coalesce => Form::Copied,
            Op::Call(function) if NORMALISING.contains(&function.names[0]) => Form::Normalised,
            Op::Call(function) if function.names[0] == "replace" && removes => Form::Normalised,
            _ if expr.is_null() => Form::Copied,
            _ if is_empty(expr) => Form::Normalised,
            _ => Form::Computed,
        };
        let mut value = Value::default();
        let args = expr.args.iter().filter(|arg| form != Form::Normalised || !arg.is_literal());
        args.for_each(|arg| value.add(&self.value(arg)));
        // That a row has no match is told by a key that is NULL, which shows no key.
        if expr.op == Op::IsNull && value.form == Form::Copied {
            value.shown.clear();
        }
        Value { form: form.max(value.form), ..value }
    }

    fn key(&mut self, key: &Expr) {
        self.note(Clause::Key, key);
        match self.value(key) {
            Value { form: Form::Computed, .. } => self.note(Clause::ComputedKey, key),
            value => _ = self.merged.insert(value.shown),
        }
    }

    fn define<'e>(&mut self, id: ColumnId, exprs: impl IntoIterator<Item = &'e Expr>) {
        let mut value = Value::default();
        exprs.into_iter().for_each(|expr| value.add(&self.value(expr)));
        self.columns.insert(id, value);
    }

    fn note(&mut self, clause: Clause, expr: &Expr) {
        let shown = self.value(expr).shown;
        self.uses.entry(clause).or_default().extend(shown);
    }

    fn test(&mut self, predicate: &Expr) {
        match (&predicate.op, &predicate.args[..]) {
            (Op::And, terms) => terms.iter().for_each(|term| self.test(term)),
            (Op::Compare(Comparison::EQUAL), [a, b]) if let Some(sides) = self.join(a, b) => {
                self.joins.insert(sides);
            }
            _ => self.note(Clause::Condition, predicate),
        }
    }

    /// The sides of `a = b`, if that joins two tables, or one with itself on the very same column.
    fn join(&self, a: &Expr, b: &Expr) -> Option<[Origins; 2]> {
        let (left, right) = (self.value(a), self.value(b));
        let shares_table =
            left.shown.iter().any(|one| right.shown.iter().any(|other| one.0 == other.0));
        let is_self_join = left.shown.is_subset(&right.shown) || right.shown.is_subset(&left.shown);
        let is_join = match left.form.max(right.form) {
            _ if left.shown.is_empty() || right.shown.is_empty() => false,
            Form::Copied => is_self_join || !shares_table,
            Form::Normalised => !shares_table,
            Form::Computed => false,
        };
        is_join.then_some([left.shown, right.shown])
    }

    fn aggregate(&mut self, Aggregate { id, function, input, .. }: &Aggregate) {
        let mut counted = input;
        // This is what `FILTER` has been bound to.
        while let (Op::Case, [filter, value, otherwise]) = (&counted.op, &counted.args[..])
            && otherwise.is_null()
        {
            self.note(Clause::Condition, filter);
            counted = value;
        }
        let Value { shown, mut aggregated, form, .. } = self.value(counted);
        let clause = match function {
            Function::Count if form == Form::Computed => Clause::Condition,
            Function::Count => Clause::Count,
            Function::Min | Function::Max => Clause::Choice,
            _ => Clause::Sum,
        };
        self.note(clause, counted);
        aggregated.extend(shown);
        let value =
            Value { shown: Origins::new(), aggregated, has_aggregate: true, form: Form::Computed };
        self.columns.insert(*id, value);
    }
}
