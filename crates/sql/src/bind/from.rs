//! The `FROM` clause.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins,
};

use super::Binder;
use super::expression::{Outer, Place};
use super::scope::{Entry, Scope, hint, is_same, matching, plain};
use super::select::Select;
use crate::error::{Object, refuse, unsupported};
use crate::expr::{Comparison, Expr};
use crate::plan::{JoinKind, Node, Plan, Scan};
use crate::{Error, Result};

pub(super) type Tables = (Plan, Scope);

impl Binder<'_> {
    pub(super) fn from(&mut self, list: &[TableWithJoins], outer: Outer<'_>) -> Result<Tables> {
        let Some((first, rest)) = list.split_first() else {
            return self.count_relation().map(|()| Tables::default());
        };
        let (mut plan, mut scope) = self.joins(first, false, outer)?;
        for item in rest {
            let (other, columns) = self.joins(item, false, outer)?;
            plan = plan.join(JoinKind::Inner, other, Vec::new());
            scope.append(columns)?;
        }
        Ok((plan, scope))
    }

    /// With `is_null_extended`, an outer join around these may put NULL in all their columns.
    fn joins(
        &mut self,
        item: &TableWithJoins,
        is_null_extended: bool,
        outer: Outer<'_>,
    ) -> Result<Tables> {
        let is_right = |join: &Join| {
            matches!(join.join_operator, JoinOperator::Right(_) | JoinOperator::RightOuter(_))
        };
        let is_null_extended_from =
            |index: usize| is_null_extended || item.joins[index..].iter().any(is_right);
        let (mut plan, mut scope) = self.table(&item.relation, is_null_extended_from(0), outer)?;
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
                self.table(&join.relation, is_left || is_null_extended_from(index + 1), outer)?;
            let mut on = Vec::new();
            if let JoinConstraint::Using(names) = constraint {
                for name in names {
                    on.push(self.using(name, [&mut scope, &mut columns], is_right(join))?);
                }
            }
            scope.append(columns)?;
            match constraint {
                JoinConstraint::On(predicate) => {
                    on = self.predicate(predicate, Place::new(&scope, "ON", outer))?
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
            plan = if is_left || is_right(join) {
                let sides = if is_left { [plan, other] } else { [other, plan] };
                let [left, right] = self.attach_to_sides(sides, &on)?;
                left.join(JoinKind::Left, right, on)
            } else {
                self.restrict(plan.join(JoinKind::Inner, other, Vec::new()), on)
            };
        }
        Ok((plan, scope))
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

    fn table(
        &mut self,
        table: &TableFactor,
        is_null_extended: bool,
        outer: Outer<'_>,
    ) -> Result<Tables> {
        let ((plan, mut scope), alias) = match table {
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
                let name = &plain(name)?.value;
                let cte = self.cte(name)?;
                (cte.map_or_else(|| self.stored_table(name, alias.as_ref()), Ok)?, alias)
            }
            TableFactor::Derived { lateral: true, .. } => unsupported!("LATERAL"),
            TableFactor::Derived { subquery, alias, .. } => {
                let select = self.query(subquery, outer)?;
                // An expression such as `1` would not become NULL with its row.
                (
                    (if is_null_extended { self.materialise(select) } else { select })
                        .into_table(""),
                    alias,
                )
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.joins(table_with_joins, is_null_extended, outer)?, alias)
            }
            TableFactor::UNNEST { .. } => unsupported!("UNNEST"),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => unsupported!("PIVOT"),
            _ => unsupported!("this kind of table"),
        };
        alias.as_ref().map_or(Ok(()), |alias| scope.rename(alias))?;
        Ok((plan, scope))
    }

    fn stored_table(&mut self, name: &str, alias: Option<&TableAlias>) -> Result<Tables> {
        let names = self.tables.iter().map(|table| &*table.name);
        let table = match matching(name, names.clone().enumerate())[..] {
            [table] => table,
            [] => {
                let message = format!("there is no table {name:?}; {}", hint(name, names));
                return Err(Error::missing(Object::Table, name, message));
            }
            _ => refuse!("there is more than one table {name:?}"),
        };
        let columns = &self.tables[table].columns;
        self.count_relation().and(self.spend(columns.len()))?;
        let shown = alias.map_or(name.into(), |alias| format!("{name} {}", alias.name.value));
        let (mut scan, mut scope) =
            (Scan { table, name: shown, ..Scan::default() }, Scope::default());
        for (position, column) in columns.iter().enumerate() {
            let prefix = alias.map_or(String::new(), |alias| format!("{}.", alias.name.value));
            let kind = column.contents.as_ref().map(|&(kind, ())| kind);
            let id = self.columns.add(&(prefix + &column.name), kind.unwrap_or(Type::Null));
            self.origins.insert(id, column);
            scan.columns.push((id, position));
            let value = kind.map(|kind| Expr::column(id, kind)).map_err(String::clone);
            scope.0.push(Entry {
                table: name.into(),
                name: column.name.clone(),
                value,
                is_merged: false,
            });
        }
        Ok((Plan::leaf(Node::Scan(scan)), scope))
    }
}

impl Select {
    pub(super) fn into_table(self, table: &str) -> Tables {
        let entry =
            |(name, expr)| Entry { table: table.into(), name, value: Ok(expr), is_merged: false };
        (self.plan, Scope(self.names.into_iter().zip(self.outputs).map(entry).collect()))
    }
}

impl Scope {
    pub(super) fn rename(
        &mut self,
        TableAlias { name, columns, at, .. }: &TableAlias,
    ) -> Result<()> {
        if at.is_some() || columns.iter().any(|column| column.data_type.is_some()) {
            unsupported!("this kind of alias");
        }
        self.0.retain(|entry| !entry.is_merged);
        if columns.len() > self.0.len() {
            refuse!("{name} names {} columns, but has only {}", columns.len(), self.0.len());
        }
        self.0.iter_mut().for_each(|entry| entry.table.clone_from(&name.value));
        self.0
            .iter_mut()
            .zip(columns)
            .for_each(|(entry, new)| entry.name.clone_from(&new.name.value));
        Ok(())
    }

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
