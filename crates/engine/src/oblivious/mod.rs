//! A statement that is one join of two tables, and perhaps a grouping, run so that only sizes show.
//!
//! The result's values travel through the join: to fetch them by row id would reveal the matches.

mod aggregates;
mod columns;
mod groups;
mod join;
mod plan;
mod predicates;
mod threshold;

use alloc::vec;
use alloc::vec::Vec;

use sealstone_columnar::Field;
use sealstone_operators::Context;
use sealstone_operators::oblivious::{Choice, RecordJoin, Records};
use sealstone_protocol::fixed::{FixedField, encode_exact};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{Sql, TableInfo};
use sealstone_sql::Query;

use crate::statement::{bind, bind_with_rules};
use crate::{Error, Result, Settings, Table};
use join::{Join, Pairs};
use plan::{Output, Plan};
use threshold::{Member, Threshold};

/// The result of an oblivious statement, as `sealstone_protocol::fixed` describes it.
pub struct FixedRows {
    /// Its columns.
    pub fields: Vec<FixedField>,
    /// The first word of each is not part of it.
    rows: Records,
}

impl FixedRows {
    /// Runs `sql` under the `rules` of each of `tables`, or refuses it: nothing falls back to another
    /// join. Unless they are padded to `padded_rows`, or only the join's rows are counted, the lengths
    /// of the join and of the result are revealed.
    pub fn of(
        sql: &Sql,
        tables: &[&dyn Table],
        rules: &[&Rules],
        padded_rows: Option<usize>,
        settings: Settings<'_>,
    ) -> Result<Self> {
        // What the rules refuse is the same here, though their threshold is applied in another way.
        bind_with_rules(sql, tables, rules)?;
        let query = bind(sql, tables)?;
        let plan = Plan::of(&query)?;
        let threshold = Threshold::of(&plan, tables, rules)?;
        let join = Join::new(&plan, tables, &threshold, settings)?;
        match &plan.output {
            Output::Count => Self::of_count(query.fields, &join, &threshold, settings.context),
            Output::Rows => Self::of_pairs(
                query.fields,
                &join.into_pairs(padded_rows, settings)?,
                settings.context,
            ),
            Output::Groups(grouping) => {
                let pairs = join.into_pairs(padded_rows, settings)?;
                groups::run(
                    query.fields,
                    grouping,
                    pairs,
                    &threshold,
                    padded_rows.is_some(),
                    settings,
                )
            }
        }
    }

    /// Fails unless `sql` has a shape that can be run obliviously on such `tables`.
    pub fn check(sql: &Sql, tables: &[&TableInfo<()>]) -> Result<()> {
        Plan::of(&Query::bind(sql, tables).map_err(Error::of_statement)?).map(drop)
    }

    fn of_count(
        fields: Vec<Field>,
        join: &Join,
        threshold: &Threshold,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut is_released = !Choice::NO;
        if threshold.applies() {
            let inputs = join.inputs(context)?;
            let member = |side: usize, row: usize| {
                let is_of_side = Choice::equal(inputs.get(row, 1) & RecordJoin::RIGHT, side as u64);
                let takes_part = is_of_side & Choice::less(0, inputs.get(row, 0));
                Member { group: 0, person: takes_part.keep(inputs.get(row, 2)), values: 0 }
            };
            let passes = threshold.test(inputs.rows(), 0, member, context)?;
            is_released = Choice::of_bit(passes.last().map_or(0, |&passes| passes.into()));
        }
        let (mut rows, mut value) = (Records::new(1, 2 + 2 * fields.len(), context.memory())?, [0]);
        encode_exact(join.count().into(), &mut value);
        let words = [0, 1].into_iter().chain([1, value[0]].repeat(fields.len()));
        words.enumerate().for_each(|(column, word)| rows.set(0, column, is_released.keep(word)));
        let fields = fields.into_iter().map(|field| FixedField { field, words: 1 }).collect();
        Ok(Self { fields, rows })
    }

    fn of_pairs(fields: Vec<Field>, pairs: &Pairs, context: &Context<'_>) -> Result<Self> {
        let fixed = |(index, field)| FixedField { field, words: pairs.words(index) };
        let fields = Vec::from_iter(fields.into_iter().enumerate().map(fixed));
        let mut rows = Records::new(pairs.rows(), Self::width(&fields), context.memory())?;
        for row in 0..rows.rows() {
            let values = (0..fields.len()).flat_map(|index| {
                [pairs.has_value(row, index).bit()].into_iter().chain(pairs.value(row, index))
            });
            let words = [pairs.is_real(row).bit()].into_iter().chain(values);
            (1..).zip(words).for_each(|(column, word)| rows.set(row, column, word));
        }
        // They are in the order of a key that the analyst may not be meant to see.
        rows.shuffle(context)?;
        Ok(Self { fields, rows })
    }

    /// The words of a record of `rows`.
    fn width(fields: &[FixedField]) -> usize {
        2 + fields.iter().map(|field| 1 + field.words).sum::<usize>()
    }

    /// The number of its rows, padding included.
    pub fn rows(&self) -> usize {
        self.rows.rows()
    }

    /// Calls `visit` with the words of each row, padding included. Their order tells nothing more than they do.
    pub fn for_each_row(&self, visit: &mut dyn FnMut(&[u64]) -> Result<()>) -> Result<()> {
        let mut words = vec![0; self.rows.width() - 1];
        (0..self.rows.rows()).try_for_each(|row| {
            (1..).zip(&mut words).for_each(|(column, word)| *word = self.rows.get(row, column));
            visit(&words)
        })
    }
}
