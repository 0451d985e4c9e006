//! Rewrites predicates into ones that can be tested earlier, or more cheaply.

use alloc::vec;
use alloc::vec::Vec;
use core::convert::Infallible;

use sealstone_protocol::sql::Type;

use super::can_sink;
use crate::bind::Member;
use crate::expr::like::Pattern;
use crate::expr::{Expr, Fallibility, Op};
use crate::run::View;

/// With more ranges than this, a test is left to look at the strings.
const MAX_RANGES: usize = 256;

/// Takes out of each `OR` what all its branches demand: their common terms, and for each of
/// `members` the `OR` of their terms on it alone.
pub(super) fn simplify(predicates: Vec<Expr>, members: &[Member]) -> Vec<Expr> {
    let mut simple = Vec::new();
    for predicate in predicates {
        if predicate.op != Op::Or || predicate.fallibility == Fallibility::Partial {
            simple.push(predicate);
            continue;
        }
        let mut branches: Vec<_> =
            predicate.args.into_iter().map(|branch| branch.into_terms(&Op::And)).collect();
        let is_common = |term: &&Expr| {
            branches.iter().all(|terms| terms.iter().any(|other| is_same(term, other)))
        };
        let common: Vec<_> = branches[0].iter().filter(is_common).cloned().collect();
        branches.iter_mut().for_each(|terms| {
            terms.retain(|term| !common.iter().any(|other| is_same(term, other)))
        });
        simple.extend(common);
        if branches.iter().any(Vec::is_empty) {
            continue;
        }
        let any_of = |branches: Vec<Vec<Expr>>| {
            Expr::connect(Op::Or, branches.into_iter().map(|terms| Expr::connect(Op::And, terms)))
        };
        for sources in members.iter().map(Member::sources) {
            let is_own = |term: &&Expr| term.sources != 0 && can_sink(term, sources);
            let own: Vec<Vec<_>> = branches
                .iter()
                .map(|terms| terms.iter().filter(is_own).cloned().collect())
                .collect();
            let is_whole = branches.iter().flatten().all(|term| can_sink(term, sources));
            if !is_whole && !own.iter().any(Vec::is_empty) {
                simple.push(any_of(own));
            }
        }
        simple.push(any_of(branches));
    }
    simple
}

/// Also sees that `a = b` is `b = a`.
fn is_same(a: &Expr, b: &Expr) -> bool {
    a == b
        || matches!((&a.op, &b.op), (Op::Compare(one), Op::Compare(other)) if *one == other.swapped() && a.args.iter().eq(b.args.iter().rev()))
}

/// Puts cheap predicates first. Those that can fail keep their order, after all that guard them.
pub(super) fn prepare(predicates: Vec<Expr>, view: View<'_>) -> Vec<Expr> {
    let mut predicates: Vec<_> =
        predicates.into_iter().map(|predicate| with_ranges(predicate, view)).collect();
    let reads_text = |expr: &Expr| {
        matches!(expr.op, Op::Like { .. } | Op::OneOf(_) | Op::Compare(_))
            && expr.args[0].kind == Type::Text
    };
    predicates.sort_by_cached_key(|predicate| match predicate.fallibility {
        Fallibility::None => (false, predicate.any(&mut |part| reads_text(part)), predicate.size),
        _ => (true, false, 0),
    });
    predicates
}

/// Turns each test of a column against constants into one of ranges of its cells, which a scan can
/// do with vectors. For text, the test is run on the dictionary.
pub(crate) fn with_ranges(expr: Expr, view: View<'_>) -> Expr {
    let Ok(mut expr) = expr.map_args(|arg| Ok::<_, Infallible>(with_ranges(arg, view)));
    if let (Op::Compare(comparison), [Expr { op: Op::Constant(_), .. }, _]) =
        (&mut expr.op, &expr.args[..])
    {
        *comparison = comparison.swapped();
        expr.args.reverse();
    }
    let is_on =
        |term: &Expr, column: &Expr| matches!(term.op, Op::Within(_)) && term.args[0] == *column;
    if let (Op::And | Op::Or | Op::Not, Some([column])) =
        (&expr.op, expr.args.first().map(|first| &first.args[..]))
        && view.range_of(column).is_some()
        && expr.args.iter().all(|term| is_on(term, column))
    {
        let lists = expr.args.iter().filter_map(|term| {
            if let Op::Within(ranges) = &term.op { Some(&ranges[..]) } else { None }
        });
        let ranges = match expr.op {
            Op::Or => union(lists.flatten().copied().collect()),
            Op::And => complement(&union(lists.flat_map(complement).collect())),
            _ => lists.flat_map(complement).collect(),
        };
        return Expr::test(Op::Within(ranges), vec![column.clone()]);
    }
    match ranges_of(&expr, view) {
        Some(ranges) => Expr::test(Op::Within(ranges), vec![expr.args.swap_remove(0)]),
        None => expr,
    }
}

fn ranges_of(test: &Expr, view: View<'_>) -> Option<Vec<[i64; 2]>> {
    let (column, strings) = (test.args.first()?, view.strings);
    let [min, max] = view.range_of(column)?;
    let constant = || test.args[1].constant().and_then(|cell| i64::try_from(cell).ok());
    let where_text = |holds: &dyn Fn(&[u8]) -> bool| {
        let cells = (min..=max).filter(|&cell| holds(strings.get(cell.into())));
        Some(union(cells.map(|cell| [cell; 2]).collect()))
            .filter(|ranges| ranges.len() <= MAX_RANGES)
    };
    match &test.op {
        Op::Compare(comparison) if column.kind == Type::Text => {
            let other = strings.get(constant()?.into());
            where_text(&|text| comparison.holds(text.cmp(other)))
        }
        Op::Compare(comparison) => {
            let cell = constant()?;
            let parts = [
                cell.checked_sub(1).map(|below| [i64::MIN, below]),
                Some([cell; 2]),
                cell.checked_add(1).map(|above| [above, i64::MAX]),
            ];
            Some(union(
                parts
                    .into_iter()
                    .zip(comparison.0)
                    .filter_map(|(part, holds)| part.filter(|_| holds))
                    .collect(),
            ))
        }
        Op::OneOf(cells) => {
            where_text(&|text| cells.binary_search_by_key(&text, |&cell| strings.get(cell)).is_ok())
        }
        &Op::Like { escape } => {
            let pattern = Pattern::new(strings.get(constant()?.into()), escape).ok()?;
            where_text(&|text| pattern.matches(text))
        }
        _ => None,
    }
}

fn union(mut ranges: Vec<[i64; 2]>) -> Vec<[i64; 2]> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1].saturating_add(1);
        kept[1] = if touches { kept[1].max(next[1]) } else { kept[1] };
        touches
    });
    ranges.shrink_to_fit();
    ranges
}

fn complement(ranges: &[[i64; 2]]) -> Vec<[i64; 2]> {
    let starts =
        [Some(i64::MIN)].into_iter().chain(ranges.iter().map(|range| range[1].checked_add(1)));
    let ends = ranges.iter().map(|range| range[0].checked_sub(1)).chain([Some(i64::MAX)]);
    starts
        .zip(ends)
        .filter_map(|(start, end)| Some([start?, end?]))
        .filter(|[start, end]| start <= end)
        .collect()
}
