//! The values of a statement's result.

use alloc::boxed::Box;
use alloc::vec::Vec;

use sealstone_protocol::sql::{Field, Type, Value};

use super::explain::Line;
use super::relation::Relation;
use super::{Evaluator, View};
use crate::Result;
use crate::Settings;
use crate::expr::Expr;
use crate::expr::number::float_of;
use crate::store::{Heap, MadeText, NULL, Strings, Table};
use crate::syntax::Mode;

pub(crate) struct Output<'a> {
    pub(crate) fields: Vec<Field>,
    body: Body<'a>,
}

enum Body<'a> {
    Rows(Box<Selected<'a>>),
    Plan(Vec<Line>),
}

/// The ids of a result's rows, and all that it takes to compute their values.
pub(super) struct Selected<'a> {
    pub(super) columns: Vec<Expr>,
    pub(super) rows: Relation,
    pub(super) tables: Vec<Table>,
    pub(super) text: MadeText,
    pub(super) heaps: &'a [Heap],
    pub(super) settings: Settings<'a>,
}

impl<'a> Output<'a> {
    pub(super) fn of_rows(fields: Vec<Field>, rows: Selected<'a>) -> Self {
        Self { fields, body: Body::Rows(Box::new(rows)) }
    }

    pub(super) fn of_plan(lines: Vec<Line>, mode: Mode) -> Self {
        let fields =
            Line::FIELDS.into_iter().take(if mode == Mode::Analyse { usize::MAX } else { 2 });
        Self {
            fields: fields.map(|(name, kind)| Field { name: name.into(), kind }).collect(),
            body: Body::Plan(lines),
        }
    }

    pub(crate) fn rows(&self) -> usize {
        match &self.body {
            Body::Rows(selected) => selected.rows.rows(),
            Body::Plan(lines) => lines.len(),
        }
    }

    pub(crate) fn for_each_value(
        &self,
        visit: &mut dyn FnMut(Value<'_>) -> Result<()>,
    ) -> Result<()> {
        let Selected { columns, rows, tables, text, heaps, settings } = match &self.body {
            Body::Rows(selected) => &**selected,
            Body::Plan(lines) => {
                return lines
                    .iter()
                    .flat_map(|line| line.values().into_iter().take(self.fields.len()))
                    .try_for_each(visit);
            }
        };
        let strings = Strings { loaded: heaps, made: text };
        let evaluator = Evaluator::new(View::new(tables, strings, *settings));
        rows.for_each_batch(
            0..rows.rows(),
            &mut rows.new_batch(settings.context.memory())?,
            |_, batch| {
                let vectors = columns
                    .iter()
                    .map(|column| evaluator.evaluate(column, batch))
                    .collect::<Result<Vec<_>>>()?;
                for row in 0..batch.len() {
                    for (vector, column) in vectors.iter().zip(columns) {
                        visit(match (vector.cell(row), column.kind) {
                            (NULL, _) => Value::Null,
                            (cell, Type::Real | Type::Float) => Value::Float(float_of(cell)),
                            (cell, Type::Text) => Value::Text(strings.get(cell)),
                            (cell, _) => Value::Exact(cell),
                        })?;
                    }
                }
                Ok(())
            },
        )
    }
}
