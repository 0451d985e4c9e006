//! `EXPLAIN`: a line for each step, indented below the step that reads it.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Write;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;

use sealstone_protocol::sql::{Type, Value};

use super::{Meter, Planned, View};
use crate::bind::{Output, Source};
use crate::expr::{Expr, Show};
use crate::plan::{Node, PreservedSide, Step};
use crate::store::Strings;
use crate::syntax::Mode;

/// A longer description is cut short.
const MAX_STEP_BYTES: usize = 2000;

pub(super) struct Line {
    step: String,
    expected_rows: f64,
    rows: u64,
    nanoseconds: u64,
    kernel: String,
}

impl Line {
    /// All but the first two are for `ANALYZE` alone.
    pub(super) const FIELDS: [(&str, Type); 5] = [
        ("step", Type::Text),
        ("expected_rows", Type::Integer),
        ("rows", Type::Integer),
        ("busy_ms", Type::Decimal(3)),
        ("kernel", Type::Text),
    ];

    pub(super) fn values(&self) -> [Value<'_>; 5] {
        let [expected, rows, time] =
            [(self.expected_rows + 0.5) as i64, self.rows as i64, (self.nanoseconds / 1000) as i64]
                .map(|n| Value::Exact(n.into()));
        let kernel =
            if self.kernel.is_empty() { Value::Null } else { Value::Text(self.kernel.as_bytes()) };
        [Value::Text(self.step.as_bytes()), expected, rows, time, kernel]
    }

    /// This line, and below it `inputs`.
    fn above(
        mut step: String,
        expected_rows: f64,
        meter: &Meter,
        mut inputs: Vec<Self>,
    ) -> Vec<Self> {
        step.truncate(step.floor_char_boundary(MAX_STEP_BYTES));
        inputs.iter_mut().for_each(|input| input.step.insert_str(0, "  "));
        let (rows, nanoseconds, kernel) = (
            meter.rows.load(Relaxed),
            meter.nanoseconds.load(Relaxed),
            meter.kernel.lock().clone(),
        );
        inputs.insert(0, Self { step, expected_rows, rows, nanoseconds, kernel });
        inputs
    }
}

pub(super) fn expected_rows(stage: &Planned, view: View<'_>) -> f64 {
    let rows = stage.node.rows;
    match &stage.output {
        Output::Rows(selection) => (rows - selection.offset as f64)
            .clamp(0.0, selection.limit.unwrap_or(usize::MAX) as f64),
        Output::Groups { keys, .. } => {
            let values = |key| {
                view.range_of(key).map_or(rows / 10.0, |[min, max]| max.abs_diff(min) as f64 + 1.0)
            };
            keys.iter().map(values).product::<f64>().min(rows).max(1.0)
        }
    }
}

pub(super) struct Explainer<'a> {
    names: &'a BTreeMap<(usize, usize), String>,
    strings: Strings<'a>,
    is_wanted: bool,
    /// For each source, what it is called and the lines of any stage that makes it.
    sources: Vec<(String, Vec<Line>)>,
}

impl<'a> Explainer<'a> {
    pub(super) fn new(
        names: &'a BTreeMap<(usize, usize), String>,
        strings: Strings<'a>,
        mode: Mode,
    ) -> Self {
        Self { names, strings, is_wanted: mode != Mode::Run, sources: Vec::new() }
    }

    pub(super) fn add_source(&mut self, source: &Source) {
        let name = match source {
            Source::Table { name, .. } => name,
            Source::OneRow => "one row",
            Source::Stage(_) => "the rows below",
        };
        self.sources.push((name.into(), Vec::new()));
    }

    /// Describes the stage of the last source.
    pub(super) fn add_stage(&mut self, stage: &Planned, view: View<'_>) {
        let lines = self.finish(stage, view);
        self.sources.last_mut().expect("the source has been added").1 = lines;
    }

    pub(super) fn finish(&mut self, stage: &Planned, view: View<'_>) -> Vec<Line> {
        if !self.is_wanted {
            return Vec::new();
        }
        let mut step = String::new();
        match &stage.output {
            Output::Groups { keys, .. } if keys.is_empty() => step += "aggregate",
            Output::Groups { keys, .. } => _ = write!(step, "group by {}", self.show(keys, ", ")),
            Output::Rows(selection) => {
                _ = write!(step, "select {}", self.show(&selection.columns, ", "));
                for (index, key) in selection.order.iter().enumerate() {
                    let (lead, expr) = (
                        if index == 0 { " order by" } else { "," },
                        core::slice::from_ref(&key.expr),
                    );
                    _ = write!(
                        step,
                        "{lead} {}{}",
                        self.show(expr, ""),
                        if key.is_descending { " desc" } else { "" }
                    );
                }
                selection.limit.inspect(|limit| _ = write!(step, " limit {limit}"));
                Some(selection.offset)
                    .filter(|&offset| offset > 0)
                    .inspect(|offset| _ = write!(step, " offset {offset}"));
            }
        }
        Line::above(step, expected_rows(stage, view), &stage.meter, self.node(&stage.node, ""))
    }

    fn show<'s>(&'s self, exprs: &'s [Expr], separator: &'s str) -> Show<'s> {
        Show { exprs, separator, names: self.names, strings: self.strings }
    }

    fn node(&mut self, node: &Node, role: &str) -> Vec<Line> {
        let (mut step, inputs) = match &node.step {
            &Step::Scan(source) => (
                format!("{role}scan {}", self.sources[source].0),
                mem::take(&mut self.sources[source].1),
            ),
            Step::Join(join) => {
                let equality = |(a, b)| {
                    format!(
                        "{} = {}",
                        self.show(core::slice::from_ref(a), ""),
                        self.show(core::slice::from_ref(b), "")
                    )
                };
                let mut terms: Vec<_> =
                    join.keys[0].iter().zip(&join.keys[1]).map(equality).collect();
                terms.extend(
                    (!join.residual.is_empty())
                        .then(|| format!("({})", self.show(&join.residual, " AND "))),
                );
                let kind = match join.preserved {
                    PreservedSide::Neither => "join",
                    PreservedSide::Probe => "left join, keeping the probe side,",
                    PreservedSide::Build => "left join, keeping the build side,",
                };
                let step = format!(
                    "{role}{kind} on {}",
                    if terms.is_empty() { vec!["true".into()] } else { terms }.join(" AND ")
                );
                (
                    step,
                    [self.node(&join.probe, "probe: "), self.node(&join.build, "build: ")]
                        .into_iter()
                        .flatten()
                        .collect(),
                )
            }
        };
        if !node.filters.is_empty() {
            _ = write!(step, " where {}", self.show(&node.filters, " AND "));
        }
        Line::above(step, node.rows, &node.meter, inputs)
    }
}
