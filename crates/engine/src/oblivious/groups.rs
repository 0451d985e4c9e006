//! Groups the rows of an oblivious join: it sorts them by their keys, and aggregates in one scan.
//!
//! Every row gets the aggregates of its group so far. Compaction then keeps the last row of each group
//! that has enough people.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use sealstone_columnar::Field;
use sealstone_operators::oblivious::{Choice, Records, reveal};
use sealstone_operators::{Buffer, Context};
use sealstone_protocol::fixed::FixedField;

use super::FixedRows;
use super::aggregates::Accumulator;
use super::join::Pairs;
use super::plan::{Grouping, Item};
use super::threshold::{Member, Threshold};
use crate::{Error, Result, Settings};

/// In the first word of a key, above a bit for each of its columns that is not NULL.
const PADDING_BIT: usize = 63;

/// The rows of the join, in the order of their keys.
struct Sorted {
    /// A key, a word of flags, the people of both sides if they count, and the aggregated columns.
    rows: Records,
    key_words: usize,
    /// Where each carried column is.
    columns: Vec<Range<usize>>,
}

impl Sorted {
    fn new(
        pairs: &Pairs,
        grouping: &Grouping,
        has_people: bool,
        context: &Context<'_>,
    ) -> Result<Self> {
        let (keys, all) = (grouping.keys, grouping.keys + grouping.inputs);
        let key_words = 1 + (0..keys).map(|column| pairs.words(column)).sum::<usize>();
        let people = if has_people { 2 } else { 0 };
        let (mut columns, mut end) = (Vec::new(), 1);
        for column in 0..all {
            let start = if column == keys { key_words + 1 + people } else { end };
            end = columns.push_mut(start..start + pairs.words(column)).end;
        }
        // Without keys there is a group even if there is no row.
        let len = pairs.rows().max((keys == 0).into());
        let mut rows = Records::new(len, end.max(key_words + 1 + people), context.memory())?;
        for row in 0..pairs.rows() {
            let bits = |of: Range<usize>| {
                of.rev().fold(0, |bits, column| bits << 1 | pairs.has_value(row, column).bit())
            };
            let is_real = pairs.is_real(row);
            if keys > 0 {
                rows.set(row, 0, (!is_real).bit() << PADDING_BIT | bits(0..keys));
            }
            rows.set(row, key_words, bits(keys..all) << 1 | is_real.bit());
            (0..people)
                .for_each(|side| rows.set(row, key_words + 1 + side, pairs.person(row, side)));
            for (column, words) in columns.iter().enumerate() {
                words
                    .clone()
                    .zip(pairs.value(row, column))
                    .for_each(|(at, word)| rows.set(row, at, word));
            }
        }
        Ok(Self { rows, key_words, columns })
    }

    /// A 1 for a row that is no padding, and above it a bit for each aggregated column that is not NULL.
    #[inline]
    fn flags(&self, row: usize) -> u64 {
        self.rows.get(row, self.key_words)
    }

    /// The number of each row's group.
    fn number_groups(&self, context: &Context<'_>) -> Result<Buffer<u32>> {
        let mut groups = context.memory().zeroed::<u32>(self.rows.rows())?;
        for row in 1..groups.len() {
            let differences = (0..self.key_words)
                .map(|word| self.rows.get(row, word) ^ self.rows.get(row - 1, word));
            let is_new = Choice::less(0, differences.fold(0, |all, one| all | one));
            groups[row] = groups[row - 1].wrapping_add(is_new.bit() as u32);
        }
        Ok(groups)
    }
}

