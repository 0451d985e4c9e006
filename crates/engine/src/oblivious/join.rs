//! Fills the rows of an oblivious join from two tables, and reads the columns that it has carried.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_operators::oblivious::{Choice, RecordJoin, Records, reveal};
use sealstone_operators::{Context, Error, JoinKind};

use super::columns::Fixed;
use super::plan::Plan;
use super::threshold::Threshold;
use crate::{Result, Settings, Table};

/// A tag has a bit for each carried column, above the join's own two, that is set unless it is NULL.
const FIRST_COLUMN_BIT: usize = 2;
/// In a part of the join's rows, the payload follows a 1 and the tag.
const PAYLOAD: usize = 2;

/// The columns that are read of one table.
struct Loaded {
    rows: usize,
    columns: BTreeMap<usize, Fixed>,
}

/// Where a carried column is. Under a threshold, a payload starts with the fingerprint of its person.
struct Place {
    side: usize,
    words: Range<usize>,
}

/// A join whose matches have been counted.
pub(super) struct Join {
    join: RecordJoin,
    kind: JoinKind,
    places: Vec<Place>,
}

/// The rows of a join, and then any padding.
pub(super) struct Pairs {
    sides: [Records; 2],
    places: Vec<Place>,
}

impl Join {
    pub(super) fn new(
        plan: &Plan,
        tables: &[&dyn Table],
        threshold: &Threshold,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let load = |side: usize| -> Result<Loaded> {
            let table = tables[plan.sides[side].table];
            let mut columns = BTreeMap::new();
            for column in plan.sides[side].read.iter().copied().chain(threshold.person(side)) {
                if let Entry::Vacant(place) = columns.entry(column) {
                    place.insert(Fixed::new(table, column, settings)?);
                }
            }
            Ok(Loaded { rows: table.info().rows, columns })
        };
        let loaded = [load(0)?, load(1)?];
        let mut ends = [usize::from(threshold.applies()); 2];
        let place = |&(side, column): &(usize, usize)| {
            let start = ends[side];
            ends[side] += loaded[side].columns[&column].words;
            Place { side, words: start..ends[side] }
        };
        let places = Vec::from_iter(plan.carried.iter().map(place));
        let (both, key_words) =
            records(plan, &loaded, &places, ends[0].max(ends[1]), threshold, settings)?;
        drop(loaded);
        Ok(Self {
            join: RecordJoin::new(both, key_words, settings.context)?,
            kind: plan.kind,
            places,
        })
    }

    /// It is still a secret.
    pub(super) fn count(&self) -> u64 {
        self.join.count(self.kind)
    }

    /// As [`RecordJoin::inputs`].
    pub(super) fn inputs(&self, context: &Context<'_>) -> Result<Records> {
        Ok(self.join.inputs(self.kind, context)?)
    }

    pub(super) fn into_pairs(
        self,
        padded_rows: Option<usize>,
        settings: Settings<'_>,
    ) -> Result<Pairs> {
        let rows = match padded_rows {
            Some(bound) if Choice::less(bound as u64, self.count()).reveal() => {
                return Err(Error::OverPadding { bound }.into());
            }
            Some(bound) => bound,
            None => reveal(self.count()).try_into().unwrap_or(usize::MAX),
        };
        settings.check_cancelled()?;
        let sides = self.join.rows(self.kind, rows, settings.context)?;
        settings.check_cancelled()?;
        Ok(Pairs { sides, places: self.places })
    }
}

// A column is known by its position among those that are carried.
impl Pairs {
    pub(super) fn rows(&self) -> usize {
        self.sides[0].rows()
    }

    pub(super) fn words(&self, column: usize) -> usize {
        self.places[column].words.len()
    }

    #[inline]
    pub(super) fn is_real(&self, row: usize) -> Choice {
        Choice::of_bit(self.sides[0].get(row, 0))
    }

    #[inline]
    pub(super) fn has_value(&self, row: usize, column: usize) -> Choice {
        Choice::of_bit(
            self.sides[self.places[column].side].get(row, 1) >> (FIRST_COLUMN_BIT + column),
        )
    }

    /// Zeros for NULL.
    #[inline]
    pub(super) fn value(&self, row: usize, column: usize) -> impl Iterator<Item = u64> {
        let Place { side, words } = &self.places[column];
        words.clone().map(move |word| self.sides[*side].get(row, PAYLOAD + word))
    }

    /// The fingerprint of that side's person, under a threshold.
    #[inline]
    pub(super) fn person(&self, row: usize, side: usize) -> u64 {
        self.sides[side].get(row, PAYLOAD)
    }
}

/// The rows of both sides, and the length of their keys.
fn records(
    plan: &Plan,
    loaded: &[Loaded; 2],
    places: &[Place],
    payload_words: usize,
    threshold: &Threshold,
    settings: Settings<'_>,
) -> Result<(Records, usize)> {
    let keys = plan.sides[0].keys.iter().zip(&plan.sides[1].keys);
    let widths: Vec<_> =
        keys.map(|(a, b)| loaded[0].columns[a].words.max(loaded[1].columns[b].words)).collect();
    // A left join keeps a row whose key is NULL. One more word then keeps it from every right row.
    let keeps_nulls = plan.kind == JoinKind::Left;
    let tag = widths.iter().sum::<usize>() + usize::from(keeps_nulls);
    let mut words = vec![0; tag + 1 + payload_words];
    let all_rows = loaded[0].rows.saturating_add(loaded[1].rows);
    let mut both = Records::new(all_rows, words.len(), settings.context.memory())?;

    for (side, (Loaded { rows, columns }, first)) in
        loaded.iter().zip([0, loaded[0].rows]).enumerate()
    {
        let passes = plan.sides[side].test.run(columns, *rows, settings)?;
        let keys: Vec<_> =
            plan.sides[side].keys.iter().map(|key| &columns[key]).zip(&widths).collect();
        let carried = (FIRST_COLUMN_BIT..).zip(plan.carried.iter().zip(places));
        let own: Vec<_> = carried
            .filter(|(_, (_, place))| place.side == side)
            .map(|(bit, ((_, column), place))| (bit, &columns[column], tag + 1 + place.words.start))
            .collect();
        let mut fingerprint = threshold
            .fingerprints(threshold.person(side).map(|column| &columns[&column]), settings.seed);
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
            if let Some(fingerprint) = &mut fingerprint {
                words[tag + 1] = fingerprint(row);
            }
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
