//! Drops the columns that nothing reads, and notes at each step which are still needed.

use alloc::vec;

use crate::Query;
use crate::expr::ColumnSet;
use crate::plan::{Node, Plan};

pub(crate) fn run(query: &mut Query) {
    let (mut needed, mut of_ctes) = (ColumnSet::new(), vec![ColumnSet::new(); query.ctes.len()]);
    query.outputs.iter().for_each(|output| output.add_columns_to(&mut needed));
    prune(&mut query.plan, &needed, &mut of_ctes);
    for index in query.ctes_in_order().into_iter().rev() {
        prune(&mut query.ctes[index], &of_ctes[index].clone(), &mut of_ctes);
    }
}

/// `wanted` may have columns of other plans too.
fn prune(plan: &mut Plan, wanted: &ColumnSet, of_ctes: &mut [ColumnSet]) {
    let mut read: ColumnSet = plan.columns().intersection(wanted).copied().collect();
    plan.needed = read.iter().copied().collect();
    match &mut plan.node {
        Node::Cte { index, columns } => {
            columns.retain(|(own, _)| read.contains(own));
            of_ctes[*index].extend(columns.iter().map(|&(_, theirs)| theirs));
        }
        Node::Project(columns) => columns.retain(|(id, _)| read.contains(id)),
        Node::Aggregate { aggregates, .. } => aggregates.retain(|one| read.contains(&one.id)),
        Node::Window(window) => window.columns.retain(|one| read.contains(&one.id)),
        Node::Expand { columns, rows } | Node::Union { columns, rows } => {
            for row in rows {
                let mut ids = columns.iter();
                row.retain(|_| ids.next().is_some_and(|id| read.contains(id)));
            }
            columns.retain(|id| read.contains(id));
        }
        _ => {}
    }
    plan.node.exprs().iter().for_each(|expr| expr.add_columns_to(&mut read));
    if let Node::Scan(scan) = &mut plan.node {
        scan.columns.retain(|(id, _)| read.contains(id));
    }
    plan.inputs.iter_mut().for_each(|input| prune(input, &read, of_ctes));
}
