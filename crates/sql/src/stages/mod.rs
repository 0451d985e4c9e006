//! Cuts a plan into *stages* for a cluster, wherever its rows must go from one task to another.
//!
//! A stage becomes a common table expression, whose readers find in it just the rows that were sent to
//! them. Large scans are split among the tasks, and each step stays where its input is for as long as
//! that gives the right answer. Rows move by their values, or by the number of their task, so that a
//! task which is run again sends them to the same places.

mod aggregate;
mod join;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use sealstone_columnar::Type;

use crate::error::refuse;
use crate::expr::{ColumnId, ColumnSet, Expr};
use crate::plan::{Node, Plan};
use crate::rewrite::prune;
use crate::{Columns, Mode, Query, Result};

/// Each stream between two tasks has a word for each stage.
const MAX_STAGES: usize = 1000;

/// The stages of a query. What is left of its own plan comes after them all, and has one task.
pub struct Stages {
    /// Each comes after those that it reads.
    pub stages: Vec<Stage>,
    /// The positions of those that the query's own plan reads.
    pub last_inputs: Vec<usize>,
}

/// A plan whose rows are sent on.
pub struct Stage {
    /// Its position in [`Query::ctes`].
    pub cte: usize,
    /// One, or the number of partitions.
    pub tasks: usize,
    /// Where its rows go.
    pub route: Route,
    /// The positions of the stages that it reads, in ascending order.
    pub inputs: Vec<usize>,
    /// The columns in which two attempts of a task may differ, and still be mixed.
    pub incidental: ColumnSet,
}

/// Which task of a reading stage gets a row.
pub enum Route {
    /// Every one.
    Broadcast,
    /// The one that has the sender's number.
    Forward,
    /// The one that the hash of these values picks.
    Hash(Vec<Expr>),
}

/// Where the rows of a plan are.
#[derive(Clone)]
enum Distribution {
    /// Any task can compute them all, and would get the same.
    Whole,
    /// One task must compute them all, since two could differ.
    Single,
    /// Each is in one task. If that is by a hash, this has for each of its keys the columns that equal it.
    Split(Vec<ColumnSet>),
}

impl Distribution {
    const SPLIT: Self = Self::Split(Vec::new());

    fn by(keys: &[Expr]) -> Self {
        Self::Split(keys.iter().map(|key| key.as_column().into_iter().collect()).collect())
    }

    fn is_split(&self) -> bool {
        matches!(self, Self::Split(_))
    }

    /// For each key of its hash, the position of one of `exprs` that equals it. Rows that agree in
    /// those are then in one task.
    fn keys_among(&self, exprs: &[Expr]) -> Option<Vec<usize>> {
        let Self::Split(keys) = self else { return None };
        let position = |equals: &ColumnSet| {
            exprs.iter().position(|expr| expr.as_column().is_some_and(|id| equals.contains(&id)))
        };
        keys.iter().map(position).collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
    }

    /// Notes that the column `id` always has the value of `expr`.
    fn equate(&mut self, id: ColumnId, expr: &Expr) {
        if let (Self::Split(keys), Some(known)) = (self, expr.as_column()) {
            for equals in keys.iter_mut().filter(|equals| equals.contains(&known)) {
                equals.insert(id);
            }
        }
    }
}

struct Cutter<'a> {
    partitions: usize,
    small_rows: f64,
    ctes: &'a mut Vec<Plan>,
    columns: &'a mut Columns,
    /// The position of each among `ctes`, its tasks, and its route.
    stages: Vec<(usize, usize, Route)>,
    /// Where the readers of each common table expression find its rows.
    of_ctes: BTreeMap<usize, Distribution>,
    /// Partial sums of floats, and sets of people, whose bytes depend on the order of their rows.
    incidental: ColumnSet,
}

