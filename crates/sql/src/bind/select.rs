//! One `SELECT`, clause by clause.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::Type;
use sqlparser::ast::{
    self, Distinct, GroupByExpr, LimitClause, OrderByKind, OrderBySort, SelectItem, SetExpr,
};

use super::Binder;
use super::expression::{Outer, Place};
use super::grouping::has_aggregate;
use super::scope::{Scope, matching, plain};
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::Expr;
use crate::plan::{Node, Plan, SortKey};

pub(super) struct Select {
    pub(super) plan: Plan,
    /// One for each of `outputs`.
    pub(super) names: Vec<String>,
    pub(super) outputs: Vec<Expr>,
}

/// Refuses the first clause that is there.
pub(super) fn refuse_any<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.iter().find(|(is_there, _)| *is_there) {
        Some((_, name)) => unsupported!("{name}"),
        None => Ok(()),
    }
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query, outer: Outer<'_>) -> Result<Select> {
        self.query_with(query, outer, true)
    }

    /// The same where no value is wanted, so that `*` may cover columns that cannot be read.
    pub(super) fn query_for_rows(
        &mut self,
        query: &ast::Query,
        place: &Place<'_>,
    ) -> Result<Select> {
        self.query_with(query, Some(place), false)
    }

    fn query_with(
        &mut self,
        query: &ast::Query,
        outer: Outer<'_>,
        has_values: bool,
    ) -> Result<Select> {
        let in_scope = self.named_ctes.len();
        query.with.as_ref().map_or(Ok(()), |with| self.with(with))?;
        let select = self.query_body(query, outer, has_values);
        self.named_ctes.truncate(in_scope);
        select
    }

    fn query_body(
        &mut self,
        query: &ast::Query,
        outer: Outer<'_>,
        has_values: bool,
    ) -> Result<Select> {
        let ast::Query {
            with: _,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_any([
            (fetch.is_some(), "FETCH"),
            (!locks.is_empty() || for_clause.is_some(), "FOR"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "|>"),
        ])?;
        let order = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(_) => unsupported!("this kind of ORDER BY"),
        };
        let mut select = match &**body {
            SetExpr::Select(select) => self.select(select, order, outer, has_values)?,
            SetExpr::Query(inner) if order.is_empty() && limit_clause.is_none() => {
                return self.query(inner, outer);
            }
            SetExpr::Query(_) => unsupported!("ORDER BY or LIMIT after a query in parentheses"),
            SetExpr::SetOperation { op, .. } => unsupported!("{op}"),
            SetExpr::Values(_) => unsupported!("VALUES"),
            _ => unsupported!("anything but SELECT"),
        };
        match limit_clause {
            None => {}
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                let limit =
                    limit.as_ref().map(|limit| self.row_count(limit, "LIMIT")).transpose()?;
                let offset = offset
                    .as_ref()
                    .map_or(Ok(0), |offset| self.row_count(&offset.value, "OFFSET"))?;
                if let Node::Sort { top, .. } = &mut select.plan.node
                    && !order.is_empty()
                {
                    *top = limit.map(|limit| limit.saturating_add(offset));
                }
                select.plan = select.plan.under(Node::Limit { offset, limit });
            }
            Some(_) => unsupported!("this kind of LIMIT"),
        }
        Ok(select)
    }

    fn row_count(&mut self, count: &ast::Expr, clause: &'static str) -> Result<usize> {
        let count = self.expression(count, Place::new(&Scope::default(), clause, None))?;
        match count.constant().filter(|_| count.kind == Type::Integer).map(usize::try_from) {
            Some(Ok(count)) => Ok(count),
            _ => refuse!("{clause} needs a whole number that is not negative"),
        }
    }

    fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        outer: Outer<'_>,
        has_values: bool,
    ) -> Result<Select> {
        check_clauses(select)?;
        let (mut plan, scope) = self.from(&select.from, outer)?;
        if let Some(predicate) = &select.selection {
            let predicates = self.predicate(predicate, Place::new(&scope, "WHERE", outer))?;
            plan = self.restrict(plan, predicates);
        }
        let mut outputs = Vec::new();
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) if !has_values && select.distinct.is_none() => {
                    outputs.push((String::new(), Expr::null(Type::Null)));
                }
                _ => self.item(item, Place::new(&scope, "SELECT", outer), &mut outputs)?,
            }
        }
        if outputs.is_empty() {
            refuse!("SELECT needs at least one column");
        }

        let place = |clause| Place { aliases: &outputs, ..Place::new(&scope, clause, outer) };
        let keys = match &select.group_by {
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            GroupByExpr::Expressions(..) => unsupported!("ROLLUP, CUBE or TOTALS"),
            GroupByExpr::All(_) => unsupported!("GROUP BY ALL"),
        };
        let keys =
            keys.iter().map(|key| self.key(key, place("GROUP BY"))).collect::<Result<Vec<_>>>()?;
        if keys.iter().any(has_aggregate) {
            refuse!("an aggregate cannot be in GROUP BY");
        }
        let having = select
            .having
            .as_ref()
            .map(|having| self.predicate(having, place("HAVING").with_aggregates()));
        let having = having.transpose()?;
        let order = order.iter().map(|key| self.sort_key(key, place("ORDER BY").with_aggregates()));
        let mut order = order.collect::<Result<Vec<_>>>()?;

        let is_grouped = !keys.is_empty()
            || having.is_some()
            || outputs
                .iter()
                .map(|(_, expr)| expr)
                .chain(order.iter().map(|key| &key.expr))
                .any(has_aggregate);
        let (names, mut outputs): (_, Vec<_>) = outputs.into_iter().unzip();
        if is_grouped {
            let mut having = having.unwrap_or_default();
            let exprs = outputs.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr));
            let rule = "must be in GROUP BY, or within an aggregate";
            plan = self.group(plan, keys, exprs.chain(&mut having).collect(), rule)?;
            plan = self.attach(plan, &Vec::from_iter(&having)).filter(having);
        }
        if matches!(select.distinct, Some(Distinct::Distinct)) {
            let keys = outputs.clone();
            let exprs = outputs.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr));
            let rule = "must be selected for ORDER BY to use it after DISTINCT";
            plan = self.group(plan, keys, exprs.collect(), rule)?;
        }
        plan = self
            .attach(plan, &Vec::from_iter(outputs.iter().chain(order.iter().map(|key| &key.expr))));
        if !order.is_empty() {
            plan = plan.under(Node::Sort { keys: order, top: None });
        }
        Ok(Select { plan, names, outputs })
    }

    fn item(
        &mut self,
        item: &SelectItem,
        place: Place<'_>,
        outputs: &mut Vec<(String, Expr)>,
    ) -> Result<()> {
        let scope = place.scope;
        let place = Place { aliases: outputs, ..place.with_aggregates() };
        let (table, options) = match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                let bound = self.expression(expr, place)?;
                outputs.push((alias.value.clone(), bound));
                return Ok(());
            }
            SelectItem::UnnamedExpr(expr) => {
                let before = self.expressions;
                let bound = self.expression(expr, place)?;
                let name = match expr {
                    ast::Expr::Identifier(name) if scope.has(name) => {
                        scope.0[scope.find(None, name)?].name.clone()
                    }
                    ast::Expr::CompoundIdentifier(names) if scope.has_table(&names[0]) => {
                        scope.0[scope.find(names.first(), &names[1])?].name.clone()
                    }
                    // Writing an expression out takes a frame of the stack for each operator.
                    _ if self.expressions - before <= 32 => expr.to_string(),
                    _ => format!("column{}", outputs.len() + 1),
                };
                outputs.push((name, bound));
                return Ok(());
            }
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(
                ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => (Some(plain(table)?), options),
            _ => unsupported!("this kind of column"),
        };
        refuse_any([(
            *options != ast::WildcardAdditionalOptions::default(),
            "EXCLUDE, REPLACE or RENAME after *",
        )])?;
        for (_, entry) in scope.of(table)? {
            outputs.push((entry.name.clone(), self.copy(entry.expr()?)?));
        }
        Ok(())
    }

    /// A key of `GROUP BY` or `ORDER BY`, in which a number stands for that column of the result.
    fn key(&mut self, key: &ast::Expr, place: Place<'_>) -> Result<Expr> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) = key
        else {
            return self.expression(key, place);
        };
        match number
            .parse::<usize>()
            .ok()
            .and_then(|number| place.aliases.get(number.checked_sub(1)?))
        {
            Some((_, column)) => self.copy(column),
            None => refuse!(
                "{} {number} names no column: the result has {}",
                place.clause,
                place.aliases.len()
            ),
        }
    }

    fn sort_key(&mut self, key: &ast::OrderByExpr, place: Place<'_>) -> Result<SortKey> {
        let ast::OrderByExpr {
            expr,
            options: ast::OrderByOptions { sort, nulls_first },
            with_fill,
        } = key;
        refuse_any([
            (with_fill.is_some(), "WITH FILL"),
            (matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY USING"),
        ])?;
        // Only here does a column of the result come before one of the input.
        let outputs = place.aliases.iter().map(|(name, _)| &**name).enumerate();
        let named = if let ast::Expr::Identifier(name) = expr {
            matching(&name.value, outputs)
        } else {
            vec![]
        };
        let expr = match named.first().map(|&index| &place.aliases[index]) {
            Some((_, first)) if named.iter().all(|&index| place.aliases[index].1 == *first) => {
                self.copy(first)?
            }
            Some((name, _)) => {
                refuse!("ORDER BY {name:?} is ambiguous; give the column's table or its position")
            }
            None => self.key(expr, place)?,
        };
        self.check_undoubted(&expr)?;
        Ok(SortKey {
            expr,
            is_descending: matches!(sort, Some(OrderBySort::Desc)),
            nulls_first: nulls_first.unwrap_or(false),
        })
    }

    /// Makes each output of `select` a column of its plan.
    pub(super) fn materialise(&mut self, mut select: Select) -> Select {
        let (own, mut computed) = (select.plan.columns(), Vec::new());
        for output in &mut select.outputs {
            if !output.as_column().is_some_and(|id| own.contains(&id)) {
                let id = self.column_for(output);
                computed.push((id, core::mem::replace(output, self.columns.expr(id))));
            }
        }
        Select { plan: select.plan.project(computed), ..select }
    }
}

fn check_clauses(select: &ast::Select) -> Result<()> {
    refuse_any([
        (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (
            select.select_modifiers.is_some() || select.value_table_mode.is_some(),
            "this kind of SELECT",
        ),
        (select.flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
        (select.top.is_some(), "TOP"),
        (select.exclude.is_some(), "EXCLUDE"),
        (select.into.is_some(), "INTO"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (!select.named_window.is_empty(), "WINDOW"),
        (select.qualify.is_some(), "QUALIFY"),
    ])
}
