//! Turns a stage's tables and predicates into a tree of scans and joins.
//!
//! Each predicate goes as far down as it can. Then the two inputs whose join is expected to be the
//! smallest are joined, again and again, each time building on the smaller one (Fegaras, 1998).

mod estimate;
mod predicates;

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::bind::{JoinGraph, Member};
use super::expr::{Comparison, Expr, Fallibility, Op, Sources};
use super::run::{Meter, View};
use crate::Result;
pub(crate) use predicates::with_ranges;

pub(crate) struct Node {
    pub(crate) step: Step,
    /// What its rows must satisfy, in the order in which to test it.
    pub(crate) filters: Vec<Expr>,
    pub(crate) sources: Sources,
    /// The rows expected to pass.
    pub(crate) rows: f64,
    pub(crate) meter: Meter,
}

pub(crate) enum Step {
    Scan(usize),
    Join(Box<Join>),
}

pub(crate) struct Join {
    pub(crate) probe: Node,
    pub(crate) build: Node,
    /// For the probe and the build side. With none, every pair matches.
    pub(crate) keys: [Vec<Expr>; 2],
    /// What else a pair must satisfy to match.
    pub(crate) residual: Vec<Expr>,
    pub(crate) preserved: PreservedSide,
}

/// The side whose rows appear even without a match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PreservedSide {
    Neither,
    Probe,
    Build,
}

fn is_within(sources: Sources, others: Sources) -> bool {
    sources & !others == 0
}

/// The sides of `predicate`, in the order of `inputs`, if it equates one with the other.
fn as_key(predicate: &Expr, inputs: [Sources; 2]) -> Option<[&Expr; 2]> {
    let (Op::Compare(Comparison::EQUAL), [a, b]) = (&predicate.op, &predicate.args[..]) else {
        return None;
    };
    let fits = |sides: &[&Expr; 2]| {
        (0..2).all(|side| sides[side].sources != 0 && is_within(sides[side].sources, inputs[side]))
    };
    [[a, b], [b, a]].into_iter().find(fits)
}

/// Whether `predicate` may be tested on `sources` alone, before any join with others.
fn can_sink(predicate: &Expr, sources: Sources) -> bool {
    is_within(predicate.sources, sources) && predicate.fallibility < Fallibility::Partial
}

pub(crate) fn plan(JoinGraph { members, predicates }: JoinGraph, view: View<'_>) -> Result<Node> {
    let mut predicates = predicates::simplify(predicates, &members);
    let is_alone = matches!(members[..], [Member::Source(_)]);
    let nodes = members.into_iter().map(|member| {
        let own = predicates
            .extract_if(.., |predicate| is_alone || can_sink(predicate, member.sources()))
            .collect();
        match member {
            Member::Source(source) => scan(source, own, view),
            Member::LeftJoin { left, right, on } => left_join([left, right], on, own, view),
        }
    });
    let mut nodes = nodes.collect::<Result<Vec<_>>>()?;

    while nodes.len() > 1 {
        let pairs =
            (0..nodes.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let costs = pairs.map(|pair| {
            let sides = pair.map(|index| &nodes[index]);
            let keys: Vec<_> = predicates
                .iter()
                .filter_map(|c| as_key(c, sides.map(|side| side.sources)))
                .collect();
            (keys.is_empty(), estimate::joined(sides, &keys, view), pair)
        });
        // A product comes only when no pair is left that has a key.
        let best = costs.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let (.., [first, second]) = best.expect("there are two nodes");
        let (second, first) = (nodes.remove(second), nodes.remove(first));
        let inputs = [first.sources, second.sources];
        let applies = |predicate: &mut Expr| {
            as_key(predicate, inputs).is_some() || can_sink(predicate, inputs[0] | inputs[1])
        };
        nodes.push(join(
            [first, second],
            predicates.extract_if(.., applies).collect(),
            false,
            view,
        ));
    }
    let mut root = nodes.pop().expect("a join graph has a member");
    root.filter(predicates, view);
    Ok(root)
}

impl Node {
    fn filter(&mut self, predicates: Vec<Expr>, view: View<'_>) {
        self.rows *= estimate::default_selectivity(&predicates);
        self.filters.extend(predicates::prepare(predicates, view));
    }
}

fn scan(source: usize, filters: Vec<Expr>, view: View<'_>) -> Result<Node> {
    let filters = predicates::prepare(filters, view);
    let rows =
        view.tables[source].rows as f64 * estimate::sampled_selectivity(source, &filters, view)?;
    Ok(Node {
        step: Step::Scan(source),
        filters,
        sources: 1 << source,
        rows,
        meter: Meter::default(),
    })
}

/// `after` are predicates on the rows of the join, including those without a match.
fn left_join(
    [mut left, mut right]: [JoinGraph; 2],
    on: Vec<Expr>,
    mut after: Vec<Expr>,
    view: View<'_>,
) -> Result<Node> {
    let (mut on, sides) =
        (predicates::simplify(on, &right.members), [left.sources(), right.sources()]);
    left.predicates.extend(after.extract_if(.., |predicate| can_sink(predicate, sides[0])));
    right.predicates.extend(on.extract_if(.., |predicate| can_sink(predicate, sides[1])));
    let mut node = join([plan(left, view)?, plan(right, view)?], on, true, view);
    node.filter(after, view);
    Ok(node)
}

fn join(
    [left, right]: [Node; 2],
    predicates: Vec<Expr>,
    preserves_left: bool,
    view: View<'_>,
) -> Node {
    let left_rows = left.rows;
    let (probe, build, preserved) = if left.rows < right.rows {
        (right, left, PreservedSide::Build)
    } else {
        (left, right, PreservedSide::Probe)
    };
    let inputs = [probe.sources, build.sources];
    let (equalities, residual): (Vec<_>, Vec<_>) =
        predicates.into_iter().partition(|c| as_key(c, inputs).is_some());
    let pairs: Vec<_> =
        equalities.iter().filter_map(|predicate| as_key(predicate, inputs)).collect();
    let matches =
        estimate::joined([&probe, &build], &pairs, view) * estimate::default_selectivity(&residual);
    let keys = [0, 1].map(|side| pairs.iter().map(|pair| pair[side].clone()).collect());

    let (rows, preserved) = if preserves_left {
        (matches.max(left_rows), preserved)
    } else {
        (matches, PreservedSide::Neither)
    };
    let join =
        Join { probe, build, keys, residual: predicates::prepare(residual, view), preserved };
    Node {
        step: Step::Join(Box::new(join)),
        filters: Vec::new(),
        sources: inputs[0] | inputs[1],
        rows,
        meter: Meter::default(),
    }
}
