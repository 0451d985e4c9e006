//! A whole statement.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::{Field, Type};
use sealstone_protocol::sql::{Sql, TableInfo};

use crate::expr::{ColumnId, Expr, Show};
use crate::plan::{Node, Plan, Scan};
use crate::rewrite::{decorrelate, distinct, inline_ctes, join_order, prune, pushdown};
use crate::{Mode, Result, bind, syntax};

/// A statement whose names and types have been resolved.
pub struct Query {
    /// What gives its rows.
    pub plan: Plan,
    /// The columns of the result, which are computed only for those rows.
    pub outputs: Vec<Expr>,
    /// What they are called.
    pub fields: Vec<Field>,
    /// What [`Node::Cte`] reads.
    pub ctes: Vec<Plan>,
    /// Every column of those plans.
    pub columns: Columns,
    /// What is wanted of it.
    pub mode: Mode,
}

/// The name and the type of each [`ColumnId`].
#[derive(Default)]
pub struct Columns(Vec<(String, Type)>);

impl Columns {
    /// A new column.
    pub fn add(&mut self, name: &str, kind: Type) -> ColumnId {
        self.0.push((name.into(), kind));
        ColumnId(self.0.len() as u32 - 1)
    }

    /// A new column for the values of `expr`. Its name is cut short, since it can be part of others.
    pub(crate) fn add_for(&mut self, expr: &Expr) -> ColumnId {
        let mut name = alloc::format!("{}", self.show(core::slice::from_ref(expr), ""));
        if name.len() > 80 {
            name.replace_range(name.floor_char_boundary(80).., "…");
        }
        self.add(&name, expr.kind)
    }

    /// What `EXPLAIN` calls a column.
    pub fn name(&self, id: ColumnId) -> &str {
        &self.0[id.0 as usize].0
    }

    /// The expression that is this column.
    pub fn expr(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.0[id.0 as usize].1)
    }

    /// `exprs` as text, with `separator` between them.
    pub fn show<'a>(&'a self, exprs: &'a [Expr], separator: &'a str) -> Show<'a> {
        Show { exprs, separator, columns: self }
    }
}

impl Query {
    /// Parses `sql`, and resolves its names in `tables`. The plan follows the text.
    pub fn bind(sql: &Sql, tables: &[&TableInfo<()>]) -> Result<Self> {
        bind::bind(&syntax::parse(&sql.text)?, sql, tables)
    }

    /// Applies the rewrites that need no statistics.
    pub fn normalise(&mut self) {
        decorrelate::run(self);
        inline_ctes::run(self);
        pushdown::run(self);
        for plan in self.ctes.iter_mut().chain([&mut self.plan]) {
            plan.for_each_mut(&mut |plan| distinct::split(plan, &mut self.columns));
        }
        prune::run(self);
    }

    /// Its scans, each with whether its statistics can change the plan.
    pub fn scans_mut(&mut self) -> Vec<(&mut Scan, bool)> {
        fn add<'a>(plan: &'a mut Plan, is_joined: bool, all: &mut Vec<(&'a mut Scan, bool)>) {
            let is_joined = is_joined || matches!(plan.node, Node::Join(_));
            if let Node::Scan(scan) = &mut plan.node {
                all.push((scan, is_joined));
            }
            plan.inputs.iter_mut().for_each(|input| add(input, is_joined, all));
        }
        let mut all = Vec::new();
        self.ctes.iter_mut().for_each(|plan| add(plan, true, &mut all));
        add(&mut self.plan, false, &mut all);
        all
    }

    /// Chooses the order and the strategy of joins, once it is normalised and its scans have statistics.
    pub fn optimise(&mut self) {
        join_order::run(self);
        prune::run(self);
    }

    /// The common table expressions whose rows change with each round of the recursion that has the
    /// first column `id`.
    pub fn ctes_within(&self, id: ColumnId) -> Vec<usize> {
        let mut found = Vec::new();
        for index in self.ctes_in_order() {
            let (mut reads_it, mut has_it) = (false, false);
            self.ctes[index].for_each(&mut |plan| match &plan.node {
                &Node::Previous { of, .. } => reads_it |= of == id,
                Node::Cte { index, .. } => reads_it |= found.contains(index),
                Node::Recursion { columns, .. } => has_it |= columns[0] == id,
                _ => {}
            });
            found.extend((reads_it && !has_it).then_some(index));
        }
        found
    }

    /// The common table expressions that are read, each after those that it reads.
    pub fn ctes_in_order(&self) -> Vec<usize> {
        fn visit(plan: &Plan, ctes: &[Plan], seen: &mut [bool], order: &mut Vec<usize>) {
            plan.for_each(&mut |plan| {
                if let Node::Cte { index, .. } = plan.node
                    && !core::mem::replace(&mut seen[index], true)
                {
                    visit(&ctes[index], ctes, seen, order);
                    order.push(index);
                }
            });
        }
        let mut order = Vec::new();
        visit(&self.plan, &self.ctes, &mut vec![false; self.ctes.len()], &mut order);
        order
    }
}