impl Stages {
    /// Cuts an optimised `query`. Tables of up to `small_rows` are not split.
    ///
    /// `EXPLAIN` and a recursion, whose rounds no schedule could foresee, are left in one piece.
    pub fn cut(query: &mut Query, partitions: usize, small_rows: u64) -> Result<Self> {
        let (order, mut has_recursion) = (query.ctes_in_order(), false);
        for plan in order.iter().map(|&index| &query.ctes[index]).chain([&query.plan]) {
            plan.for_each(&mut |plan| has_recursion |= matches!(plan.node, Node::Recursion { .. }));
        }
        if has_recursion || query.mode != Mode::Run {
            return Ok(Self { stages: Vec::new(), last_inputs: Vec::new() });
        }
        let mut cutter = Cutter {
            partitions,
            small_rows: small_rows as f64,
            ctes: &mut query.ctes,
            columns: &mut query.columns,
            stages: Vec::new(),
            of_ctes: BTreeMap::new(),
            incidental: ColumnSet::new(),
        };
        order.into_iter().for_each(|index| cutter.place_cte(index));
        let distribution = cutter.place(&mut query.plan);
        cutter.gather(&mut query.plan, &distribution);
        let Cutter { stages, incidental, .. } = cutter;
        if stages.len() > MAX_STAGES {
            refuse!("the statement needs more stages than the limit of {MAX_STAGES}");
        }
        prune::run(query);

        let positions = BTreeMap::from_iter(stages.iter().map(|stage| stage.0).zip(0..));
        let stages = stages.into_iter().map(|(cte, tasks, route)| {
            let plan = &query.ctes[cte];
            let incidental = plan.needed.iter().copied().filter(|id| incidental.contains(id));
            let inputs = inputs_of(plan, &query.ctes, &positions);
            Stage { cte, tasks, route, inputs, incidental: incidental.collect() }
        });
        let last_inputs = inputs_of(&query.plan, &query.ctes, &positions);
        Ok(Self { stages: stages.collect(), last_inputs })
    }

    /// The number of tasks that get rows of the stage at `position`.
    pub fn readers(&self, position: usize) -> usize {
        let readers = self.stages.iter().filter(|stage| stage.inputs.contains(&position));
        readers.map(|stage| stage.tasks).sum::<usize>()
            + usize::from(self.last_inputs.contains(&position))
    }
}

/// The stages that `plan` reads. `positions` has that of each common table expression which is one.
fn inputs_of(plan: &Plan, ctes: &[Plan], positions: &BTreeMap<usize, usize>) -> Vec<usize> {
    let (mut pending, mut seen) = (vec![plan], BTreeSet::new());
    while let Some(plan) = pending.pop() {
        plan.for_each(&mut |plan| {
            if let Node::Cte { index, .. } = plan.node
                && seen.insert(index)
                && !positions.contains_key(&index)
            {
                pending.push(&ctes[index]);
            }
        });
    }
    let inputs = seen.iter().filter_map(|index| positions.get(index).copied());
    Vec::from_iter(BTreeSet::from_iter(inputs))
}

