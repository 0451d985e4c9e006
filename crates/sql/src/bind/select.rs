//! One `SELECT`, clause by clause.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::Type;
use sqlparser::ast::{self, Distinct, LimitClause, OrderByKind, OrderBySort, SelectItem, SetExpr};

use super::expression::{Outer, Place};
use super::function::integer;
use super::grouping::has_aggregate;
use super::grouping_sets::has_sets;
use super::scope::{Scope, is_same, matching, plain};
use super::window::Specification;
use super::{Binder, position};
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::Expr;
use crate::expr::window::WindowFunction;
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
        let select = (query.with.as_ref().map_or(Ok(()), |with| self.with(with, outer)))
            .and_then(|()| self.query_body(query, outer, has_values));
        self.named_ctes.truncate(in_scope);
        select.map_err(|error| error.near(position::of_query(query)))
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
            (
                fetch.as_ref().is_some_and(|fetch| fetch.with_ties || fetch.percent),
                "WITH TIES or PERCENT",
            ),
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
            body => {
                let select = self.set_expression(body, outer)?;
                self.sorted(select, order, outer)?
            }
        };
        let (limit, offset) = match limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref())
            }
            Some(_) => unsupported!("this kind of LIMIT"),
        };
        let limit = match (limit, fetch.as_ref().map(|fetch| &fetch.quantity)) {
            (Some(_), Some(_)) => refuse!("a query can have LIMIT or FETCH, but not both"),
            (Some(count), _) | (_, Some(Some(count))) => Some(self.row_count(count, "LIMIT")?),
            (None, fetch) => fetch.map(|_| 1),
        };
        let offset = offset.map_or(Ok(0), |offset| self.row_count(&offset.value, "OFFSET"))?;
        if limit_clause.is_some() || fetch.is_some() {
            if let Node::Sort { top, .. } = &mut select.plan.node
                && !order.is_empty()
            {
                *top = limit.map(|limit| limit.saturating_add(offset));
            }
            select.plan = select.plan.under(Node::Limit { offset, limit });
        }
        Ok(select)
    }

    /// `select` in an `order` that can use only its result.
    #[inline(never)]
    fn sorted(
        &mut self,
        select: Select,
        order: &[ast::OrderByExpr],
        outer: Outer<'_>,
    ) -> Result<Select> {
        if order.is_empty() {
            return Ok(select);
        }
        let Select { plan, names, outputs } = select;
        let (aliases, scope) = (Vec::from_iter(names.into_iter().zip(outputs)), Scope::default());
        let place = Place { aliases: &aliases, ..Place::new(&scope, "ORDER BY", outer) };
        let keys = self.result_keys(order, place)?;
        let node = Node::Sort { keys, top: None };
        let (names, outputs) = aliases.into_iter().unzip();
        Ok(Select { plan: self.attach(plan, &node.exprs()).under(node), names, outputs })
    }

    pub(super) fn row_count(&mut self, count: &ast::Expr, clause: &'static str) -> Result<usize> {
        let count = self.expression(count, Place::new(&Scope::default(), clause, None))?;
        let count = self.as_number(count)?;
        match count.constant().filter(|_| count.kind == Type::Integer).map(usize::try_from) {
            Some(Ok(count)) => Ok(count),
            _ => refuse!("{clause} needs a whole number that is not negative"),
        }
    }

    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        outer: Outer<'_>,
        has_values: bool,
    ) -> Result<Select> {
        check_clauses(select)?;
        let (mut plan, scope) = self.from(&select.from, has_sets(&select.group_by), outer)?;
        if let Some(predicate) = &select.selection {
            let predicates = self.predicate(predicate, Place::new(&scope, "WHERE", outer))?;
            plan = self.restrict(plan, predicates);
        }
        let mut outputs = Vec::new();
        let is_plain =
            select.distinct.is_none() && !matches!(select.group_by, ast::GroupByExpr::All(_));
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) if !has_values && is_plain => {
                    outputs.push((String::new(), Expr::null(Type::Null)));
                }
                _ => {
                    let place =
                        Place::new(&scope, "SELECT", outer).with_windows(&select.named_window);
                    self.item(item, place, &mut outputs)?;
                }
            }
        }
        if outputs.is_empty() {
            refuse!("SELECT needs at least one column");
        }

        self.after_select_list(plan, select, order, outputs, Place::new(&scope, "SELECT", outer))
    }

    /// The clauses that can use the names of the `outputs`.
    #[inline(never)]
    fn after_select_list(
        &mut self,
        mut plan: Plan,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        outputs: Vec<(String, Expr)>,
        place: Place<'_>,
    ) -> Result<Select> {
        let place = |clause| Place { aliases: &outputs, clause, ..place };
        let late = |clause| place(clause).with_aggregates().with_windows(&select.named_window);
        let (keys, sets) = self.group_by(&select.group_by, place("GROUP BY"))?;
        let mut predicate = |syntax: &Option<_>, place| {
            syntax.as_ref().map_or(Ok(Vec::new()), |syntax| self.predicate(syntax, place))
        };
        let mut having = predicate(&select.having, place("HAVING").with_aggregates())?;
        let mut qualify = predicate(&select.qualify, late("QUALIFY"))?;
        let mut order = self.result_keys(order, late("ORDER BY"))?;
        let mut is_first = Vec::new();
        if let Some(Distinct::On(keys)) = &select.distinct {
            let keys = keys.iter().map(|key| self.result_column(key, late("DISTINCT ON")));
            let mut window = Specification::of_partitions(keys.collect::<Result<_>>()?);
            window.order.clone_from(&order);
            let number =
                self.over(WindowFunction::RowNumber, Vec::new(), Type::Integer, &window)?;
            is_first.push(Expr::equality(number, integer(1)));
        }

        let (names, mut outputs): (_, Vec<_>) = outputs.into_iter().unzip();
        let mut later =
            Vec::from_iter(outputs.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)));
        let mut exprs = Vec::from_iter(later.iter_mut().map(|expr| &mut **expr));
        exprs.extend(qualify.iter_mut().chain(&mut is_first));
        let has_keys = matches!(&select.group_by, ast::GroupByExpr::Expressions(items, _) if !items.is_empty());
        if has_keys
            || !keys.is_empty()
            || !having.is_empty()
            || exprs.iter().any(|expr| has_aggregate(expr))
        {
            exprs.extend(&mut having);
            let rule = "must be in GROUP BY, or within an aggregate";
            plan = self.group(plan, keys, sets.as_ref(), exprs, rule)?;
            plan = self.attach(plan, &Vec::from_iter(&having)).filter(having);
        }

        // All windows see the rows before QUALIFY, except that of DISTINCT ON.
        let mut exprs =
            Vec::from_iter(later.iter_mut().map(|expr| &mut **expr).chain(&mut qualify));
        exprs.extend(is_first.iter_mut().flat_map(|test| &mut test.args[0].args));
        plan = self.compute_windows(plan, exprs, &[])?;
        plan = self.attach(plan, &Vec::from_iter(&qualify)).filter(qualify);
        plan = self.compute_windows(plan, is_first.iter_mut().collect(), &[])?.filter(is_first);

        if matches!(select.distinct, Some(Distinct::Distinct)) {
            let keys = outputs.clone();
            let exprs = outputs.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr));
            let rule = "must be selected for ORDER BY to use it after DISTINCT";
            plan = self.group(plan, keys, None, exprs.collect(), rule)?;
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
        let columns = self.wildcard(table, options, place)?;
        outputs.extend(columns);
        Ok(())
    }

    /// The columns that `*` or `table.*` stands for.
    fn wildcard(
        &mut self,
        table: Option<&ast::Ident>,
        options: &ast::WildcardAdditionalOptions,
        place: Place<'_>,
    ) -> Result<Vec<(String, Expr)>> {
        let ast::WildcardAdditionalOptions {
            opt_ilike: None,
            opt_except: None,
            opt_rename: None,
            opt_alias: None,
            ..
        } = options
        else {
            unsupported!("anything but EXCLUDE or REPLACE after *");
        };
        let excluded = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => core::slice::from_ref(name),
            Some(ast::ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded = excluded.iter().map(|name| place.scope.find(table, plain(name)?));
        let excluded = excluded.collect::<Result<Vec<_>>>()?;
        let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items);
        let replaced =
            replaced.map(|item| Ok((place.scope.find(table, &item.column_name)?, &item.expr)));
        let replaced = replaced.collect::<Result<Vec<_>>>()?;
        let kept = place.scope.of(table)?.filter(|(position, _)| !excluded.contains(position));
        kept.map(|(position, entry)| {
            let value = match replaced.iter().find(|(own, _)| *own == position) {
                Some((_, replacement)) => self.expression(replacement, place),
                None => self.copy(entry.expr()?),
            };
            Ok((entry.name.clone(), value?))
        })
        .collect()
    }

    /// A key of `GROUP BY` or `ORDER BY`, in which a number stands for that column of the result.
    pub(super) fn key(&mut self, key: &ast::Expr, place: Place<'_>) -> Result<Expr> {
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

    /// The keys of a query's `ORDER BY`.
    fn result_keys(&mut self, keys: &[ast::OrderByExpr], place: Place<'_>) -> Result<Vec<SortKey>> {
        let mut bound = Vec::new();
        for key in keys {
            let exprs = match &key.expr {
                ast::Expr::Identifier(name)
                    if name.quote_style.is_none()
                        && is_same(&name.value, "all")
                        && !place.scope.has(name)
                        && !place.aliases.iter().any(|(alias, _)| is_same(alias, "all")) =>
                {
                    place
                        .aliases
                        .iter()
                        .map(|(_, column)| self.copy(column))
                        .collect::<Result<_>>()?
                }
                expr => vec![self.result_column(expr, place)?],
            };
            for expr in exprs {
                bound.push(self.sort_key(expr, key)?);
            }
        }
        Ok(bound)
    }

    /// As [`key`](Self::key). Only here does a column of the result come before one of the input.
    fn result_column(&mut self, key: &ast::Expr, place: Place<'_>) -> Result<Expr> {
        let outputs = place.aliases.iter().map(|(name, _)| &**name).enumerate();
        let named = if let ast::Expr::Identifier(name) = key {
            matching(&name.value, outputs)
        } else {
            vec![]
        };
        match named.first().map(|&index| &place.aliases[index]) {
            Some((_, first)) if named.iter().all(|&index| place.aliases[index].1 == *first) => {
                self.copy(first)
            }
            Some((name, _)) => {
                let clause = place.clause;
                refuse!("{clause} {name:?} is ambiguous; give the column's table or its position")
            }
            None => self.key(key, place),
        }
    }

    /// The order of a window or an aggregate.
    pub(super) fn sort_keys<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k ast::OrderByExpr>,
        place: Place<'_>,
    ) -> Result<Vec<SortKey>> {
        let bind = |key: &ast::OrderByExpr| {
            let expr = self.expression(&key.expr, place)?;
            self.sort_key(expr, key)
        };
        keys.into_iter().map(bind).collect()
    }

    fn sort_key(&self, expr: Expr, key: &ast::OrderByExpr) -> Result<SortKey> {
        let ast::OrderByOptions { sort, nulls_first } = &key.options;
        refuse_any([
            (key.with_fill.is_some(), "WITH FILL"),
            (matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY USING"),
        ])?;
        self.check_undoubted(&expr)?;
        Ok(SortKey {
            expr,
            is_descending: matches!(sort, Some(OrderBySort::Desc)),
            nulls_first: nulls_first.unwrap_or(false),
        })
    }

    /// Makes each output of `select` a column of its plan, and one of its own.
    pub(super) fn materialise(&mut self, mut select: Select) -> Select {
        let (mut own, mut computed) = (select.plan.columns(), Vec::new());
        for output in &mut select.outputs {
            if !output.as_column().is_some_and(|id| own.remove(&id)) {
                let id = self.column_for(output);
                computed.push((id, core::mem::replace(output, self.columns.expr(id))));
            }
        }
        Select { plan: select.plan.project(computed), ..select }
    }
}

fn check_clauses(select: &ast::Select) -> Result<()> {
    refuse_any([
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
    ])
}
