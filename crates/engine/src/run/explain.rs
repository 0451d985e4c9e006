//! `EXPLAIN`: a line for each step, indented below the step that reads it.

use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Write;
use core::slice;
use core::sync::atomic::Ordering::Relaxed;

use sealstone_columnar::{Array, Chunk, Column, Field, Text, Type, Values};
use sealstone_sql::Mode;
use sealstone_sql::expr::Expr;
use sealstone_sql::plan::{Join, JoinKind, Node, Plan, SortKey, Strategy};

use super::Execution;
use super::meter::Meter;
use crate::Result;

/// A longer description is cut short.
const MAX_STEP_BYTES: usize = 2000;
/// All but the first two are for `ANALYZE` alone.
const FIELDS: [(&str, Type); 5] = [
    ("step", Type::Text),
    ("expected_rows", Type::Integer),
    ("rows", Type::Integer),
    ("busy_ms", Type::Decimal(3)),
    ("kernel", Type::Text),
];

struct Line {
    step: String,
    /// The expected rows, the rows, and the microseconds.
    figures: [i64; 3],
    kernel: String,
}

pub(crate) fn fields(mode: Mode) -> Vec<Field> {
    let fields = FIELDS.into_iter().take(if mode == Mode::Analyse { FIELDS.len() } else { 2 });
    fields.map(|(name, kind)| Field { name: name.into(), kind }).collect()
}

