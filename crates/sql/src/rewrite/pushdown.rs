//! Moves each predicate as far down as it can go.
//!
//! One that can fail on ordinary values stays where it is, after whatever may guard it.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use super::predicates::{can_sink, factor, prepare, rejects_nulls};
use crate::Query;
use crate::bind::MAX_DEPTH;
use crate::expr::{ColumnId, ColumnSet, Expr, Fallibility, Op};
use crate::plan::{JoinKind, Node, Plan};

/// Substitution may not make a predicate longer than this, or a chain of them would be exponential.
const MAX_SUBSTITUTED_SIZE: usize = 1000;

pub(crate) fn run(query: &mut Query) {
    query.plan.update(|plan| push(plan, Vec::new()));
    // Each comes after all that read it.
    for index in query.ctes_in_order().into_iter().rev() {
        let wanted = wanted_of(query, index);
        query.ctes[index].update(|plan| push(plan, wanted));
    }
}

/// Tests of single columns that any row of a common table expression passes if one of its uses keeps it.
fn wanted_of(query: &Query, cte: usize) -> Vec<Expr> {
    let (mut uses, mut filters) = (0, Vec::new());
    for plan in query.ctes.iter().chain([&query.plan]) {
        plan.for_each(
            &mut |plan| match (&plan.node, plan.inputs.first().map(|input| &input.node)) {
                (&Node::Cte { index, .. }, _) => uses += usize::from(index == cte),
                (Node::Filter(predicates), Some(Node::Cte { index, columns })) if *index == cte => {
                    let theirs = |id, kind| {
                        columns
                            .iter()
                            .find(|column| column.0 == id)
                            .map(|column| Expr::column(column.1, kind))
                    };
                    let safe = predicates
                        .iter()
                        .filter(|predicate| predicate.fallibility == Fallibility::None);
                    filters.push(Vec::from_iter(
                        safe.map(|predicate| predicate.clone().substitute(&theirs)),
                    ));
                }
                _ => {}
            },
        );
    }
    let mut read = ColumnSet::new();
    filters
        .iter()
        .filter(|_| filters.len() == uses)
        .flatten()
        .for_each(|predicate| predicate.add_columns_to(&mut read));
    let test_of = |id| {
        let of_use = |predicates: &Vec<Expr>| {
            let own = Vec::from_iter(
                predicates
                    .iter()
                    .filter(|predicate| !predicate.reads(|other| other != id))
                    .cloned(),
            );
            (!own.is_empty()).then(|| Expr::connect(Op::And, own))
        };
        Some(Expr::connect(Op::Or, filters.iter().map(of_use).collect::<Option<Vec<_>>>()?))
    };
    read.into_iter().filter_map(test_of).filter(|test| test.depth <= MAX_DEPTH).collect()
}