/// The result has as many rows as `pairs` if that `is_padded`, and otherwise reveals its length.
pub(super) fn run(
    fields: Vec<Field>,
    grouping: &Grouping,
    pairs: Pairs,
    threshold: &Threshold,
    is_padded: bool,
    settings: Settings<'_>,
) -> Result<FixedRows> {
    let context = settings.context;
    let mut sorted = Sorted::new(&pairs, grouping, threshold.applies(), context)?;
    drop(pairs);
    if grouping.keys > 0 {
        sorted.rows.sort(sorted.key_words, context)?;
    }
    settings.check_cancelled()?;
    let groups = sorted.number_groups(context)?;
    let member = |side: usize, row: usize| Member {
        group: groups[row].into(),
        person: sorted.rows.get(row, sorted.key_words + 1 + side),
        values: sorted.flags(row) >> 1,
    };
    let passes = threshold.test(groups.len(), grouping.inputs, member, context)?;
    settings.check_cancelled()?;

    let mut result = aggregate(fields, grouping, &sorted, &groups, &passes, context)?;
    drop(sorted);
    let released = result.rows.compact(0, context)?;
    let len = match grouping.keys {
        0 => 1,
        _ if is_padded => groups.len(),
        _ => reveal(released) as usize,
    };
    result.rows.truncate(len);
    // Their order would tell of a key that the result lacks.
    if !(0..grouping.keys).all(|key| grouping.items.contains(&Item::Key(key))) {
        result.rows.shuffle(context)?;
    }
    Ok(result)
}

/// A row of the result for each of `sorted`, whose first word is 1 if it is to be kept.
fn aggregate(
    fields: Vec<Field>,
    grouping: &Grouping,
    sorted: &Sorted,
    groups: &[u32],
    passes: &[u8],
    context: &Context<'_>,
) -> Result<FixedRows> {
    let words_of =
        |column: Option<usize>| column.map_or(0..0, |column| sorted.columns[column].clone());
    let mut accumulators = Vec::from_iter(grouping.items.iter().map(|item| match *item {
        Item::Key(_) => None,
        Item::Aggregate { function, input, kind } => {
            Some(Accumulator::new(function, kind, words_of(input).len()))
        }
    }));
    let fields = fields.into_iter().zip(grouping.items.iter().zip(&accumulators)).map(
        |(field, (item, accumulator))| {
            let words =
                accumulator.as_ref().map_or(words_of(item.column()).len(), Accumulator::words);
            FixedField { field, words }
        },
    );
    let fields = Vec::from_iter(fields);
    let mut rows = Records::new(groups.len(), FixedRows::width(&fields), context.memory())?;
    let (mut own, mut result) = (vec![0; sorted.rows.width()], vec![0; rows.width()]);
    let mut overflows = Choice::NO;
    for (row, (&group, &passes)) in groups.iter().zip(passes).enumerate() {
        own.iter_mut().enumerate().for_each(|(at, word)| *word = sorted.rows.get(row, at));
        let is_with = |other: usize| {
            groups.get(other).map_or(Choice::NO, |&other| Choice::equal(other.into(), group.into()))
        };
        let goes_on = is_with(row.wrapping_sub(1));
        let is_kept = !is_with(row + 1)
            & !Choice::of_bit(own[0] >> PADDING_BIT)
            & Choice::of_bit(passes.into());
        (result[0], result[1]) = (is_kept.bit(), 1);
        let mut rest = &mut result[2..];
        for ((item, accumulator), field) in
            grouping.items.iter().zip(&mut accumulators).zip(&fields)
        {
            let (to, value) = (
                rest.split_off_mut(..=field.words).expect("they were counted"),
                &own[words_of(item.column())],
            );
            let has_value = match (accumulator, item.column()) {
                (Some(accumulator), input) => {
                    let flag = input.map_or(0, |column| 1 + column - grouping.keys);
                    accumulator.add(goes_on, Choice::of_bit(sorted.flags(row) >> flag), value);
                    overflows = overflows | is_kept & accumulator.overflows();
                    accumulator.write(&mut to[1..])
                }
                (None, key) => {
                    to[1..].copy_from_slice(value);
                    Choice::of_bit(own[0] >> key.expect("a key is a column"))
                }
            };
            to[0] = 1;
            to.iter_mut().for_each(|word| *word = has_value.keep(*word));
        }
        result.iter().enumerate().for_each(|(at, &word)| rows.set(row, at, word));
    }
    if overflows.reveal() {
        return Err(Error::Oblivious("a sum is too large for its type".into()));
    }
    Ok(FixedRows { fields, rows })
}
