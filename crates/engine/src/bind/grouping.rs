//! Splits a query with aggregates in two: a stage that groups, and a plain query of its groups.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_protocol::sql::Type;

use super::select::Select;
use super::{Accumulator, Binder, Fold, JoinGraph, Output, Source, Stage};
use crate::Result;
use crate::error::refuse;
use crate::expr::{Arithmetic, Expr, Function, Op, Show};

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    expr.any(&mut |part| matches!(part.op, Op::Aggregate { .. }))
}

struct Grouping<'a> {
    source: usize,
    keys: Vec<Expr>,
    accumulators: Vec<Accumulator>,
    /// What is wrong with any other column.
    rule: &'a str,
}

impl Binder<'_> {
    pub(super) fn group(
        &mut self,
        select: Select,
        mut keys: Vec<Expr>,
        having: Vec<Expr>,
        rule: &str,
    ) -> Result<Select> {
        let Select { input, names, mut rows } = select;
        keys.dedup();
        // Its number is needed before its accumulators are known.
        let source = self.add_source(Source::OneRow)?;
        let mut grouping = Grouping { source, keys, accumulators: Vec::new(), rule };
        let mut graph = JoinGraph { predicates: having, ..JoinGraph::of(source) };
        let order = rows.order.iter_mut().map(|key| &mut key.expr);
        for expr in rows.columns.iter_mut().chain(order).chain(&mut graph.predicates) {
            *expr =
                self.over_groups(core::mem::replace(expr, Expr::null(Type::Null)), &mut grouping)?;
        }

        let Grouping { keys, accumulators, .. } = grouping;
        let mut shown: Vec<_> =
            keys.iter().map(|key| self.show(key)).chain(["count(*)".into()]).collect();
        for Accumulator { input, fold, is_distinct } in &accumulators {
            let input =
                format!("({}{})", if *is_distinct { "DISTINCT " } else { "" }, self.show(input));
            let fold = fold.map_or(String::new(), |fold| format!("{fold:?}").to_lowercase());
            shown.extend([fold + &input, format!("count{input}")]);
        }
        self.names.extend((0..).map(|column| (source, column)).zip(shown));
        self.sources[source] =
            Source::Stage(Stage { input, output: Output::Groups { keys, accumulators } });
        Ok(Select { input: graph, names, rows })
    }

    /// Cut short, since these names are part of those of the next grouping.
    fn show(&self, expr: &Expr) -> String {
        let exprs = core::slice::from_ref(expr);
        let text =
            Show { exprs, separator: "", names: &self.names, strings: self.strings() }.to_string();
        if text.len() > 80 { format!("{}…", &text[..text.floor_char_boundary(80)]) } else { text }
    }

    /// The same expression in terms of the columns of the groups.
    fn over_groups(&mut self, mut expr: Expr, grouping: &mut Grouping<'_>) -> Result<Expr> {
        if let Some(key) = grouping.keys.iter().position(|key| *key == expr) {
            return Ok(Expr::column(grouping.source, key, expr.kind));
        }
        let (function, is_distinct) = match expr.op {
            Op::Aggregate { function, is_distinct } => (function, is_distinct),
            Op::Column { .. } => refuse!("{:?} {}", self.show(&expr), grouping.rule),
            _ => return expr.map_args(|arg| self.over_groups(arg, grouping)),
        };
        let (source, rows_column) = (grouping.source, grouping.keys.len());
        let Some(input) = expr.args.pop() else {
            return Ok(Expr::column(source, rows_column, Type::Integer));
        };
        let (fold, kind) = match function {
            Function::Count => (None, Type::Null),
            Function::Sum | Function::Average => (Some(Fold::Sum), sum_type(input.kind)),
            Function::Min => (Some(Fold::Min), input.kind),
            Function::Max => (Some(Fold::Max), input.kind),
        };
        let serves = |other: &Accumulator| {
            other.input == input
                && other.is_distinct == is_distinct
                && (other.fold == fold || fold.is_none())
        };
        let index = grouping.accumulators.iter().position(serves).unwrap_or_else(|| {
            grouping.accumulators.push(Accumulator { input, fold, is_distinct });
            grouping.accumulators.len() - 1
        });
        let value = Expr::column(source, rows_column + 1 + 2 * index, kind);
        let count = Expr::column(source, rows_column + 2 + 2 * index, Type::Integer);
        Ok(match function {
            Function::Count => count,
            Function::Average => {
                let args = vec![self.cast(value, Type::Float)?, self.cast(count, Type::Float)?];
                Expr::new(Op::Arithmetic(Arithmetic::Divide), args, Type::Float)
            }
            _ => value,
        })
    }
}

/// Integers are summed to 38 digits, and floats in 64 bits.
pub(super) fn sum_type(kind: Type) -> Type {
    match kind {
        Type::Integer => Type::Decimal(0),
        Type::Real => Type::Float,
        _ => kind,
    }
}
