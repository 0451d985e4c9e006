//! Replaces aggregates of distinct values by two plain ones, the first of which also groups by those values.
//!
//! If there are several such inputs, each row is first expanded into one for each of them and one for
//! the other aggregates. Each has NULL, which no aggregate sees, in the inputs of the rest.

use alloc::vec::Vec;
use core::mem;

use crate::Columns;
use crate::expr::Expr;
use crate::plan::{Aggregate, Node, Plan};

pub(crate) fn split(plan: &mut Plan, columns: &mut Columns) {
    let Plan { node: Node::Aggregate { keys, aggregates }, inputs, .. } = plan else { return };
    if !aggregates.iter().any(|one| one.is_distinct) {
        return;
    }
    let mut first_keys = Vec::new();
    let mut add_key = |expr: &mut Expr, keys: &mut Vec<_>, from: usize| {
        let known = keys[from..].iter().find(|(_, own)| own == expr).map(|&(id, _)| id);
        let id = known.unwrap_or_else(|| {
            keys.push((columns.add_for(expr), expr.clone()));
            keys[keys.len() - 1].0
        });
        *expr = columns.expr(id);
    };
    keys.iter_mut().for_each(|(_, key)| add_key(key, &mut first_keys, 0));
    let shared = first_keys.len();
    for aggregate in aggregates.iter_mut().filter(|one| one.is_distinct) {
        add_key(&mut aggregate.input, &mut first_keys, shared);
    }
    let mut partials = Vec::new();
    for aggregate in aggregates {
        if !mem::take(&mut aggregate.is_distinct) {
            let id = columns.add_for(&columns.expr(aggregate.id));
            partials.push(Aggregate { id, ..aggregate.clone() });
            (aggregate.function, aggregate.input) =
                (aggregate.function.merging(), columns.expr(id));
        }
    }

    let sets = first_keys.len() - shared;
    if sets > 1 {
        let row_count = sets + usize::from(!partials.is_empty());
        let (mut ids, mut rows) = (Vec::new(), alloc::vec![Vec::new(); row_count]);
        let of_keys =
            first_keys.iter_mut().enumerate().map(|(at, key)| (at.checked_sub(shared), &mut key.1));
        for (only_row, expr) in
            of_keys.chain(partials.iter_mut().map(|one| (Some(sets), &mut one.input)))
        {
            for (at, row) in rows.iter_mut().enumerate() {
                row.push(if only_row.is_none_or(|only| only == at) {
                    expr.clone()
                } else {
                    Expr::null(expr.kind)
                });
            }
            ids.push(columns.add_for(expr));
            *expr = columns.expr(ids[ids.len() - 1]);
        }
        inputs[0].update(|input| input.under(Node::Expand { columns: ids, rows }));
    }
    inputs[0]
        .update(|input| input.under(Node::Aggregate { keys: first_keys, aggregates: partials }));
}
