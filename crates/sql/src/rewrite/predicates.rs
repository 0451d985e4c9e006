//! Rewrites predicates into ones that can be tested earlier, or more cheaply.

use alloc::vec;
use alloc::vec::Vec;
use core::convert::Infallible;

use sealstone_columnar::Type;

use crate::expr::{ColumnSet, Expr, Fallibility, Op};

/// Whether `predicate` may be tested on `columns` alone, before any join with others.
pub(super) fn can_sink(predicate: &Expr, columns: &ColumnSet) -> bool {
    predicate.is_over(columns) && predicate.fallibility < Fallibility::Partial
}

/// Whether `predicate` cannot be true if all of `columns` are NULL.
pub(super) fn rejects_nulls(predicate: &Expr, columns: &ColumnSet) -> bool {
    fn is_null(expr: &Expr, columns: &ColumnSet) -> bool {
        match &expr.op {
            Op::Column(id) => columns.contains(id),
            Op::And | Op::Or | Op::IsNull | Op::Case | Op::Coalesce | Op::Fingerprint => false,
            _ => expr.args.iter().any(|arg| is_null(arg, columns)),
        }
    }
    match (&predicate.op, &predicate.args[..]) {
        (Op::And, terms) => terms.iter().any(|term| rejects_nulls(term, columns)),
        (Op::Or, terms) => terms.iter().all(|term| rejects_nulls(term, columns)),
        (Op::Not, [Expr { op: Op::IsNull, args, .. }]) => is_null(&args[0], columns),
        _ => is_null(predicate, columns),
    }
}

/// Takes out of each `OR` what all its branches demand: their common terms, and for each of
/// `sides` the `OR` of their terms on it alone.
pub(super) fn factor(predicates: Vec<Expr>, sides: &[ColumnSet]) -> Vec<Expr> {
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
        for columns in sides {
            let is_own = |term: &&Expr| term.reads(|_| true) && can_sink(term, columns);
            let own: Vec<Vec<_>> = branches
                .iter()
                .map(|terms| terms.iter().filter(is_own).cloned().collect())
                .collect();
            let is_whole = branches.iter().flatten().all(|term| can_sink(term, columns));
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
pub(super) fn prepare(predicates: Vec<Expr>) -> Vec<Expr> {
    let mut predicates = intersect(predicates.into_iter().map(with_ranges));
    let reads_text = |expr: &Expr| {
        matches!(expr.op, Op::Like { .. } | Op::Regex(_) | Op::OneOf(_) | Op::Compare(_))
            && expr.args[0].kind == Type::Text
    };
    predicates.sort_by_cached_key(|predicate| match predicate.fallibility {
        Fallibility::None => (false, predicate.any(&mut |part| reads_text(part)), predicate.size),
        _ => (true, false, 0),
    });
    predicates
}

/// Turns each test of a column against constants into one of ranges of its cells, which a scan can
/// do with vectors.
fn with_ranges(expr: Expr) -> Expr {
    let Ok(mut expr) = expr.map_args(|arg| Ok::<_, Infallible>(with_ranges(arg)));
    if let (Op::Compare(comparison), true) =
        (&mut expr.op, expr.args.first().is_some_and(Expr::is_literal))
    {
        *comparison = comparison.swapped();
        expr.args.reverse();
    }
    let ranges = match (&expr.op, &expr.args[..]) {
        (Op::Compare(comparison), [Expr { op: Op::Column(_), .. }, constant])
            if let Some(cell) = constant.constant().filter(|_| !constant.is_null()) =>
        {
            let parts = [[i128::MIN, cell - 1], [cell; 2], [cell + 1, i128::MAX]].into_iter();
            union(
                parts.zip(comparison.0).filter_map(|(part, holds)| holds.then_some(part)).collect(),
            )
        }
        (Op::And, _) => return Expr::connect(Op::And, intersect(expr.args.into_iter())),
        (Op::Or | Op::Not, [first, ..])
            if let Some((column, _)) = as_ranges(first)
                && expr
                    .args
                    .iter()
                    .all(|term| as_ranges(term).is_some_and(|own| own.0 == column)) =>
        {
            let all = expr.args.iter().filter_map(as_ranges).flat_map(|(_, ranges)| ranges);
            let any = union(all.copied().collect());
            let ranges = if expr.op == Op::Or { any } else { complement(&any) };
            return Expr::test(Op::Within(ranges), vec![column.clone()]);
        }
        _ => return expr,
    };
    Expr::test(Op::Within(ranges), vec![expr.args.swap_remove(0)])
}

fn as_ranges(test: &Expr) -> Option<(&Expr, &[[i128; 2]])> {
    match (&test.op, &test.args[..]) {
        (Op::Within(ranges), [column @ Expr { op: Op::Column(_), .. }]) => Some((column, ranges)),
        _ => None,
    }
}

/// Makes one of those `terms` of an `AND` that test the ranges of one column.
fn intersect(terms: impl Iterator<Item = Expr>) -> Vec<Expr> {
    let mut kept = Vec::<Expr>::new();
    for term in terms {
        let merged = as_ranges(&term).and_then(|(column, own)| {
            let mut others =
                kept.iter().enumerate().filter_map(|(at, other)| Some((at, as_ranges(other)?)));
            let (at, (_, theirs)) = others.find(|(_, other)| other.0 == column)?;
            Some((at, complement(&union([complement(own), complement(theirs)].concat()))))
        });
        match merged {
            Some((at, ranges)) => kept[at].op = Op::Within(ranges),
            None => kept.push(term),
        }
    }
    kept
}

fn union(mut ranges: Vec<[i128; 2]>) -> Vec<[i128; 2]> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1].saturating_add(1);
        kept[1] = if touches { kept[1].max(next[1]) } else { kept[1] };
        touches
    });
    ranges.shrink_to_fit();
    ranges
}

fn complement(ranges: &[[i128; 2]]) -> Vec<[i128; 2]> {
    let starts =
        [Some(i128::MIN)].into_iter().chain(ranges.iter().map(|range| range[1].checked_add(1)));
    let ends = ranges.iter().map(|range| range[0].checked_sub(1)).chain([Some(i128::MAX)]);
    starts
        .zip(ends)
        .filter_map(|(start, end)| Some([start?, end?]))
        .filter(|[start, end]| start <= end)
        .collect()
}
