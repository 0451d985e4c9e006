//! Unless each group is in one task already, every task groups its own rows, and the groups are merged.

use alloc::vec::Vec;

use super::{Cutter, Distribution, Route};
use crate::expr::{ColumnSet, Function};
use crate::plan::{Aggregate, Node, Plan};

impl Cutter<'_> {
    pub(super) fn aggregate(&mut self, plan: &mut Plan, mut input: Distribution) -> Distribution {
        let Plan { node: Node::Aggregate { keys, aggregates }, inputs, rows, .. } = plan else {
            unreachable!("it is a grouping")
        };
        let exprs = Vec::from_iter(keys.iter().map(|(_, key)| key.clone()));
        if input.is_split() && input.keys_among(&exprs).is_none() {
            let (mut first_keys, mut partials) = (Vec::new(), Vec::new());
            for (_, key) in &mut *keys {
                let id = self.columns.add_for(key);
                first_keys.push((id, core::mem::replace(key, self.columns.expr(id))));
            }
            for aggregate in &mut *aggregates {
                let id = self.columns.add_for(&self.columns.expr(aggregate.id));
                self.incidental.extend((is_rounded(aggregate) || is_set(aggregate)).then_some(id));
                partials.push(Aggregate { id, ..aggregate.clone() });
                aggregate.function = aggregate.function.merging();
                aggregate.input = self.columns.expr(id);
            }
            let sent_rows = (*rows * self.partitions as f64).min(inputs[0].rows);
            let partial = Node::Aggregate { keys: first_keys, aggregates: partials };
            inputs[0].update(|input| Plan { rows: sent_rows, ..input.under(partial) });
            let route = match keys.is_empty() || sent_rows <= self.small_rows {
                true => Route::Broadcast,
                false => Route::Hash(keys.iter().map(|(_, key)| key.clone()).collect()),
            };
            input = self.exchange(&mut inputs[0], &input, route);
        }
        self.incidental.extend(aggregates.iter().filter(|one| is_set(one)).map(|one| one.id));
        match input {
            Distribution::Whole if aggregates.iter().any(is_rounded) => Distribution::Single,
            Distribution::Split(hashed) => {
                let renamed = |equals: &ColumnSet| {
                    let own = keys
                        .iter()
                        .filter(|(_, key)| key.as_column().is_some_and(|id| equals.contains(&id)));
                    own.map(|&(id, _)| id).collect()
                };
                Distribution::Split(hashed.iter().map(renamed).collect())
            }
            input => input,
        }
    }
}

/// Whether its last bits depend on the order of its rows.
fn is_rounded(aggregate: &Aggregate) -> bool {
    aggregate.function == Function::PreciseSum
        || aggregate.function == Function::Sum && aggregate.input.kind.is_float()
}

fn is_set(aggregate: &Aggregate) -> bool {
    matches!(aggregate.function, Function::People(_) | Function::AllPeople(_))
}
