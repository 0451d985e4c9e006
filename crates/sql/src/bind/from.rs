//! The `FROM` clause.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::Type;
use sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableWithJoins,
};

use super::expression::{Outer, Place};
use super::scope::{Entry, Scope, hint, is_same, matching, plain};
use super::select::Select;
use super::{Binder, position};
use crate::error::{Object, refuse, unsupported};
use crate::expr::{Comparison, Expr};
use crate::plan::{JoinKind, Node, Plan, Scan};
use crate::{Error, Result};

pub(super) type Tables = (Plan, Scope);

/// A join as it is written.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inner,
    Cross,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl Kind {
    fn of(join: &Join) -> Result<(Self, &JoinConstraint)> {
        Ok(match &join.join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) => (Self::Inner, on),
            JoinOperator::CrossJoin(on) => (Self::Cross, on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Self::Left, on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Self::Right, on),
            JoinOperator::FullOuter(on) => (Self::Full, on),
            JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (Self::Semi, on),
            JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (Self::Anti, on),
            JoinOperator::AsOf { .. } => unsupported!("ASOF JOIN"),
            JoinOperator::CrossApply | JoinOperator::OuterApply => unsupported!("APPLY"),
            _ => unsupported!("this kind of JOIN"),
        })
    }
}

fn is_lateral(table: &TableFactor) -> bool {
    matches!(table, TableFactor::Derived { lateral: true, .. })
}

/// The columns that `USING` lists, or that a natural join stands for.
fn shared_names(constraint: &JoinConstraint, left: &Scope, right: &Scope) -> Result<Vec<Ident>> {
    match constraint {
        JoinConstraint::Using(names) => names.iter().map(|name| plain(name).cloned()).collect(),
        JoinConstraint::UsingAlias(..) => unsupported!("an alias after USING"),
        JoinConstraint::Natural => {
            let names = left.of(None)?.map(|(_, entry)| Ident::new(&entry.name));
            match Vec::from_iter(names.filter(|name| right.has(name))) {
                names if names.is_empty() => refuse!("the sides of NATURAL JOIN share no column"),
                names => Ok(names),
            }
        }
        JoinConstraint::On(_) | JoinConstraint::None => Ok(Vec::new()),
    }
}