/// The rows of `plan` for which `predicates` are true.
fn push(mut plan: Plan, mut predicates: Vec<Expr>) -> Plan {
    let mut below = vec![Vec::new(); plan.inputs.len()];
    match &mut plan.node {
        Node::Filter(own) => {
            own.append(&mut predicates);
            return push(plan.inputs.remove(0), mem::take(own));
        }
        Node::Scan(scan) => {
            // A test of one column can be done on its packed values.
            let mut read = ColumnSet::new();
            predicates.iter().for_each(|predicate| predicate.add_columns_to(&mut read));
            let sides = Vec::from_iter(read.into_iter().map(|id| ColumnSet::from([id])));
            scan.filters = prepare(factor(mem::take(&mut predicates), &sides));
        }
        Node::Project(columns) => below[0] = substituted(&mut predicates, columns, None),
        Node::Aggregate { keys, .. } if !keys.is_empty() => {
            let ids = keys.iter().map(|key| key.0).collect();
            below[0] = substituted(&mut predicates, keys, Some(&ids));
        }
        Node::Sort { .. } => below[0] = substituted(&mut predicates, &[], None),
        Node::Window(window) => {
            let keys = window.partition.iter().filter_map(Expr::as_column).collect();
            below[0] = substituted(&mut predicates, &[], Some(&keys));
        }
        Node::Union { columns, rows } => {
            let definitions = Vec::from_iter(
                rows.iter().map(|row| Vec::from_iter(columns.iter().copied().zip(row.clone()))),
            );
            predicates.retain(|predicate| {
                let own = definitions
                    .iter()
                    .map(|row| substituted(&mut vec![predicate.clone()], row, None).pop());
                let Some(own) = own.collect::<Option<Vec<_>>>() else { return true };
                below.iter_mut().zip(own).for_each(|(below, own)| below.push(own));
                false
            });
        }
        Node::Join(join) if join.kind != JoinKind::Full => {
            let sides = [0, 1].map(|side| plan.inputs[side].columns());
            let mut on = mem::take(&mut join.predicates);
            // Rows without a match would only be dropped.
            if join.kind == JoinKind::Left
                && predicates.iter().any(|predicate| rejects_nulls(predicate, &sides[1]))
            {
                join.kind = JoinKind::Inner;
            }
            if join.kind == JoinKind::Inner {
                on.append(&mut predicates);
            }
            on = factor(on, &sides);
            let left = if join.kind == JoinKind::Inner { &mut on } else { &mut predicates };
            below[0] = left.extract_if(.., |predicate| can_sink(predicate, &sides[0])).collect();
            below[1] = on.extract_if(.., |predicate| can_sink(predicate, &sides[1])).collect();
            // What stays here can still tell of an outer join below.
            for (input, below) in
                plan.inputs.iter().zip(&mut below).filter(|_| join.kind == JoinKind::Inner)
            {
                below.extend(known_keys(&on, &null_extended(input)));
            }
            join.predicates = on;
        }
        _ => {}
    }
    plan.inputs
        .iter_mut()
        .zip(below)
        .for_each(|(input, own)| input.update(|input| push(input, own)));
    plan.filter(prepare(predicates))
}

/// The columns that the left joins at the top of `plan` can make NULL.
fn null_extended(plan: &Plan) -> ColumnSet {
    match &plan.node {
        Node::Join(join) if join.kind == JoinKind::Left => {
            &null_extended(&plan.inputs[0]) | &plan.inputs[1].columns()
        }
        Node::Join(join) if join.kind == JoinKind::Inner => {
            plan.inputs.iter().flat_map(null_extended).collect()
        }
        _ => ColumnSet::new(),
    }
}

/// That each of `columns` which `predicates` compare is not NULL.
fn known_keys(predicates: &[Expr], columns: &ColumnSet) -> Vec<Expr> {
    let comparisons = predicates.iter().filter(|predicate| matches!(predicate.op, Op::Compare(_)));
    let keys = comparisons
        .flat_map(|comparison| &comparison.args)
        .filter(|side| side.as_column().is_some_and(|id| columns.contains(&id)));
    keys.cloned().map(Expr::not_null).collect()
}

/// Takes those `predicates` that can be tested before `columns` are computed, in terms of what those
/// are computed from. They may read `only` some columns.
fn substituted(
    predicates: &mut Vec<Expr>,
    columns: &[(ColumnId, Expr)],
    only: Option<&ColumnSet>,
) -> Vec<Expr> {
    let definition = |id| columns.iter().find(|column| column.0 == id).map(|column| &column.1);
    let mut taken = Vec::new();
    predicates.retain(|predicate| {
        let mut size = 0;
        predicate.reads(|id| {
            size += definition(id).map_or(0, |expr| expr.size - 1);
            false
        });
        let is_possible = only.is_none_or(|only| predicate.is_over(only))
            && (size == 0 || predicate.size + size <= MAX_SUBSTITUTED_SIZE);
        let new =
            is_possible.then(|| predicate.clone().substitute(&|id, _| definition(id).cloned()));
        let new =
            new.filter(|new| new.fallibility < Fallibility::Partial && new.depth <= MAX_DEPTH);
        new.map(|new| taken.push(new)).is_none()
    });
    taken
}
