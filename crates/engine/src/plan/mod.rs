//! Turns a stage's tables and conditions into a tree of scans and joins.
//!
//! Each condition goes as far down as it can. Then the two inputs whose join is expected to be the
//! smallest are joined, again and again, each time building on the smaller one (Fegaras, 1998).

mod conditions;
mod estimate;

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::bind::{Member, Region};
use super::expr::{Comparison, Expr, Op, Risk, Sources};
use super::run::{Meter, View};
use crate::Result;
pub(crate) use conditions::with_ranges;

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
    pub(crate) keeps: Keeps,
}

/// The side whose rows appear even without a match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeps {
    Neither,
    Probe,
    Build,
}

fn is_within(sources: Sources, others: Sources) -> bool {
    sources & !others == 0
}

/// The sides of `condition`, in the order of `inputs`, if it equates one with the other.
fn as_key(condition: &Expr, inputs: [Sources; 2]) -> Option<[&Expr; 2]> {
    let (Op::Compare(Comparison::EQUAL), [a, b]) = (&condition.op, &condition.args[..]) else {
        return None;
    };
    let fits = |sides: &[&Expr; 2]| {
        (0..2).all(|side| sides[side].sources != 0 && is_within(sides[side].sources, inputs[side]))
    };
    [[a, b], [b, a]].into_iter().find(fits)
}

/// Whether `condition` may be tested on `sources` alone, before any join with others.
fn can_sink(condition: &Expr, sources: Sources) -> bool {
    is_within(condition.sources, sources) && condition.risk < Risk::Partial
}

pub(crate) fn plan(Region { members, conditions }: Region, view: View<'_>) -> Result<Node> {
    let mut conditions = conditions::simplify(conditions, &members);
    let is_alone = matches!(members[..], [Member::Source(_)]);
    let nodes = members.into_iter().map(|member| {
        let own = conditions
            .extract_if(.., |condition| is_alone || can_sink(condition, member.sources()))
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
            let keys: Vec<_> = conditions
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
        let applies = |condition: &mut Expr| {
            as_key(condition, inputs).is_some() || can_sink(condition, inputs[0] | inputs[1])
        };
        nodes.push(join(
            [first, second],
            conditions.extract_if(.., applies).collect(),
            false,
            view,
        ));
    }
    let mut root = nodes.pop().expect("a region has a member");
    root.filter(conditions, view);
    Ok(root)
}

impl Node {
    fn filter(&mut self, conditions: Vec<Expr>, view: View<'_>) {
        self.rows *= estimate::guessed_share(&conditions);
        self.filters.extend(conditions::prepare(conditions, view));
    }
}

fn scan(source: usize, filters: Vec<Expr>, view: View<'_>) -> Result<Node> {
    let filters = conditions::prepare(filters, view);
    let rows = view.tables[source].rows as f64 * estimate::sampled_share(source, &filters, view)?;
    Ok(Node {
        step: Step::Scan(source),
        filters,
        sources: 1 << source,
        rows,
        meter: Meter::default(),
    })
}

/// `after` are conditions on the rows of the join, including those without a match.
fn left_join(
    [mut left, mut right]: [Region; 2],
    on: Vec<Expr>,
    mut after: Vec<Expr>,
    view: View<'_>,
) -> Result<Node> {
    let (mut on, sides) =
        (conditions::simplify(on, &right.members), [left.sources(), right.sources()]);
    left.conditions.extend(after.extract_if(.., |condition| can_sink(condition, sides[0])));
    right.conditions.extend(on.extract_if(.., |condition| can_sink(condition, sides[1])));
    let mut node = join([plan(left, view)?, plan(right, view)?], on, true, view);
    node.filter(after, view);
    Ok(node)
}

fn join([left, right]: [Node; 2], conditions: Vec<Expr>, keeps_left: bool, view: View<'_>) -> Node {
    let left_rows = left.rows;
    let (probe, build, keeps) = if left.rows < right.rows {
        (right, left, Keeps::Build)
    } else {
        (left, right, Keeps::Probe)
    };
    let inputs = [probe.sources, build.sources];
    let (equalities, residual): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|c| as_key(c, inputs).is_some());
    let pairs: Vec<_> =
        equalities.iter().filter_map(|condition| as_key(condition, inputs)).collect();
    let matches =
        estimate::joined([&probe, &build], &pairs, view) * estimate::guessed_share(&residual);
    let keys = [0, 1].map(|side| pairs.iter().map(|pair| pair[side].clone()).collect());

    let (rows, keeps) =
        if keeps_left { (matches.max(left_rows), keeps) } else { (matches, Keeps::Neither) };
    let join = Join { probe, build, keys, residual: conditions::prepare(residual, view), keeps };
    Node {
        step: Step::Join(Box::new(join)),
        filters: Vec::new(),
        sources: inputs[0] | inputs[1],
        rows,
        meter: Meter::default(),
    }
}
