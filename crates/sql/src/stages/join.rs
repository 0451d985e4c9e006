//! Brings the rows that match to one task, by whichever way is expected to send the least.

use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::{Cutter, Distribution, Route, together};
use crate::expr::Expr;
use crate::plan::{Join, JoinKind, Node, Plan};

/// Each task holds a side that is broadcast, so it may have only so many times the rows of a small table.
const MAX_BROADCAST: f64 = 32.0;
/// A join of small tables is split after all if it gives so many times their rows.
const MAX_GROWTH: f64 = 4.0;
/// A string is taken to have the size of so many packed numbers.
const TEXT_WIDTH: usize = 5;

/// Whether every task may have all rows of this `side`, which it then never passes on unmatched.
fn can_repeat(join: &Join, side: usize) -> bool {
    if side == 0 { join.kind == JoinKind::Inner } else { join.kind != JoinKind::Full }
}

fn keys_of(join: &Join, side: usize) -> Vec<Expr> {
    join.keys.iter().map(|pair| pair[side].clone()).collect()
}

impl Cutter<'_> {
    pub(super) fn join(&mut self, plan: &mut Plan, mut sides: [Distribution; 2]) -> Distribution {
        let Plan { node: Node::Join(join), inputs, rows, .. } = plan else {
            unreachable!("it is a join")
        };
        if !sides.iter().any(Distribution::is_split) {
            if *rows <= MAX_GROWTH * self.small_rows.max(1.0) || join.kind == JoinKind::Full {
                return together(&sides);
            }
            let longer = usize::from(can_repeat(join, 0) && inputs[1].rows > inputs[0].rows);
            sides[longer] = self.split(&mut inputs[longer], &sides[longer]);
        }

        let rows = [inputs[0].rows, inputs[1].rows];
        let sizes = [self.size(&inputs[0]), self.size(&inputs[1])];
        let broadcast = self.cheapest_broadcast(join, &sides, rows, sizes);
        let repeated = match (broadcast, cheapest_shuffle(join, &sides, sizes)) {
            (Some((side, _)), None) => side,
            (Some((side, sent)), Some((_, _, shuffled))) if sent <= shuffled => side,
            (_, Some((keys, moves, _))) => {
                for side in (0..2).filter(|&side| moves[side]) {
                    let keys = keys.iter().map(|&key| join.keys[key][side].clone()).collect();
                    sides[side] = self.exchange(&mut inputs[side], &sides[side], Route::Hash(keys));
                }
                return after(join, sides, 0);
            }
            (None, None) => {
                inputs
                    .iter_mut()
                    .zip(&sides)
                    .for_each(|(input, side)| _ = self.gather(input, side));
                return Distribution::Single;
            }
        };
        if !matches!(sides[repeated], Distribution::Whole) {
            self.exchange(&mut inputs[repeated], &sides[repeated], Route::Broadcast);
        }
        after(join, sides, 1 - repeated)
    }

    /// What it takes to send the rows of `plan`, in numbers.
    fn size(&self, plan: &Plan) -> f64 {
        let width = |&id| if self.columns.expr(id).kind == Type::Text { TEXT_WIDTH } else { 1 };
        plan.rows * plan.needed.iter().map(width).sum::<usize>().max(1) as f64
    }

    /// The side that every task is to have, and how much that sends.
    fn cheapest_broadcast(
        &self,
        join: &Join,
        sides: &[Distribution; 2],
        rows: [f64; 2],
        sizes: [f64; 2],
    ) -> Option<(usize, f64)> {
        let possible = (0..2).filter(|&side| can_repeat(join, side) && sides[1 - side].is_split());
        let costs = possible.filter_map(|side| match sides[side] {
            Distribution::Whole => Some((side, 0.0)),
            _ if rows[side] > MAX_BROADCAST * self.small_rows && !join.keys.is_empty() => None,
            _ => Some((side, sizes[side] * self.partitions as f64)),
        });
        costs.min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// The positions of the keys to partition by, whether each side must move for that, and how much that sends.
fn cheapest_shuffle(
    join: &Join,
    sides: &[Distribution; 2],
    sizes: [f64; 2],
) -> Option<(Vec<usize>, [bool; 2], f64)> {
    let present = [0, 1].map(|side| sides[side].keys_among(&keys_of(join, side)));
    let all = (!join.keys.is_empty()).then(|| Vec::from_iter(0..join.keys.len()));
    let costs = present.iter().cloned().chain([all]).flatten().map(|keys| {
        let moves = present.each_ref().map(|own| own.as_ref() != Some(&keys));
        (keys, moves, (0..2).filter(|&side| moves[side]).map(|side| sizes[side]).sum::<f64>())
    });
    costs.min_by(|a, b| a.2.total_cmp(&b.2))
}

/// Where the rows of `join` are, which stay with those of the side `kept`.
fn after(join: &Join, sides: [Distribution; 2], kept: usize) -> Distribution {
    // Its keys can be NULL in the rows of any task.
    if join.kind == JoinKind::Full {
        return Distribution::SPLIT;
    }
    let mut distribution = sides[kept].clone();
    for pair in join.keys.iter().filter(|_| join.kind == JoinKind::Inner) {
        pair[1 - kept].as_column().inspect(|&id| distribution.equate(id, &pair[kept]));
    }
    distribution
}