impl Cutter<'_> {
    /// One that any task can compute is left to each that reads it. Any other is a stage.
    fn place_cte(&mut self, index: usize) {
        let mut plan = mem::take(&mut self.ctes[index]);
        let (route, tasks) = match self.place(&mut plan) {
            Distribution::Whole => (None, 1),
            Distribution::Single => (Some(Route::Broadcast), 1),
            _ if plan.rows <= self.small_rows => (Some(Route::Broadcast), self.partitions),
            _ => (Some(Route::Forward), self.partitions),
        };
        self.of_ctes.insert(index, route.as_ref().map_or(Distribution::Whole, Route::arrival));
        self.stages.extend(route.map(|route| (index, tasks, route)));
        self.ctes[index] = plan;
    }

    /// Cuts `plan` wherever it must be, and returns where its own rows then are.
    fn place(&mut self, plan: &mut Plan) -> Distribution {
        let inputs = plan.inputs.iter_mut().map(|input| self.place(input)).collect();
        self.step(plan, inputs)
    }

    /// The same for the node of `plan` alone. It is apart so that the recursion takes little of the stack.
    #[inline(never)]
    fn step(&mut self, plan: &mut Plan, mut inputs: Vec<Distribution>) -> Distribution {
        match &mut plan.node {
            Node::OneRow => Distribution::Whole,
            Node::Scan(scan) => {
                scan.is_split = scan.statistics.rows > self.small_rows;
                if scan.is_split { Distribution::SPLIT } else { Distribution::Whole }
            }
            Node::Cte { index, columns } => {
                for &(own, theirs) in &*columns {
                    self.inherit(own, &self.columns.expr(theirs));
                }
                self.of_ctes[index].clone()
            }
            Node::Filter(_) => inputs.remove(0),
            Node::Project(columns) => {
                for (id, expr) in &*columns {
                    self.inherit(*id, expr);
                    inputs[0].equate(*id, expr);
                }
                inputs.remove(0)
            }
            Node::Expand { columns, rows } | Node::Union { columns, rows } => {
                for (&id, expr) in rows.iter().flat_map(|row| columns.iter().zip(row)) {
                    self.inherit(id, expr);
                }
                self.union(&mut plan.inputs, &inputs)
            }
            Node::Join(_) => {
                let right = inputs.remove(1);
                self.join(plan, [inputs.remove(0), right])
            }
            Node::Aggregate { .. } => self.aggregate(plan, inputs.remove(0)),
            Node::Window(window) => match inputs.remove(0) {
                input if window.columns.is_empty() => input,
                input if input.keys_among(&window.partition).is_some() => input,
                input if input.is_split() && !window.partition.is_empty() => self.exchange(
                    &mut plan.inputs[0],
                    &input,
                    Route::Hash(window.partition.clone()),
                ),
                input => self.gather(&mut plan.inputs[0], &input),
            },
            Node::Sort { keys, top } => {
                if let (Some(rows), true) = (*top, inputs[0].is_split()) {
                    plan.inputs[0]
                        .update(|input| input.under(Node::Sort { keys: keys.clone(), top: *top }));
                    keep_first(&mut plan.inputs[0], rows);
                }
                self.gather(&mut plan.inputs[0], &inputs[0])
            }
            &mut Node::Limit { offset, limit } => {
                if let (Some(rows), true) = (limit, inputs[0].is_split()) {
                    keep_first(&mut plan.inputs[0], offset.saturating_add(rows));
                }
                self.gather(&mut plan.inputs[0], &inputs[0])
            }
            Node::Recursion { .. } | Node::Previous { .. } => {
                unreachable!("it is left in one piece")
            }
        }
    }

    /// A set of people is one under any name.
    fn inherit(&mut self, id: ColumnId, value: &Expr) {
        if value.kind == Type::Text && value.reads(|read| self.incidental.contains(&read)) {
            self.incidental.insert(id);
        }
    }

    fn union(&mut self, plans: &mut [Plan], inputs: &[Distribution]) -> Distribution {
        if !inputs.iter().any(Distribution::is_split) {
            return together(inputs);
        }
        for (plan, input) in plans.iter_mut().zip(inputs).filter(|(_, input)| !input.is_split()) {
            self.split(plan, input);
        }
        Distribution::SPLIT
    }

    /// Makes `plan` a stage, and puts what reads that in its place.
    fn exchange(&mut self, plan: &mut Plan, from: &Distribution, route: Route) -> Distribution {
        let (index, arrival) = (self.ctes.len(), route.arrival());
        let columns = plan.columns().into_iter().map(|id| (id, id)).collect();
        let (rows, needed) = (plan.rows, plan.needed.clone());
        let reader = Plan { rows, needed, ..Plan::leaf(Node::Cte { index, columns }) };
        self.ctes.push(mem::replace(plan, reader));
        self.stages.push((index, if from.is_split() { self.partitions } else { 1 }, route));
        arrival
    }

    /// Brings all rows of `plan` to one task, in the order of the tasks that had them.
    fn gather(&mut self, plan: &mut Plan, from: &Distribution) -> Distribution {
        if from.is_split() {
            self.exchange(plan, from, Route::Broadcast);
        }
        Distribution::Single
    }

    /// The opposite, in no particular way.
    fn split(&mut self, plan: &mut Plan, from: &Distribution) -> Distribution {
        let mut source = &mut *plan;
        while let Node::Filter(_) | Node::Project(_) = source.node {
            source = &mut source.inputs[0];
        }
        if let Node::Scan(scan) = &mut source.node {
            scan.is_split = true;
        } else {
            let keys = plan.needed.iter().filter(|id| !self.incidental.contains(id));
            let keys = keys.map(|&id| self.columns.expr(id)).collect();
            self.exchange(plan, from, Route::Hash(keys));
        }
        Distribution::SPLIT
    }
}

impl Route {
    fn arrival(&self) -> Distribution {
        match self {
            Self::Broadcast => Distribution::Whole,
            Self::Forward => Distribution::SPLIT,
            Self::Hash(keys) => Distribution::by(keys),
        }
    }
}

/// That of a step on `inputs` of which none is split.
fn together(inputs: &[Distribution]) -> Distribution {
    match inputs.iter().all(|input| matches!(input, Distribution::Whole)) {
        true => Distribution::Whole,
        false => Distribution::Single,
    }
}

fn keep_first(plan: &mut Plan, rows: usize) {
    plan.update(|plan| plan.under(Node::Limit { offset: 0, limit: Some(rows) }));
}
