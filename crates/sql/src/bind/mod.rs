//! Resolves names and types, and refuses whatever is not supported.
//!
//! The columns of a `SELECT` stay expressions, which the query around it uses in place of their
//! names. So a value is computed only for the rows that reach its use.

mod aggregate;
mod call;
mod describe;
mod expression;
mod from;
mod function;
mod grouping;
mod grouping_sets;
mod interval;
mod literal;
mod lookalikes;
mod parameters;
mod position;
mod regex;
mod row_value;
pub(crate) mod scope;
mod select;
mod set_operation;
mod subquery;
mod typing;
mod window;
mod with;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use sealstone_columnar::{Field, Type};
use sealstone_protocol::sql::{ColumnInfo, Sql, TableInfo};

use crate::error::refuse;
use crate::expr::{ColumnId, Expr};
use crate::plan::Plan;
use crate::syntax::{Body, Parsed};
use crate::{Columns, Query, Result};
pub use call::function_names;

/// Expressions are evaluated by recursion.
pub(crate) const MAX_DEPTH: usize = 200;
/// Bounds a statement's expressions, which `BETWEEN`, aliases and derived tables can multiply.
const MAX_EXPRESSIONS: usize = 30_000;
/// Plans are run by recursion too, and ordering joins takes a bit for each input.
pub(crate) const MAX_RELATIONS: usize = 128;

struct Binder<'a> {
    tables: &'a [&'a TableInfo<()>],
    parameters: BTreeMap<String, Expr>,
    now_micros: Option<i64>,
    columns: Columns,
    /// The column of a table that a column has the values of, if any.
    origins: BTreeMap<ColumnId, &'a ColumnInfo<()>>,
    ctes: Vec<Plan>,
    /// Those that can be named, the innermost last.
    named_ctes: Vec<with::Named>,
    /// Those that have been bound, but not yet joined to the rows that they are for.
    subqueries: Vec<subquery::Subquery>,
    relations: usize,
    expressions: usize,
    /// What the regular expressions take.
    regex_bytes: usize,
    depth: usize,
}

pub(crate) fn bind(parsed: &Parsed, sql: &Sql, tables: &[&TableInfo<()>]) -> Result<Query> {
    let mut binder = Binder {
        tables,
        parameters: parameters::values(&parsed.parameters, &sql.parameters)?,
        now_micros: sql.now_micros,
        columns: Columns::default(),
        origins: BTreeMap::new(),
        ctes: Vec::new(),
        named_ctes: Vec::new(),
        subqueries: Vec::new(),
        relations: 0,
        expressions: 0,
        regex_bytes: 0,
        depth: 0,
    };
    let select::Select { plan, names, mut outputs } = match &parsed.body {
        Body::Query(query) => binder.query(query, None),
        Body::DescribeQuery(query) => binder.describe_query(query),
        Body::DescribeTable(name) => binder.describe_table(name),
    }?;
    // Neither CSV nor Parquet has a type that holds one.
    for output in outputs.iter_mut().filter(|output| output.kind.is_interval()) {
        *output = binder.cast(output.take(), Type::Text)?;
    }
    let fields =
        names.into_iter().zip(&outputs).map(|(name, expr)| Field { name, kind: expr.kind });
    let Binder { ctes, columns, .. } = binder;
    Ok(Query { fields: fields.collect(), plan, outputs, ctes, columns, mode: parsed.mode })
}

impl Binder<'_> {
    fn count_relation(&mut self) -> Result<()> {
        self.relations += 1;
        if self.relations > MAX_RELATIONS {
            refuse!(
                "the statement has more tables, groupings and windows than the limit of {MAX_RELATIONS}"
            );
        }
        Ok(())
    }

    /// A new column for the values of `expr`.
    fn column_for(&mut self, expr: &Expr) -> ColumnId {
        let id = self.columns.add_for(expr);
        self.origins.extend(self.origin(expr).map(|origin| (id, origin)));
        id
    }

    /// A copy of `expr`, counted against the limit.
    fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        self.spend(expr.size).map(|()| expr.clone())
    }

    fn spend(&mut self, expressions: usize) -> Result<()> {
        self.expressions += expressions;
        if self.expressions > MAX_EXPRESSIONS {
            refuse!(
                "written out, the statement has more columns and expressions than the limit of {MAX_EXPRESSIONS}"
            );
        }
        Ok(())
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        refuse!(
            "an expression has more operations within one another than the limit of {MAX_DEPTH}"
        );
    }
    Ok(())
}
