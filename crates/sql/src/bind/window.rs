//! Window functions: their syntax, and the steps of a plan that compute them.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;
use sqlparser::ast::{
    self, NamedWindowDefinition, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType,
};

use super::Binder;
use super::call::Call;
use super::expression::Place;
use super::function::integer;
use super::scope::is_same;
use crate::Result;
use crate::error::{refuse, unsupported};
use crate::expr::function::Parameter;
use crate::expr::window::{Bound, Over, WindowCall, WindowFunction};
use crate::expr::{Arithmetic, Comparison, Expr, Op};
use crate::plan::{Node, Plan, SortKey, Window, WindowColumn};

/// Those that are not aggregates too.
pub(super) const NAMES: &[&str] = &[
    "cume_dist",
    "dense_rank",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

/// Whether it has a window function, other than within an aggregate.
pub(super) fn has_window(expr: &Expr) -> bool {
    expr.any(&mut |part| matches!(&part.op, Op::Window(over) if !over.is_per_group))
}

/// What follows `OVER`.
#[derive(Clone)]
pub(super) struct Specification {
    pub(super) partition: Vec<Expr>,
    pub(super) order: Vec<SortKey>,
    /// A [`Bound::Value`] is a position in `values`.
    frame: [Bound; 2],
    values: Vec<Expr>,
    is_per_group: bool,
}

impl Specification {
    /// Each row's frame is its partition.
    pub(super) fn of_partitions(partition: Vec<Expr>) -> Self {
        let frame = [Bound::Unbounded; 2];
        Self { partition, order: Vec::new(), frame, values: Vec::new(), is_per_group: false }
    }

    /// Each row's frame is its group.
    pub(super) fn of_groups() -> Self {
        Self { is_per_group: true, ..Self::of_partitions(Vec::new()) }
    }

    /// The same partitions, in the same order.
    pub(super) fn without_frame(&self) -> Self {
        Self { order: self.order.clone(), ..Self::of_partitions(self.partition.clone()) }
    }

    /// Whether each row's frame starts with its partition.
    pub(super) fn is_cumulative(&self) -> bool {
        self.frame[0] == Bound::Unbounded
    }

    /// Whether each row's frame is its partition.
    pub(super) fn is_whole(&self) -> bool {
        let is_unbounded =
            |bound| bound == Bound::Unbounded || bound == Bound::Peers && self.order.is_empty();
        self.frame.into_iter().all(is_unbounded)
    }
}

/// The parts of a window, with those that it takes from named ones.
#[derive(Default)]
struct Parts<'a> {
    partition: &'a [ast::Expr],
    order: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

impl<'a> Parts<'a> {
    /// A definition can name only those before it.
    fn named(name: &ast::Ident, named: &'a [NamedWindowDefinition]) -> Result<Self> {
        let Some(at) = named.iter().position(|one| is_same(&one.0.value, &name.value)) else {
            refuse!("there is no window {:?}; define it in WINDOW", name.value);
        };
        if at > super::MAX_RELATIONS {
            refuse!("WINDOW has more definitions than the limit of {}", super::MAX_RELATIONS);
        }
        match &named[at].1 {
            NamedWindowExpr::NamedWindow(other) => Self::named(other, &named[..at]),
            NamedWindowExpr::WindowSpec(syntax) => Self::of(syntax, &named[..at]),
        }
    }

    fn of(syntax: &'a ast::WindowSpec, named: &'a [NamedWindowDefinition]) -> Result<Self> {
        let ast::WindowSpec { window_name, partition_by, order_by, window_frame } = syntax;
        let base =
            window_name.as_ref().map_or(Ok(Self::default()), |name| Self::named(name, named))?;
        if window_name.is_some() && !partition_by.is_empty()
            || !base.order.is_empty() && !order_by.is_empty()
            || base.frame.is_some() && window_frame.is_some()
        {
            refuse!("a window can add an order or a frame to a named one, but not change it");
        }
        Ok(Self {
            partition: if window_name.is_some() { base.partition } else { partition_by },
            order: if order_by.is_empty() { base.order } else { order_by },
            frame: window_frame.as_ref().or(base.frame),
        })
    }
}

impl Binder<'_> {
    pub(super) fn specification(
        &mut self,
        over: &WindowType,
        place: Place<'_>,
    ) -> Result<Specification> {
        let Some(named) = place.windows else {
            refuse!("a window function cannot be in {}", place.clause);
        };
        let Parts { partition, order, frame } = match over {
            WindowType::NamedWindow(name) => Parts::named(name, named),
            WindowType::WindowSpec(syntax) => Parts::of(syntax, named),
        }?;
        let place = place.in_window();
        let mut window =
            Specification::of_partitions(self.arguments(&Vec::from_iter(partition), place)?);
        window.order = self.sort_keys(order, place)?;
        window.frame[1] = Bound::Peers;
        if let Some(ast::WindowFrame { units, start_bound, end_bound }) = frame {
            let end_bound = end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
            if matches!(start_bound, WindowFrameBound::Following(None))
                || matches!(end_bound, WindowFrameBound::Preceding(None))
            {
                refuse!(
                    "a frame cannot start at UNBOUNDED FOLLOWING, or end at UNBOUNDED PRECEDING"
                );
            }
            for (side, bound) in [start_bound, end_bound].into_iter().enumerate() {
                window.frame[side] = self.bound(bound, *units, &mut window, place)?;
            }
        }
        Ok(window)
    }

    fn bound(
        &mut self,
        bound: &WindowFrameBound,
        units: WindowFrameUnits,
        window: &mut Specification,
        place: Place<'_>,
    ) -> Result<Bound> {
        let (offset, is_back) = match (bound, units) {
            (_, WindowFrameUnits::Groups) => unsupported!("a frame of GROUPS"),
            (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => return Ok(Bound::Rows(0)),
            (WindowFrameBound::CurrentRow, _) => return Ok(Bound::Peers),
            (WindowFrameBound::Preceding(Some(offset)), _) => (&**offset, true),
            (WindowFrameBound::Following(Some(offset)), _) => (&**offset, false),
            _ => return Ok(Bound::Unbounded),
        };
        if units == WindowFrameUnits::Rows {
            let rows = self.row_count(offset, "ROWS")? as i64;
            return Ok(Bound::Rows(if is_back { -rows } else { rows }));
        }
        let [key] = &window.order[..] else {
            refuse!("RANGE with an offset needs one key in ORDER BY")
        };
        let (is_less, current) = (is_back != key.is_descending, self.copy(&key.expr)?);
        if current.kind == Type::Text {
            refuse!("RANGE with an offset needs an order of numbers, dates or timestamps");
        }
        let value = match offset {
            ast::Expr::Interval(interval) => self.shift(current, interval, is_less, place)?,
            _ => {
                let offset = self.expression(offset, place)?;
                let offset = self.as_number(offset)?;
                if offset.constant().is_none_or(|cell| cell < 0) {
                    refuse!("RANGE needs a constant offset that is not negative");
                }
                let op = if is_less { Arithmetic::Subtract } else { Arithmetic::Add };
                self.arithmetic(op, current, offset)?
            }
        };
        let key = self.copy(&key.expr)?;
        window.values.extend(self.unify(vec![key, value], "RANGE")?);
        Ok(Bound::Value(window.values.len() - 2))
    }

    /// A call of `function`, whose result has the type `kind`.
    pub(super) fn over(
        &mut self,
        function: WindowFunction,
        mut args: Vec<Expr>,
        kind: Type,
        window: &Specification,
    ) -> Result<Expr> {
        let Specification { partition, order, frame, values, is_per_group } = window;
        let frame = frame.map(|bound| match bound {
            Bound::Value(at) => Bound::Value(args.len() + at),
            other => other,
        });
        let over = Over {
            call: WindowCall { function, frame, is_once: *is_per_group && !args.is_empty() },
            arity: args.len() + values.len(),
            directions: order.iter().map(|key| [key.is_descending, key.nulls_first]).collect(),
            is_per_group: *is_per_group,
        };
        for expr in values.iter().chain(partition).chain(order.iter().map(|key| &key.expr)) {
            args.push(self.copy(expr)?);
        }
        Ok(Expr::new(Op::Window(Arc::new(over)), args, kind))
    }

    #[inline(never)]
    pub(super) fn window_call(
        &mut self,
        call: &Call<'_>,
        over: &WindowType,
        place: Place<'_>,
    ) -> Result<Expr> {
        use WindowFunction::*;
        let (name, window) = (&*call.name, self.specification(over, place)?);
        let mut args = self.arguments(&call.args, place.in_window())?;
        let own = args.first().map_or(Type::Null, |value| value.kind);
        let (function, kind) = match (name, args.len()) {
            ("row_number", 0) => (RowNumber, Type::Integer),
            ("rank", 0) => (Rank, Type::Integer),
            ("dense_rank", 0) => (DenseRank, Type::Integer),
            ("percent_rank", 0) => (PercentRank, Type::Float),
            ("cume_dist", 0) => (CumeDist, Type::Float),
            ("ntile", 1) => (Ntile, Type::Integer),
            ("first_value", 1) if call.ignores_nulls => (FirstKnown, own),
            ("last_value", 1) if call.ignores_nulls => (LastKnown, own),
            ("first_value", 1) | ("nth_value", 2) => (NthValue, own),
            ("last_value", 1) => (LastValue, own),
            ("lag", 1..=3) => (Lag, own),
            ("lead", 1..=3) => (Lead, own),
            (_, count) => refuse!("{name} cannot take {count} arguments"),
        };
        let default = (args.len() == 3).then(|| args.remove(2));
        if matches!(function, NthValue | Lag | Lead) {
            args.resize(2, integer(1));
        }
        if matches!(function, Ntile | NthValue | Lag | Lead) {
            let count = args.pop().expect("it has that argument");
            args.push(self.argument(name, count, Parameter::Integer)?);
        }
        let Some(default) = default else { return self.over(function, args, kind, &window) };
        // The default is for a row that is not there, and not for a NULL in one that is.
        let (offset, copy) = (self.copy(&args[1])?, self.copy(&args[1])?);
        let row = self.over(function, vec![integer(1), offset], Type::Integer, &window)?;
        let has_row = self.compare(Comparison::EQUAL, row, integer(1))?;
        let has_no_offset = self.fold(Expr::test(Op::IsNull, vec![copy]));
        let value = self.over(function, args, kind, &window)?;
        self.choice(vec![Expr::connect(Op::Or, [has_row, has_no_offset])], vec![value, default])
    }

    /// Adds steps to `plan` for the window functions in `exprs`, which then read their columns. Those
    /// of aggregates are also partitioned by the keys of the `groups`.
    pub(super) fn compute_windows(
        &mut self,
        mut plan: Plan,
        exprs: Vec<&mut Expr>,
        groups: &[Expr],
    ) -> Result<Plan> {
        let mut windows = Vec::new();
        for expr in exprs {
            if expr.any(&mut |part| matches!(part.op, Op::Window(_))) {
                *expr = self.over_columns(expr.take(), groups, &mut windows)?;
            }
        }
        for node in windows.into_iter().map(Node::Window) {
            self.count_relation()?;
            plan = self.attach(plan, &node.exprs()).under(node);
        }
        Ok(plan)
    }

    fn over_columns(
        &mut self,
        expr: Expr,
        groups: &[Expr],
        windows: &mut Vec<Window>,
    ) -> Result<Expr> {
        let expr = expr.map_args(|arg| self.over_columns(arg, groups, windows))?;
        let Op::Window(over) = &expr.op else { return Ok(expr) };
        let (args, keys) = expr.args.split_at(over.arity);
        let (partition, order) = keys.split_at(keys.len() - over.directions.len());
        let partition = groups.iter().chain(partition).map(|key| self.copy(key));
        let partition = partition.collect::<Result<Vec<_>>>()?;
        let order = order.iter().cloned().zip(&over.directions);
        let order = Vec::from_iter(order.map(|(expr, &[is_descending, nulls_first])| SortKey {
            expr,
            is_descending,
            nulls_first,
        }));

        // It must come after any window whose result it reads.
        let is_read =
            |window: &Window| window.columns.iter().any(|own| expr.reads(|id| id == own.id));
        let first = windows.iter().rposition(is_read).map_or(0, |at| at + 1);
        let is_alike = |window: &Window| window.partition == partition && window.order == order;
        let at =
            first + windows[first..].iter().position(is_alike).unwrap_or(windows.len() - first);
        if at == windows.len() {
            windows.push(Window { partition, order, columns: Vec::new() });
        }
        let columns = &mut windows[at].columns;
        let known = columns.iter().find(|own| own.call == over.call && own.args == args);
        let id = known.map(|own| own.id).unwrap_or_else(|| {
            let id = self.columns.add_for(&expr);
            columns.push(WindowColumn { id, call: over.call, args: args.to_vec() });
            id
        });
        Ok(Expr::column(id, expr.kind))
    }
}
