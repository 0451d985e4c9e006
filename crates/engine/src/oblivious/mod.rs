//! A statement that is one join of two tables, run so that only sizes show.
//!
//! The result's values travel through the join: to fetch them by row id would reveal the matches.

mod columns;
mod plan;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};

use sealstone_operators::oblivious::{Choice, RecordJoin, Records, reveal};
use sealstone_operators::{Context, Error, JoinKind};
use sealstone_protocol::fixed::{FixedField, encode_exact};
use sealstone_protocol::sql::Sql;

use crate::statement::bind;
use crate::{Result, Settings, Table};
use columns::Fixed;
use plan::{Plan, Side, Test, refusal};

/// A tag has a bit for each field, above the join's own two, that is set unless it is NULL.
const FIRST_FIELD_BIT: usize = 2;
const MAX_FIELDS: usize = 60;
const MAX_KEYS: usize = 8;

/// The result of an oblivious join, as `sealstone_protocol::fixed` describes it.
pub struct FixedRows {
    /// Its columns.
    pub fields: Vec<FixedField>,
    /// The first word of each is not part of it.
    rows: Records,
}

/// The columns that are read of one table.
struct Loaded {
    rows: usize,
    columns: BTreeMap<usize, Fixed>,
}

impl FixedRows {
    /// Runs `sql`, or refuses it: nothing falls back to another join. Unless the result is padded to
    /// `padded_rows` or is a count, its length is revealed.
    pub fn of(
        sql: &Sql,
        tables: &[&dyn Table],
        padded_rows: Option<usize>,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let (bound, context) = (bind(sql, tables)?, settings.context);
        let mut plan = Plan::of(&bound)?;
        if bound.fields.len() > MAX_FIELDS || plan.sides[0].keys.len() > MAX_KEYS {
            return Err(refusal(&format!(
                "more than {MAX_FIELDS} columns, or {MAX_KEYS} in its key"
            )));
        }
        let load = |side: &Side| {
            let (table, mut columns) = (tables[side.table], BTreeMap::new());
            for &(column, kind) in &side.read {
                columns.insert(column, Fixed::new(table, column, kind, settings)?);
            }
            Ok::<_, crate::Error>(Loaded { rows: table.info().rows, columns })
        };
        let loaded = [load(&plan.sides[0])?, load(&plan.sides[1])?];

        let (mut fields, mut places, mut payload_words) = (Vec::new(), Vec::new(), [0; 2]);
        for (index, field) in bound.fields.into_iter().enumerate() {
            let origin = plan.fields.as_ref().map(|all| all[index]);
            let words = origin.map_or(1, |(side, column)| loaded[side].columns[&column].words);
            if let Some((side, _)) = origin {
                places.push((side, payload_words[side]));
                payload_words[side] += words;
            }
            fields.push(FixedField { field, words });
        }
        let (both, key_words) = records(&mut plan, &loaded, &places, payload_words, settings)?;
        drop(loaded);
        let join = RecordJoin::new(both, key_words, context)?;
        let count = join.count(plan.kind);
        let rows = match padded_rows {
            _ if plan.fields.is_none() => return Self::of_count(fields, count, context),
            Some(bound) if Choice::less(bound as u64, count).reveal() => {
                return Err(Error::OverPadding { bound }.into());
            }
            Some(bound) => bound,
            None => reveal(count).try_into().unwrap_or(usize::MAX),
        };
        settings.check_cancelled()?;
        let sides = join.rows(plan.kind, rows, context)?;
        drop(join);
        settings.check_cancelled()?;
        Self::of_sides(fields, &sides, &places, context)
    }

    fn of_count(fields: Vec<FixedField>, count: u64, context: &Context<'_>) -> Result<Self> {
        let (mut rows, mut value) = (Records::new(1, 2 + 2 * fields.len(), context.memory())?, [0]);
        encode_exact(count.into(), &mut value);
        let words = [0, 1].into_iter().chain([1, value[0]].repeat(fields.len()));
        words.enumerate().for_each(|(column, word)| rows.set(0, column, word));
        Ok(Self { fields, rows })
    }

