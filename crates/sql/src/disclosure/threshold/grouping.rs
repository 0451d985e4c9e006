//! Groupings and windows, which make one value of many rows.
//!
//! Some functions pass on single values. Protected rows have chosen those even if they are of another
//! table, so such a function may only see rows of one and the same person, in each source.

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Type;

use super::{Rewriter, fingerprint};
use crate::Result;
use crate::disclosure::people::{Coverage, Source};
use crate::disclosure::trace::{Scans, Trace};
use crate::expr::window::WindowFunction;
use crate::expr::{ColumnId, Expr, Function, Op};
use crate::plan::{Aggregate, Window};

impl Rewriter<'_> {
    /// A window may rank or count any rows, and find the percentiles of a group.
    pub(super) fn window(&mut self, window: &Window, input: Coverage) -> Result<Coverage> {
        let varying = input.varying(&self.traces.identified_by(&window.partition));
        for column in &window.columns {
            let is_percentile = matches!(
                column.call.function,
                WindowFunction::PercentileCont | WindowFunction::PercentileDisc
            );
            let is_harmless =
                column.args.iter().all(Expr::is_literal) || is_percentile && column.call.is_once;
            if let Some(source) = varying.filter(|_| !is_harmless) {
                let what = match column.call.is_once {
                    true => {
                        "string_agg, first, last, mode, arg_min and arg_max would show single values"
                    }
                    false => {
                        "a window that is not partitioned by the person, on rows that are grouped again, would pass on single values"
                    }
                };
                return Err(self.refusal(source, what));
            }
            let mut trace = self.traces.of_all(&column.args);
            trace.is_protected |= !input.is_empty();
            trace.chosen_from = column.args.first().filter(|_| column.call.is_once).cloned();
            *self.traces.column(column.id) = trace;
        }
        Ok(input)
    }

    /// Adds `aggregates` for the people of each group, and for those who take part in each of its own.
    pub(super) fn group(
        &mut self,
        keys: &[(ColumnId, Expr)],
        aggregates: &mut Vec<Aggregate>,
        mut input: Coverage,
    ) -> Result<Coverage> {
        keys.iter().for_each(|(id, key)| *self.traces.column(*id) = self.traces.of(key));
        let varying = input.varying(&self.traces.identified_by(keys.iter().map(|key| &key.1)));
        let mut conditions = Vec::<(Expr, Scans)>::new();
        for aggregate in &*aggregates {
            let mut trace = self.traces.of_all([&aggregate.input]);
            let is_choice = matches!(aggregate.function, Function::Min | Function::Max);
            trace.names_people &= is_choice;
            let is_telling = trace.names_people || is_choice && aggregate.input.kind == Type::Text;
            if let Some(source) = varying.filter(|_| is_telling) {
                return Err(self.refusal(
                    source,
                    "min, max or any_value of text, or of the person, would show a single value",
                ));
            }
            trace.is_protected |= !input.is_empty();
            *self.traces.column(aggregate.id) = Trace { counted: input.scans(), ..trace };
            let condition = self.traces.taking_part(aggregate).filter(|_| !input.is_empty());
            conditions.extend(condition.filter(|condition| !conditions.contains(condition)));
        }
        self.spend(&input, conditions.iter().map(|(condition, _)| condition.size).sum())?;

        let mut taking_part = Vec::new();
        for source in &mut input.sources {
            for (condition, _) in
                conditions.iter().filter(|(_, counted)| !counted.contains(&source.scan))
            {
                let kind = source.people.kind;
                let people = Expr::new(
                    Op::Case,
                    vec![condition.clone(), source.people.clone(), Expr::null(kind)],
                    kind,
                );
                taking_part.push(Source { people: self.collect(people, aggregates), ..*source });
            }
            // The group of one person is no more of an aggregate than that person's rows.
            let is_person =
                |(_, key): &&(ColumnId, Expr)| source.people == fingerprint(key.clone());
            source.people = match keys.iter().find(is_person) {
                Some(&(id, _)) => fingerprint(self.columns.expr(id)),
                None => self.collect(source.people.clone(), aggregates),
            };
        }
        input.sources.append(&mut taking_part);
        Ok(input)
    }

    /// Adds an aggregate for the set of each group's `people`, and returns that.
    fn collect(&mut self, people: Expr, aggregates: &mut Vec<Aggregate>) -> Expr {
        let function = Function::People(self.threshold);
        let function = if people.kind == Type::Text { function.merging() } else { function };
        let id = self.columns.add("people", Type::Text);
        aggregates.push(Aggregate { id, function, input: people, is_distinct: false });
        self.columns.expr(id)
    }
}
