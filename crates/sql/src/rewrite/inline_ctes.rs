//! Puts a common table expression that is read once in the place of its use, and drops any that is not read.

use alloc::vec;
use core::mem;

use crate::Query;
use crate::plan::{Node, Plan};

pub(crate) fn run(query: &mut Query) {
    let order = query.ctes_in_order();
    let Query { plan, ctes, columns: all, .. } = query;
    let mut uses = vec![0; ctes.len()];
    for plan in order.iter().map(|&index| &ctes[index]).chain([&*plan]) {
        plan.for_each(&mut |plan| {
            if let Node::Cte { index, .. } = plan.node {
                uses[index] += 1;
            }
            // Each round would compute it again.
            if let Node::Recursion { .. } = plan.node {
                plan.inputs[1].for_each(&mut |plan| {
                    if let Node::Cte { index, .. } = plan.node {
                        uses[index] += 1;
                    }
                });
            }
        });
    }
    let inline = |plan: &mut Plan, ctes: &mut [Plan]| {
        plan.for_each_mut(&mut |plan| {
            if let Node::Cte { index, ref columns } = plan.node
                && uses[index] == 1
            {
                let renamed = columns.iter().filter(|(own, theirs)| own != theirs);
                let renamed = renamed.map(|&(own, theirs)| (own, all.expr(theirs))).collect();
                *plan = mem::take(&mut ctes[index]).project(renamed);
            }
        });
    };
    for index in order {
        let mut cte = mem::take(&mut ctes[index]);
        inline(&mut cte, ctes);
        ctes[index] = cte;
    }
    inline(plan, ctes);
    ctes.iter_mut()
        .zip(uses)
        .filter(|(_, uses)| *uses == 0)
        .for_each(|(cte, _)| *cte = Plan::default());
}
