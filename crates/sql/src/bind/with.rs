//! `WITH`, and `WITH RECURSIVE`.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sqlparser::ast::{self, Cte, SetExpr, SetOperator, With};

use super::Binder;
use super::expression::Outer;
use super::from::Tables;
use super::scope::{Entry, Scope, is_same};
use super::select::{Select, refuse_any};
use super::set_operation::is_all;
use super::typing::common;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::{ColumnId, Expr};
use crate::plan::{Node, Plan};

/// A common table expression that is in scope.
pub(super) struct Named {
    name: String,
    rows: Rows,
    /// Each is a column of its plan.
    columns: Scope,
}

/// What a use of one reads.
enum Rows {
    /// The plan at this position among the statement's.
    Shared(usize),
    /// A plan that reads the query around it, and so takes the place of its one use.
    Correlated(Option<Plan>),
    /// Its own last round. `of` is its first column.
    Previous { of: ColumnId, is_read: bool },
    /// Nothing, since it would read itself where it cannot.
    Refused,
}

impl Binder<'_> {
    /// Brings the tables of `with` into scope, each for those after it too.
    pub(super) fn with(&mut self, with: &With, outer: Outer<'_>) -> Result<()> {
        let first = self.named_ctes.len();
        for cte in &with.cte_tables {
            refuse_any([(cte.from.is_some(), "this kind of WITH")])?;
            let name = &cte.alias.name.value;
            if self.named_ctes[first..].iter().any(|other| is_same(&other.name, name)) {
                refuse!("WITH has more than one table {name:?}");
            }
            let select = match with.recursive {
                true => self.recursive(cte, outer),
                false => self.query(&cte.query, outer),
            }?;
            let (plan, mut columns) = self.materialise(select).into_table(name);
            columns.rename(&cte.alias)?;
            let rows = if plan.is_correlated() {
                Rows::Correlated(Some(plan))
            } else {
                self.ctes.push(plan);
                Rows::Shared(self.ctes.len() - 1)
            };
            self.named_ctes.push(Named { name: name.clone(), rows, columns });
        }
        Ok(())
    }

    /// A query that may read itself after its last `UNION`.
    #[inline(never)]
    fn recursive(&mut self, Cte { alias, query, .. }: &Cte, outer: Outer<'_>) -> Result<Select> {
        let name = &alias.name.value;
        let SetExpr::SetOperation { left, op: op @ SetOperator::Union, set_quantifier, right } =
            &*query.body
        else {
            return self.query(query, outer);
        };
        if !is_bare(query) {
            self.named_ctes.push(Named {
                name: name.clone(),
                rows: Rows::Refused,
                columns: Scope::default(),
            });
            let select = self.query(query, outer);
            self.named_ctes.pop();
            return select;
        }
        let (first, is_all) = (self.set_expression(left, outer)?, is_all(*op, *set_quantifier)?);
        let (columns, outputs) = self.columns_of(core::slice::from_ref(&first.outputs));
        let own =
            Select { plan: Plan::default(), names: first.names.clone(), outputs: outputs.clone() };
        let (_, mut scope) = own.into_table(name);
        scope.rename(alias)?;
        let rows = Rows::Previous { of: columns[0], is_read: false };
        self.named_ctes.push(Named { name: name.clone(), rows, columns: scope });
        let next = self.set_expression(right, outer)?;
        let is_read = matches!(
            self.named_ctes.pop().map(|named| named.rows),
            Some(Rows::Previous { is_read: true, .. })
        );
        if !is_read || next.outputs.len() != columns.len() {
            return self.combine(*op, is_all, vec![first, next]);
        }

        let later = next.outputs.into_iter().zip(&outputs).enumerate();
        let later = later
            .map(|(index, (value, own))| self.in_later_round(value, own.kind, name, index + 1));
        let rows = vec![first.outputs, later.collect::<Result<_>>()?];
        let node = Node::Recursion { columns, rows, is_distinct: !is_all };
        let plan = Plan { inputs: vec![first.plan, next.plan], ..Plan::leaf(node) };
        refuse_any([(
            plan.is_correlated(),
            "a recursive query that uses the columns of a query around it",
        )])?;
        self.count_relation().map(|()| Select { plan, names: first.names, outputs })
    }

    /// `value` as the `kind` that column `number` has in the first round, unless that could lose more than places.
    fn in_later_round(&self, value: Expr, kind: Type, name: &str, number: usize) -> Result<Expr> {
        let fits = match (value.kind, kind) {
            (Type::Decimal(_), Type::Decimal(_))
            | (Type::Timestamp { .. }, Type::Timestamp { .. }) => true,
            (own, _) => common(own, kind) == Some(kind),
        };
        if !fits {
            refuse!(
                "column {number} of {name:?} starts as {kind} but goes on as {}; CAST one to the type of the other",
                value.kind
            );
        }
        self.cast(value, kind)
    }

    /// A use of the common table expression `name`, if there is one.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Tables>> {
        let Some(at) = self.named_ctes.iter().rposition(|named| is_same(&named.name, name)) else {
            return Ok(None);
        };
        let width = self.named_ctes[at].columns.0.len();
        self.count_relation().and(self.spend(width))?;
        let (mut columns, mut scope) = (Vec::new(), Scope::default());
        for position in 0..width {
            let entry = &self.named_ctes[at].columns.0[position];
            let (heading, theirs) = (entry.name.clone(), entry.expr()?.clone());
            let own = self.column_for(&theirs);
            columns.push((own, theirs.as_column().expect("it has been materialised")));
            let value = Ok(self.columns.expr(own));
            scope.0.push(Entry { table: name.into(), name: heading, value, is_merged: false });
        }
        let plan = match &mut self.named_ctes[at].rows {
            &mut Rows::Shared(index) => Plan::leaf(Node::Cte { index, columns }),
            Rows::Correlated(plan) => match plan.take() {
                Some(plan) => plan.project(
                    columns
                        .into_iter()
                        .map(|(own, theirs)| (own, self.columns.expr(theirs)))
                        .collect(),
                ),
                None => unsupported!(
                    "a second use of a WITH query that uses the columns of a query around it"
                ),
            },
            Rows::Previous { of, is_read } => {
                *is_read = true;
                Plan::leaf(Node::Previous {
                    of: *of,
                    columns: columns.into_iter().map(|(own, _)| own).collect(),
                })
            }
            Rows::Refused => unsupported!("WITH, ORDER BY or LIMIT in a recursive query"),
        };
        Ok(Some((plan, scope)))
    }
}

/// Whether it is nothing but its body.
fn is_bare(query: &ast::Query) -> bool {
    matches!(query, ast::Query {
        with: None,
        body: _,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } if locks.is_empty() && pipe_operators.is_empty())
}
