//! `WITH`.

use alloc::string::String;
use alloc::vec::Vec;

use sqlparser::ast::With;

use super::Binder;
use super::from::Tables;
use super::scope::{Entry, Scope, is_same};
use super::select::refuse_any;
use crate::Result;
use crate::error::refuse;
use crate::plan::{Node, Plan};

/// A common table expression that is in scope.
pub(super) struct Named {
    name: String,
    index: usize,
    /// Each is a column of its plan.
    columns: Scope,
}

impl Binder<'_> {
    /// Brings the tables of `with` into scope, each for those after it too.
    pub(super) fn with(&mut self, with: &With) -> Result<()> {
        let first = self.named_ctes.len();
        for cte in &with.cte_tables {
            refuse_any([
                (with.recursive, "WITH RECURSIVE"),
                (cte.from.is_some(), "this kind of WITH"),
            ])?;
            let name = &cte.alias.name.value;
            if self.named_ctes[first..].iter().any(|other| is_same(&other.name, name)) {
                refuse!("WITH has more than one table {name:?}");
            }
            let select = self.query(&cte.query, None)?;
            let (plan, mut columns) = self.materialise(select).into_table(name);
            columns.rename(&cte.alias)?;
            self.named_ctes.push(Named { name: name.clone(), index: self.ctes.len(), columns });
            self.ctes.push(plan);
        }
        Ok(())
    }

    /// A use of the common table expression `name`, if there is one.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Tables>> {
        let Some(at) = self.named_ctes.iter().rposition(|named| is_same(&named.name, name)) else {
            return Ok(None);
        };
        let (index, width) = (self.named_ctes[at].index, self.named_ctes[at].columns.0.len());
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
        Ok(Some((Plan::leaf(Node::Cte { index, columns }), scope)))
    }
}
