//! The `FROM` clause.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, ObjectName, Query, TableAlias, TableFactor, TableWithJoins,
};

use super::expression::Place;
use super::scope::{Entry, Scope, hint, is_same, matching, plain};
use super::select::Select;
use super::{Binder, Heading, JoinGraph, Member, Source};
use crate::error::{Object, refuse, unsupported};
use crate::expr::{Comparison, Expr, Op};
use crate::{Error, Result};

pub(super) type Tables = (JoinGraph, Scope);

impl Binder<'_> {
    pub(super) fn from(&mut self, list: &[TableWithJoins]) -> Result<Tables> {
        let Some((first, rest)) = list.split_first() else {
            return Ok((JoinGraph::of(self.add_source(Source::OneRow)?), Scope::default()));
        };
        let (mut graph, mut scope) = self.joins(first, false)?;
        for item in rest {
            let (other, columns) = self.joins(item, false)?;
            graph.absorb(other);
            scope.append(columns)?;
        }
        Ok((graph, scope))
    }

    /// With `is_null_extended`, an outer join around these may put NULL in all their columns.
    fn joins(&mut self, item: &TableWithJoins, is_null_extended: bool) -> Result<Tables> {
        let is_right = |join: &Join| {
            matches!(join.join_operator, JoinOperator::Right(_) | JoinOperator::RightOuter(_))
        };
        let is_null_extended_from =
            |index: usize| is_null_extended || item.joins[index..].iter().any(is_right);
        let (mut graph, mut scope) = self.table(&item.relation, is_null_extended_from(0))?;
        for (index, join) in item.joins.iter().enumerate() {
            let (constraint, is_left) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                    (on, false)
                }
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (on, false),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (on, true),
                JoinOperator::FullOuter(_) => unsupported!("FULL JOIN"),
                JoinOperator::AsOf { .. } => unsupported!("ASOF JOIN"),
                JoinOperator::Semi(_) | JoinOperator::LeftSemi(_) | JoinOperator::RightSemi(_) => {
                    unsupported!("SEMI JOIN")
                }
                JoinOperator::Anti(_) | JoinOperator::LeftAnti(_) | JoinOperator::RightAnti(_) => {
                    unsupported!("ANTI JOIN")
                }
                JoinOperator::CrossApply | JoinOperator::OuterApply => unsupported!("APPLY"),
                _ => unsupported!("this kind of JOIN"),
            };
            let (other, mut columns) =
                self.table(&join.relation, is_left || is_null_extended_from(index + 1))?;
            let mut on = Vec::new();
            if let JoinConstraint::Using(names) = constraint {
                for name in names {
                    on.push(self.using(name, [&mut scope, &mut columns], is_right(join))?);
                }
            }
            scope.append(columns)?;
            match constraint {
                JoinConstraint::On(predicate) => {
                    on = self.predicate(predicate, Place::new(&scope, "ON"))?
                }
                JoinConstraint::Using(_) => {}
                JoinConstraint::None
                    if matches!(join.join_operator, JoinOperator::CrossJoin(_)) => {}
                JoinConstraint::None => {
                    refuse!("JOIN needs ON or USING; for every pair of rows, write CROSS JOIN")
                }
                JoinConstraint::Natural => unsupported!("NATURAL JOIN"),
                JoinConstraint::UsingAlias(..) => unsupported!("an alias after USING"),
            }
            if is_left || is_right(join) {
                let [left, right] = if is_left { [graph, other] } else { [other, graph] };
                graph = JoinGraph {
                    members: vec![Member::LeftJoin { left, right, on }],
                    predicates: Vec::new(),
                };
            } else {
                graph.absorb(other);
                graph.predicates.extend(on);
            }
        }
        Ok((graph, scope))
    }

    /// The equality of the column `name` on two sides, which then counts as that of the side kept.
    fn using(
        &mut self,
        name: &ObjectName,
        sides: [&mut Scope; 2],
        keeps_right: bool,
    ) -> Result<Expr> {
        let mut values = Vec::new();
        for (scope, is_merged) in sides.into_iter().zip([keeps_right, !keeps_right]) {
            let index = scope.find(None, plain(name)?)?;
            scope.0[index].is_merged = is_merged;
            values.push(self.copy(scope.0[index].expr()?)?);
        }
        let right = values.remove(1);
        self.compare(Comparison::EQUAL, values.remove(0), right)
    }

    fn table(&mut self, table: &TableFactor, is_null_extended: bool) -> Result<Tables> {
        let ((graph, mut scope), alias) = match table {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => unsupported!("TABLESAMPLE"),
            TableFactor::Table { args: Some(_), name, .. } => {
                unsupported!("the table function {}", plain(name)?)
            }
            TableFactor::Table {
                name,
                alias,
                with_hints,
                version: None,
                with_ordinality: false,
                partitions,
                json_path: None,
                index_directives,
                inheritance: None,
                ..
            } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty() => {
                (self.stored_table(&plain(name)?.value, alias.as_ref())?, alias)
            }
            TableFactor::Derived { lateral: true, .. } => unsupported!("LATERAL"),
            TableFactor::Derived { subquery, alias, .. } => {
                (self.derived_table(subquery, is_null_extended)?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.joins(table_with_joins, is_null_extended)?, alias)
            }
            TableFactor::UNNEST { .. } => unsupported!("UNNEST"),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => unsupported!("PIVOT"),
            _ => unsupported!("this kind of table"),
        };
        if let Some(TableAlias { name, columns, at, .. }) = alias {
            if at.is_some() || columns.iter().any(|column| column.data_type.is_some()) {
                unsupported!("this kind of alias");
            }
            scope.0.retain(|entry| !entry.is_merged);
            if columns.len() > scope.0.len() {
                refuse!("{name} names {} columns, but has only {}", columns.len(), scope.0.len());
            }
            scope.0.iter_mut().for_each(|entry| entry.table.clone_from(&name.value));
            scope
                .0
                .iter_mut()
                .zip(columns)
                .for_each(|(entry, new)| entry.name.clone_from(&new.name.value));
        }
        Ok((graph, scope))
    }

    fn stored_table(&mut self, name: &str, alias: Option<&TableAlias>) -> Result<Tables> {
        let names = self.schemas.iter().map(|schema| schema.name);
        let table = match matching(name, names.clone().enumerate())[..] {
            [table] => table,
            [] => {
                let message = format!("there is no table {name:?}; {}", hint(name, names));
                return Err(Error::missing(Object::Table, name, message));
            }
            _ => refuse!("there is more than one table {name:?}"),
        };
        let shown = alias.map_or(name.into(), |alias| format!("{name} {}", alias.name.value));
        let source = self.add_source(Source::Table { table, name: shown })?;
        self.spend(self.schemas[table].columns.len())?;
        let mut scope = Scope::default();
        for (column, &Heading { name: heading, kind, .. }) in
            self.schemas[table].columns.iter().enumerate()
        {
            let shown =
                alias.map_or(heading.into(), |alias| format!("{}.{heading}", alias.name.value));
            self.names.insert((source, column), shown);
            let value = kind.map(|kind| Expr::column(source, column, kind)).map_err(String::from);
            scope.0.push(Entry {
                table: name.into(),
                name: heading.into(),
                value,
                is_merged: false,
            });
        }
        Ok((JoinGraph::of(source), scope))
    }

    fn derived_table(&mut self, query: &Query, is_null_extended: bool) -> Result<Tables> {
        let select = self.query(query)?;
        // An expression such as `1` would not become NULL with its row.
        let is_computed =
            select.rows.columns.iter().any(|column| !matches!(column.op, Op::Column { .. }));
        let Select { input, names, rows } =
            if select.is_arranged() || (is_null_extended && is_computed) {
                self.materialise(select)?
            } else {
                select
            };
        let entry =
            |(name, expr)| Entry { table: String::new(), name, value: Ok(expr), is_merged: false };
        Ok((input, Scope(names.into_iter().zip(rows.columns).map(entry).collect())))
    }
}

impl JoinGraph {
    fn absorb(&mut self, other: Self) {
        self.members.extend(other.members);
        self.predicates.extend(other.predicates);
    }
}

impl Scope {
    fn append(&mut self, other: Self) -> Result<()> {
        for table in other.0.chunk_by(|a, b| a.table == b.table).map(|columns| &columns[0].table) {
            if !table.is_empty() && self.0.iter().any(|entry| is_same(&entry.table, table)) {
                refuse!("{table:?} appears twice in FROM; give one of them an alias");
            }
        }
        self.0.extend(other.0);
        Ok(())
    }
}