impl Binder<'_> {
    /// With `is_null_extended`, a later step may put NULL in any of the columns.
    pub(super) fn from(
        &mut self,
        list: &[TableWithJoins],
        is_null_extended: bool,
        outer: Outer<'_>,
    ) -> Result<Tables> {
        let Some((first, rest)) = list.split_first() else {
            return self.count_relation().map(|()| Tables::default());
        };
        let mut tables = self.joins(None, first, is_null_extended, outer)?;
        for item in rest {
            if is_lateral(&item.relation) {
                tables = self.joins(Some(tables), item, is_null_extended, outer)?;
                continue;
            }
            let (other, columns) = self.joins(None, item, is_null_extended, outer)?;
            tables.0.update(|plan| plan.join(JoinKind::Inner, other, Vec::new()));
            tables.1.append(columns)?;
        }
        Ok(tables)
    }

    /// One item of the list. If it starts with `LATERAL`, it is joined to the tables `before` it.
    fn joins(
        &mut self,
        before: Option<Tables>,
        item: &TableWithJoins,
        is_null_extended: bool,
        outer: Outer<'_>,
    ) -> Result<Tables> {
        let kinds = item.joins.iter().map(|join| {
            Kind::of(join).map_err(|error| error.near(position::of_table(&join.relation)))
        });
        let kinds = kinds.collect::<Result<Vec<_>>>()?;
        let is_null_extended_from = |index: usize| {
            is_null_extended
                || kinds[index..].iter().any(|(kind, _)| matches!(kind, Kind::Right | Kind::Full))
        };
        let mut tables = match before {
            Some(_) if kinds.iter().any(|(kind, _)| matches!(kind, Kind::Right | Kind::Full)) => {
                unsupported!("a right or full join after LATERAL")
            }
            Some(before) => {
                let cross = (Kind::Cross, &JoinConstraint::None);
                self.join(before, cross, &item.relation, is_null_extended, outer)?
            }
            None => self.table(&item.relation, is_null_extended_from(0), outer)?,
        };
        for (index, (join, &kind)) in item.joins.iter().zip(&kinds).enumerate() {
            tables =
                self.join(tables, kind, &join.relation, is_null_extended_from(index + 1), outer)?;
        }
        Ok(tables)
    }

    fn join(
        &mut self,
        (plan, mut scope): Tables,
        (kind, constraint): (Kind, &JoinConstraint),
        table: &TableFactor,
        is_null_extended: bool,
        outer: Outer<'_>,
    ) -> Result<Tables> {
        let (is_lateral, left) = (is_lateral(table), Place::new(&scope, "FROM", outer));
        if is_lateral && matches!(kind, Kind::Right | Kind::Full) {
            unsupported!("LATERAL in a right or full join");
        }
        let is_null_extended = is_null_extended || matches!(kind, Kind::Left | Kind::Full);
        let (other, mut columns) =
            self.table(table, is_null_extended, if is_lateral { Some(&left) } else { outer })?;
        let mut on = Vec::new();
        for name in shared_names(constraint, &scope, &columns)? {
            on.push(self.using(&name, [&mut scope, &mut columns], kind)?);
        }
        let left_width = scope.0.len();
        scope.append(columns)?;
        match constraint {
            JoinConstraint::On(predicate) => {
                on = self.predicate(predicate, Place::new(&scope, "ON", outer))?
            }
            JoinConstraint::None if kind != Kind::Cross => {
                refuse!("JOIN needs ON or USING; for every pair of rows, write CROSS JOIN")
            }
            _ => {}
        }
        let (join, sides) = match kind {
            Kind::Inner | Kind::Cross => {
                let pairs = if is_lateral {
                    self.lateral(plan, other)
                } else {
                    plan.join(JoinKind::Inner, other, Vec::new())
                };
                return Ok((self.restrict(pairs, on), scope));
            }
            Kind::Left => (JoinKind::Left, [plan, other]),
            Kind::Right => (JoinKind::Left, [other, plan]),
            Kind::Full => (JoinKind::Full, [plan, other]),
            Kind::Semi => (JoinKind::Semi, [plan, other]),
            Kind::Anti => (JoinKind::Anti, [plan, other]),
        };
        if !join.keeps_right() {
            scope.0.truncate(left_width);
        }
        let [left, right] = self.attach_to_sides(sides, &on)?;
        Ok((left.join(join, right, on), scope))
    }

    /// An inner join whose right side reads its left: a left join without the rows that had no match.
    fn lateral(&mut self, left: Plan, right: Plan) -> Plan {
        let mark = self.columns.add("LATERAL(…)", Type::Boolean);
        let right = right.project(vec![(mark, Expr::of_cell(1, Type::Boolean))]);
        left.join(JoinKind::Left, right, Vec::new()).filter(vec![self.columns.expr(mark)])
    }

    /// The equality of the column `name` on two sides, which then counts as that of the side kept.
    fn using(&mut self, name: &Ident, [left, right]: [&mut Scope; 2], kind: Kind) -> Result<Expr> {
        let (at_left, at_right) = (left.find(None, name)?, right.find(None, name)?);
        let values = [self.copy(left.0[at_left].expr()?)?, self.copy(right.0[at_right].expr()?)?];
        left.0[at_left].is_merged = matches!(kind, Kind::Right | Kind::Full);
        right.0[at_right].is_merged = kind != Kind::Right;
        if kind == Kind::Full {
            let either = vec![self.copy(&values[0])?, self.copy(&values[1])?];
            let (name, value) =
                (left.0[at_left].name.clone(), Ok(self.function("coalesce", either)?));
            left.0.insert(at_left, Entry { table: String::new(), name, value, is_merged: false });
        }
        let [left, right] = values;
        self.compare(Comparison::EQUAL, left, right)
    }

    fn table(
        &mut self,
        table: &TableFactor,
        is_null_extended: bool,
        outer: Outer<'_>,
    ) -> Result<Tables> {
        self.unlocated_table(table, is_null_extended, outer)
            .map_err(|error| error.near(position::of_table(table)))
    }

    fn unlocated_table(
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
                (self.joins(None, table_with_joins, is_null_extended, outer)?, alias)
            }
            TableFactor::UNNEST { .. } => unsupported!("UNNEST"),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => unsupported!("PIVOT"),
            _ => unsupported!("this kind of table"),
        };
        alias.as_ref().map_or(Ok(()), |alias| scope.rename(alias))?;
        Ok((plan, scope))
    }

    pub(super) fn stored_table(
        &mut self,
        name: &str,
        alias: Option<&TableAlias>,
    ) -> Result<Tables> {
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