    /// `places` has each field's side, and where in that side's payload it starts.
    fn of_sides(
        fields: Vec<FixedField>,
        sides: &[Records; 2],
        places: &[(usize, usize)],
        context: &Context<'_>,
    ) -> Result<Self> {
        let width = 2 + fields.iter().map(|field| 1 + field.words).sum::<usize>();
        let mut rows = Records::new(sides[0].rows(), width, context.memory())?;
        for row in 0..rows.rows() {
            let values = (FIRST_FIELD_BIT..).zip(fields.iter().zip(places)).flat_map(
                |(bit, (field, &(side, start)))| {
                    let words = (2 + start..)
                        .take(field.words)
                        .map(move |column| sides[side].get(row, column));
                    [sides[side].get(row, 1) >> bit & 1].into_iter().chain(words)
                },
            );
            (1..)
                .zip([sides[0].get(row, 0)].into_iter().chain(values))
                .for_each(|(column, word)| rows.set(row, column, word));
        }
        // They are in the order of a key that the analyst may not be meant to see.
        rows.shuffle(context)?;
        Ok(Self { fields, rows })
    }

    /// Calls `visit` with the words of each row, padding included, in a random order.
    pub fn for_each_row(&self, visit: &mut dyn FnMut(&[u64]) -> Result<()>) -> Result<()> {
        let mut words = vec![0; self.rows.width() - 1];
        (0..self.rows.rows()).try_for_each(|row| {
            (1..).zip(&mut words).for_each(|(column, word)| *word = self.rows.get(row, column));
            visit(&words)
        })
    }
}

/// The rows of both sides, and the length of their keys.
fn records(
    plan: &mut Plan,
    loaded: &[Loaded; 2],
    places: &[(usize, usize)],
    payload_words: [usize; 2],
    settings: Settings<'_>,
) -> Result<(Records, usize)> {
    let keys = plan.sides[0].keys.iter().zip(&plan.sides[1].keys);
    let widths: Vec<_> =
        keys.map(|(a, b)| loaded[0].columns[a].words.max(loaded[1].columns[b].words)).collect();
    // A left join keeps a row whose key is NULL. One more word then keeps it from every right row.
    let keeps_nulls = plan.kind == JoinKind::Left;
    let tag = widths.iter().sum::<usize>() + usize::from(keeps_nulls);
    let mut words = vec![0; tag + 1 + payload_words[0].max(payload_words[1])];
    let mut both = Records::new(
        loaded[0].rows.saturating_add(loaded[1].rows),
        words.len(),
        settings.context.memory(),
    )?;

    for (side, (Loaded { rows, columns }, first)) in
        loaded.iter().zip([0, loaded[0].rows]).enumerate()
    {
        let passes = Test::All(core::mem::take(&mut plan.sides[side].tests))
            .run(columns, *rows, settings)?;
        let keys: Vec<_> =
            plan.sides[side].keys.iter().map(|key| &columns[key]).zip(&widths).collect();
        let fields = (FIRST_FIELD_BIT..).zip(plan.fields.iter().flatten().zip(places));
        let own = fields.filter(|(_, (_, place))| place.0 == side);
        let own: Vec<_> = own
            .map(|(bit, ((_, column), place))| (bit, &columns[column], tag + 1 + place.1))
            .collect();
        for (row, &passes) in passes.iter().enumerate() {
            let (mut rest, mut has_key) = (&mut words[..], !Choice::NO);
            for (key, width) in &keys {
                has_key = has_key
                    & key.read(row, rest.split_off_mut(..**width).expect("they were counted"));
            }
            if keeps_nulls {
                words[tag - 1] = has_key.bit();
            }
            let is_kept = Choice::of_bit(passes.into())
                & (has_key | Choice::of_bit((keeps_nulls && side == 0).into()));
            words[tag] = (!is_kept).keep(RecordJoin::DROPPED) | [0, RecordJoin::RIGHT][side];
            for &(bit, column, start) in &own {
                words[tag] |= column.read(row, &mut words[start..][..column.words]).bit() << bit;
            }
            words
                .iter()
                .enumerate()
                .for_each(|(column, &word)| both.set(first + row, column, word));
        }
    }
    Ok((both, tag))
}
