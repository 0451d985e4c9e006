//! `DESCRIBE`, whose rows are known without reading any.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_columnar::{MAX_DIGITS, Type};
use sqlparser::ast;

use super::Binder;
use super::scope::plain;
use super::select::Select;
use crate::Result;
use crate::expr::Expr;
use crate::plan::{Node, Plan};

const HEADINGS: [&str; 2] = ["column_name", "column_type"];

impl Binder<'_> {
    pub(super) fn describe_query(&mut self, query: &ast::Query) -> Result<Select> {
        let Select { names, outputs, .. } = self.query(query, None)?;
        Ok(self.describe(
            names.into_iter().zip(outputs.iter().map(|output| Some(output.kind))).collect(),
        ))
    }

    pub(super) fn describe_table(&mut self, name: &ast::ObjectName) -> Result<Select> {
        let (_, scope) = self.stored_table(&plain(name)?.value, None)?;
        let columns =
            scope.0.into_iter().map(|entry| (entry.name, entry.value.ok().map(|value| value.kind)));
        Ok(self.describe(columns.collect()))
    }

    /// A column that no statement can use has no type.
    fn describe(&mut self, columns: Vec<(String, Option<Type>)>) -> Select {
        let row = |(name, kind): (String, Option<Type>)| {
            let kind = kind.map(|kind| match kind {
                Type::Decimal(scale) => format!("decimal({MAX_DIGITS},{scale})"),
                _ => kind.to_string(),
            });
            let kind = kind.map_or(Expr::null(Type::Text), |kind| Expr::of_text(kind.as_bytes()));
            vec![Expr::of_text(name.as_bytes()), kind]
        };
        let ids = HEADINGS.map(|heading| self.columns.add(heading, Type::Text));
        let node =
            Node::Expand { columns: ids.into(), rows: columns.into_iter().map(row).collect() };
        Select {
            plan: Plan::default().under(node),
            names: HEADINGS.map(String::from).into(),
            outputs: ids.map(|id| self.columns.expr(id)).into(),
        }
    }
}