impl Execution<'_> {
    /// The plan, with what its meters have read so far.
    pub(crate) fn explain(&self) -> Result<Chunk> {
        let (query, context) = (self.query, self.settings.context);
        let mut lines = Vec::new();
        self.add_lines(&query.plan, "", 1, &mut lines);
        let step = format!("select {}", query.columns.show(&query.outputs, ", "));
        lines.insert(
            0,
            Line {
                step: cut(step),
                figures: [lines[0].figures[0], lines[0].figures[1], 0],
                kernel: String::new(),
            },
        );
        for index in query.ctes_in_order() {
            self.add_lines(
                &query.ctes[index],
                &format!("shared rows {}: ", index + 1),
                0,
                &mut lines,
            );
        }

        let text = |of: fn(&Line) -> &String| -> Result<Column> {
            let strings = Arc::new(Text::collect(
                lines.iter().map(|line| of(line).as_bytes()),
                context.memory(),
            )?);
            let validity = Vec::from_iter(lines.iter().map(|line| u8::from(!of(line).is_empty())));
            Ok(Column::pack(
                Array { validity: Some(&validity), ..Array::of(Values::Text(&strings)) },
                context,
            )?)
        };
        let mut columns = vec![text(|line| &line.step)?];
        for at in 0..3 {
            columns.push(Column::pack(
                Array::of(Values::I64(&Vec::from_iter(lines.iter().map(|line| line.figures[at])))),
                context,
            )?);
        }
        columns.push(text(|line| &line.kernel)?);
        Ok(Chunk {
            rows: lines.len(),
            columns: columns.into_iter().take(fields(query.mode).len()).map(Arc::new).collect(),
        })
    }

    fn add_lines(&self, plan: &Plan, role: &str, depth: usize, lines: &mut Vec<Line>) {
        let unused = Meter::default();
        let meter = self.meter(plan).unwrap_or(&unused);
        lines.push(Line {
            step: "  ".repeat(depth) + &cut(format!("{role}{}", self.describe(&plan.node))),
            figures: [
                (plan.rows + 0.5) as i64,
                meter.rows.load(Relaxed) as i64,
                (meter.nanoseconds.load(Relaxed) / 1000) as i64,
            ],
            kernel: meter.kernel.lock().clone(),
        });
        let inputs = match &plan.node {
            Node::Join(Join { strategy: Strategy::BuildLeft, .. }) => {
                vec![(1, "probe: "), (0, "build: ")]
            }
            Node::Join(_) => vec![(0, "probe: "), (1, "build: ")],
            _ => (0..plan.inputs.len()).map(|at| (at, "")).collect(),
        };
        for (at, role) in inputs {
            self.add_lines(&plan.inputs[at], role, depth + 1, lines);
        }
    }

    fn describe(&self, node: &Node) -> String {
        let show =
            |exprs: &[Expr], separator| self.query.columns.show(exprs, separator).to_string();
        let all = || show(&Vec::from_iter(node.exprs().into_iter().cloned()), ", ");
        match node {
            Node::OneRow => "scan one row".into(),
            Node::Scan(scan) if scan.filters.is_empty() => format!("scan {}", scan.name),
            Node::Scan(scan) => {
                format!("scan {} where {}", scan.name, show(&scan.filters, " AND "))
            }
            Node::Cte { index, .. } => format!("scan shared rows {}", index + 1),
            Node::Filter(predicates) => format!("filter {}", show(predicates, " AND ")),
            Node::Project(_) => format!("compute {}", all()),
            Node::Expand { rows, .. } => format!("expand each row to {}", rows.len()),
            Node::Union { .. } => "union all".into(),
            Node::Recursion { is_distinct, .. } => {
                format!("recursive union{}", if *is_distinct { "" } else { " all" })
            }
            Node::Previous { .. } => "scan the round before".into(),
            Node::Window(window) => {
                let columns =
                    window.columns.iter().map(|column| self.query.columns.expr(column.id));
                let mut step = format!("window {}", show(&Vec::from_iter(columns), ", "));
                if !window.partition.is_empty() {
                    step += &format!(" partition by {}", show(&window.partition, ", "));
                }
                format!("{step} {}", self.describe_order(&window.order)).trim_end().into()
            }
            Node::Join(join) => self.describe_join(join),
            Node::Aggregate { keys, .. } if keys.is_empty() => "aggregate".into(),
            Node::Aggregate { keys, .. } => format!(
                "group by {}",
                show(&Vec::from_iter(keys.iter().map(|key| key.1.clone())), ", ")
            ),
            Node::Sort { keys, .. } => self.describe_order(keys),
            Node::Limit { offset: 0, limit: Some(limit) } => format!("limit {limit}"),
            Node::Limit { offset, limit: Some(limit) } => format!("limit {limit} offset {offset}"),
            Node::Limit { offset, limit: None } => format!("offset {offset}"),
        }
    }

    fn describe_order(&self, keys: &[SortKey]) -> String {
        keys.iter().enumerate().fold(String::new(), |mut step, (index, key)| {
            let lead = if index == 0 { "order by" } else { "," };
            let expr = self.query.columns.show(slice::from_ref(&key.expr), "");
            _ = write!(step, "{lead} {expr}{}", if key.is_descending { " desc" } else { "" });
            step
        })
    }

    fn describe_join(&self, Join { kind, keys, predicates, strategy }: &Join) -> String {
        let mut terms = Vec::from_iter(
            keys.iter().map(|pair| self.query.columns.show(pair, " = ").to_string()),
        );
        terms.extend(
            (!predicates.is_empty())
                .then(|| format!("({})", self.query.columns.show(predicates, " AND "))),
        );
        let kind = match (kind, strategy) {
            (JoinKind::Inner, _) => "join",
            (JoinKind::Left, Strategy::BuildLeft) => "left join, keeping the build side,",
            (JoinKind::Left, _) => "left join, keeping the probe side,",
            (JoinKind::Full, _) => "full join",
            (JoinKind::Single, _) => "single join",
            (JoinKind::Semi, _) => "semi join",
            (JoinKind::Anti, _) => "anti join",
            (JoinKind::Mark(_), _) => "mark join",
        };
        let order = if *strategy == Strategy::ReduceRight { ", probe side first" } else { "" };
        format!(
            "{kind} on {}{order}",
            if terms.is_empty() { "true".into() } else { terms.join(" AND ") }
        )
    }
}

fn cut(mut step: String) -> String {
    step.truncate(step.floor_char_boundary(MAX_STEP_BYTES));
    step
}
